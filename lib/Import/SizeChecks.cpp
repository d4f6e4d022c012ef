#include "Analysis/LoopSizes.h"
#include "Analysis/View.h"
#include "Dialect/Quotes.h"
#include "Import/Checks.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isRanked(Value value) {
  return isa<RankedTensorType, MemRefType>(value.getType());
}

bool hasDynamicSize(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && !shaped.hasStaticShape();
}

std::string describe(OperandDim size) {
  return describeSize(size.operand->getOperandNumber(), size.dim);
}

class SizeChecker {
public:
  SizeChecker(Operation *op, FactCache &facts)
      : op(op), builder(op), index(builder, op->getLoc(), facts) {}

  void run() {
    TypeSwitch<Operation *>(op)
        .Case<linalg::LinalgOp, linalg::PackOp, linalg::UnPackOp,
              tensor::InsertSliceOp, tensor::ParallelInsertSliceOp,
              tensor::ExpandShapeOp, memref::ExpandShapeOp, tensor::ReshapeOp,
              tensor::CastOp, memref::CastOp, tensor::ScatterOp>(
            [&](auto typed) { check(typed); })
        .Case([&](tensor::ConcatOp concat) { checkAlike(concat.getDim()); })
        .Case<memref::CopyOp, linalg::SoftmaxOp,
              bufferization::MaterializeInDestinationOp>(
            [&](auto) { checkAlike(); })
        .Default([&](Operation *) {
          if (OpTrait::hasElementwiseMappableTraits(op) &&
              !(isa<arith::SelectOp>(op) && !isRanked(op->getOperand(0))))
            checkAlike();
        });
  }

private:
  Index sizeOf(OperandDim size) {
    return lanewise::sizeOf(index, size.operand->get(), size.dim);
  }

  OperandDim dimOf(unsigned operand, size_t dim) {
    return {&op->getOpOperand(operand), static_cast<unsigned>(dim)};
  }

  void agree(const Index &a, const Twine &first, const Index &b,
             const Twine &second) {
    requireEqual(index, op, a, first, b, second);
  }

  void agree(OperandDim a, OperandDim b) {
    if (a.isDynamic() || b.isDynamic()) {
      Index first = sizeOf(a);
      agree(first, describe(a), sizeOf(b), describe(b));
    }
  }

  /// All array operands have one shape, but for one dimension.
  void checkAlike(std::optional<size_t> except = {}) {
    for (unsigned other = 1; other < op->getNumOperands(); ++other)
      if (isRanked(op->getOperand(0)) && isRanked(op->getOperand(other)))
        for (size_t dim :
             llvm::seq(cast<ShapedType>(op->getOperand(0).getType()).getRank()))
          if (dim != except)
            agree(dimOf(0, dim), dimOf(other, dim));
  }

  /// The least and the greatest value of an index, where that is plain to see.
  std::optional<std::pair<Index, Index>>
  rangeOf(AffineExpr expression, ArrayRef<Index> steps, BitVector &seen) {
    if (auto loop = dyn_cast<AffineDimExpr>(expression)) {
      if (seen[loop.getPosition()])
        return std::nullopt;
      seen.set(loop.getPosition());
      return std::pair(Index(0), steps[loop.getPosition()] - 1);
    }
    if (auto number = dyn_cast<AffineConstantExpr>(expression))
      return std::pair(Index(number.getValue()), Index(number.getValue()));
    auto both = cast<AffineBinaryOpExpr>(expression);
    auto a = rangeOf(both.getLHS(), steps, seen);
    auto b = rangeOf(both.getRHS(), steps, seen);
    if (!a || !b)
      return std::nullopt;
    auto [low, high] = *a;
    int64_t number = b->first.constant();
    switch (expression.getKind()) {
    case AffineExprKind::Add:
      return std::pair(low + b->first, high + b->second);
    case AffineExprKind::Mul:
      return number < 0 ? std::pair(high * number, low * number)
                        : std::pair(low * number, high * number);
    case AffineExprKind::FloorDiv:
      return std::pair{index.floorDiv(low, number),
                       index.floorDiv(high, number)};
    case AffineExprKind::CeilDiv:
      return std::pair{index.ceilDiv(low, number), index.ceilDiv(high, number)};
    default:
      if (!isa<AffineDimExpr>(both.getLHS()))
        return std::nullopt;
      return std::pair(low, index.min(high, number - 1));
    }
  }

  void check(linalg::LinalgOp structured) {
    SmallVector<OperandDim> loops = loopSizes(structured);
    SmallVector<std::pair<OperandDim, AffineExpr>> computed;
    for (auto [operand, map] :
         llvm::enumerate(structured.getIndexingMapsArray()))
      for (auto [dim, each] : llvm::enumerate(map.getResults())) {
        OperandDim here = dimOf(operand, dim);
        auto loop = dyn_cast<AffineDimExpr>(each);
        if (!loop)
          computed.emplace_back(here, each);
        else if (OperandDim first = loops[loop.getPosition()];
                 first.operand != here.operand || first.dim != dim)
          agree(first, here);
      }
    if (computed.empty())
      return;

    Indices steps;
    Index fewest = 1;
    for (OperandDim loop : loops)
      fewest = index.min(fewest, steps.emplace_back(sizeOf(loop)));
    for (auto [size, expression] : computed) {
      BitVector seen(loops.size());
      auto range = rangeOf(expression, steps, seen);
      if (!range)
        continue;
      // An op with no steps reaches nothing.
      Index length = sizeOf(size);
      Predicate fits = index.both(index.less(-1, range->first),
                                  index.less(range->second, length));
      require(index, op, index.either(index.equal(fewest, 0), fits),
              "has sizes that disagree: it reaches indices {0} to {1} of " +
                  describe(size) + ", whose size is {2}",
              {range->first, range->second, length});
    }
  }

  /// Operand `tiled` holds operand `plain` in tiles.
  template <typename Op>
  void checkTiles(Op pack, unsigned plain, unsigned tiled, bool mayPad) {
    Indices sizes = sizesOf(index, op->getOperand(plain));
    Indices tiles(sizes.size(), 1);
    for (auto [i, dim, tile] :
         llvm::enumerate(pack.getInnerDimsPos(), pack.getMixedTiles())) {
      OperandDim inner = dimOf(tiled, sizes.size() + i);
      tiles[dim] = index.of(tile);
      agree(tiles[dim], "its tile", sizeOf(inner), describe(inner));
    }
    for (size_t i = 0; i < sizes.size(); ++i) {
      size_t dim =
          pack.getOuterDimsPerm().empty() ? i : pack.getOuterDimsPerm()[i];
      Index room = index.mul(sizeOf(dimOf(tiled, i)), tiles[dim]);
      require(index, op,
              mayPad ? index.less(sizes[dim], room + 1)
                     : index.equal(sizes[dim], room),
              "has sizes that disagree: " + describe(dimOf(plain, dim)) +
                  " is {0}, but its tiles hold {1}",
              {sizes[dim], room});
    }
  }

  void check(linalg::PackOp pack) {
    checkTiles(pack, 0, 1, pack.getPaddingValue() != nullptr);
  }
  void check(linalg::UnPackOp unpack) { checkTiles(unpack, 1, 0, true); }

  template <typename Op>
    requires llvm::is_one_of<Op, tensor::InsertSliceOp,
                             tensor::ParallelInsertSliceOp>::value
  void check(Op insert) {
    if (isa<tensor::ParallelInsertSliceOp>(op))
      builder.setInsertionPoint(op->getParentOp());
    llvm::SmallBitVector dropped =
        droppedDims(insert.getStaticSizes(), insert.getSourceType().getShape());
    unsigned kept = 0;
    for (auto [dim, size] : llvm::enumerate(insert.getMixedSizes()))
      if (!dropped[dim]) {
        OperandDim source = dimOf(0, kept++);
        Index given = sizeOf(source);
        agree(given, describe(source), index.of(size), "the slice's size");
      }
  }

  Index product(ArrayRef<Index> sizes) {
    Index count = 1;
    for (const Index &size : sizes)
      count = index.mul(count, size);
    return count;
  }

  template <typename Op>
    requires llvm::is_one_of<Op, tensor::ExpandShapeOp,
                             memref::ExpandShapeOp>::value
  void check(Op expand) {
    SmallVector<OpFoldResult> sizes = expand.getMixedOutputShape();
    for (auto [dim, group] :
         llvm::enumerate(expand.getReassociationIndices())) {
      Indices parts;
      for (int64_t part : group)
        parts.push_back(index.of(sizes[part]));
      Index whole = sizeOf(dimOf(0, dim));
      agree(whole, describe(dimOf(0, dim)), product(parts),
            "the product of its parts");
    }
  }

  void check(tensor::ReshapeOp reshape) {
    auto type = dyn_cast<RankedTensorType>(reshape.getType());
    if (!type || !isRanked(reshape.getSource()))
      return;
    Indices sizes = asIndices(type.getShape());
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      if (type.isDynamicDim(dim))
        sizes[dim] = index.of(OpFoldResult(tensor::ExtractOp::create(
            builder, index.loc, reshape.getShape(), index.emit(Index(dim)))));
    Index count = product(sizesOf(index, reshape.getSource()));
    agree(count, "the number of elements", product(sizes),
          "that of the new shape");
  }

  template <typename Op>
    requires llvm::is_one_of<Op, tensor::CastOp, memref::CastOp>::value
  void check(Op cast) {
    if (isRanked(cast.getSource()) && isRanked(cast.getResult()))
      for (auto [dim, size] : llvm::enumerate(cast.getType().getShape()))
        if (ShapedType::isStatic(size))
          agree(sizeOf(dimOf(0, dim)), describe(dimOf(0, dim)), size,
                "that of the result");
  }

  void check(tensor::ScatterOp scatter) {
    for (int64_t dim = 0; dim + 1 < scatter.getIndicesType().getRank(); ++dim)
      agree(dimOf(0, dim), dimOf(2, dim));
  }

  Operation *op;
  OpBuilder builder;
  IndexBuilder index;
};

} // namespace

void require(IndexBuilder &index, Operation *op, Predicate holds,
             const Twine &text, ArrayRef<Index> values) {
  if (holds.isTrue())
    return;
  std::string message =
      ("'" + op->getName().getStringRef() + "' " + text).str();
  Value condition = index.emit(holds);
  if (values.empty())
    cf::AssertOp::create(index.builder, op->getLoc(), condition, message);
  else
    assertQuoting(index.builder, op->getLoc(), condition, message,
                  index.emitAll(values));
}

void requireEqual(IndexBuilder &index, Operation *op, const Index &a,
                  const Twine &first, const Index &b, const Twine &second) {
  // As a plain comparison, so that one size can then stand for both.
  Predicate same = index.equal(a, b);
  if (same.value()) {
    Value left = index.emit(a);
    same = Predicate(Value(arith::CmpIOp::create(index.builder, index.loc,
                                                 arith::CmpIPredicate::eq, left,
                                                 index.emit(b))));
  }
  require(index, op, same,
          "has sizes that disagree: " + first + " is {0}, but " + second +
              " is {1}",
          {a, b});
}

std::string describeSize(unsigned operand, unsigned dim) {
  return ("dimension " + Twine(dim) + " of operand " + Twine(operand)).str();
}

void insertSizeChecks(func::FuncOp entry) {
  FactCache facts;
  SmallVector<Operation *> ops;
  entry.walk([&](Operation *op) {
    if (llvm::any_of(op->getOperandTypes(), hasDynamicSize) ||
        llvm::any_of(op->getResultTypes(), hasDynamicSize))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    SizeChecker(op, facts).run();
}

} // namespace lanewise
