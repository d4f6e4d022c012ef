#include "Tile/Tile.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/LaunchedKernel.h"
#include "Analysis/Simplify.h"
#include "Analysis/View.h"
#include "Tile/Buffers/Buffers.h"
#include "Tile/Fusion/Fusion.h"
#include "Tile/Fusion/Maximum.h"
#include "Tile/Split.h"
#include "Tile/Streams.h"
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

/// Leaves `op` to run where `condition` is false, and returns a copy of it that
/// runs where it is true.
scf::ParallelOp addVariant(scf::ParallelOp op, Value condition) {
  OpBuilder builder(op);
  auto choice = scf::IfOp::create(builder, op.getLoc(), condition, true);
  op->moveBefore(choice.elseYield());
  builder.setInsertionPoint(choice.thenYield());
  return cast<scf::ParallelOp>(builder.clone(*op));
}

/// A loop that no axis has would silently run one step.
LogicalResult verify(const Tiling &tiling, const Nest &nest) {
  Counters seen = 0, twice = 0;
  for (const Axis &axis : tiling.axes) {
    twice |= seen & axis.counters;
    seen |= axis.counters;
  }
  if (!twice && std::cmp_equal(llvm::popcount(seen), nest.counters.size()))
    return success();
  return nest.op->emitError("internal error: the tiles of this op do not cover "
                            "its loops once; please report it");
}

void emitTiles(scf::ParallelOp op, const Tiling &tiling, bool assumeAligned) {
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  Nest nest = *Nest::of(op);
  vectorize(nest, Addresses(index, nest, assumeAligned), tiling);
  op.erase();
}

/// Where sizes are known only at run time, the plan chooses among kernels: for
/// a few rows, for a small problem, for sizes that allow 128-bit accesses, and
/// for all others.
LogicalResult tileNest(scf::ParallelOp op, const Options &options,
                       bool maySplit, bool assumeSmall = false) {
  // Up to so many, reading the weights for each row beats padding to a tile.
  constexpr int64_t fewRows = 4;
  std::optional<Nest> nest = Nest::of(op);
  if (!nest || nest->stores.empty())
    return success();
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  Addresses addresses(index, *nest, /*assumeAligned=*/false);
  FailureOr<Tiling> tiling =
      Tiler(*nest, addresses, options, maySplit).run(assumeSmall);
  if (failed(tiling) || failed(verify(*tiling, *nest)))
    return failure();

  bool hasVariants = maySplit && !assumeSmall;
  if (tiling->rowsSide && hasVariants) {
    Counters rows = nest->factorsOf(*nest->mainReductions().front())
                        ->alone[*tiling->rowsSide];
    scf::ParallelOp few = addVariant(
        op, index.emit(
                hasFewer(index, *nest, nest->unknownAmong(rows), fewRows + 1)));
    setFewRows(few, tiling->rowsSide);
    if (failed(tileNest(few, options, maySplit)))
      return failure();
    builder.setInsertionPoint(op);
  }
  if (tiling->split > 1) {
    for (scf::ParallelOp parts : splitReductions(op, tiling->split))
      if (failed(tileNest(parts, options, /*maySplit=*/false, assumeSmall)))
        return failure();
    return tileNest(op, options, /*maySplit=*/false, assumeSmall);
  }
  if (auto [loops, limit] = tiling->smallBelow; loops && hasVariants)
    if (Value small = hasFewer(index, *nest, loops, limit).value();
        small && failed(tileNest(addVariant(op, small), options,
                                 tiling->splitsIfSmall, /*assumeSmall=*/true)))
      return failure();
  if (Value aligned = addresses.alignment().value();
      aligned && !assumeSmall && levelOf(op) == Level::Host)
    emitTiles(addVariant(op, aligned), *tiling, /*assumeAligned=*/true);
  emitTiles(op, *tiling, /*assumeAligned=*/false);
  return success();
}

/// The blocks with nests that more than one thread runs.
llvm::SetVector<Block *> blocksWithNests(func::FuncOp entry) {
  llvm::SetVector<Block *> blocks;
  entry.walk([&](scf::ParallelOp op) {
    if (aboutNest(op) && levelOf(op) != Level::Thread)
      blocks.insert(op->getBlock());
  });
  return blocks;
}

bool isOnHost(Block *block) { return levelOf(&block->back()) == Level::Host; }

LogicalResult toBuffers(func::FuncOp entry, const Options &) {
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
  return success();
}

LogicalResult toNests(func::FuncOp entry, const Options &) {
  scalarize(entry);
  simplify(entry);
  return success();
}

LogicalResult fuse(func::FuncOp entry, const Options &options) {
  for (Block *block : blocksWithNests(entry))
    fuseNests(*block, options);
  return success();
}

LogicalResult layOutArrays(func::FuncOp entry, const Options &options) {
  if (options.target.hardware.stagingPays())
    for (Block *block : blocksWithNests(entry))
      if (isOnHost(block))
        chooseLayouts(*block, options.target);
  return success();
}

LogicalResult toTiles(func::FuncOp entry, const Options &options) {
  for (Block *block : blocksWithNests(entry)) {
    auto nests = [&] {
      return llvm::to_vector(block->getOps<scf::ParallelOp>());
    };
    for (scf::ParallelOp op : nests()) {
      if (std::optional<Nest> nest = Nest::of(op))
        op = streamLongRows(*nest, options.target);
      if (std::optional<Nest> nest = Nest::of(op))
        cheapenMaximum(*nest);
      if (std::optional<Nest> nest = Nest::of(op))
        foldSearch(*nest);
    }
    for (scf::ParallelOp op : nests())
      if (failed(verifyNests(op)) ||
          failed(tileNest(op, options, /*maySplit=*/isOnHost(block))))
        return failure();
  }
  eraseDeadOps(entry);
  return success();
}

LogicalResult mergeGrids(func::FuncOp entry, const Options &options) {
  llvm::SetVector<Block *> blocks;
  entry.walk([&](scf::ForallOp grid) {
    if (grid->hasAttr(smallAttr) && isOnHost(grid->getBlock()))
      blocks.insert(grid->getBlock());
  });
  for (Block *block : blocks)
    mergeSiblings(*block, options.target);
  return success();
}

LogicalResult assignLoops(func::FuncOp entry, const Options &options) {
  assignParallelLoops(entry, options.target);
  return success();
}

constexpr TileStep allSteps[] = {
    {"bufferize", toBuffers},      {"scalarize", toNests, true},
    {"fuse", fuse, true},          {"lay-out-arrays", layOutArrays, true},
    {"vectorize", toTiles},        {"merge-grids", mergeGrids},
    {"assign-loops", assignLoops},
};

/// Not among the first checks, since narrowing and fusion remove most f64.
LogicalResult refuseMissingF64(func::FuncOp entry, const Target &target) {
  if (target.has(Feature::Float64))
    return success();
  auto isF64 = [](Value value) { return getElementTypeOrSelf(value).isF64(); };
  std::optional<Location> place;
  if (const auto *found = llvm::find_if(entry.getArguments(), isF64);
      found != entry.args_end())
    place = found->getLoc();
  // Constants have been merged, so where they stand says little.
  for (bool orConstant : {false, true})
    entry.walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!place && (orConstant || !isa<arith::ConstantOp>(op)) &&
          llvm::any_of(op->getResults(), isF64))
        place = op->getLoc();
    });
  if (!place)
    return success();
  return emitError(*place) << "cannot use 'f64': the target '" << target.name
                           << "' has no f64; pass --f64-as-f32 to compute in "
                              "f32, or use a device with shaderFloat64";
}

} // namespace

ArrayRef<TileStep> tileSteps() { return allSteps; }

LogicalResult runStep(const TileStep &step, func::FuncOp entry,
                      const Options &options) {
  if (failed(step.run(entry, options)))
    return failure();
  if (step.makesNests &&
      (failed(verifyAttributes(entry)) || failed(verifyNests(entry))))
    return emitInternalError(entry.getLoc(), step.name)
           << "a nest is not valid";
  return success();
}

LogicalResult runTile(ModuleOp module, const Options &options) {
  func::FuncOp entry = entryOf(module);
  for (const TileStep &step : allSteps) {
    if (failed(runStep(step, entry, options)))
      return failure();
    options.observe(step.name, module);
  }
  return refuseMissingF64(entry, options.target);
}

} // namespace lanewise
