#include "Runtime/PlanFacts.h"

#include "Program/Functions.h"
#include "Program/Rebind.h"

#include <algorithm>
#include <map>

using namespace lanewise;
using Names = std::set<std::string>;

static void addVariables(const Expr &expr, Names &names) {
  if (expr.kind == Expr::Kind::Variable)
    names.insert(expr.name);
  for (const Expr &operand : expr.operands)
    addVariables(operand, names);
}

static bool mentions(std::span<const Expr> exprs, const Names &names) {
  return std::ranges::any_of(exprs, [&](const Expr &expr) {
    return (expr.kind == Expr::Kind::Variable && names.contains(expr.name)) ||
           mentions(expr.operands, names);
  });
}

namespace {

/// Adds the variables that a step reads, but not its nested steps.
struct VariableFinder {
  Names &names;

  void add(std::span<const Expr> exprs) const {
    for (const Expr &expr : exprs)
      addVariables(expr, names);
  }
  void operator()(const SetStep &step) const { add({{step.value}}); }
  void operator()(const AllocateStep &step) const { add({{step.bytes}}); }
  void operator()(const DispatchStep &step) const {
    add(step.workgroups);
    add(step.pushConstants);
  }
  void operator()(const CopyStep &step) const {
    add({{step.fromOffset, step.toOffset, step.bytes}});
  }
  void operator()(const WriteStep &step) const {
    add({{step.offset, step.value}});
  }
  void operator()(const ReadStep &step) const { add({{step.offset}}); }
  void operator()(const AssertStep &step) const {
    add({{step.condition}});
    add(step.values);
  }
  void operator()(const IfStep &step) const { add({{step.condition}}); }
  void operator()(const LoopStep &step) const { add({{step.condition}}); }
};

} // namespace

/// Where the checks start. They may set no variable that results are sized by.
static size_t firstCheck(const Steps &plan, const Names &sizes) {
  size_t first = plan.size();
  for (size_t i = plan.size(); i-- > 0;) {
    const auto *set = std::get_if<SetStep>(&plan[i].action);
    const auto *read = std::get_if<ReadStep>(&plan[i].action);
    if (read && read->offset.kind == Expr::Kind::Constant &&
        !sizes.contains(read->variable))
      first = i;
    else if (!(set && !sizes.contains(set->variable)) &&
             !std::holds_alternative<AssertStep>(plan[i].action))
      break;
  }
  return first;
}

/// `sources`, and every variable that is computed from one.
static Names computedFrom(std::vector<std::string> sources, const Steps &plan) {
  std::map<std::string, std::vector<std::string>> users;
  forEachStep(plan, [&](const Step &step) {
    if (const auto *set = std::get_if<SetStep>(&step.action)) {
      Names used;
      addVariables(set->value, used);
      for (const std::string &name : used)
        users[name].push_back(set->variable);
    }
  });
  Names reached;
  while (!sources.empty()) {
    std::string name = std::move(sources.back());
    sources.pop_back();
    if (reached.insert(name).second)
      sources.insert(sources.end(), users[name].begin(), users[name].end());
  }
  return reached;
}

PlanFacts::PlanFacts(const Program &program, const Function &function)
    : scalarsVary(program.kernels.size()),
      workgroupsVary(program.kernels.size()),
      writesVary(function.buffers.size()) {
  Names used;
  for (const Result &result : function.results)
    VariableFinder{used}.add(result.shape);
  work = std::span(function.plan).first(firstCheck(function.plan, used));
  checks = std::span(function.plan).subspan(work.size());
  forEachStep(function.plan, [&](const Step &step) {
    std::visit(VariableFinder{used}, step.action);
  });

  std::vector<std::string> scalars;
  for (size_t i = 0; i < function.arguments.size(); ++i) {
    const Argument &argument = function.arguments[i];
    std::string name = "arg" + std::to_string(i);
    if (argument.kind == ValueKind::Scalar) {
      scalars.push_back(name);
      inputs.push_back({name, i, -1});
    }
    for (int64_t dim = 0; dim < std::ssize(argument.shape); ++dim)
      inputs.push_back({name + ".dim" + std::to_string(dim), i, dim});
  }
  std::erase_if(inputs, [&](const Input &input) {
    return !used.contains(input.variable);
  });

  Names varying = computedFrom(scalars, function.plan);
  forEachStep(function.plan, [&](const Step &step) {
    if (const auto *write = std::get_if<WriteStep>(&step.action);
        write && mentions({&write->value, 1}, varying))
      writesVary[write->buffer] = true;
    const auto *dispatch = std::get_if<DispatchStep>(&step.action);
    if (dispatch && mentions(dispatch->pushConstants, varying))
      scalarsVary[dispatch->kernel] = true;
    if (dispatch && mentions(dispatch->workgroups, varying))
      workgroupsVary[dispatch->kernel] = true;
  });
  for (size_t i = 0; i < program.kernels.size(); ++i)
    scalarsVary[i] =
        scalarsVary[i] && canLoadScalarsFromBuffer(program.kernels[i]);
  usesState = std::ranges::any_of(function.buffers, [&](const Buffer &buffer) {
    return buffer.kind == Buffer::Kind::Global &&
           program.globals[buffer.global].isMutable;
  });
}
