#include "Tile/Tile.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/LaunchedKernel.h"
#include "Analysis/Simplify.h"
#include "Analysis/View.h"
#include "Tile/Buffers/Buffers.h"
#include "Tile/Fusion.h"
#include "Tile/Tiling.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A reshape's source is contiguous, so it is a view with the sizes that it
/// loads.
void lowerReshapes(func::FuncOp entry) {
  entry.walk([](memref::ReshapeOp op) {
    IRRewriter rewriter(op);
    FactCache facts;
    IndexBuilder index(rewriter, op.getLoc(), facts);
    auto type = cast<MemRefType>(op.getType());
    Indices sizes = asIndices(type.getShape());
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      if (type.isDynamicDim(dim))
        sizes[dim] = index.of(OpFoldResult(memref::LoadOp::create(
            rewriter, op.getLoc(), op.getShape(), index.emit(Index(dim)))));
    rewriter.replaceOp(
        op, viewAs(index, type, op.getSource(),
                   {.sizes = sizes, .strides = rowMajorStrides(index, sizes)}));
  });
}

void lowerCopies(func::FuncOp entry) {
  entry.walk([](memref::CopyOp copy) {
    OpBuilder builder(copy);
    Value from = withoutCasts(copy.getSource()),
          to = withoutCasts(copy.getTarget());
    if (viewSource(from) || viewSource(to) ? from != to
                                           : bufferOf(from) != bufferOf(to))
      linalg::CopyOp::create(builder, copy.getLoc(), copy.getSource(),
                             copy.getTarget());
    copy.erase();
  });
}

/// Whether `loops` have fewer than `limit` iterations together.
Predicate hasFewer(IndexBuilder &index, const Nest &nest, Counters loops,
                   int64_t limit) {
  Index count = 1;
  for (unsigned loop : loopsIn(loops))
    count = index.min(
        index.mul(count, index.of(OpFoldResult(nest.sizes[loop]))), limit);
  return index.less(count, limit);
}

/// Where sizes are known only at run time, the plan chooses among kernels: for
/// a small problem, for sizes that allow 128-bit accesses, and for all others.
LogicalResult tileNest(scf::ParallelOp op, const Options &options,
                       bool maySplit) {
  std::optional<Nest> nest = Nest::of(op);
  if (!nest)
    return success();
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  Addresses addresses(index, *nest, /*assumeAligned=*/false);
  FailureOr<Tiling> tiling = Tiler(*nest, addresses, options, maySplit).run();
  if (failed(tiling))
    return failure();
  if (tiling->split > 1) {
    scf::ParallelOp parts = splitSum(*nest, tiling->split);
    return success(succeeded(tileNest(parts, options, /*maySplit=*/false)) &&
                   succeeded(tileNest(op, options, /*maySplit=*/false)));
  }
  SmallVector<Operation *> done = {op};
  auto addVariant = [&](Value condition, const Tiling &own, bool aligned) {
    auto choice = scf::IfOp::create(builder, op.getLoc(), condition, true);
    builder.setInsertionPointToStart(choice.thenBlock());
    Nest copy = *Nest::of(builder.clone(*op));
    done.push_back(copy.op);
    builder.setInsertionPoint(copy.op);
    vectorize(copy, Addresses(index, copy, aligned), own);
    op->moveBefore(choice.elseYield());
    builder.setInsertionPoint(op);
  };
  if (auto [loops, limit] = tiling->smallBelow; loops && maySplit)
    if (Value small = hasFewer(index, *nest, loops, limit).value()) {
      FailureOr<Tiling> own =
          Tiler(*nest, addresses, options, /*maySplit=*/false)
              .run(/*assumeSmall=*/true);
      if (failed(own))
        return failure();
      addVariant(small, *own, /*aligned=*/false);
    }
  if (Value aligned = addresses.alignment().value();
      aligned && levelOf(op) == Level::Host)
    addVariant(aligned, *tiling, /*aligned=*/true);
  vectorize(*nest, addresses, *tiling);
  for (Operation *each : done)
    each->erase();
  return success();
}

} // namespace

LogicalResult runTile(ModuleOp module, const Options &options) {
  func::FuncOp entry = entryOf(module);
  decomposeVectors(entry);
  lowerArguments(entry);
  lowerResults(entry);
  lowerParallelReductions(entry);
  bufferize(entry);
  lowerReshapes(entry);
  isolateResults(entry);
  if (failed(resolveBufferChoices(entry)))
    return failure();
  lowerCopies(entry);
  nameSizes(entry);
  simplify(entry);
  scalarize(entry);
  simplify(entry);

  llvm::SetVector<Block *> blocks;
  entry.walk([&](scf::ParallelOp op) {
    if (!op->hasAttr(sourceOpsAttr) || levelOf(op) == Level::Thread)
      return;
    blocks.insert(op->getBlock());
    if (std::optional<Nest> nest = Nest::of(op))
      splitSearch(*nest);
  });
  for (Block *block : blocks) {
    fuseNests(*block);
    for (scf::ParallelOp op : llvm::to_vector(block->getOps<scf::ParallelOp>()))
      if (failed(
              tileNest(op, options, /*maySplit=*/levelOf(op) == Level::Host)))
        return failure();
  }
  eraseDeadOps(entry);
  assignParallelLoops(entry, options.target);
  return success();
}

} // namespace lanewise
