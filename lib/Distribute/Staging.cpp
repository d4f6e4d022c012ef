// Staging is a plain write to scratch memory and a read back. Distribution then
// spreads the copy over all threads, and gives each thread what it needs.

#include "Analysis/Edges.h"
#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Distribute/Distribute.h"
#include "Vectors/Access.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"
#include "Vectors/Spill.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A factor as it was before any transposing and widening.
struct Source {
  Source(const Reduction::Operand &factor)
      : value(factor.value), dims(factor.dims) {
    if (beforeWidening(value) != value)
      peel();
    if (auto transpose = value.getDefiningOp<vector::TransposeOp>()) {
      dims = pick<int>(dims, *followedDims(transpose), noDim);
      peel();
    }
  }
  void peel() {
    steps.insert(steps.begin(), value.getDefiningOp());
    value = steps.front()->getOperand(0);
  }

  /// Whether it is computed, element by element, from the kernel's buffers.
  bool isFromBuffer() const {
    llvm::SetVector<Value> sources;
    sources.insert(value);
    bool found = false;
    for (size_t i = 0; i < sources.size(); ++i) {
      Operation *op = sources[i].getDefiningOp();
      if (!isa<VectorType>(sources[i].getType()) || (op && isGenerator(op)))
        continue;
      if (std::optional<Access> read = op ? Access::of(op) : std::nullopt)
        found |= !isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
            rootOf(read->memory).getDefiningOp());
      else if (op && (isElementwise(op) || followedDims(op)))
        sources.insert_range(op->getOperands());
      else
        return false;
    }
    return found && dims.size() > 1;
  }

  void widenFirst(OpBuilder &builder) {
    if (!steps.empty() && !isa<vector::TransposeOp>(steps.back()))
      value = widenLike(builder, steps.pop_back_val(), value);
  }

  MemRefType stagedType() const {
    Shape shape(shapeOf(value));
    Type element = getElementTypeOrSelf(value);
    shape.back() = stagedRowLength(shape.back(), storageBytes(element));
    return MemRefType::get(shape, element);
  }

  /// Reads the part of the factor that `space` covers from `origin` on.
  Value readBack(IndexBuilder &index, Value staged, ArrayRef<Index> origin,
                 ArrayRef<int64_t> space) const {
    OpBuilder &builder = index.builder;
    Value part = vector::TransferReadOp::create(
        builder, index.loc,
        VectorType::get(pick<int64_t>(space, dims, 1),
                        getElementTypeOrSelf(value)),
        staged, index.emitAll(pick<Index>(origin, dims, 0)), std::nullopt,
        SmallVector<bool>(dims.size(), true));
    for (Operation *step : steps) {
      auto transpose = dyn_cast<vector::TransposeOp>(step);
      part = transpose ? vector::TransposeOp::create(builder, index.loc, part,
                                                     transpose.getPermutation())
                       : widenLike(builder, step, part);
    }
    return part;
  }

  Value value;
  DimMap dims;
  SmallVector<Operation *> steps;
};

/// The multiply-adds that a thread should have unrolled. The fewer results it
/// holds, the more loads each takes, and those are what drivers are slow to
/// compile.
int64_t workPerThread(const Reduction &reduction, int64_t threads) {
  int64_t results =
      std::max<int64_t>(numElements(reduction.accumulator.value) / threads, 1);
  return 128 << (llvm::Log2_64(results) / 2);
}

/// The longest sum and how much of it one step of a loop should take, or
/// `noDim` if the contraction needs no loop.
std::pair<int, int64_t> chunkOf(const Reduction &reduction, int64_t threads,
                                const MatrixShape *matrices) {
  DimMap reduced = reduction.reducedDims();
  if (reduced.empty())
    return {noDim, 0};
  int dim = *llvm::max_element(reduced, [&](int a, int b) {
    return reduction.space[a] < reduction.space[b];
  });
  int64_t length = reduction.space[dim];
  int64_t most = workPerThread(reduction, threads) * threads /
                 (llvm::product_of(reduction.space) / length);
  most = std::max(most, matrices ? 2 * matrices->k : 1);
  bool inBoth =
      llvm::all_of(reduction.factors, [&](const Reduction::Operand &factor) {
        return llvm::is_contained(factor.dims, dim);
      });
  if (length <= most || !inBoth ||
      numElements(reduction.accumulator.value) >
          maxElementsInRegisters(threads))
    return {noDim, 0};
  // Whole matrices and native vectors come out of a power of two.
  return {dim, std::gcd<int64_t>(length, llvm::bit_floor<uint64_t>(most))};
}

void stage(vector::ContractionOp op, const KernelSchedule &schedule,
           const Target &target, int64_t &budget) {
  Reduction reduction = *Reduction::of(op);
  const MatrixShape *matrices =
      schedule.matrices ? findMatrixShape(reduction, target.matrices) : nullptr;
  auto [dim, chunk] = schedule.bounded
                          ? std::pair<int, int64_t>(noDim, 0)
                          : chunkOf(reduction, schedule.threads, matrices);
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  SmallVector<std::tuple<size_t, Source, Value>, 2> staged;
  SmallVector<Operation *> copies;
  for (auto [i, factor] : llvm::enumerate(reduction.factors)) {
    Source source(factor);
    if (dim == noDim && !(schedule.staging && source.isFromBuffer()))
      continue;
    // What a loop does not change is staged before it.
    OpBuilder copier(op);
    if (source.value.getParentBlock() != op->getBlock() &&
        source.value.getDefiningOp())
      copier.setInsertionPointAfterValue(source.value);
    // Lanes would widen each element once for every thread that uses it.
    if (!matrices)
      source.widenFirst(copier);
    MemRefType type = source.stagedType();
    int64_t bytes = type.getNumElements() * storageBytes(type.getElementType());
    if (dim == noDim && bytes > budget)
      continue;
    budget -= bytes;
    Value memory = allocatePrivate(builder, op.getLoc(), type);
    storeWhole(copier, source.value, memory);
    if (source.value.getParentBlock() == op->getBlock())
      copies.push_back(copier.getInsertionPoint()->getPrevNode());
    staged.emplace_back(i, source, memory);
  }
  Indices origin(reduction.space.size());
  if (dim != noDim) {
    SmallVector<Value> bounds = index.emitAll({0, reduction.space[dim], chunk});
    auto loop = scf::ForOp::create(builder, op.getLoc(), bounds[0], bounds[1],
                                   bounds[2], op.getAcc());
    op.replaceAllUsesWith(loop.getResult(0));
    op.getAccMutable().assign(loop.getRegionIterArg(0));
    builder.setInsertionPointToStart(loop.getBody());
    op->moveBefore(scf::YieldOp::create(builder, op.getLoc(), op.getResult()));
    builder.setInsertionPoint(op);
    origin[dim] = Index(loop.getInductionVar());
    reduction.space[dim] = chunk;
  }
  for (const auto &[i, source, memory] : staged)
    op->setOperand(i, source.readBack(index, memory, origin, reduction.space));
  if (schedule.prefetch && dim == noDim)
    prefetch(copies, op, /*alwaysInRange=*/schedule.bounded);
}

} // namespace

void stageFactors(Block &kernel, const KernelSchedule &schedule,
                  const Target &target, int64_t budget) {
  SmallVector<vector::ContractionOp> contractions;
  kernel.walk([&](vector::ContractionOp op) {
    if (!op->getParentOfType<scf::ParallelOp>() && schedule.threads > 1)
      contractions.push_back(op);
  });
  for (vector::ContractionOp op : contractions)
    stage(op, schedule, target, budget);
}

} // namespace lanewise
