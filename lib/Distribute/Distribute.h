// The distribute stage: tile programs become thread programs.

#ifndef LANEWISE_DISTRIBUTE_DISTRIBUTE_H
#define LANEWISE_DISTRIBUTE_DISTRIBUTE_H

#include "Analysis/LaunchedKernel.h"
#include "Schedule/Options.h"
#include "Vectors/Team.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

mlir::LogicalResult runDistribute(mlir::ModuleOp module,
                                  const Options &options);

/// Copies the factors of contractions into workgroup memory, up to `budget`
/// bytes, and loops over the sums of those that are too large to unroll.
void stageFactors(mlir::Block &kernel, const KernelSchedule &schedule,
                  const Target &target, int64_t budget);

/// On a read that `prefetch` has moved.
constexpr llvm::StringLiteral prefetchedAttr = "lanewise.prefetched";

/// Makes the loop around `product` carry what each of `copies` writes, read a
/// step ahead, so that the reads are under way during the multiplies.
/// `alwaysInRange` says that they stay in range even if the loop has no step.
void prefetch(llvm::ArrayRef<mlir::Operation *> copies,
              mlir::Operation *product, bool alwaysInRange);

/// Moves each load from workgroup memory down to its first use.
void sinkLoads(mlir::Operation *kernel);

/// Gives the tiles that touch no edge a copy of the code without bounds checks,
/// and takes the last step of a loop apart from the others for the same reason.
/// A read that is only copied makes that choice by itself.
void splitEdges(mlir::Block &kernel);
/// Only removes the bounds checks that no tile needs.
void dropNeedlessChecks(mlir::Block &kernel);

/// Puts scalar code with side effects in thread loops of one iteration, and
/// passes its results to all threads.
void isolateScalarEffects(mlir::Block &kernel);

/// Orders the accesses of different ops to the same buffer.
void placeBarriers(mlir::Block &kernel);

/// Spreads each `scf.parallel` over the team.
void lowerThreadLoops(mlir::Block &kernel, Team &team);

enum class Owner : uint8_t { Workgroup, Thread };

/// Finds room for each allocation that has no memory space: `budget` bytes in
/// the owner's own memory, the rest in a slice of a buffer. Returns what is
/// left of the budget.
mlir::FailureOr<int64_t> placeAllocations(LaunchedKernel &kernel, Owner owner,
                                          int64_t budget);
/// The same for some of them.
mlir::FailureOr<int64_t>
placeAllocations(LaunchedKernel &kernel,
                 llvm::ArrayRef<mlir::Operation *> allocations, Owner owner,
                 int64_t budget);

} // namespace lanewise

#endif // LANEWISE_DISTRIBUTE_DISTRIBUTE_H
