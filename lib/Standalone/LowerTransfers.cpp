// A transfer is first put in memory order, which leaves a transpose and a
// broadcast outside it. Its outer dimensions are then walked one at a time,
// down to pieces that are contiguous transfers or single elements.

#include "lanewise/Lowerings.h"

#include "Analysis/View.h"
#include "Standalone/Scratch.h"
#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {
namespace {

/// `TransferStrategy::Auto` unrolls a transfer of up to this many pieces.
constexpr int64_t maxUnrolledPieces = 16;

/// How many trailing dimensions, in memory order, one transfer can keep.
unsigned contiguousDims(VectorTransferOpInterface transfer) {
  ShapedType type = transfer.getShapedType();
  auto memref = dyn_cast<MemRefType>(type);
  if (isa<VectorType>(type.getElementType()) ||
      (memref && !memref.isLastDimUnitStride()))
    return 0;
  unsigned count = 0;
  while (count < type.getRank() && transfer.getPermutationMap().isFunctionOfDim(
                                       type.getRank() - 1 - count))
    ++count;
  return count;
}

bool isLowered(VectorTransferOpInterface transfer, unsigned targetRank) {
  int64_t rank = transfer.getVectorType().getRank();
  return rank > 0 && rank <= targetRank && rank == contiguousDims(transfer) &&
         transfer.getPermutationMap().isMinorIdentity();
}

/// Where the walk is, with what is left of the mask and of the stored vector.
struct Cursor {
  Indices coords;
  Indices indices;
  Predicate inside;
  Value mask, data;
};

class TransferLowering {
public:
  TransferLowering(VectorTransferOpInterface transfer,
                   TransferStrategy strategy, unsigned targetRank);
  void run();

private:
  Value read(const Cursor &at);
  Value readPiece(const Cursor &at);
  /// `tensor` is null for a memref, in both directions.
  Value write(const Cursor &at, Value tensor);
  Value writePiece(const Cursor &at, Value tensor);

  Value forEachRow(const Cursor &at, Value carried,
                   function_ref<Value(const Cursor &, Value)> body);
  Cursor enter(Cursor at, const Index &row);
  Value rowOf(Value vector, const Scratch &scratch, const Cursor &at);
  Value guard(const Cursor &at, Value otherwise, function_ref<Value()> body);
  Scratch spill(Value vector);

  VectorType typeFrom(unsigned level) const {
    return selectDims(transfer.getVectorType(),
                      ArrayRef(order).drop_front(level));
  }
  AffineMap pieceMap() {
    return AffineMap::getMinorIdentityMap(transfer.getShapedType().getRank(),
                                          keptDims, builder.getContext());
  }
  ArrayAttr pieceInBounds();

  mutable VectorTransferOpInterface transfer;
  IRRewriter builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
  /// The vector's dimensions in memory order, and then those of an element.
  SmallVector<int64_t> order;
  /// Walked dimensions come first, the first `scratchDims` through memory.
  unsigned walkedDims, keptDims, scratchDims = 0;
  bool unroll;
  Scratch dataScratch, maskScratch;
};

TransferLowering::TransferLowering(VectorTransferOpInterface transfer,
                                   TransferStrategy strategy,
                                   unsigned targetRank)
    : transfer(transfer), builder(transfer), loc(transfer.getLoc()),
      index(builder, loc, facts),
      order(memoryOrder(transfer.getPermutationMap())),
      keptDims(std::min(targetRank, contiguousDims(transfer))) {
  walkedDims = order.size() - keptDims;
  llvm::append_range(order,
                     llvm::seq<int64_t>(transfer.getTransferRank(),
                                        transfer.getVectorType().getRank()));
  VectorType type = typeFrom(0);
  int64_t pieces = llvm::product_of(type.getShape().take_front(walkedDims));
  unroll = strategy == TransferStrategy::Unroll ||
           (strategy == TransferStrategy::Auto && pieces <= maxUnrolledPieces);
  // The last dimension, and a scalable one, is indexed in the vector itself.
  while (!unroll && scratchDims < walkedDims &&
         scratchDims + 1 < order.size() && !type.getScalableDims()[scratchDims])
    ++scratchDims;
}

ArrayAttr TransferLowering::pieceInBounds() {
  return builder.getBoolArrayAttr(llvm::map_to_vector(
      ArrayRef(order).take_back(keptDims),
      [&](int64_t dim) { return transfer.isDimInBounds(dim); }));
}

Scratch TransferLowering::spill(Value vector) {
  if (!vector || scratchDims == 0)
    return {};
  Scratch scratch = allocateScratch(
      transfer, cast<VectorType>(vector.getType()), scratchDims);
  memref::StoreOp::create(builder, loc, vector, scratch.whole);
  return scratch;
}

Value TransferLowering::rowOf(Value vector, const Scratch &scratch,
                              const Cursor &at) {
  if (!vector || at.coords.size() < scratchDims)
    return vector;
  if (at.coords.size() == scratchDims)
    return memref::LoadOp::create(builder, loc, scratch.rows,
                                  index.emitAll(at.coords));
  return vector::ExtractOp::create(builder, loc, vector,
                                   index.fold(at.coords.back()));
}

Cursor TransferLowering::enter(Cursor at, const Index &row) {
  int64_t vectorDim = order[at.coords.size()];
  unsigned dim = transfer.getPermutationMap().getDimPosition(vectorDim);
  at.coords.push_back(row);
  at.indices[dim] += row;
  if (!transfer.isDimInBounds(vectorDim))
    at.inside = index.both(
        at.inside,
        index.inRange(at.indices[dim], sizeOf(index, transfer.getBase(), dim)));
  at.mask = rowOf(at.mask, maskScratch, at);
  at.data = rowOf(at.data, dataScratch, at);
  return at;
}

Value TransferLowering::forEachRow(
    const Cursor &at, Value carried,
    function_ref<Value(const Cursor &, Value)> body) {
  VectorType type = typeFrom(at.coords.size());
  Index rows = type.getDimSize(0);
  if (type.getScalableDims().front())
    rows = Index(vector::VectorScaleOp::create(builder, loc)) * rows.constant();
  if (rows.isConstant() && (unroll || rows.is(1))) {
    for (int64_t row = 0; row < rows.constant(); ++row)
      carried = body(enter(at, row), carried);
    return carried;
  }
  SmallVector<Value> bounds = index.emitAll({0, rows, 1});
  SmallVector<Value> initial(carried ? 1 : 0, carried);
  auto loop = scf::ForOp::create(builder, loc, bounds[0], bounds[1], bounds[2],
                                 initial);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(loop.getBody());
  Value next = body(enter(at, Index(loop.getInductionVar())),
                    carried ? loop.getRegionIterArg(0) : Value());
  if (!carried)
    return {};
  scf::YieldOp::create(builder, loc, next);
  return loop.getResult(0);
}

/// Runs `body` if the piece is in bounds and, as one element, not masked off.
Value TransferLowering::guard(const Cursor &at, Value otherwise,
                              function_ref<Value()> body) {
  Predicate active = at.inside;
  if (at.mask && keptDims == 0)
    active = index.both(active, Predicate(at.mask));
  if (!active.value())
    return active.isTrue() ? body() : otherwise;
  SmallVector<Type> types;
  if (otherwise)
    types.push_back(otherwise.getType());
  auto branch = scf::IfOp::create(builder, loc, types, active.value(),
                                  /*withElseRegion=*/!types.empty());
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  Value result = body();
  if (!otherwise)
    return {};
  scf::YieldOp::create(builder, loc, result);
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, loc, otherwise);
  return branch.getResult(0);
}

Value TransferLowering::readPiece(const Cursor &at) {
  Value base = transfer.getBase();
  Value padding = cast<vector::TransferReadOp>(*transfer).getPadding();
  VectorType type = typeFrom(walkedDims);
  Value fill = padding;
  if (keptDims > 0 && !at.inside.isTrue())
    fill = vector::BroadcastOp::create(builder, loc, type, padding);
  Value piece = guard(at, fill, [&]() -> Value {
    SmallVector<Value> indices = index.emitAll(at.indices);
    if (keptDims > 0)
      return vector::TransferReadOp::create(builder, loc, type, base, indices,
                                            pieceMap(), padding, at.mask,
                                            pieceInBounds());
    if (isa<MemRefType>(base.getType()))
      return memref::LoadOp::create(builder, loc, base, indices);
    return tensor::ExtractOp::create(builder, loc, base, indices);
  });
  if (type.getRank() == 0 && isa<VectorType>(piece.getType()))
    return vector::ExtractOp::create(builder, loc, piece);
  return piece;
}

Value TransferLowering::writePiece(const Cursor &at, Value tensor) {
  Value base = tensor ? tensor : transfer.getBase();
  return guard(at, tensor, [&]() -> Value {
    SmallVector<Value> indices = index.emitAll(at.indices);
    if (keptDims > 0)
      return vector::TransferWriteOp::create(
                 builder, loc, at.data, base, indices,
                 AffineMapAttr::get(pieceMap()), at.mask, pieceInBounds())
          .getResult();
    Value data = at.data;
    if (Type element = transfer.getShapedType().getElementType();
        element != data.getType())
      data = vector::BroadcastOp::create(builder, loc, element, data);
    if (tensor)
      return tensor::InsertOp::create(builder, loc, data, base, indices);
    memref::StoreOp::create(builder, loc, data, base, indices);
    return {};
  });
}

Value TransferLowering::read(const Cursor &at) {
  unsigned level = at.coords.size();
  if (level == walkedDims)
    return readPiece(at);
  if (level >= scratchDims)
    return forEachRow(at, ub::PoisonOp::create(builder, loc, typeFrom(level)),
                      [&](const Cursor &row, Value rows) -> Value {
                        Value piece = read(row);
                        return vector::InsertOp::create(
                            builder, loc, piece, rows,
                            index.fold(row.coords.back()));
                      });
  forEachRow(at, {}, [&](const Cursor &row, Value) {
    if (Value piece = read(row))
      memref::StoreOp::create(builder, loc, piece, dataScratch.rows,
                              index.emitAll(row.coords));
    return Value();
  });
  if (level > 0)
    return {};
  return memref::LoadOp::create(builder, loc, dataScratch.whole);
}

Value TransferLowering::write(const Cursor &at, Value tensor) {
  if (at.coords.size() == walkedDims)
    return writePiece(at, tensor);
  return forEachRow(at, tensor, [&](const Cursor &row, Value carried) {
    return write(row, carried);
  });
}

void TransferLowering::run() {
  Cursor start{.indices = index.of(transfer.getIndices()),
               .mask = transfer.getMask()};
  if (start.mask && order.empty())
    start.mask = vector::ExtractOp::create(builder, loc, start.mask, 0);
  maskScratch = spill(start.mask);

  if (isa<vector::TransferReadOp>(transfer)) {
    if (scratchDims > 0)
      dataScratch = allocateScratch(transfer, typeFrom(0), scratchDims);
    return builder.replaceOp(transfer, spread(builder, read(start), order,
                                              transfer.getVectorType()));
  }
  start.data = transposed(builder, transfer.getVector(), order);
  if (order.empty())
    start.data = vector::ExtractOp::create(builder, loc, start.data);
  dataScratch = spill(start.data);
  if (transfer->getNumResults() == 1)
    return builder.replaceOp(transfer, write(start, transfer.getBase()));
  write(start, {});
  builder.eraseOp(transfer);
}

/// MLIR's verifier lets a transfer's elements differ from its source's.
bool reinterpretsElements(VectorTransferOpInterface transfer) {
  VectorType type = transfer.getVectorType();
  Type element = transfer.getShapedType().getElementType();
  if (!isa<VectorType>(element))
    return element != type.getElementType();
  auto dims = llvm::seq<int64_t>(transfer.getTransferRank(), type.getRank());
  return element != selectDims(type, llvm::to_vector(dims)) ||
         isa<vector::MaskOp>(transfer->getParentOp());
}

} // namespace

LogicalResult lowerTransfers(Operation *root, TransferStrategy strategy,
                             unsigned targetRank) {
  SmallVector<VectorTransferOpInterface> transfers;
  root->walk([&](VectorTransferOpInterface transfer) {
    if (!isLowered(transfer, targetRank))
      transfers.push_back(transfer);
  });
  for (VectorTransferOpInterface transfer : transfers) {
    if (reinterpretsElements(transfer))
      return transfer.emitError()
             << "cannot split a transfer of " << transfer.getVectorType()
             << " into whole elements of " << transfer.getShapedType()
             << "; transfer the element type itself, then use vector.bitcast, "
                "vector.shape_cast or arith.select";
    unwrapMask(transfer);
    TransferLowering(transfer, strategy, targetRank).run();
  }
  return success();
}

} // namespace lanewise
