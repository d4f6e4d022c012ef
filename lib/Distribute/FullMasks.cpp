// In causal attention, and at the end of the keys, a mask keeps every score of
// all tiles but a few. A test of the tile's corners then saves a comparison and
// a select for each element.

#include "Distribute/Steps.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds the recursion over a mask's arithmetic.
constexpr unsigned maxDepth = 16;

struct Range {
  Index least, most;
};

class MaskTester {
public:
  explicit MaskTester(IndexBuilder &index) : index(index) {}

  /// True only if every element of `mask` is `wanted`.
  Predicate isAll(Value mask, bool wanted, unsigned depth = 0) {
    Operation *op = mask.getDefiningOp();
    if (!op || !isVector(mask) || depth > maxDepth)
      return false;
    if (followedDims(op))
      return isAll(op->getOperand(0), wanted, depth + 1);
    if (wanted ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
      Predicate first = isAll(op->getOperand(0), wanted, depth + 1);
      return index.both(first, isAll(op->getOperand(1), wanted, depth + 1));
    }
    if (auto test = dyn_cast<arith::CmpIOp>(op))
      return holdsForAll(wanted ? test.getPredicate()
                                : arith::invertPredicate(test.getPredicate()),
                         rangeOf(test.getLhs()), rangeOf(test.getRhs()));
    Predicate inside = wanted && isa<vector::CreateMaskOp>(op);
    if (inside.isTrue())
      for (auto [bound, size] :
           llvm::zip(index.of(op->getOperands()), shapeOf(mask)))
        inside = index.both(inside, index.less(size - 1, bound));
    return inside;
  }

private:
  Predicate holdsForAll(arith::CmpIPredicate predicate, std::optional<Range> a,
                        std::optional<Range> b) {
    using enum arith::CmpIPredicate;
    if (!a || !b || predicate == eq || predicate == ne)
      return false;
    if (llvm::is_contained({ult, ule, ugt, uge}, predicate) &&
        (index.facts(a->least).min < 0 || index.facts(b->least).min < 0))
      return false;
    if (llvm::is_contained({sgt, sge, ugt, uge}, predicate))
      std::swap(a, b);
    return index.less(a->most, b->least + llvm::is_contained(
                                              {sle, sge, ule, uge}, predicate));
  }

  /// None unless the value is a sum of steps and scalars that cannot wrap.
  std::optional<Range> rangeOf(Value value, unsigned depth = 0) {
    std::optional<Range> range =
        depth > maxDepth ? std::nullopt : deriveRange(value, depth + 1);
    Type type = getElementTypeOrSelf(value);
    unsigned width =
        std::min(type.isIndex() ? 64 : type.getIntOrFloatBitWidth(), 62U);
    if (range && (index.facts(range->least) | index.facts(range->most))
                     .within(llvm::minIntN(width), llvm::maxIntN(width)))
      return range;
    return std::nullopt;
  }

  std::optional<Range> deriveRange(Value value, unsigned depth) {
    if (Value scalar =
            isVector(value) ? emitSplat(index.builder, value) : value) {
      Index only = index.of(OpFoldResult(scalar));
      return Range{only, only};
    }
    Operation *op = value.getDefiningOp();
    if (!op)
      return std::nullopt;
    if (isa<vector::StepOp>(op))
      return Range{0, numElements(value) - 1};
    if (followedDims(op) ||
        isa<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(op))
      return rangeOf(op->getOperand(0), depth);
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
      return std::nullopt;
    std::optional<Range> a = rangeOf(op->getOperand(0), depth),
                         b = rangeOf(op->getOperand(1), depth);
    if (!a || !b)
      return std::nullopt;
    if (isa<arith::MulIOp>(op)) {
      int64_t factor = b->least.constant();
      if (!b->least.isConstant() || !b->most.is(factor))
        return std::nullopt;
      return factor < 0 ? Range{a->most * factor, a->least * factor}
                        : Range{a->least * factor, a->most * factor};
    }
    return isa<arith::AddIOp>(op)
               ? Range{a->least + b->least, a->most + b->most}
               : Range{a->least - b->most, a->most - b->least};
  }

  IndexBuilder &index;
};

void skipIfFull(arith::SelectOp select, const Layout &layout,
                FactCache &facts) {
  // The side that is no constant is the one that most tiles take.
  bool kept = isSplat(select.getFalseValue());
  if (kept == isSplat(select.getTrueValue()))
    return;
  OpBuilder builder(select);
  IndexBuilder index(builder, select.getLoc(), facts);
  Value isFull = MaskTester(index).isAll(select.getCondition(), kept).value();
  if (!isFull)
    return;
  auto branch = scf::IfOp::create(builder, select.getLoc(), select.getType(),
                                  isFull, /*withElseRegion=*/true);
  setLayout(branch.getResult(0), layout);
  select->replaceAllUsesWith(branch);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, select.getLoc(),
                       kept ? select.getTrueValue() : select.getFalseValue());
  builder.setInsertionPointToStart(branch.elseBlock());
  select->moveBefore(
      scf::YieldOp::create(builder, select.getLoc(), select.getResult()));
}

} // namespace

void skipFullMasks(TileProgram &program) {
  Layouts layouts;
  FactCache facts;
  for (Operation *op : teamOps(program.body()))
    if (auto select = dyn_cast<arith::SelectOp>(op);
        select && isVector(select) && op->getParentOfType<scf::ForOp>() &&
        inAccumulators(layouts.of(select)) && fitsCarrier(select))
      skipIfFull(select, layouts.of(select), facts);
}

} // namespace lanewise
