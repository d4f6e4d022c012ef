// A `linalg` op as plain loops: an `scf.parallel` whose body loads, computes,
// sums in `scf.for` loops, and ends with its stores. An indexing map is then an
// address like any other, so fusion and vectorization know no kinds of op. A
// nest is a valid program at every step, and runs one element a thread if
// nothing improves on it.
//
//     scf.parallel (%i, %j) {
//       %sum = scf.for %k iter_args(%s = %zero) { %s + a[%i, %k] * b[%k, %j] }
//       c[%i, %j] = max(%sum + bias[%j], %zero)
//     }
//
// The first store varies with every parallel loop. Another may leave some out,
// as the mean that a norm saves does, and is then made once for all their
// steps.
//
// There is one kind of reduction. Its state is the values that it carries, and
// its step is a fold for each: `next = partial + term`, or `max`, and so on. A
// value may be kept relative to earlier ones, its pivots, as a softmax's total
// is to the maximum so far, a variance to the mean, and an argmax to the
// extreme. Its `partial` then moves it from the old pivots to the new:
//
//     max' = max(max, x)
//     total' = total * exp(max - max') + exp(x - max')
//
// So the step also says how two states merge: both move to their common pivots,
// and are folded. That is all that tiles and splits (`Split.h`) need to know.

#ifndef LANEWISE_TILE_NEST_H
#define LANEWISE_TILE_NEST_H

#include "Dialect/Attributes.h"
#include "Schedule/Extent.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace lanewise {

/// A set of a nest's loops, one bit each.
using Counters = uint64_t;
constexpr Counters counterBit(unsigned number) { return Counters{1} << number; }

/// An op that combines a term into a carried value, in any order.
struct Fold {
  mlir::Operation *op;
  mlir::vector::CombiningKind kind;
  mlir::Value partial, term;

  static std::optional<Fold> of(mlir::Operation *op);
  /// Marks the op that defines `next`, and returns `next`.
  static mlir::Value mark(mlir::Value next, mlir::Value term);

  /// Whether it adds up products of two values that change from step to step.
  bool isDotProduct() const;
  /// Whether the value is kept relative to pivots.
  bool isRelative() const { return !mlir::isa<mlir::BlockArgument>(partial); }
};

/// Loops nested with nothing between them, which carry values.
struct ReductionLoop {
  llvm::SmallVector<mlir::scf::ForOp, 3> loops;
  /// One for each carried value, or none if the order of steps matters.
  llvm::SmallVector<Fold, 2> folds;
  /// Its loops, and the others that its results depend on.
  Counters own = 0, outer = 0;

  mlir::scf::ForOp op() const { return loops.front(); }
  mlir::Block &body() const {
    return *mlir::scf::ForOp(loops.back()).getBody();
  }
  /// Whether it does the work of several passes in one.
  bool isOnline() const {
    return llvm::any_of(folds, std::mem_fn(&Fold::isRelative));
  }
  bool isPrologue() const { return op()->hasAttr(prologueAttr); }
  bool endsInDotProduct() const {
    return !folds.empty() && folds.back().isDotProduct();
  }
  /// The folds that are products, if `Nest::factorsOf` finds any.
  llvm::ArrayRef<Fold> products() const {
    return llvm::ArrayRef(folds).take_back(isOnline() ? 1 : folds.size());
  }
};

/// A sum of products whose factors each serve many results.
struct Factors {
  std::array<mlir::Value, 2> values;
  /// The parallel loops that only this factor depends on.
  std::array<Counters, 2> alone;
};

class Nest {
public:
  /// None unless `op` is a nest and every op in it can be vectorized.
  static std::optional<Nest> of(mlir::Operation *op);

  /// The loops that a value varies with.
  Counters countersOf(mlir::Value value) const { return varying.lookup(value); }
  Counters countersOf(mlir::ValueRange values) const;
  Counters parallel() const { return counterBit(rank) - 1; }
  /// The iterations of these loops together.
  Extent extentOf(Counters loops) const;
  int64_t mostIterations(Counters loops) const { return extentOf(loops).most; }
  /// Those of the loops whose size has no useful bound.
  Counters unknownAmong(Counters loops) const;
  /// The innermost reduction around `op`, or null.
  const ReductionLoop *reductionAround(mlir::Operation *op) const;
  /// Those that are in no other, and are no prologue.
  llvm::SmallVector<const ReductionLoop *, 2> mainReductions() const;
  /// Those that are in `reduction`, as the sums for attention's scores are.
  llvm::SmallVector<const ReductionLoop *, 2>
  reductionsIn(const ReductionLoop &reduction) const;
  /// Of its last fold, if it is a product, a pair of products that share a
  /// factor, or an online softmax that ends in one.
  std::optional<Factors> factorsOf(const ReductionLoop &reduction) const;
  Factors factorsOf(const Fold &product) const;
  /// Whether the reduction is so long that the order of its loads counts for
  /// more than that of the stores.
  bool readsFarMore(const ReductionLoop &reduction) const;
  /// Whether an index of a load adds one of these loops to a parallel one, as
  /// a window's does.
  bool slidesAlong(Counters loops) const;
  /// The parallel loops of more than one step that the store leaves out.
  Counters loopsLeftOut(mlir::memref::StoreOp store) const;
  /// Whether a value is computed in the nest.
  bool defines(mlir::Value value) const;

  mlir::scf::ParallelOp op;
  /// Of each loop: the `rank` parallel ones, then those of the reductions.
  llvm::SmallVector<mlir::Value> counters, sizes;
  unsigned rank = 0;
  /// Outer ones come before those in them.
  llvm::SmallVector<ReductionLoop, 2> reductions;
  llvm::SmallVector<mlir::memref::LoadOp> loads;
  llvm::SmallVector<mlir::memref::StoreOp, 2> stores;
  llvm::SmallVector<mlir::cf::AssertOp, 2> checks;
  /// The loops that count as having one step, by `NestAttr`.
  Counters fewRows = 0;

private:
  bool collect(mlir::Block &block);
  bool collectReduction(mlir::scf::ForOp loop);
  void trace(mlir::Block &block);
  void trace(ReductionLoop &reduction);

  llvm::DenseMap<mlir::Value, Counters> varying;
  /// Of each loop, found when one is first asked for.
  mutable llvm::SmallVector<Extent, 0> extents;
};

/// Null unless `op` is a nest.
inline NestAttr aboutNest(mlir::Operation *op) {
  return op->getAttrOfType<NestAttr>(nestAttr);
}
void nameNest(mlir::Operation *nest, llvm::StringRef op);
/// Says which factor of a product has very few rows, or that none has.
void setFewRows(mlir::Operation *nest, std::optional<bool> side);

/// Checks that loops start at 0 and step by 1, and that each reduction's folds
/// have the form above.
mlir::LogicalResult verifyNests(mlir::Operation *root);

/// A copy of a nest to try changes on, which goes unless it is taken.
class Draft {
public:
  explicit Draft(mlir::Operation *original)
      : copy(mlir::cast<mlir::scf::ParallelOp>(
            mlir::OpBuilder(original).clone(*original))) {}
  Draft(const Draft &) = delete;
  ~Draft() {
    if (copy)
      copy.erase();
  }

  mlir::scf::ParallelOp take() { return std::exchange(copy, nullptr); }

  mlir::scf::ParallelOp copy;
};

/// Replaces each `linalg` op by a nest, which stores only what may be read
/// later.
void scalarize(mlir::Operation *root);

/// Marks the folds of a new nest's reduction, and makes those that add 16-bit
/// floats add in `f32`.
void findFolds(mlir::scf::ParallelOp nest);

/// Computes each value once, and outside the loops that it does not vary with.
void tidy(mlir::scf::ParallelOp nest);

/// Moves before `loop` the ops of `body` that need nothing from it. No op in
/// the loop may write.
void hoistInvariants(mlir::Operation *loop, mlir::Block &body);

/// The last of the loops of the reduction that starts with `loop`.
mlir::scf::ForOp innermostLoop(mlir::scf::ForOp loop);

/// A loop of a reduction, from 0 to `size`. Its body is empty.
mlir::scf::ForOp createReductionLoop(mlir::OpBuilder &builder,
                                     mlir::Location loc, mlir::Value size,
                                     mlir::ValueRange starts);

/// An empty nest over loops of these sizes, with the ops and notes of `origin`.
mlir::scf::ParallelOp createNest(mlir::OpBuilder &builder,
                                 mlir::Operation *origin,
                                 mlir::ValueRange sizes);

/// One reduction that carries the values of all these, which have the same
/// loops. It comes after the last, and nothing uses its results yet.
mlir::scf::ForOp
mergeReductions(llvm::ArrayRef<const ReductionLoop *> reductions);

bool haveSameLoops(const ReductionLoop &a, const ReductionLoop &b);
/// Moves a merged reduction before `first`, with all that it needs. False if
/// that is the result of a main reduction.
bool hoistReduction(mlir::scf::ForOp merged, mlir::Operation *first);

void addNote(mlir::Operation *nest, const llvm::Twine &text);
/// Gives `reader` the ops, notes and location of a nest that it took over.
void addSources(mlir::Operation *reader, mlir::Operation *producer);

/// The loops that a set holds, in order.
llvm::SmallVector<unsigned> loopsIn(Counters loops);

} // namespace lanewise

#endif // LANEWISE_TILE_NEST_H
