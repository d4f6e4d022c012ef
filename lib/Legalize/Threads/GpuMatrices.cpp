// A thread program's matrices become ours, which tile programs use too.

#include "Analysis/View.h"
#include "Legalize/Threads/Matrices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using gpu::MMAMatrixType;

namespace lanewise {
namespace {

bool isMatrix(Value value) { return isa<MMAMatrixType>(value.getType()); }

MatrixType ownType(Type type) {
  auto matrix = cast<MMAMatrixType>(type);
  Type element = matrix.getElementType();
  if (element.isInteger())
    element =
        IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth());
  MatrixUse use = matrix.getOperand() == "AOp"   ? MatrixUse::Left
                  : matrix.getOperand() == "BOp" ? MatrixUse::Right
                                                 : MatrixUse::Accumulator;
  return MatrixType::get(type.getContext(), matrix.getShape()[0],
                         matrix.getShape()[1], element, use);
}

LogicalResult checkAccess(Operation *op, Value matrix, Value memref) {
  Type element = cast<MMAMatrixType>(matrix.getType()).getElementType();
  Type stored = getElementTypeOrSelf(memref);
  if (!isa<VectorType>(stored) && storageBytes(stored) == storageBytes(element))
    return success();
  return op->emitError() << "a matrix of " << element << " cannot lie in a "
                         << memref.getType()
                         << "; give both the same element type";
}

LogicalResult checkElementwise(gpu::SubgroupMmaElementwiseOp op) {
  using enum gpu::MMAElementwiseOp;
  gpu::MMAElementwiseOp kind = op.getOpType();
  bool unary = llvm::is_contained({NEGATEF, NEGATES, EXTF}, kind);
  bool onIntegers =
      llvm::is_contained({ADDI, SUBI, MULI, DIVS, DIVU, NEGATES}, kind);
  if (op->getNumOperands() == (unary ? 1 : 2) &&
      onIntegers == op.getType().getElementType().isInteger() &&
      (kind == EXTF || op->getOperandTypes()[0] == op.getType()))
    return success();
  return op->emitError() << "the operands of this '" << stringifyEnum(kind)
                         << "' do not suit it; check their number and types";
}

LogicalResult check(Operation *op) {
  if (auto load = dyn_cast<gpu::SubgroupMmaLoadMatrixOp>(op))
    return checkAccess(op, load, load.getSrcMemref());
  if (auto store = dyn_cast<gpu::SubgroupMmaStoreMatrixOp>(op))
    return checkAccess(op, store.getSrc(), store.getDstMemref());
  if (auto elementwise = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op))
    return checkElementwise(elementwise);
  if (isa<gpu::GPUDialect, scf::SCFDialect, ub::UBDialect>(op->getDialect()) ||
      isa<arith::SelectOp>(op))
    return success();
  return op->emitError() << "'" << op->getName()
                         << "' cannot work on a matrix; use the "
                            "'gpu.subgroup_mma' ops";
}

/// SPIR-V cannot select between matrices, but it can branch.
Operation *branchInstead(ImplicitLocOpBuilder &builder, Operation *select,
                         Type type) {
  auto branch = scf::IfOp::create(builder, type, select->getOperand(0),
                                  /*withElseRegion=*/true);
  for (auto [arm, value] :
       llvm::zip(branch->getRegions(), select->getOperands().drop_front())) {
    builder.setInsertionPointToStart(&arm.front());
    scf::YieldOp::create(builder, value);
  }
  return branch;
}

/// The operands have their new types. `unsignedBytes` holds the operands that
/// were of `ui8`. Gives null for an op that only carries matrices.
Operation *replacement(Operation *op,
                       const DenseSet<OpOperand *> &unsignedBytes) {
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Type type = op->getNumResults() ? op->getResultTypes()[0] : Type();
  auto index = [&](const APInt &value) -> Value {
    return arith::ConstantIndexOp::create(builder, value.getSExtValue());
  };
  auto position = [&](ValueRange indices) {
    return indices.empty() ? index(APInt(64, 0)) : indices.back();
  };
  auto element = [&](Value scalar, Type matrix) {
    return recast(builder, scalar, cast<MatrixType>(matrix).getElementType());
  };
  ValueRange operands = op->getOperands();
  return TypeSwitch<Operation *, Operation *>(op)
      .Case([&](gpu::SubgroupMmaLoadMatrixOp load) {
        return ReadMatrixOp::create(
            builder, type, operands[0], load.getIndices(),
            index(load.getLeadDimension()), load.getTransposeAttr() != nullptr);
      })
      .Case([&](gpu::SubgroupMmaStoreMatrixOp store) {
        return WriteMatrixOp::create(builder, operands[0], operands[1],
                                     store.getIndices(),
                                     index(store.getLeadDimension()),
                                     store.getTransposeAttr() != nullptr);
      })
      .Case([&](gpu::SubgroupMmaComputeOp) {
        return MultiplyAddOp::create(
            builder, type, operands[0], operands[1], operands[2],
            unsignedBytes.contains(&op->getOpOperand(0)),
            unsignedBytes.contains(&op->getOpOperand(1)));
      })
      .Case([&](gpu::SubgroupMmaConstantMatrixOp) {
        return SplatMatrixOp::create(builder, type, element(operands[0], type));
      })
      .Case([&](gpu::SubgroupMmaElementwiseOp each) -> Operation * {
        if (each.getOpType() == gpu::MMAElementwiseOp::EXTF)
          return ConvertMatrixOp::create(builder, type, operands[0]);
        return MatrixArithmeticOp::create(builder, type, operands,
                                          each.getOpTypeAttr());
      })
      .Case([&](gpu::SubgroupMmaExtractThreadLocalOp extract) {
        Type own = cast<MatrixType>(operands[0].getType()).getElementType();
        Value scalar = ExtractElementOp::create(builder, own, operands[0],
                                                position(extract.getIndices()));
        return recast(builder, scalar, type).getDefiningOp();
      })
      .Case([&](gpu::SubgroupMmaInsertThreadLocalOp insert) {
        Value scalar = element(operands[0], type);
        return InsertElementOp::create(builder, type, scalar, operands[1],
                                       position(insert.getIndices()));
      })
      .Case([&](arith::SelectOp) { return branchInstead(builder, op, type); })
      .Default(nullptr);
}

} // namespace

LogicalResult adoptGpuMatrices(gpu::GPUFuncOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (llvm::any_of(op->getOperands(), isMatrix) ||
        llvm::any_of(op->getResults(), isMatrix))
      ops.push_back(op);
  });
  DenseSet<OpOperand *> unsignedBytes;
  SmallVector<Value> matrices;
  for (Operation *op : ops) {
    if (failed(check(op)))
      return failure();
    for (OpOperand &use : op->getOpOperands())
      if (auto type = dyn_cast<MMAMatrixType>(use.get().getType());
          type && type.getElementType().isUnsignedInteger())
        unsignedBytes.insert(&use);
    llvm::append_range(matrices, op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(matrices, region.getArguments());
  }
  for (Value matrix : llvm::make_filter_range(matrices, isMatrix))
    matrix.setType(ownType(matrix.getType()));
  for (Operation *op : ops)
    if (Operation *own = replacement(op, unsignedBytes)) {
      op->replaceAllUsesWith(own);
      op->erase();
    }
  return success();
}

} // namespace lanewise
