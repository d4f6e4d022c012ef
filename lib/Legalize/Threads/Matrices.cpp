#include "Legalize/Threads/Matrices.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Threads/MatrixShapes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;
using gpu::MMAMatrixType;

namespace lanewise {

std::array<int64_t, 2> extentIn(const MatrixShape &shape, MMAMatrixType type) {
  return {type.getOperand() == "BOp" ? shape.k : shape.m,
          type.getOperand() == "AOp" ? shape.k : shape.n};
}

std::optional<MatrixAccess> MatrixAccess::of(Operation *op) {
  auto describe = [](auto access, Value matrix, Value memref) {
    return MatrixAccess{cast<MMAMatrixType>(matrix.getType()), memref,
                        access.getIndices(),
                        access.getLeadDimension().getSExtValue(),
                        access.getTransposeAttr() != nullptr};
  };
  if (auto load = dyn_cast<gpu::SubgroupMmaLoadMatrixOp>(op))
    return describe(load, load, load.getSrcMemref());
  if (auto store = dyn_cast<gpu::SubgroupMmaStoreMatrixOp>(op))
    return describe(store, store.getSrc(), store.getDstMemref());
  return std::nullopt;
}

SmallVector<Value> MatrixAccess::indicesOf(LaneBuilder &builder, Value row,
                                           Value column) const {
  if (transposed)
    std::swap(row, column);
  SmallVector<Value> result = indices;
  if (!result.empty())
    result.back() = builder.createOrFold<arith::AddIOp>(
        result.back(), builder.scaleAndAdd(row, leadDimension, column));
  return result;
}

namespace {

bool isMatrixOp(Operation *op) {
  auto isMatrix = llvm::IsaPred<MMAMatrixType>;
  return isa<MatrixLengthOp>(op) ||
         (!isa<scf::SCFDialect>(op->getDialect()) &&
          (llvm::any_of(op->getOperandTypes(), isMatrix) ||
           llvm::any_of(op->getResultTypes(), isMatrix)));
}

LogicalResult check(Operation *op) {
  std::optional<MatrixAccess> access = MatrixAccess::of(op);
  if (access && (isa<VectorType>(getElementTypeOrSelf(access->memref)) ||
                 storageBytes(getElementTypeOrSelf(access->memref)) !=
                     storageBytes(access->type.getElementType())))
    return op->emitError() << "a matrix of " << access->type.getElementType()
                           << " cannot lie in a " << access->memref.getType()
                           << "; give both the same element type";
  if (auto elementwise = dyn_cast<gpu::SubgroupMmaElementwiseOp>(op)) {
    using enum gpu::MMAElementwiseOp;
    gpu::MMAElementwiseOp kind = elementwise.getOpType();
    bool unary = kind == NEGATEF || kind == NEGATES || kind == EXTF;
    bool onIntegers = stringifyEnum(kind).back() != 'f';
    auto result = elementwise.getType();
    if (op->getNumOperands() != (unary ? 1 : 2) ||
        onIntegers != result.getElementType().isInteger() ||
        (kind != EXTF && op->getOperandTypes()[0] != result))
      return op->emitError()
             << "the operands of this '" << stringifyEnum(kind)
             << "' do not suit it; check their number and types";
  }
  if (!isa<gpu::GPUDialect, LanewiseDialect, ub::UBDialect>(op->getDialect()) &&
      !isa<arith::SelectOp>(op))
    return op->emitError() << "'" << op->getName()
                           << "' cannot work on a matrix; use the "
                              "'gpu.subgroup_mma' ops";
  return success();
}

/// Decides which of the target's shapes can stand for a kernel's matrices.
class NativeFit {
public:
  NativeFit(ArrayRef<Operation *> ops, const Target &target);

  /// With a tile, every matrix may be made of several of that size.
  bool works(const MatrixShape *tile) const;

private:
  bool isListed(MMAMatrixType type, const MatrixShape *tile) const;
  bool isAligned(Operation *op, const MatrixShape *tile) const;

  ArrayRef<Operation *> ops;
  const Target &target;
  /// For each access, a power of two that divides its start and stride.
  DenseMap<Operation *, int64_t> alignments;
};

NativeFit::NativeFit(ArrayRef<Operation *> ops, const Target &target)
    : ops(ops), target(target) {
  FactCache facts;
  OpBuilder builder(ops.front());
  IndexBuilder index(builder, ops.front()->getLoc(), facts);
  for (Operation *op : ops) {
    std::optional<MatrixAccess> access = MatrixAccess::of(op);
    if (!access)
      continue;
    builder.setInsertionPoint(op);
    View view = resolveView(index, access->memref);
    int64_t bytes = storageBytes(access->type.getElementType());
    Index start = view.byteShift +
                  view.position(index, index.of(access->indices)) * bytes;
    bool isPrivate = isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
                         view.root.getDefiningOp()) &&
                     !inWorkgroupMemory(view.root);
    Facts stride = Facts::exactly(access->leadDimension * bytes);
    // Only a load may have a stride of 0.
    bool spaced = stride.min >= (op->getNumResults() ? 0 : 1);
    alignments[op] =
        isPrivate || !spaced ? 1 : (index.facts(start) | stride).multiple;
  }
}

bool NativeFit::isListed(MMAMatrixType type, const MatrixShape *tile) const {
  return llvm::any_of(target.matrices, [&](const MatrixShape &shape) {
    if (elementName(type) !=
        (type.getOperand() == "COp" ? shape.accumulator : shape.input))
      return false;
    std::array<int64_t, 2> extent = extentIn(shape, type);
    if (!tile)
      return llvm::equal(extent, type.getShape());
    return extent == extentIn(*tile, type) &&
           type.getShape()[0] % extent[0] == 0 &&
           type.getShape()[1] % extent[1] == 0;
  });
}

bool NativeFit::isAligned(Operation *op, const MatrixShape *tile) const {
  std::optional<MatrixAccess> access = MatrixAccess::of(op);
  if (!access)
    return true;
  unsigned along = access->transposed ? 0 : 1;
  int64_t rowBytes = storageBytes(access->type.getElementType()) *
                     (tile ? extentIn(*tile, access->type)[along]
                           : access->type.getShape()[along]);
  return alignments.lookup(op) >= std::clamp<int64_t>(rowBytes, 4, 16);
}

bool NativeFit::works(const MatrixShape *tile) const {
  return llvm::all_of(ops, [&](Operation *op) {
    // Which elements of a split matrix a lane holds is not known.
    if (tile && isa<MatrixLengthOp, gpu::SubgroupMmaExtractThreadLocalOp,
                    gpu::SubgroupMmaInsertThreadLocalOp>(op))
      return false;
    if (auto product = dyn_cast<gpu::SubgroupMmaComputeOp>(op)) {
      std::optional<MatrixShape> shape = shapeOf(product);
      if (shape && tile)
        shape = {tile->m, tile->n, tile->k, shape->input, shape->accumulator};
      return shape && llvm::is_contained(target.matrices, *shape);
    }
    auto type = op->getNumResults()
                    ? dyn_cast<MMAMatrixType>(op->getResultTypes()[0])
                    : nullptr;
    return (!type || isListed(type, tile)) && isAligned(op, tile);
  });
}

class ToForm : public ConversionPattern {
public:
  ToForm(const TypeConverter &types, MLIRContext *context,
         const MatrixForm &form, const Geometry &geometry)
      : ConversionPattern(types, MatchAnyOpTypeTag(), 1, context), form(form),
        geometry(geometry) {}

  using ConversionPattern::matchAndRewrite;
  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override {
    if (!isMatrixOp(op))
      return failure();
    LaneBuilder builder(op, geometry);
    MatrixForm::Parts parts;
    if (auto poison = dyn_cast<ub::PoisonOp>(op))
      for (Type part : form.partsOf(cast<MMAMatrixType>(poison.getType())))
        parts.push_back(ub::PoisonOp::create(builder, part));
    else
      parts = form.rewrite(builder, op, operands);
    if (op->getNumResults())
      rewriter.replaceOpWithMultiple(op, {parts});
    else
      rewriter.eraseOp(op);
    return success();
  }

private:
  const MatrixForm &form;
  const Geometry &geometry;
};

LogicalResult convert(gpu::GPUFuncOp kernel, const Geometry &geometry,
                      const MatrixForm &form) {
  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([&](MMAMatrixType type, SmallVectorImpl<Type> &parts) {
    parts.append(form.partsOf(type));
    return success();
  });
  MLIRContext *context = kernel.getContext();
  ConversionTarget legal(*context);
  legal.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isMatrixOp(op); });
  RewritePatternSet patterns(context);
  patterns.add<ToForm>(types, context, form, geometry);
  scf::populateSCFStructuralTypeConversions(types, patterns);
  legal.addDynamicallyLegalDialect<scf::SCFDialect>(
      [&](Operation *op) { return types.isLegal(op); });
  return applyPartialConversion(kernel, legal, std::move(patterns));
}

/// SPIR-V cannot select between matrices, but it can branch.
void branchInstead(arith::SelectOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto branch = scf::IfOp::create(builder, op.getType(), op.getCondition(),
                                  /*withElseRegion=*/true);
  for (auto [arm, value] :
       llvm::zip(branch->getRegions(), op->getOperands().drop_front())) {
    builder.setInsertionPointToStart(&arm.front());
    scf::YieldOp::create(builder, value);
  }
  op->replaceAllUsesWith(branch);
  op.erase();
}

/// Native matrices have no minimum or maximum.
void applyByElement(gpu::SubgroupMmaElementwiseOp op,
                    const Geometry &geometry) {
  LaneBuilder builder(op, geometry);
  Value length =
      MatrixLengthOp::create(builder, builder.getIndexType(), op.getType());
  Type element = op.getType().getElementType();
  op.replaceAllUsesWith(
      builder.loop(length, 1, op.getArgs().front(), [&](Value i, Value matrix) {
        SmallVector<Value, 2> operands;
        for (Value operand : op.getArgs())
          operands.push_back(gpu::SubgroupMmaExtractThreadLocalOp::create(
              builder, element, operand, i));
        return gpu::SubgroupMmaInsertThreadLocalOp::create(
            builder, op.getType(),
            applyElementwise(builder, op.getOpType(), element, operands),
            matrix, i);
      }));
  op.erase();
}

} // namespace

LogicalResult lowerMatrices(gpu::GPUFuncOp kernel, const Geometry &geometry,
                            const Target &target, bool rolled) {
  SmallVector<Operation *> ops;
  WalkResult checked = kernel.walk([&](Operation *op) {
    if (!isMatrixOp(op))
      return WalkResult::advance();
    if (failed(check(op)))
      return WalkResult::interrupt();
    if (auto select = dyn_cast<arith::SelectOp>(op))
      branchInstead(select);
    else
      ops.push_back(op);
    return WalkResult::advance();
  });
  if (checked.wasInterrupted() || ops.empty())
    return failure(checked.wasInterrupted());

  bool hasNative =
      target.has(Feature::CooperativeMatrix) && geometry.hasFullSubgroups();
  if (rolled && !(hasNative && NativeFit(ops, target).works(nullptr))) {
    rollMatrices(kernel, ops, geometry);
    return success();
  }
  if (!hasNative)
    return convert(kernel, geometry, *emulatedMatrices(geometry));
  if (NativeFit fit(ops, target); !fit.works(nullptr)) {
    auto tile = llvm::find_if(target.matrices, [&](const MatrixShape &shape) {
      return fit.works(&shape);
    });
    if (failed(
            convert(kernel, geometry,
                    *(tile == target.matrices.end() ? emulatedMatrices(geometry)
                                                    : splitMatrices(*tile)))))
      return failure();
  }
  kernel.walk([&](gpu::SubgroupMmaElementwiseOp op) {
    if (op.getOpType() == gpu::MMAElementwiseOp::MAXF ||
        op.getOpType() == gpu::MMAElementwiseOp::MINF)
      applyByElement(op, geometry);
  });
  return success();
}

} // namespace lanewise
