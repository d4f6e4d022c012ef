#include "Tile/Tile.h"

#include "Analysis/View.h"
#include "Import/Import.h"
#include "Tile/Fusion.h"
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
    if (copy.getSource() != copy.getTarget())
      linalg::CopyOp::create(builder, copy.getLoc(), copy.getSource(),
                             copy.getTarget());
    copy.erase();
  });
}

} // namespace

Level levelOf(Operation *op) {
  if (op->getParentOfType<gpu::LaunchOp>())
    return Level::Thread;
  return op->getParentOfType<scf::ForallOp>() ||
                 op->getParentOfType<scf::ParallelOp>()
             ? Level::Workgroup
             : Level::Host;
}

LogicalResult runTile(ModuleOp module, const Options &options) {
  func::FuncOp entry = entryOf(module);
  decomposeVectors(entry);
  lowerArguments(entry);
  lowerResults(entry);
  bool fromTensors = !passesMemrefs(entry);
  if (failed(bufferize(module)))
    return failure();
  lowerReshapes(entry);
  isolateResults(entry);
  if (failed(resolveBufferChoices(entry, fromTensors)))
    return failure();
  lowerCopies(entry);

  SmallVector<Block *> blocks;
  entry.walk([&](Block *block) {
    if (!block->getOps<linalg::LinalgOp>().empty())
      blocks.push_back(block);
  });
  for (Block *block : blocks)
    for (const Group &group : findGroups(*block))
      if (failed(vectorize(group, options)))
        return failure();
  entry.walk(lowerPerElement);
  assignParallelLoops(entry, options.target);
  return success();
}

} // namespace lanewise
