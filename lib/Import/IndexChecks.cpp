#include "Analysis/View.h"
#include "Import/Checks.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise {
namespace {

constexpr StringLiteral outOfRange = "has an index that is out of range";

/// The values that are the same in every call. An access by these alone, to an
/// array of a static shape, is the program's own affair.
class FixedValues {
public:
  explicit FixedValues(func::FuncOp entry) {
    entry.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (auto loop = dyn_cast<LoopLikeOpInterface>(op);
          loop && loop.getLoopInductionVars()) {
        if (hasAll(op->getOperands().drop_back(loop.getInits().size())))
          values.insert_range(*loop.getLoopInductionVars());
      } else if (auto launch = dyn_cast<gpu::LaunchOp>(op)) {
        if (hasAll(op->getOperands()))
          values.insert_range(launch.getBody().getArguments());
      } else if (isFixed(op)) {
        values.insert_range(op->getResults());
      }
    });
  }

  bool hasAll(ValueRange some) const {
    return llvm::all_of(some, [&](Value one) { return values.contains(one); });
  }

private:
  bool isFixed(Operation *op) const {
    if (isa<linalg::IndexOp>(op))
      return !op->getParentOfType<linalg::LinalgOp>().hasDynamicShape();
    if (isa<gpu::BlockIdOp, gpu::GlobalIdOp, gpu::GridDimOp>(op)) {
      auto launch = op->getParentOfType<gpu::LaunchOp>();
      return launch && hasAll(launch->getOperands());
    }
    return op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
           hasAll(op->getOperands()) &&
           llvm::none_of(op->getResultTypes(),
                         llvm::IsaPred<TensorType, BaseMemRefType>);
  }

  DenseSet<Value> values;
};

/// Any load or store, of a scalar or a vector.
struct Reach {
  OpOperand *array;
  MutableOperandRange indices;
  /// The array's dimensions that a vector runs along, and how far. A mask has
  /// these lengths too.
  SmallVector<int64_t> lengths, dims;
  /// The array's dimensions in which running past the end is defined.
  SmallVector<int64_t> padded;
  OpOperand *mask = nullptr;
  /// Added to the last index, for a gather or scatter.
  Value offsets;

  /// For a vector that runs along the array's last dimensions.
  Reach along(VectorType type) {
    int64_t rank = indices.size();
    for (int64_t dim = std::min(type.getRank(), rank); dim > 0; --dim) {
      dims.push_back(rank - dim);
      lengths.push_back(type.getDimSize(type.getRank() - dim));
    }
    return *this;
  }

  Reach masked(OpOperand &operand, Value gathered = {}) {
    mask = &operand;
    offsets = gathered;
    return *this;
  }
};

template <typename Op>
Reach reachOfTransfer(Op op) {
  Reach reach = {&op.getBaseMutable(), op.getIndicesMutable()};
  for (int64_t dim = 0; dim < std::ssize(op.getIndices()); ++dim)
    if (std::optional<unsigned> own = op.getPermutationMap().getResultPosition(
            getAffineDimExpr(dim, op.getContext()))) {
      reach.dims.push_back(dim);
      reach.lengths.push_back(op.getVectorType().getDimSize(*own));
      if (!op.isDimInBounds(*own))
        reach.padded.push_back(dim);
    }
  if (op.getMask())
    reach.mask = &op.getMaskMutable()[0];
  return reach;
}

std::optional<Reach> reachOf(Operation *op) {
  auto ofVector = [](auto access) {
    return Reach{&access.getBaseMutable(), access.getIndicesMutable()}.along(
        access.getVectorType());
  };
  return TypeSwitch<Operation *, std::optional<Reach>>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            memref::GenericAtomicRMWOp>([](auto access) {
        return Reach{&access.getMemrefMutable(), access.getIndicesMutable()};
      })
      .Case([](tensor::ExtractOp read) {
        return Reach{&read.getTensorMutable(), read.getIndicesMutable()};
      })
      .Case([](tensor::InsertOp write) {
        return Reach{&write.getDestMutable(), write.getIndicesMutable()};
      })
      .Case<vector::LoadOp, vector::StoreOp>(ofVector)
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp, vector::ExpandLoadOp,
            vector::CompressStoreOp>([&](auto access) {
        return ofVector(access).masked(access.getMaskMutable());
      })
      .Case<vector::GatherOp, vector::ScatterOp>([](auto access) {
        return Reach{&access.getBaseMutable(), access.getOffsetsMutable()}
            .masked(access.getMaskMutable(), access.getIndices());
      })
      .Case<vector::TransferReadOp, vector::TransferWriteOp>(
          [](auto transfer) { return reachOfTransfer(transfer); })
      .Default(std::nullopt);
}

/// The interface's own answer is wrong for `tensor.parallel_insert_slice`.
unsigned firstOffsetOf(OffsetSizeAndStrideOpInterface slice) {
  return slice->getNumOperands() - slice.getOffsets().size() -
         slice.getSizes().size() - slice.getStrides().size();
}

class IndexChecker {
public:
  IndexChecker(Operation *op, const FixedValues &fixed, FactCache &facts)
      : op(op), fixed(fixed), builder(op), loc(op->getLoc()),
        index(builder, loc, facts) {
    // These regions hold nothing else.
    if (isa<vector::MaskOp, scf::InParallelOp>(op->getParentOp()))
      builder.setInsertionPoint(op->getParentOp());
  }

  void check(Reach reach) {
    auto region = dyn_cast<vector::MaskOp>(op->getParentOp());
    if (region)
      reach.mask = &region.getMaskMutable();
    starts = index.of(ValueRange(reach.indices));
    sizes = sizesOf(index, reach.array->get());
    if (!reach.mask)
      return checkWhole(reach);
    Value mask = reach.mask->get();
    auto box = mask.getDefiningOp<vector::CreateMaskOp>();
    if (isa<vector::ExpandLoadOp, vector::CompressStoreOp>(op))
      reach.mask->set(checkPacked(reach, mask));
    else if (box && !reach.offsets && box.getNumOperands() == reach.dims.size())
      reach.mask->set(checkBox(reach, box));
    else
      reach.mask->set(checkLanes(reach, mask));
  }

  void check(OffsetSizeAndStrideOpInterface slice, Value array) {
    sizes = sizesOf(index, array);
    Predicate fits;
    for (auto [offset, size, stride, limit] :
         llvm::zip_equal(slice.getMixedOffsets(), slice.getMixedSizes(),
                         slice.getMixedStrides(), sizes)) {
      Index first = index.of(offset), count = index.of(size),
            step = index.of(stride);
      Predicate inside = spans(first, step.is(1) ? count : 1, limit);
      if (!step.is(1))
        inside = index.both(
            inside, spans(first + index.mul(count - 1, step), 1, limit));
      inside =
          index.both(inside, compare(CmpIPredicate::ule, count, INT32_MAX));
      inside = index.either(index.equal(count, 0), inside);
      require(index, op, inside,
              "is out of range: it takes {0} elements from index {1} of a "
              "dimension of size {2}",
              {count, first, limit});
      fits = index.both(fits, inside);
    }
    // Sizes stay, since other arrays have to agree with them.
    unsigned first = firstOffsetOf(slice);
    for (OpOperand &offset :
         op->getOpOperands().slice(first, slice.getOffsets().size()))
      zeroUnless(fits, offset);
  }

private:
  Predicate compare(CmpIPredicate predicate, const Index &a, const Index &b) {
    Value left = index.emit(a);
    return Predicate(Value(
        arith::CmpIOp::create(builder, loc, predicate, left, index.emit(b))));
  }

  /// Whether `length` elements from `start` lie below `size`, if there are any.
  /// Nothing in this wraps.
  Predicate spans(const Index &start, const Index &length, const Index &size) {
    if (length.is(1))
      return compare(CmpIPredicate::ult, start, size);
    Predicate begins = compare(CmpIPredicate::sge, start, 0);
    return index.both(begins,
                      compare(CmpIPredicate::sle, length, size - start));
  }

  /// `lengths` has one for each of the vector's dimensions.
  Predicate fitsAlong(const Reach &reach, ArrayRef<Index> lengths,
                      int64_t dim) {
    if (llvm::is_contained(reach.padded, dim) ||
        (sizes[dim].isConstant() && fixed.hasAll(reach.indices[dim].get())))
      return true;
    const int64_t *own = llvm::find(reach.dims, dim);
    return spans(starts[dim],
                 own == reach.dims.end() ? 1
                                         : lengths[own - reach.dims.begin()],
                 sizes[dim]);
  }

  Predicate fits(const Reach &reach, ArrayRef<Index> lengths) {
    Predicate all;
    for (int64_t dim = 0; dim < std::ssize(starts); ++dim)
      all = index.both(all, fitsAlong(reach, lengths, dim));
    return all;
  }

  void zeroUnless(Predicate condition, OpOperand &operand) {
    operand.set(index.emit(
        index.select(condition, index.of(OpFoldResult(operand.get())), 0)));
  }

  void checkWhole(Reach &reach) {
    Predicate inside = fits(reach, asIndices(reach.lengths));
    if (inside.isTrue())
      return;
    require(index, op, inside, outOfRange);
    if (isa<memref::LoadOp, tensor::ExtractOp, vector::LoadOp,
            vector::TransferReadOp>(op)) {
      // Each index by itself, so that those that are plainly right stay plain.
      for (int64_t dim = 0; dim < std::ssize(starts); ++dim)
        zeroUnless(fitsAlong(reach, asIndices(reach.lengths), dim),
                   reach.indices[dim]);
      return;
    }
    auto guard = scf::IfOp::create(builder, loc, op->getResultTypes(),
                                   index.emit(inside), op->getNumResults() > 0);
    op->replaceAllUsesWith(guard);
    op->moveBefore(guard.thenBlock(), guard.thenBlock()->begin());
    if (op->getNumResults() == 0)
      return;
    builder.setInsertionPointAfter(op);
    scf::YieldOp::create(builder, loc, op->getResults());
    builder.setInsertionPointToStart(guard.elseBlock());
    Type type = op->getResultTypes()[0];
    scf::YieldOp::create(builder, loc,
                         isa<TensorType>(type)
                             ? reach.array->get()
                             : arith::ConstantOp::create(
                                   builder, loc, builder.getZeroAttr(type)));
  }

  /// A mask that is true below some bounds stays one.
  Value checkBox(const Reach &reach, vector::CreateMaskOp box) {
    Indices lengths;
    Predicate isEmpty = false;
    for (auto [bound, length] :
         llvm::zip_equal(box.getOperands(), reach.lengths)) {
      lengths.push_back(index.min(index.of(OpFoldResult(bound)), length));
      isEmpty = index.either(isEmpty, index.less(lengths.back(), 1));
    }
    Predicate inside = index.either(isEmpty, fits(reach, lengths));
    require(index, op, inside, outOfRange);
    Operation *copy = builder.clone(*box);
    builder.setInsertionPoint(copy);
    if (copy->getNumOperands() > 0)
      zeroUnless(inside, copy->getOpOperand(0));
    return copy->getResult(0);
  }

  Value splat(Value scalar, Value like) {
    return vector::BroadcastOp::create(
        builder, loc, withElement(like, scalar.getType()), scalar);
  }

  /// An expanding load or compressing store takes one element for each lane.
  Value checkPacked(const Reach &reach, Value mask) {
    Value ones = arith::ExtUIOp::create(
        builder, loc, withElement(mask, builder.getI32Type()), mask);
    Index count =
        index.of(OpFoldResult(reduceAll(vector::CombiningKind::ADD, ones)));
    Indices lengths(reach.lengths.size(), 1);
    lengths.back() = count;
    Predicate inside =
        index.either(index.equal(count, 0), fits(reach, lengths));
    require(index, op, inside, outOfRange);
    return arith::AndIOp::create(builder, loc, mask,
                                 splat(index.emit(inside), mask));
  }

  Value reduceAll(vector::CombiningKind kind, Value lanes) {
    int64_t count = cast<VectorType>(lanes.getType()).getNumElements();
    return vector::ReductionOp::create(builder, loc, kind,
                                       reshape(builder, lanes, count));
  }

  Value checkLanes(const Reach &reach, Value mask) {
    auto type = cast<VectorType>(mask.getType());
    Value safe = mask;
    auto keepBelow = [&](Value lanes, const Index &start, const Index &size) {
      Value at = arith::AddIOp::create(builder, loc, lanes,
                                       splat(index.emit(start), mask));
      Value limit = splat(index.emit(size), mask);
      safe = arith::AndIOp::create(
          builder, loc, safe,
          arith::CmpIOp::create(builder, loc, CmpIPredicate::ult, at, limit));
    };
    if (Value offsets = reach.offsets) {
      // Offsets may run on into other rows.
      if (!getElementTypeOrSelf(offsets).isIndex())
        offsets = arith::IndexCastOp::create(
            builder, loc, type.clone(builder.getIndexType()), offsets);
      Index start = index.linearize(starts, sizes), count = 1;
      for (const Index &size : sizes)
        count = index.mul(count, size);
      keepBelow(offsets, start, count);
    } else if (type.getRank() == std::ssize(reach.dims)) {
      Reach others = reach;
      llvm::append_range(others.padded, reach.dims);
      safe = arith::AndIOp::create(builder, loc, safe,
                                   splat(index.emit(fits(others, {})), mask));
      for (auto [own, dim, length] : llvm::enumerate(reach.dims, reach.lengths))
        if (!llvm::is_contained(reach.padded, dim))
          keepBelow(spread(builder,
                           vector::StepOp::create(
                               builder, loc,
                               VectorType::get(length, builder.getIndexType())),
                           static_cast<int>(own), type.getShape()),
                    starts[dim], sizes[dim]);
    }
    if (safe != mask)
      require(index, op,
              Predicate(reduceAll(vector::CombiningKind::AND,
                                  arith::CmpIOp::create(builder, loc,
                                                        CmpIPredicate::eq, safe,
                                                        mask))),
              outOfRange);
    return safe;
  }

  Operation *op;
  const FixedValues &fixed;
  OpBuilder builder;
  Location loc;
  IndexBuilder index;
  Indices starts, sizes;
};

} // namespace

Index checkedIndex(IndexBuilder &index, Operation *op, const Index &at,
                   const Index &size) {
  Predicate inside = index.inRange(at, size);
  require(index, op, inside, outOfRange);
  return index.select(inside, at, 0);
}

void insertIndexChecks(func::FuncOp entry) {
  FixedValues fixed(entry);
  FactCache facts;
  auto needsCheck = [&](Value array, ValueRange indices) {
    auto type = cast<ShapedType>(array.getType());
    return type.hasRank() && (!type.hasStaticShape() || !fixed.hasAll(indices));
  };
  SmallVector<Operation *> ops;
  entry.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops) {
    if (std::optional<Reach> reach = reachOf(op)) {
      SmallVector<Value> indices(ValueRange(reach->indices));
      if (reach->offsets)
        indices.push_back(reach->offsets);
      if (needsCheck(reach->array->get(), indices))
        IndexChecker(op, fixed, facts).check(*reach);
    } else if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(op);
               slice && !isa<memref::ReinterpretCastOp>(op)) {
      unsigned first = firstOffsetOf(slice);
      Value array = op->getOperand(first - 1);
      if (needsCheck(array, op->getOperands().drop_front(first)))
        IndexChecker(op, fixed, facts).check(slice, array);
    }
  }
}

} // namespace lanewise
