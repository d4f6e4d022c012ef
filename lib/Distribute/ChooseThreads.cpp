// The size of the workgroup, for a tile program that comes with no schedule.

#include "Distribute/Steps.h"
#include "Schedule/Policy.h"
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
  // Products that follow each other keep one row of matrices in a subgroup.
  subgroups = products > 1 && rows != INT64_MAX
                  ? rows
                  : std::min(subgroups, enoughSubgroups);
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

/// On a CPU the subgroups of a workgroup take turns, and each pays for its own
/// addresses and barriers. So a kernel that reduces gets as few as keep its
/// vectors in registers, and its code short enough for the driver.
int64_t threadsTakingTurns(gpu::GPUFuncOp kernel, const Target &target) {
  constexpr int64_t mostElements = 128, mostOperations = 2048, perAccess = 32;
  int64_t largest = 0, operations = 0;
  bool reduces = false, hasThreadLoops = false;
  kernel.walk([&](Operation *op) {
    std::optional<Reduction> reduction = Reduction::of(op);
    reduces |= reduction.has_value();
    hasThreadLoops |= isa<scf::ParallelOp>(op);
    if (reduction)
      operations += ShapedType::getNumElements(reduction->space);
    if (isa<vector::GatherOp, vector::ScatterOp>(op))
      operations += perAccess * numElements(op->getOperands().back());
    for (Type type : op->getResultTypes())
      if (auto vector = dyn_cast<VectorType>(type)) {
        largest = std::max(largest, vector.getNumElements());
        if (op->hasTrait<OpTrait::Elementwise>())
          operations += vector.getNumElements();
      }
  });
  int64_t usual = threadsForVectors(kernel, target);
  if (!reduces || hasThreadLoops)
    return usual;
  int64_t wanted =
      std::max({llvm::divideCeilSigned(largest, mostElements),
                operations / mostOperations, fewestThreads(target)});
  return std::min<int64_t>(usual, llvm::PowerOf2Ceil(wanted));
}

} // namespace

int64_t chooseThreads(gpu::GPUFuncOp kernel, const Target &target,
                      bool usesMatrices) {
  if (policyOf(target).takesTurns)
    return threadsTakingTurns(kernel, target);
  int64_t threads = threadsForProducts(kernel, target, usesMatrices);
  return threads != 0 ? threads : threadsForVectors(kernel, target);
}

} // namespace lanewise
