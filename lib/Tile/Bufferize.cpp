// From tensors to buffers, with upstream's bufferization.

#include "Analysis/CleanUp.h"
#include "Analysis/View.h"
#include "Import/Import.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/Bufferize.h"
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

void decompose(RewriterBase &rewriter, Operation *op) {
  rewriter.setInsertionPoint(op);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op)) {
    if (!softmax.hasPureTensorSemantics())
      softmax = onTensors(rewriter, softmax);
    rewriter.setInsertionPoint(softmax);
    // It fails only on a dimension that the verifier has refused.
    if (auto parts = softmax.decomposeOperation(rewriter); succeeded(parts))
      rewriter.replaceOp(softmax, *parts);
  }
}

void lowerToLinalg(func::FuncOp entry) {
  RewritePatternSet patterns(entry.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  tensor::populateDecomposeTensorConcatPatterns(patterns);
  linalg::populateDecomposePadPatterns(patterns);
  memref::populateResolveRankedShapedTypeResultDimsPatterns(patterns);
  applyToTensorOps(entry, std::move(patterns));
}

/// Reading a shape from the buffer that was filled with it would wait for the
/// device.
void forwardShape(memref::ReshapeOp op) {
  auto type = dyn_cast<MemRefType>(op.getType());
  if (!type || !op.getShape().getDefiningOp<memref::AllocOp>())
    return;
  SmallVector<Value> stored(type.getRank());
  for (Operation *user : op.getShape().getUsers()) {
    if (isa<memref::ReshapeOp>(user) && user->getOperand(0) != op.getShape())
      continue;
    auto store = dyn_cast<memref::StoreOp>(user);
    if (!store || store->getBlock() != op.getShape().getParentBlock() ||
        !store->isBeforeInBlock(store->getBlock()->findAncestorOpInBlock(*op)))
      return;
    int64_t dim = getConstantIntValue(store.getIndices()[0]).value_or(-1);
    if (dim < 0 || dim >= type.getRank() ||
        std::exchange(stored[dim], store.getValue()))
      return;
  }
  if (llvm::is_contained(stored, nullptr))
    return;
  IRRewriter rewriter(op);
  FactCache facts;
  IndexBuilder index(rewriter, op.getLoc(), facts);
  Indices sizes = asIndices(type.getShape());
  for (auto [size, value] : llvm::zip_equal(sizes, stored))
    if (size.is(ShapedType::kDynamic))
      size = index.of(OpFoldResult(value));
  rewriter.replaceOp(
      op, viewAs(index, type, op.getSource(),
                 {.sizes = sizes, .strides = rowMajorStrides(index, sizes)}));
}

/// Bufferization would copy a destination that several ops share, so each gets
/// its own: filled just before it, if it starts as a fill.
void separateDestinations(func::FuncOp entry) {
  OpBuilder builder(entry);
  SmallVector<linalg::FillOp> fills;
  entry.walk([&](linalg::FillOp fill) {
    if (fill.getOutputs().front().getDefiningOp<tensor::EmptyOp>())
      fills.push_back(fill);
  });
  for (linalg::FillOp fill : fills) {
    for (OpOperand &use : llvm::make_early_inc_range(fill->getUses())) {
      auto user = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
      if (!user || !user.isDpsInit(&use) ||
          user->getBlock() != fill->getBlock())
        continue;
      builder.setInsertionPoint(user);
      use.set(builder.clone(*fill)->getResult(0));
    }
    if (fill->use_empty())
      fill.erase();
  }
  entry.walk([&](tensor::EmptyOp empty) {
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
      Operation *user =
          empty->getBlock()->findAncestorOpInBlock(*use.getOwner());
      builder.setInsertionPoint(user);
      use.set(bufferization::AllocTensorOp::create(
          builder, empty.getLoc(), empty.getType(), empty.getDynamicSizes()));
    }
    empty.erase();
  });
}

/// Whether each destination is a new array that nothing else reads.
bool ownsDestinations(linalg::LinalgOp op) {
  auto nestsTensors = [&](Operation *inner) {
    return llvm::any_of(inner->getResultTypes(), llvm::IsaPred<TensorType>) ||
           inner->getNumRegions() > 0;
  };
  return op.hasPureTensorSemantics() &&
         llvm::none_of(llvm::make_pointer_range(*op.getBlock()),
                       nestsTensors) &&
         llvm::all_of(op.getDpsInits(), [](Value destination) {
           return destination.hasOneUse() &&
                  isa_and_nonnull<bufferization::AllocTensorOp,
                                  linalg::LinalgOp>(
                      destination.getDefiningOp());
         });
}

/// For each operand, MLIR's analysis visits all other uses of its buffer. So
/// the ops that plainly need no copy, which are most of a model, go round it.
LogicalResult analyze(func::FuncOp entry,
                      bufferization::OneShotAnalysisState &state) {
  // Only the whole analysis finds a conflict with an op that must be in place.
  if (entry
          .walk([](bufferization::MaterializeInDestinationOp op) {
            return op.getResult() ? WalkResult::interrupt()
                                  : WalkResult::advance();
          })
          .wasInterrupted())
    return bufferization::analyzeOp(entry, state);
  DominanceInfo dominance(entry);
  for (Operation &op : llvm::reverse(entry.front())) {
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured || !ownsDestinations(structured)) {
      if (failed(state.analyzeOp(&op, dominance)))
        return failure();
      continue;
    }
    op.walk([&](Operation *each) {
      for (OpOperand &operand : each->getOpOperands())
        if (isa<TensorType>(operand.get().getType()))
          state.bufferizeInPlace(operand);
    });
    for (auto [result, destination] :
         llvm::zip_equal(op.getResults(), structured.getDpsInits()))
      state.unionEquivalenceClasses(result, destination);
  }
  state.gatherUndefinedTensorUses(entry);
  return success();
}

} // namespace

LogicalResult bufferize(ModuleOp module) {
  func::FuncOp entry = entryOf(module);
  IRRewriter rewriter(module.getContext());
  lowerParallelReductions(entry);
  entry.walk([&](Operation *op) { decompose(rewriter, op); });
  if (tensorOps(entry).empty())
    return success();
  lowerToLinalg(entry);
  separateDestinations(entry);
  bufferization::OneShotBufferizationOptions options;
  options.allowReturnAllocsFromLoops = true;
  options.bufferAlignment = 0;
  bufferization::OneShotAnalysisState analysis(entry, options);
  bufferization::BufferizationState state;
  if (failed(analyze(entry, analysis)) ||
      failed(bufferization::insertTensorCopies(entry, analysis, state)) ||
      failed(bufferization::bufferizeOp(module, options, state)))
    return failure();
  cleanUp(entry);
  entry.walk(forwardShape);
  simplify(entry);
  lowerAffine(entry);
  return success();
}

} // namespace lanewise
