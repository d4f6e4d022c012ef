// Each access is followed up its chain of views, and then addresses the last
// memref on the way that the op can express.

#include "lanewise/Lowerings.h"

#include "Analysis/Footprint.h"
#include "Analysis/View.h"
#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isView(Value memref) {
  return isa_and_present<memref::CastOp, memref::SubViewOp, memref::TransposeOp,
                         memref::ExpandShapeOp, memref::CollapseShapeOp,
                         memref::ReinterpretCastOp>(memref.getDefiningOp());
}

int64_t spanLength(VectorType type, unsigned dim) {
  return type.getScalableDims()[dim] ? Span::unknownLength
                                     : type.getDimSize(dim);
}

bool hasUnitStride(const Footprint &at) {
  return cast<MemRefType>(at.memref.getType()).isLastDimUnitStride();
}

/// Whether the spans run along the last dimensions, in order.
bool isMinor(const Footprint &at) {
  size_t dim = at.indices.size() - at.spans.size();
  return hasUnitStride(at) && llvm::all_of(at.spans, [&](const Span &span) {
           return span.dim == dim++;
         });
}

bool isDense(const Footprint &at) {
  return llvm::all_of(at.spans, [](const Span &s) { return s.isDense(); });
}

AffineMap mapOf(const Footprint &at) {
  MLIRContext *context = at.memref.getContext();
  auto results = llvm::map_to_vector(at.spans, [&](const Span &span) {
    return span.dim ? getAffineDimExpr(*span.dim, context)
                    : getAffineConstantExpr(0, context);
  });
  return AffineMap::get(at.indices.size(), 0, results, context);
}

bool isTransferable(const Footprint &at) {
  llvm::SmallDenseSet<unsigned> used;
  return isDense(at) && llvm::all_of(at.spans, [&](const Span &span) {
           return !span.dim || used.insert(*span.dim).second;
         });
}

class AccessFolder {
public:
  explicit AccessFolder(Operation *op)
      : op(op),
        builder(isa<vector::MaskOp>(op->getParentOp()) ? op->getParentOp()
                                                       : op),
        loc(op->getLoc()), index(builder, loc, facts) {}

  void run();

private:
  using Condition = function_ref<bool(const Footprint &)>;

  std::optional<Footprint> climb(Footprint at, Condition expressible);
  void retarget(OpOperand &base, MutableOperandRange indices,
                const Footprint &at);
  void foldElement(OpOperand &base, const MutableOperandRange &indices,
                   Condition expressible);
  template <typename Op>
  void foldBlock(Op access, VectorType type);
  template <typename Op>
  void foldIndexed(Op access);
  template <typename Op>
  void foldTransfer(Op transfer);
  void updateMask(VectorTransferOpInterface transfer, AffineMap map,
                  ArrayRef<std::optional<Index>> edges);
  void foldDim(memref::DimOp dim);

  Operation *op;
  IRRewriter builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
};

std::optional<Footprint> AccessFolder::climb(Footprint at,
                                             Condition expressible) {
  std::optional<Footprint> best;
  while (std::optional<Footprint> next = followView(index, at)) {
    at = std::move(*next);
    if (isa<MemRefType>(at.memref.getType()) && expressible(at))
      best = at;
  }
  return best;
}

void AccessFolder::retarget(OpOperand &base, MutableOperandRange indices,
                            const Footprint &at) {
  base.set(at.memref);
  indices.assign(index.emitAll(at.indices));
}

void AccessFolder::foldElement(OpOperand &base,
                               const MutableOperandRange &indices,
                               Condition expressible) {
  if (auto at =
          climb({base.get(), index.of(OperandRange(indices))}, expressible))
    retarget(base, indices, *at);
}

/// An access whose vector covers the last dimensions of the memref.
template <typename Op>
void AccessFolder::foldBlock(Op access, VectorType type) {
  Footprint start{access.getBase(), index.of(access.getIndices())};
  bool ofVectors = isa<VectorType>(access.getMemRefType().getElementType());
  int64_t rank = ofVectors ? 0 : type.getRank();
  int64_t first = std::ssize(start.indices) - rank;
  if (first < 0)
    return;
  for (int64_t dim = 0; dim < rank; ++dim)
    start.spans.push_back({spanLength(type, dim), first + dim});
  auto isBlock = [](const Footprint &at) { return isMinor(at) && isDense(at); };
  auto at = climb(start, [&](const Footprint &at) {
    return isBlock(at) || (isa<vector::LoadOp, vector::StoreOp>(op) &&
                           !ofVectors && isTransferable(at));
  });
  if (!at)
    return;
  if (isBlock(*at))
    return retarget(access.getBaseMutable(), access.getIndicesMutable(), *at);
  SmallVector<Value> indices = index.emitAll(at->indices);
  if (isa<vector::LoadOp>(op))
    builder.replaceOpWithNewOp<vector::TransferReadOp>(
        op, type, at->memref, indices, std::nullopt, mapOf(*at));
  else
    builder.replaceOpWithNewOp<vector::TransferWriteOp>(
        op, op->getOperand(0), at->memref, indices, mapOf(*at));
}

/// A gather or a scatter, whose offsets can take up a stride.
template <typename Op>
void AccessFolder::foldIndexed(Op access) {
  Footprint start{access.getBase(), index.of(access.getOffsets())};
  if (start.indices.empty())
    return;
  start.spans.push_back({Span::unknownLength, start.indices.size() - 1});
  std::optional<Footprint> at = climb(start, isMinor);
  if (!at)
    return;
  if (!isDense(*at)) {
    Value offsets = access.getIndices();
    VectorType type = access.getIndexVectorType().clone(builder.getIndexType());
    if (offsets.getType() != type)
      offsets = arith::IndexCastOp::create(builder, loc, type, offsets);
    Value step = vector::BroadcastOp::create(builder, loc, type,
                                             index.emit(at->spans[0].step));
    access.getIndicesMutable().assign(
        arith::MulIOp::create(builder, loc, offsets, step));
  }
  retarget(access.getBaseMutable(), access.getOffsetsMutable(), *at);
}

/// Puts the mask in the memory order of `map`, and ends it at `edges`.
void AccessFolder::updateMask(VectorTransferOpInterface transfer, AffineMap map,
                              ArrayRef<std::optional<Index>> edges) {
  SmallVector<int64_t> before = memoryOrder(transfer.getPermutationMap());
  SmallVector<int64_t> after = memoryOrder(map);
  bool hasEdge =
      llvm::any_of(edges, [](const auto &edge) { return edge.has_value(); });
  if (before == after && !hasEdge)
    return;
  unwrapMask(transfer);
  builder.setInsertionPoint(transfer);
  if (Value mask = transfer.getMask()) {
    auto permutation = llvm::map_to_vector(after, [&](int64_t dim) -> int64_t {
      return llvm::find(before, dim) - before.begin();
    });
    maskOperand(transfer).assign(transposed(builder, mask, permutation));
  }
  if (!hasEdge)
    return;
  VectorType type = transfer.getVectorType().clone(builder.getI1Type());
  auto sizes = llvm::map_to_vector(after, [&](int64_t dim) {
    Index whole = type.getDimSize(dim);
    if (type.getScalableDims()[dim] && !edges[dim])
      whole = Index(vector::VectorScaleOp::create(builder, loc)) *
              type.getDimSize(dim);
    return index.emit(edges[dim].value_or(whole));
  });
  narrowMask(builder, transfer,
             vector::CreateMaskOp::create(builder, loc, selectDims(type, after),
                                          sizes));
}

template <typename Op>
void AccessFolder::foldTransfer(Op transfer) {
  Footprint start{transfer.getBase(), index.of(transfer.getIndices())};
  VectorType type = transfer.getVectorType();
  Type element = transfer.getShapedType().getElementType();
  if (getElementTypeOrSelf(element) != type.getElementType())
    return;
  for (auto [i, expr] :
       llvm::enumerate(transfer.getPermutationMap().getResults())) {
    start.spans.push_back({spanLength(type, i)});
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      start.spans.back().dim = dim.getPosition();
  }
  auto room = [&](const Footprint &at, size_t i) {
    unsigned dim = at.spans[i].dim.value_or(0);
    return sizeOf(index, at.memref, dim) - at.indices[dim];
  };
  SmallVector<bool> inBounds = transfer.getInBoundsValues();
  for (auto [i, span] : llvm::enumerate(start.spans))
    inBounds[i] = inBounds[i] || !span.dim ||
                  index.less(span.length - 1, room(start, i)).isTrue();
  // Where the view ends before its source does, only a mask can tell.
  auto edgesOf = [&](const Footprint &at) {
    SmallVector<std::optional<Index>> edges(inBounds.size());
    for (size_t i = 0; i < edges.size(); ++i)
      if (!inBounds[i] && room(start, i) != room(at, i))
        edges[i] = room(start, i);
    return edges;
  };
  auto at = climb(start, [&](const Footprint &at) {
    return isTransferable(at) &&
           (!isa<VectorType>(element) ||
            llvm::all_of(edgesOf(at), [](const auto &edge) { return !edge; }));
  });
  if (!at)
    return;
  auto edges = edgesOf(*at);
  retarget(transfer.getBaseMutable(), transfer.getIndicesMutable(), *at);
  updateMask(transfer, mapOf(*at), edges);
  transfer.setPermutationMap(mapOf(*at));
  transfer.setInBoundsAttr(builder.getBoolArrayAttr(inBounds));
}

/// A size that is asked for would keep the view alive.
void AccessFolder::foldDim(memref::DimOp dim) {
  auto type = dyn_cast<MemRefType>(dim.getSource().getType());
  std::optional<int64_t> which = dim.getConstantIndex();
  if (type && which && *which >= 0 && *which < type.getRank())
    builder.replaceOp(dim, index.emit(sizeOf(index, dim.getSource(), *which)));
}

void AccessFolder::run() {
  llvm::TypeSwitch<Operation *>(op)
      .Case<memref::LoadOp, memref::StoreOp, memref::AtomicRMWOp,
            memref::GenericAtomicRMWOp, memref::PrefetchOp>([&](auto access) {
        foldElement(access.getMemrefMutable(), access.getIndicesMutable(),
                    [](const Footprint &) { return true; });
      })
      // A matrix's rows are `leadDimension` apart whatever the memref's shape.
      .Case([&](gpu::SubgroupMmaLoadMatrixOp load) {
        foldElement(load.getSrcMemrefMutable(), load.getIndicesMutable(),
                    hasUnitStride);
      })
      .Case([&](gpu::SubgroupMmaStoreMatrixOp store) {
        foldElement(store.getDstMemrefMutable(), store.getIndicesMutable(),
                    hasUnitStride);
      })
      .Case<vector::LoadOp, vector::StoreOp, vector::MaskedLoadOp,
            vector::MaskedStoreOp, vector::ExpandLoadOp,
            vector::CompressStoreOp>(
          [&](auto access) { foldBlock(access, access.getVectorType()); })
      .Case<vector::GatherOp, vector::ScatterOp>(
          [&](auto access) { foldIndexed(access); })
      .Case<vector::TransferReadOp, vector::TransferWriteOp>(
          [&](auto transfer) { foldTransfer(transfer); })
      .Case([&](memref::DimOp dim) { foldDim(dim); });
}

/// A view's offsets need not be affine, so an access through it cannot stay so.
template <typename Plain, typename Op, typename... Leading>
Operation *replaceAffine(Op access, Leading... leading) {
  IRRewriter rewriter(access);
  auto indices =
      affine::expandAffineMap(rewriter, access.getLoc(), access.getAffineMap(),
                              access.getMapOperands());
  if (!indices)
    return access;
  return rewriter.replaceOpWithNewOp<Plain>(access, leading...,
                                            access.getMemRef(), *indices);
}

Operation *withPlainIndices(Operation *op) {
  return llvm::TypeSwitch<Operation *, Operation *>(op)
      .Case([](affine::AffineLoadOp load) {
        return replaceAffine<memref::LoadOp>(load);
      })
      .Case([](affine::AffineStoreOp store) {
        return replaceAffine<memref::StoreOp>(store, store.getValue());
      })
      .Case([](affine::AffineVectorLoadOp load) {
        return replaceAffine<vector::LoadOp>(load, load.getVectorType());
      })
      .Case([](affine::AffineVectorStoreOp store) {
        return replaceAffine<vector::StoreOp>(store, store.getValue());
      })
      .Default(op);
}

/// Erases unused views, and index arithmetic that led to no better access.
void eraseLeftovers(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (op->getNumResults() != 1 || !isOpTriviallyDead(op))
      return;
    Value result = op->getResult(0);
    if (isView(result) || result.getType().isIntOrIndex())
      op->erase();
  });
}

} // namespace

LogicalResult foldViews(Operation *root) {
  SmallVector<Operation *> users;
  root->walk([&](Operation *op) {
    if (llvm::any_of(op->getOperands(), isView))
      users.push_back(op);
  });
  for (Operation *user : users)
    AccessFolder(withPlainIndices(user)).run();
  eraseLeftovers(root);
  return success();
}

} // namespace lanewise
