// Staging is a plain write to scratch memory and a read back. Distribution then
// spreads the copy over all threads, and gives each thread what it needs.

#include "Analysis/Edges.h"
#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Distribute/Distribute.h"
#include "Vectors/Generators.h"
#include "Vectors/Rearrangement.h"
#include "Vectors/Reduction.h"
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

  /// Whether it comes straight from one of the kernel's buffers.
  bool isFromBuffer() const {
    auto read = value.getDefiningOp<vector::TransferReadOp>();
    return read && dims.size() > 1 &&
           !isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
               rootOf(read.getBase()).getDefiningOp());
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
      if (auto transpose = dyn_cast<vector::TransposeOp>(step)) {
        part = vector::TransposeOp::create(builder, index.loc, part,
                                           transpose.getPermutation());
        continue;
      }
      Operation *copy = builder.clone(*step);
      copy->setOperand(0, part);
      copy->getResult(0).setType(VectorType::get(
          shapeOf(part), getElementTypeOrSelf(step->getResult(0))));
      part = copy->getResult(0);
    }
    return part;
  }

  Value value;
  DimMap dims;
  SmallVector<Operation *> steps;
};

/// How much of the longest sum one step of a loop should take, or all of it.
std::pair<int, int64_t> chunkOf(const Reduction &reduction, int64_t threads) {
  DimMap reduced = reduction.reducedDims();
  if (reduced.empty())
    return {noDim, 0};
  int dim = *llvm::max_element(reduced, [&](int a, int b) {
    return reduction.space[a] < reduction.space[b];
  });
  int64_t length = reduction.space[dim];
  int64_t most =
      maxWorkPerThread * threads / (llvm::product_of(reduction.space) / length);
  bool inBoth =
      llvm::all_of(reduction.factors, [&](const Reduction::Operand &factor) {
        return llvm::is_contained(factor.dims, dim);
      });
  if (length <= most || !inBoth ||
      numElements(reduction.accumulator.value) >
          maxElementsInRegisters(threads))
    return {noDim, 0};
  // Whole matrices and native vectors come out of a power of two.
  int64_t chunk = std::gcd<int64_t>(
      length, llvm::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
  return {dim, chunk};
}

void stage(vector::ContractionOp op, const KernelSchedule &schedule,
           int64_t &budget) {
  Reduction reduction = *Reduction::of(op);
  auto [dim, chunk] = schedule.bounded ? std::pair<int, int64_t>(noDim, 0)
                                       : chunkOf(reduction, schedule.threads);
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  SmallVector<std::tuple<size_t, Source, Value>, 2> staged;
  for (auto [i, factor] : llvm::enumerate(reduction.factors)) {
    Source source(factor);
    if (dim == noDim && !(schedule.staging && source.isFromBuffer()))
      continue;
    MemRefType type = source.stagedType();
    int64_t bytes = type.getNumElements() * storageBytes(type.getElementType());
    if (dim == noDim && bytes > budget)
      continue;
    budget -= bytes;
    Value memory = allocatePrivate(builder, op.getLoc(), type);
    storeWhole(builder, source.value, memory);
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
}

} // namespace

void stageFactors(Block &kernel, const KernelSchedule &schedule,
                  int64_t budget) {
  SmallVector<vector::ContractionOp> contractions;
  kernel.walk([&](vector::ContractionOp op) {
    if (!op->getParentOfType<scf::ParallelOp>() && schedule.threads > 1)
      contractions.push_back(op);
  });
  for (vector::ContractionOp op : contractions)
    stage(op, schedule, budget);
}

} // namespace lanewise
