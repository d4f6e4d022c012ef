// `arith`, `math` and `index`: a formula, on a scalar or on each element.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Index/IR/IndexOps.h"

#include <cmath>

using namespace mlir;

namespace lanewise::reference {
namespace {

/// The `arith` op that each `index` op is, at 64 bits.
constexpr std::pair<StringLiteral, StringLiteral> indexOps[] = {
    {"index.add", "arith.addi"},
    {"index.sub", "arith.subi"},
    {"index.mul", "arith.muli"},
    {"index.divs", "arith.divsi"},
    {"index.divu", "arith.divui"},
    {"index.ceildivs", "arith.ceildivsi"},
    {"index.ceildivu", "arith.ceildivui"},
    {"index.floordivs", "arith.floordivsi"},
    {"index.rems", "arith.remsi"},
    {"index.remu", "arith.remui"},
    {"index.maxs", "arith.maxsi"},
    {"index.maxu", "arith.maxui"},
    {"index.mins", "arith.minsi"},
    {"index.minu", "arith.minui"},
    {"index.and", "arith.andi"},
    {"index.or", "arith.ori"},
    {"index.xor", "arith.xori"},
    {"index.shl", "arith.shli"},
    {"index.shrs", "arith.shrsi"},
    {"index.shru", "arith.shrui"},
    {"index.cmp", "arith.cmpi"},
    {"index.casts", "arith.index_cast"},
    {"index.castu", "arith.index_castui"}};

int64_t kindOf(Operation *op) {
  if (auto compare = dyn_cast<index::CmpOp>(op))
    return static_cast<int64_t>(compare.getPred());
  for (StringRef name : {"predicate", "roundingmode"})
    if (auto number = op->getAttrOfType<IntegerAttr>(name))
      return number.getInt();
  return 0;
}

Formula formulaOf(Translator &t, OpResult result, Formula::Function function) {
  Operation *op = result.getOwner();
  Formula formula{function, t.formatOf(op->getOperand(0).getType()),
                  t.formatOf(result.getType()), kindOf(op)};
  if (t.wideSums.contains(op))
    formula.to = formula.to.forSums();
  if (auto flags = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op)) {
    formula.noSignedWrap = flags.hasNoSignedWrap();
    formula.noUnsignedWrap = flags.hasNoUnsignedWrap();
  }
  formula.isExact = op->hasAttr("isExact");
  formula.nanIsGreatest = t.nanIsGreatest;
  return formula;
}

/// A formula under `fastmath` flags, which make NaN or infinity poison.
struct FastFormula {
  Formula formula;
  /// Of the operands and the result.
  std::array<bool, 4> isFloat;
  bool noNaN, noInfinity;

  Scalar operator()(Scalar a, Scalar b, Scalar c) const {
    std::array values = {a, b, c, formula(a, b, c)};
    for (auto [value, counts] : llvm::zip_equal(values, isFloat))
      if (counts && ((noNaN && std::isnan(value.real())) ||
                     (noInfinity && std::isinf(value.real()))))
        return undefined;
    return values.back();
  }
};

/// An op with fewer than three operands repeats its first.
std::array<Value, 3> operandsOf(Operation *op) {
  std::array<Value, 3> operands;
  operands.fill(op->getOperand(0));
  llvm::copy(op->getOperands(), operands.begin());
  return operands;
}

/// A scalar among arrays stands for each element.
void applyToEach(Frame &frame, OpResult result,
                 function_ref<Scalar(Scalar, Scalar, Scalar)> function) {
  std::array<View, 3> in;
  std::optional<Sizes> sizes;
  for (auto [view, operand] : llvm::zip(in, operandsOf(result.getOwner()))) {
    view = frame.view(operand);
    if (!isa<ShapedType>(operand.getType()))
      continue;
    if (!frame.checkSizes(sizes.value_or(view.sizes), view.sizes))
      return;
    sizes = view.sizes;
  }
  View out = frame.allocate(result.getType(), *sizes);
  Walk at(out.sizes);
  for (const View &view : in)
    at.follow(view.broadcast(out.sizes));
  for (int64_t cell = 0; at && frame.goesOn(); ++at)
    for (int64_t lane = 0; lane < out.width; ++lane) {
      auto get = [&](size_t i) {
        return in[i].get((at.address(i) * in[i].width) + (lane % in[i].width));
      };
      out.set(cell++, function(get(0), get(1), get(2)));
    }
  frame.set(result, std::move(out));
}

template <typename Function>
void emitApplying(Translator &t, OpResult result, Function function) {
  Slot out = t.slotOf(result);
  if (out.isView)
    return t.emit(result.getOwner(),
                  [=](Frame &frame) { applyToEach(frame, result, function); });
  Slots in = t.slotsOf(ArrayRef<Value>(operandsOf(result.getOwner())));
  t.emit([=, a = in[0], b = in[1], c = in[2]](Frame &frame) {
    frame.scalar(out) =
        function(frame.scalar(a), frame.scalar(b), frame.scalar(c));
  });
}

void emitFormula(Translator &t, OpResult result, Formula::Function function) {
  Operation *op = result.getOwner();
  Formula formula = formulaOf(t, result, function);
  auto flags = op->getAttrOfType<arith::FastMathFlagsAttr>("fastmath");
  auto has = [&](arith::FastMathFlags flag) {
    return flags && arith::bitEnumContainsAll(flags.getValue(), flag);
  };
  FastFormula fast{formula,
                   {},
                   has(arith::FastMathFlags::nnan),
                   has(arith::FastMathFlags::ninf)};
  if (!fast.noNaN && !fast.noInfinity)
    return emitApplying(t, result, formula);
  for (auto [isFloat, operand] : llvm::zip(fast.isFloat, operandsOf(op)))
    isFloat = Format(operand.getType()).isFloat();
  fast.isFloat.back() = formula.to.isFloat();
  emitApplying(t, result, fast);
}

void translateSelect(Translator &t, arith::SelectOp op) {
  OpResult result = op->getResult(0);
  if (isa<ShapedType>(op.getCondition().getType()) || !t.slotOf(result).isView)
    return emitApplying(t, result, [](Scalar condition, Scalar yes, Scalar no) {
      if (!condition.defined)
        return undefined;
      return condition.bits ? yes : no;
    });
  t.emit(op, [op](Frame &frame) mutable {
    Scalar condition = frame.scalar(op.getCondition());
    View picked =
        frame.view(condition.bits ? op.getTrueValue() : op.getFalseValue());
    frame.set(op, condition.defined
                      ? std::move(picked)
                      : frame.allocate(op.getType(), picked.sizes));
  });
}

} // namespace

void addElementwiseOps(OpTable &table) {
  llvm::StringMap<SmallVector<Formula::Function, 2>> functions;
  for (const FormulaRow &row :
       llvm::concat<const FormulaRow>(integerFormulas(), floatFormulas()))
    functions[row.name].push_back(row.function);
  for (auto [name, same] : indexOps)
    functions.try_emplace(name, functions.lookup(same));
  for (const auto &entry : functions)
    table.add(entry.first(), [each = entry.second](Translator &t,
                                                   Operation *op) {
      for (auto [result, function] : llvm::zip_equal(op->getResults(), each))
        emitFormula(t, result, function);
    });
  table.addTranslated<arith::SelectOp>(translateSelect);
}

} // namespace lanewise::reference
