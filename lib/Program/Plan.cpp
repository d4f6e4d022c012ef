#include "Program/Plan.h"

#include "Support/Files.h"
#include "Support/Placeholders.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;
using enum Expr::Kind;

int64_t lanewise::variableFor(const Array &scalar) {
  return scalar.element.isBool() ? -scalar.bitsAt(0) : scalar.bitsAt(0);
}

Variables lanewise::bindArguments(const Function &function,
                                  std::span<const Array> arrays) {
  Variables variables;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array &array = arrays[i];
    std::string name = "arg" + std::to_string(i);
    if (function.arguments[i].kind == ValueKind::Scalar)
      variables[name] = variableFor(array);
    for (size_t dim = 0; dim < array.shape.size(); ++dim)
      variables[name + ".dim" + std::to_string(dim)] = array.shape[dim];
  }
  return variables;
}

static uint64_t divide(Expr::Kind kind, int64_t a, int64_t b) {
  if (b == 0)
    throw Error("the program divides by zero");
  auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  if (kind == DivUnsigned || kind == RemUnsigned)
    return kind == DivUnsigned ? x / y : x % y;
  // The hardware traps on the least integer divided by -1.
  uint64_t quotient = b == -1 ? -x : a / b;
  uint64_t remainder = x - quotient * y;
  bool negative = (a < 0) != (b < 0);
  if (kind == FloorDiv)
    return quotient - (remainder != 0 && negative);
  if (kind == CeilDiv)
    return quotient + (remainder != 0 && !negative);
  return kind == Rem ? remainder : quotient;
}

static uint64_t apply(Expr::Kind kind, int64_t a, int64_t b) {
  auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  switch (kind) {
  case Add:
    return x + y;
  case Sub:
    return x - y;
  case Mul:
    return x * y;
  case Min:
    return std::min(a, b);
  case Max:
    return std::max(a, b);
  case And:
    return x & y;
  case Or:
    return x | y;
  case Xor:
    return x ^ y;
  case ShiftLeft:
    return x << (y % 64);
  case ShiftRight:
    return a >> (y % 64);
  case ShiftRightUnsigned:
    return x >> (y % 64);
  case Equal:
    return a == b;
  case Less:
    return a < b;
  case LessUnsigned:
    return x < y;
  default:
    return divide(kind, a, b);
  }
}

int64_t lanewise::evaluate(const Expr &expr, const Variables &variables) {
  auto operand = [&](size_t i) {
    return evaluate(expr.operands[i], variables);
  };
  if (expr.kind == Constant)
    return expr.value;
  if (expr.kind == Select)
    return operand(operand(0) != 0 ? 1 : 2);
  if (expr.kind != Variable)
    return static_cast<int64_t>(apply(expr.kind, operand(0), operand(1)));
  auto found = variables.find(expr.name);
  if (found == variables.end())
    throw Error("the plan uses the variable '", excerpt(expr.name),
                "' before it has a value; compile the program again");
  return found->second;
}

namespace {

struct StepRunner {
  Variables &variables;
  PlanDevice &device;

  int64_t value(const Expr &expr) const { return evaluate(expr, variables); }

  void run(std::span<const Step> steps) const {
    for (const Step &step : steps) {
      if (step.barrier)
        device.barrier();
      std::visit(*this, step.action);
    }
  }

  void operator()(const SetStep &step) const {
    variables.insert_or_assign(step.variable, value(step.value));
  }

  void operator()(const AllocateStep &step) const {
    device.allocate(step.buffer, value(step.bytes));
  }

  void operator()(const DispatchStep &step) const {
    std::array<int64_t, 3> grid{};
    std::ranges::transform(step.workgroups, grid.begin(),
                           [&](const Expr &count) { return value(count); });
    if (std::ranges::min(grid) <= 0)
      return;
    std::vector<uint32_t> words(step.pushConstants.size());
    std::ranges::transform(step.pushConstants, words.begin(),
                           [&](const Expr &word) { return value(word); });
    device.willDispatch(step);
    device.dispatch(step.kernel, grid, step.buffers, words);
  }

  void operator()(const CopyStep &step) const {
    if (int64_t bytes = value(step.bytes); bytes != 0)
      device.copy(step.from, value(step.fromOffset), step.to,
                  value(step.toOffset), bytes);
  }

  void operator()(const WriteStep &step) const {
    device.write(step.buffer, value(step.offset), value(step.value));
  }

  void operator()(const ReadStep &step) const {
    Array word = Array::zeros(
        {ElementType::Kind::Int, static_cast<int>(8 * step.bytes)}, {});
    device.read(step.buffer, value(step.offset), word.bytes);
    variables[step.variable] = word.bitsAt(0);
  }

  void operator()(const AssertStep &step) const {
    if (value(step.condition) != 0)
      return;
    std::vector<std::string> numbers(step.values.size());
    std::ranges::transform(step.values, numbers.begin(), [&](const Expr &each) {
      return std::to_string(value(each));
    });
    throw Error("assertion failed: ", fillPlaceholders(step.message, numbers));
  }

  void operator()(const IfStep &step) const {
    run(value(step.condition) != 0 ? step.then : step.otherwise);
  }

  void operator()(const LoopStep &step) const {
    for (run(step.before); value(step.condition) != 0; run(step.before))
      run(step.body);
  }
};

} // namespace

void lanewise::runPlan(std::span<const Step> steps, Variables &variables,
                       PlanDevice &device) {
  StepRunner{variables, device}.run(steps);
}
