// The size of the workgroup, for a tile program that comes with no schedule.

#include "Distribute/Steps.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The threads for a kernel's products, or 0 if it has none that can be shared
/// out well. Fewer threads with more results each load less for each multiply.
int64_t threadsForProducts(gpu::GPUFuncOp kernel, const Target &target,
                           bool usesMatrices) {
  // A subgroup should have 2x2 matrices and a lane 4x4 results. Beyond four
  // subgroups, more are taken only to keep the results in registers.
  constexpr int64_t leastMatrices = 4, leastResults = 16, enoughSubgroups = 4,
                    mostResults = 128;
  int64_t lanes = fewestThreads(target), results = 0, subgroups = INT64_MAX,
          rows = INT64_MAX, products = 0;
  kernel.walk([&](vector::ContractionOp op) {
    std::optional<Reduction> product = Reduction::of(op);
    if (!product || !product->isMatrixProduct())
      return;
    const MatrixShape *shape =
        usesMatrices ? findMatrixShape(*product, target) : nullptr;
    int64_t own = numElements(op.getAcc());
    subgroups =
        std::min(subgroups, shape ? own / (leastMatrices * shape->m * shape->n)
                                  : own / (leastResults * lanes));
    if (shape)
      rows = std::min(rows, product->space[0] / shape->m);
    // Lanes hold their factors beside their results.
    results += shape ? own : 2 * own;
    ++products;
  });
  if (products == 0 || (subgroups == 0 && rows == INT64_MAX))
    return 0;
  // Products that follow each other keep whole rows in a subgroup.
  subgroups = std::min(products > 1 && rows != INT64_MAX ? rows : subgroups,
                       enoughSubgroups);
  int64_t wanted =
      std::max(subgroups * lanes,
               static_cast<int64_t>(llvm::PowerOf2Ceil(results / mostResults)));
  return std::clamp<int64_t>(llvm::bit_floor<uint64_t>(wanted), lanes,
                             std::max(usualThreads(target), lanes));
}

/// Enough for each to have a native vector of the largest tile, or an iteration
/// of the longest thread loop.
int64_t threadsForVectors(gpu::GPUFuncOp kernel, const Target &target) {
  int64_t wanted = 1;
  bool hasVectors = false;
  FactCache facts;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ParallelOp>(op)) {
      wanted = std::max(wanted, facts.of(loop.getUpperBound().front()).max);
      return WalkResult::skip();
    }
    for (Type type : op->getResultTypes())
      if (auto vector = dyn_cast<VectorType>(type)) {
        hasVectors |= vector.getNumElements() > 1;
        wanted = std::max(wanted, vector.getNumElements() / 4);
      }
    return WalkResult::advance();
  });
  if (wanted == 1 && !hasVectors)
    return 1;
  int64_t most = std::max(usualThreads(target), target.subgroupSize);
  return std::clamp<int64_t>(llvm::PowerOf2Ceil(std::min(wanted, most)),
                             std::max<int64_t>(target.subgroupSize, 2), most);
}

} // namespace

int64_t chooseThreads(gpu::GPUFuncOp kernel, const Target &target,
                      bool usesMatrices) {
  int64_t threads = target.hardware.hidesLatency()
                        ? threadsForProducts(kernel, target, usesMatrices)
                        : 0;
  return threads != 0 ? threads : threadsForVectors(kernel, target);
}

} // namespace lanewise
