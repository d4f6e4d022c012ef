// Staging is a copy to scratch memory and a read back. Their layouts then
// spread the copy over all threads, and give each thread what it needs.

#include "Analysis/Phis.h"
#include "Analysis/View.h"
#include "Distribute/Steps.h"
#include "Vectors/Combine.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"
#include "Vectors/Spill.h"
#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A factor that a loop does not change stays in matrices up to this many
/// registers a thread.
constexpr int64_t maxResidentRegisters = 64;
/// The matrix multiply-adds that a subgroup should have unrolled.
constexpr int64_t maxUnrolledMatrices = 64;
/// A shorter side of a factor gives no lane four neighbours to read.
constexpr int64_t leastToTranspose = 32;

/// A factor as it was before any transposing and widening.
struct Source {
  explicit Source(const Reduction::Operand &factor)
      : value(factor.value), dims(factor.dims) {
    if (beforeWidening(value) != value) {
      widening = value.getDefiningOp();
      value = widening->getOperand(0);
    }
    if (auto transpose = value.getDefiningOp<vector::TransposeOp>()) {
      dims = pick<int>(dims, *followedDims(transpose), noDim);
      value = transpose.getVector();
    }
  }

  /// The reads of the kernel's buffers that it is computed from, element by
  /// element. Empty if it also takes any other vector.
  SmallVector<Operation *> reads() const {
    llvm::SetVector<Value> sources;
    sources.insert(value);
    SmallVector<Operation *> found;
    for (size_t i = 0; i < sources.size(); ++i) {
      Operation *op = sources[i].getDefiningOp();
      if (!isVector(sources[i]) || (op && isGenerator(op)))
        continue;
      if (std::optional<Access> read = op ? Access::of(op) : std::nullopt) {
        if (!isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
                rootOf(read->memory).getDefiningOp()))
          found.push_back(op);
      } else if (op && (isElementwise(op) || Rearrangement::of(sources[i]))) {
        sources.insert_range(op->getOperands());
      } else {
        return {};
      }
    }
    return found;
  }

  bool followsProduct() const {
    llvm::SetVector<Value> sources;
    sources.insert(value);
    for (size_t i = 0; i < sources.size(); ++i)
      if (Operation *op = sources[i].getDefiningOp(); op && isElementwise(op))
        sources.insert_range(op->getOperands());
    return llvm::any_of(sources, [](Value each) {
      return each.getDefiningOp<vector::ContractionOp>() != nullptr;
    });
  }

  void widenFirst(OpBuilder &builder) {
    if (widening)
      value = widenLike(builder, std::exchange(widening, nullptr), value);
  }

  void transposeFirst(OpBuilder &builder) {
    value = transposed(builder, value, {1, 0});
    std::swap(dims[0], dims[1]);
  }

  int64_t elementBytes() const {
    return storageBytes(getElementTypeOrSelf(value));
  }

  MemRefType stagedType() const {
    Shape shape(shapeOf(value));
    shape.back() = paddedRowLength(shape.back(), elementBytes());
    return MemRefType::get(shape, getElementTypeOrSelf(value));
  }

  /// Reads the part of the factor that `space` covers from `origin` on, with
  /// its dimensions in the order `wanted`.
  Value readBack(IndexBuilder &index, Value staged, ArrayRef<Index> origin,
                 ArrayRef<int64_t> space, ArrayRef<int> wanted) const {
    OpBuilder &builder = index.builder;
    Value part = vector::TransferReadOp::create(
        builder, index.loc,
        VectorType::get(pick<int64_t>(space, dims, 1),
                        getElementTypeOrSelf(value)),
        staged, index.emitAll(pick<Index>(origin, dims, 0)), std::nullopt,
        SmallVector<bool>(dims.size(), true));
    part = transposed(builder, part,
                      llvm::map_to_vector(wanted, [&](int dim) -> int64_t {
                        return llvm::find(dims, dim) - dims.begin();
                      }));
    return widening ? widenLike(builder, widening, part) : part;
  }

  Value value;
  DimMap dims;
  Operation *widening = nullptr;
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
std::pair<int, int64_t> chunkOf(const Reduction &reduction, const Team &team,
                                const MatrixShape *matrices,
                                int64_t mostInRegisters) {
  int64_t threads = team.threads;
  DimMap reduced = reduction.reducedDims();
  if (reduced.empty())
    return {noDim, 0};
  int dim = *llvm::max_element(reduced, [&](int a, int b) {
    return reduction.space[a] < reduction.space[b];
  });
  int64_t length = reduction.space[dim];
  int64_t work = workPerThread(reduction, threads) * threads;
  if (matrices && !team.target.has(Quirk::SlowCompiler))
    work = maxUnrolledMatrices * matrices->m * matrices->n * matrices->k *
           threads / team.lanes;
  int64_t most = work / (llvm::product_of(reduction.space) / length);
  most = std::max(most, matrices ? 2 * matrices->k : 1);
  bool inBoth =
      llvm::all_of(reduction.factors, [&](const Reduction::Operand &factor) {
        return llvm::is_contained(factor.dims, dim);
      });
  if (length <= most || !inBoth ||
      numElements(reduction.accumulator.value) > mostInRegisters)
    return {noDim, 0};
  // Whole matrices and native vectors come out of a power of two.
  return {dim, std::gcd<int64_t>(length, llvm::bit_floor<uint64_t>(most))};
}

/// Whether matrices can hold the factor for the whole of a loop that it
/// precedes.
bool staysInMatrices(const Source &source, Operation *product,
                     const Team &team) {
  int64_t registers = numElements(source.value) * source.elementBytes() / 4 /
                      team.threads * team.target.hardware.matrixOperandCopies;
  auto loop = product->getParentOfType<scf::ForOp>();
  return loop && loop.isDefinedOutsideOfLoop(source.value) &&
         registers <= maxResidentRegisters;
}

/// Puts a factor in the form in which lanes read it best.
void shapeForLanes(OpBuilder &builder, Source &source,
                   const Reduction &reduction, const Target &target) {
  bool byDots = suitsDotProducts(reduction, target);
  // Lanes would widen each element once for every thread that uses it.
  if (!byDots)
    source.widenFirst(builder);
  if (!reduction.isMatrixProduct() || !target.hardware.stagingPays())
    return;
  // A dot product takes neighbours along the sum. Multiply-adds take
  // neighbouring results, so that one step's factors are all that is live.
  bool runsAlongSum =
      llvm::is_contained(reduction.reducedDims(), source.dims.back());
  if (byDots ? !runsAlongSum
             : runsAlongSum && source.elementBytes() == 4 &&
                   shapeOf(source.value).front() >= leastToTranspose)
    source.transposeFirst(builder);
}

void copy(OpBuilder &builder, Value value, Value memory,
          const TileProgram &program, int64_t mostInRegisters) {
  // A larger vector is in memory already, and is copied in a loop.
  if (program.schedule.bounded || numElements(value) <= mostInRegisters)
    StageOp::create(builder, value.getLoc(), value, memory);
  else
    storeWhole(builder, value, memory);
}

/// The workgroup memory of one loop.
struct Room {
  int64_t budget;
  /// The factors that it holds, which another contraction may take too.
  struct Copy {
    Reduction::Operand factor;
    Block *block;
    const MatrixShape *matrices;
    Source source;
    Value memory;
  };
  SmallVector<Copy, 0> copies;
};

void stage(vector::ContractionOp op, const TileProgram &program,
           int64_t mostInRegisters, Room &room) {
  const KernelSchedule &schedule = program.schedule;
  Reduction reduction = *Reduction::of(op);
  const MatrixShape *matrices = findMatrixShape(reduction, program.target());
  auto [dim, chunk] = schedule.bounded ? std::pair<int, int64_t>(noDim, 0)
                                       : chunkOf(reduction, program.team,
                                                 matrices, mostInRegisters);
  OpBuilder builder(op);
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  SmallVector<std::tuple<size_t, Source, Value>, 2> staged;
  for (auto [i, factor] : llvm::enumerate(reduction.factors)) {
    if (const Room::Copy *same =
            llvm::find_if(room.copies,
                          [&](const Room::Copy &each) {
                            return each.factor.value == factor.value &&
                                   each.factor.dims == factor.dims &&
                                   each.block == op->getBlock() &&
                                   each.matrices == matrices;
                          });
        same != room.copies.end()) {
      staged.emplace_back(i, same->source, same->memory);
      continue;
    }
    Source source(factor);
    SmallVector<Operation *> reads = source.reads();
    // What lanes have computed must move anyway, and padded rows suit them
    // best.
    bool isComputed = !matrices && program.target().hardware.stagingPays() &&
                      source.followsProduct();
    if (dim == noDim &&
        (!schedule.staging || (reads.empty() && !isComputed) ||
         source.dims.size() < 2 ||
         (matrices && staysInMatrices(source, op, program.team))))
      continue;
    // What a loop does not change is staged before it.
    OpBuilder copier(op);
    if (source.value.getParentBlock() != op->getBlock() &&
        source.value.getDefiningOp())
      copier.setInsertionPointAfterValue(source.value);
    if (isComputed)
      source.widenFirst(copier);
    else if (!matrices)
      shapeForLanes(copier, source, reduction, program.target());
    MemRefType type = source.stagedType();
    int64_t bytes = type.getNumElements() * source.elementBytes();
    if (dim == noDim && bytes > room.budget)
      continue;
    room.budget -= bytes;
    Value memory = memref::AllocaOp::create(copier, op.getLoc(), type);
    copy(copier, source.value, memory, program, mostInRegisters);
    for (Operation *read : reads)
      if (read->getParentOfType<scf::ForOp>())
        read->setDiscardableAttr(stagedReadAttr, builder.getUnitAttr());
    staged.emplace_back(i, source, memory);
    room.copies.push_back({factor, op->getBlock(), matrices, source, memory});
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
    op->setOperand(i, source.readBack(index, memory, origin, reduction.space,
                                      reduction.factors[i].dims));
}

} // namespace

void stageFactors(TileProgram &program) {
  if (program.team.threads == 1)
    return;
  // The copies of one loop are all live at once, and those of different loops
  // never.
  DenseMap<Operation *, Room> rooms;
  int64_t mostInRegisters = program.mostInRegisters();
  for (Operation *op : teamOps(program.body()))
    if (auto product = dyn_cast<vector::ContractionOp>(op)) {
      Operation *outermost = op;
      while (auto loop = outermost->getParentOfType<scf::ForOp>())
        outermost = loop;
      int64_t whole = program.target().workgroupBytes -
                      exchangeReserve(program.team.threads);
      stage(product, program, mostInRegisters,
            rooms.try_emplace(outermost, Room{whole}).first->second);
    }
}

} // namespace lanewise
