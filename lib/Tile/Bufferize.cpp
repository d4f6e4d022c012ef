// From tensors to buffers, with upstream's fusion and bufferization.

#include "Analysis/CleanUp.h"
#include "Import/Import.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/Transforms/Transforms.h"

#include "mlir/Transforms/DialectConversion.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {
namespace {

bool touchesTensors(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

SmallVector<Operation *> tensorOps(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (touchesTensors(op))
      ops.push_back(op);
  });
  return ops;
}

void applyToTensorOps(Operation *root, RewritePatternSet patterns) {
  (void)applyOpPatternsGreedily(
      tensorOps(root), std::move(patterns),
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

/// MLIR decomposes only a softmax of tensors.
linalg::SoftmaxOp onTensors(RewriterBase &rewriter, linalg::SoftmaxOp op) {
  Location loc = op.getLoc();
  Value input = bufferization::ToTensorOp::create(
      rewriter, loc,
      memref::getTensorTypeFromMemRefType(op.getInput().getType()),
      op.getInput(), /*restrict=*/true, /*writable=*/false);
  Value room = tensor::EmptyOp::create(
      rewriter, loc, tensor::getMixedSizes(rewriter, loc, input),
      op.getInputOperandType().getElementType());
  auto result = linalg::SoftmaxOp::create(rewriter, loc, room.getType(), input,
                                          room, op.getDimension());
  bufferization::MaterializeInDestinationOp::create(
      rewriter, loc, Type(), result->getResult(0), op.getOutput(),
      /*restrict=*/false, /*writable=*/true);
  rewriter.eraseOp(op);
  return result;
}

LogicalResult decompose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto pack = dyn_cast<linalg::PackOp>(op))
    return linalg::lowerPack(rewriter, pack,
                             /*lowerPadLikeWithInsertSlice=*/false);
  if (auto unpack = dyn_cast<linalg::UnPackOp>(op))
    return linalg::lowerUnPack(rewriter, unpack,
                               /*lowerUnpadLikeWithExtractSlice=*/false);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
    if (!softmax.hasPureTensorSemantics())
      softmax = onTensors(rewriter, softmax);
    rewriter.setInsertionPoint(softmax);
    FailureOr<SmallVector<Value>> parts = softmax.decomposeOperation(rewriter);
    if (succeeded(parts))
      rewriter.replaceOp(softmax, *parts);
    return parts;
  }
  // Only generic ops fuse.
  if (auto named = dyn_cast<linalg::LinalgOp>(op);
      named && named.hasPureTensorSemantics() &&
      named.getNumReductionLoops() == 0 && !isa<linalg::FillOp>(op))
    (void)linalg::generalizeNamedOp(rewriter, named);
  return success();
}

void fuseElementwise(func::FuncOp entry) {
  RewritePatternSet patterns(entry.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  tensor::populateDecomposeTensorConcatPatterns(patterns);
  // A product stays a plain product, which the tuned path recognizes.
  linalg::populateElementwiseOpsFusionPatterns(
      patterns, [](OpOperand *operand) {
        auto user = dyn_cast<linalg::LinalgOp>(operand->getOwner());
        return operand->get().hasOneUse() &&
               !(user && linalg::isaContractionOpInterface(user));
      });
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  applyToTensorOps(entry, std::move(patterns));
}

} // namespace

LogicalResult bufferize(ModuleOp module) {
  func::FuncOp entry = entryOf(module);
  IRRewriter rewriter(module.getContext());
  WalkResult decomposed = entry.walk([&](Operation *op) -> WalkResult {
    if (succeeded(decompose(rewriter, op)))
      return success();
    return LogicalResult(emitError(op->getLoc())
                         << "cannot run this form of '" << op->getName()
                         << "' yet; write it as a 'linalg.generic'");
  });
  if (decomposed.wasInterrupted())
    return failure();
  if (tensorOps(entry).empty())
    return success();
  fuseElementwise(entry);

  entry.walk([&](tensor::EmptyOp empty) {
    // Each user gets its own, or bufferization would copy one that is shared.
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      rewriter.setInsertionPoint(empty);
      use.set(bufferization::AllocTensorOp::create(
          rewriter, empty.getLoc(), empty.getType(), empty.getDynamicSizes()));
    }
    empty.erase();
  });
  bufferization::OneShotBufferizationOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferAlignment = 0;
  bufferization::BufferizationState state;
  if (failed(bufferization::runOneShotBufferize(module, options, state)))
    return failure();
  cleanUp(entry);
  simplify(entry);
  lowerAffine(entry);
  return success();
}

} // namespace lanewise
