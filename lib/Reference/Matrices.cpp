// A `subgroup_mma` matrix becomes a vector that a subgroup's first lane holds
// whole. The other lanes skip its ops.

#include "Reference/Prepare.h"
#include "Reference/Threads.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

/// A matrix's rows are `leadDimension` elements apart, whatever the memref's
/// shape, so this views the buffer with those strides.
template <typename Op>
Value viewMatrix(Speller &b, Op op, Value memref, ArrayRef<int64_t> shape) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, memref);
  Value offset = layout.getOffset();
  for (auto [index, stride] : llvm::zip(op.getIndices(), layout.getStrides()))
    offset = b.add(offset, b.mul(index, stride));
  SmallVector<int64_t> strides = {op.getLeadDimension().getSExtValue(), 1};
  if (op.getTransposeAttr())
    std::swap(strides[0], strides[1]);
  return memref::ReinterpretCastOp::create(
      b, layout.getBaseBuffer(), offset,
      getAsIndexOpFoldResult(b.getContext(), shape),
      getAsIndexOpFoldResult(b.getContext(), strides));
}

Value spell(Speller &b, gpu::SubgroupMmaLoadMatrixOp op) {
  Type type = op->getResult(0).getType();
  Value view = viewMatrix(b, op, op.getSrcMemref(), shapeOf(type));
  return vector::TransferReadOp::create(b, cast<VectorType>(type), view,
                                        b.numbers({0, 0}), std::nullopt);
}

Value spell(Speller &b, gpu::SubgroupMmaStoreMatrixOp op) {
  Value matrix = op->getOperand(0);
  Value view = viewMatrix(b, op, op.getDstMemref(), shapeOf(matrix.getType()));
  vector::TransferWriteOp::create(b, matrix, view, b.numbers({0, 0}));
  return {};
}

Value spell(Speller &b, gpu::SubgroupMmaConstantMatrixOp op) {
  return vector::BroadcastOp::create(b, op->getResult(0).getType(),
                                     op->getOperand(0));
}

StringRef arithName(gpu::MMAElementwiseOp kind) {
  switch (kind) {
  case gpu::MMAElementwiseOp::MAXF:
    return "maximumf";
  case gpu::MMAElementwiseOp::MINF:
    return "minimumf";
  case gpu::MMAElementwiseOp::DIVS:
    return "divsi";
  case gpu::MMAElementwiseOp::DIVU:
    return "divui";
  case gpu::MMAElementwiseOp::NEGATEF:
    return "negf";
  case gpu::MMAElementwiseOp::NEGATES:
    return "subi";
  default:
    return gpu::stringifyMMAElementwiseOp(kind);
  }
}

Value spell(Speller &b, gpu::SubgroupMmaElementwiseOp op) {
  Type type = op->getResult(0).getType();
  SmallVector<Value> operands(op->getOperands());
  if (op.getOpType() == gpu::MMAElementwiseOp::NEGATES)
    operands.insert(operands.begin(),
                    arith::ConstantOp::create(b, b.getZeroAttr(type)));
  StringAttr name = b.getStringAttr("arith." + arithName(op.getOpType()));
  return b.OpBuilder::create(b.getLoc(), name, operands, type)->getResult(0);
}

/// `a_transpose` and `b_transpose` only repeat how the operands were loaded.
Value spellProduct(Speller &b, Operation *op, ArrayRef<bool> isUnsigned) {
  SmallVector<Value> operands(op->getOperands());
  Type scalar = getElementTypeOrSelf(operands[2]);
  for (auto [operand, zeroExtends] : llvm::zip(operands, isUnsigned))
    if (zeroExtends)
      operand = arith::ExtUIOp::create(
          b, cast<VectorType>(operand.getType()).clone(scalar), operand);
  AffineExpr m, n, k;
  bindDims(b.getContext(), m, n, k);
  using Iterator = vector::IteratorType;
  return vector::ContractionOp::create(
      b, operands[0], operands[1], operands[2],
      ArrayRef<ArrayRef<AffineExpr>>{{m, k}, {k, n}, {m, n}},
      ArrayRef{Iterator::parallel, Iterator::parallel, Iterator::reduction});
}

bool isUnsignedMatrix(Value value) {
  auto type = dyn_cast<gpu::MMAMatrixType>(value.getType());
  return type && type.getElementType().isUnsignedInteger();
}

void makeVectors(Operation *root) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](gpu::MMAMatrixType type) -> Type {
    return VectorType::get(type.getShape(), type.getElementType());
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/false,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

} // namespace

LogicalResult spellMatrices(gpu::LaunchOp launch, Value isFirstLane) {
  auto local = collect<gpu::SubgroupMmaExtractThreadLocalOp,
                       gpu::SubgroupMmaInsertThreadLocalOp>(launch);
  if (!local.empty())
    return local.front()->emitError()
           << "only the device knows which elements of a matrix a lane holds";
  auto ops = llvm::map_to_vector(
      collect<gpu::SubgroupMmaLoadMatrixOp, gpu::SubgroupMmaStoreMatrixOp,
              gpu::SubgroupMmaConstantMatrixOp, gpu::SubgroupMmaElementwiseOp,
              gpu::SubgroupMmaComputeOp>(launch),
      [](Operation *op) {
        return std::pair(
            op, llvm::map_to_vector(op->getOperands(), isUnsignedMatrix));
      });
  makeVectors(launch);
  for (auto [op, isUnsigned] : ops) {
    Speller b(op);
    Value skipped;
    if (op->getNumResults() == 1)
      skipped = ub::PoisonOp::create(b, op->getResult(0).getType());
    b.replace(op, b.when(isFirstLane, skipped, [&] {
      return llvm::TypeSwitch<Operation *, Value>(op)
          .Case<gpu::SubgroupMmaLoadMatrixOp, gpu::SubgroupMmaStoreMatrixOp,
                gpu::SubgroupMmaConstantMatrixOp,
                gpu::SubgroupMmaElementwiseOp>(
              [&](auto typed) { return spell(b, typed); })
          .Default(
              [&](Operation *) { return spellProduct(b, op, isUnsigned); });
    }));
  }
  return success();
}

} // namespace lanewise::reference
