// Chooses 32 or 64 bits for each `index` and `i64`, here called long values.
//
// A long value is held in 32 bits unless some user needs its high half and that
// half is not just the sign. The need starts at ops that must run in 64 bits
// and spreads backwards through those whose low bits depend only on low bits.

#include "Analysis/Facts.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise::numbers {
namespace {

bool isIndex(Value value) { return numberType(value).isIndex(); }

bool isLong(Value value) {
  return isIndex(value) || numberType(value).isInteger(64);
}

bool isIntegerCast(Operation *op) {
  return isa<arith::IndexCastOp, arith::IndexCastUIOp, arith::ExtSIOp,
             arith::ExtUIOp, arith::TruncIOp>(op);
}

/// Values that must have one width, and the operands that they are made from.
struct Group {
  SmallVector<Value, 2> values;
  SmallVector<OpOperand *, 3> inputs;
  bool wide = false;
};

class IndexNarrower {
public:
  explicit IndexNarrower(Block &kernel) : builder(kernel) {}

  void analyze(Operation *op);
  void spreadNeed();
  void rewrite();

private:
  /// When a group takes 64 bits.
  enum class Wide : uint8_t { Never, IfNeeded, Always };

  void addGroup(ArrayRef<Value> values, ArrayRef<OpOperand *> inputs,
                Wide wide);
  void analyzeControl(Operation *op);
  void analyzeCounter(scf::ForOp loop);
  void analyzeBoundary(Operation *op);
  Wide classify(Operation *op);
  bool operandsWithin(Operation *op, int64_t low, int64_t high = INT32_MAX);
  void widen(Group &group);

  void retype(Value value, unsigned width);
  Num operandAs(OpOperand &use, unsigned width);

  NumBuilder builder;
  FactCache facts;
  std::vector<Group> groups;
  /// The groups that widen if this value's high half is needed.
  DenseMap<Value, size_t> groupOf;
  SmallVector<Value> needed;
  SmallVector<Operation *> casts;
  SmallVector<OpOperand *> boundaryOperands;
  SmallVector<Value> boundaryResults;
};

void IndexNarrower::addGroup(ArrayRef<Value> values,
                             ArrayRef<OpOperand *> inputs, Wide wide) {
  Group group;
  for (Value value : values)
    if (isLong(value))
      group.values.push_back(value);
  for (OpOperand *input : inputs)
    if (isLong(input->get()))
      group.inputs.push_back(input);
  if (group.values.empty() && group.inputs.empty())
    return;
  for (Value value : group.values)
    if (!facts.of(value).fitsInt32() && wide == Wide::IfNeeded)
      groupOf[value] = groups.size();
  if (wide == Wide::Always)
    widen(group);
  groups.push_back(std::move(group));
}

void IndexNarrower::widen(Group &group) {
  if (std::exchange(group.wide, true))
    return;
  for (OpOperand *input : group.inputs)
    needed.push_back(input->get());
}

bool IndexNarrower::operandsWithin(Operation *op, int64_t low, int64_t high) {
  return llvm::all_of(op->getOperands(), [&](Value operand) {
    return facts.of(operand).within(low, high);
  });
}

IndexNarrower::Wide IndexNarrower::classify(Operation *op) {
  using namespace arith;
  if (onlyMoves(op) ||
      isa<ConstantOp, AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp>(op))
    return Wide::IfNeeded;
  if (isIntegerCast(op)) {
    Value result = op->getResult(0);
    if (isLong(result))
      return Wide::IfNeeded;
    return builder(result).width() > 32 ? Wide::Always : Wide::Never;
  }
  if (isa<ShLIOp, ShRSIOp, ShRUIOp>(op) &&
      !facts.of(op->getOperand(1)).within(0, 31))
    return Wide::Always;
  if (isa<ShLIOp>(op))
    return Wide::IfNeeded;
  bool enough = false;
  if (isa<CmpIOp, MinSIOp, MaxSIOp, MinUIOp, MaxUIOp, ShRSIOp, SIToFPOp>(op))
    enough = operandsWithin(op, INT32_MIN);
  else if (isa<DivSIOp, RemSIOp, FloorDivSIOp, CeilDivSIOp, math::AbsIOp>(op))
    enough = operandsWithin(op, -INT32_MAX);
  else if (isa<DivUIOp, RemUIOp, CeilDivUIOp, ShRUIOp, UIToFPOp>(op))
    enough = operandsWithin(op, 0) ||
             (operandsWithin(op, 0, UINT32_MAX) &&
              facts.of(op->getResult(0)).within(0, INT32_MAX));
  return enough ? Wide::Never : Wide::Always;
}

void IndexNarrower::analyzeCounter(scf::ForOp loop) {
  int64_t least = loop.getUnsignedCmp() ? 0 : INT32_MIN;
  Facts step = facts.of(loop.getStep());
  // The counter ends less than a step past the upper bound.
  bool enough =
      step.within(0, INT32_MAX) &&
      facts.of(loop.getLowerBound()).within(least, INT32_MAX) &&
      facts.of(loop.getUpperBound())
          .within(least, INT32_MAX - std::max<int64_t>(step.max - 1, 0));
  addGroup({loop.getInductionVar()},
           {&loop.getLowerBoundMutable(), &loop.getUpperBoundMutable(),
            &loop.getStepMutable()},
           enough ? Wide::Never : Wide::Always);
}

void IndexNarrower::analyzeControl(Operation *op) {
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    analyzeCounter(loop);
    Operation *yield = loop.getBody()->getTerminator();
    for (auto [i, init] : llvm::enumerate(loop.getInitArgsMutable()))
      addGroup({loop.getRegionIterArg(i), loop.getResult(i)},
               {&init, &yield->getOpOperand(i)}, Wide::IfNeeded);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    for (auto [i, result] : llvm::enumerate(branch.getResults()))
      addGroup({result},
               {&branch.thenYield()->getOpOperand(i),
                &branch.elseYield()->getOpOperand(i)},
               Wide::IfNeeded);
  } else if (auto repeat = dyn_cast<scf::WhileOp>(op)) {
    for (auto [i, argument] : llvm::enumerate(repeat.getBeforeArguments()))
      addGroup({argument},
               {&op->getOpOperand(i), &repeat.getYieldOp()->getOpOperand(i)},
               Wide::IfNeeded);
    for (auto [i, argument] : llvm::enumerate(repeat.getAfterArguments()))
      addGroup({argument, op->getResult(i)},
               {&repeat.getConditionOp()->getOpOperand(i + 1)}, Wide::IfNeeded);
  }
}

/// At an op of another dialect, an `index` has 32 bits and an `i64` has 64.
void IndexNarrower::analyzeBoundary(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (isIndex(operand.get()))
      boundaryOperands.push_back(&operand);
    else if (isLong(operand.get()))
      addGroup({}, {&operand}, Wide::Always);
  }
  for (Value result : op->getResults())
    if (isIndex(result))
      boundaryResults.push_back(result);
}

void IndexNarrower::analyze(Operation *op) {
  if (isControl(op))
    return analyzeControl(op);
  if (!isArithmetic(op) && !onlyMoves(op))
    return analyzeBoundary(op);
  if (llvm::none_of(op->getOperands(), isLong) &&
      llvm::none_of(op->getResults(), isLong))
    return;
  if (isIntegerCast(op))
    casts.push_back(op);
  addGroup(SmallVector<Value>(op->getResults()),
           llvm::to_vector(llvm::make_pointer_range(op->getOpOperands())),
           classify(op));
  // A promise not to overflow was made for 64 bits.
  if (auto flagged = dyn_cast<arith::ArithIntegerOverflowFlagsInterface>(op))
    op->setAttr(flagged.getIntegerOverflowAttrName(),
                arith::IntegerOverflowFlagsAttr::get(
                    op->getContext(), arith::IntegerOverflowFlags::none));
}

void IndexNarrower::spreadNeed() {
  while (!needed.empty())
    if (auto found = groupOf.find(needed.pop_back_val());
        found != groupOf.end())
      widen(groups[found->second]);
}

void IndexNarrower::retype(Value value, unsigned width) {
  Type element = builder.getIntegerType(width);
  value.setType(builder(value).shaped(element));
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return;
  auto cut = [&](const APInt &bits) { return bits.trunc(width); };
  if (auto dense = dyn_cast<DenseIntElementsAttr>(constant.getValue()))
    constant.setValueAttr(dense.mapValues(element, cut));
  else
    constant.setValueAttr(builder.getIntegerAttr(
        element, cut(cast<IntegerAttr>(constant.getValue()).getValue())));
}

Num IndexNarrower::operandAs(OpOperand &use, unsigned width) {
  builder.moveTo(use.getOwner());
  return resize(builder(use.get()), width, Sign::Signed);
}

void IndexNarrower::rewrite() {
  for (Value result : boundaryResults) {
    builder.setInsertionPointAfterValue(result);
    auto word = arith::IndexCastOp::create(
        builder, result.getLoc(), builder(result).shapedInteger(32), result);
    result.replaceAllUsesExcept(word, word);
  }
  for (const Group &group : groups)
    for (Value value : group.values)
      retype(value, group.wide ? 64 : 32);
  for (const Group &group : groups)
    for (OpOperand *input : group.inputs)
      input->set(operandAs(*input, group.wide ? 64 : 32).value());
  for (Operation *op : casts) {
    builder.moveTo(op);
    bool zeros = isa<arith::IndexCastUIOp, arith::ExtUIOp>(op);
    Num result =
        resize(builder(op->getOperand(0)), builder(op->getResult(0)).width(),
               zeros ? Sign::Unsigned : Sign::Signed);
    op->getResult(0).replaceAllUsesWith(result.value());
    op->erase();
  }
  for (OpOperand *operand : boundaryOperands) {
    Num word = operandAs(*operand, 32);
    operand->set(createFolded<arith::IndexCastOp>(
        builder, word.shaped(builder.getIndexType()), word.value()));
  }
}

} // namespace

void narrowIndices(Block &kernel) {
  IndexNarrower narrower(kernel);
  kernel.walk<WalkOrder::PreOrder>(
      [&](Operation *op) { narrower.analyze(op); });
  narrower.spreadNeed();
  narrower.rewrite();
}

} // namespace lanewise::numbers
