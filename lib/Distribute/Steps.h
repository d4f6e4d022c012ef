// The steps of distribution, and their parts.

#ifndef LANEWISE_DISTRIBUTE_STEPS_H
#define LANEWISE_DISTRIBUTE_STEPS_H

#include "Analysis/LaunchedKernel.h"
#include "Dialect/Attributes.h"
#include "Schedule/Schedule.h"
#include "Vectors/Layouts.h"
#include "Vectors/Team.h"

namespace lanewise {

/// One kernel on its way through the steps.
struct TileProgram {
  LaunchedKernel &kernel;
  KernelSchedule schedule;
  /// Its target lists no matrices if the schedule turns them off.
  Team team;

  mlir::Block &body() const { return kernel.body(); }
  const Target &target() const { return team.target; }
  /// The elements of the largest vector that need not go to scratch memory.
  int64_t mostInRegisters() const;
};

/// Lets `exp` be the device's own where only results that are rounded to 16
/// bits depend on it.
void allowApproximations(mlir::Block &kernel, const Target &target);

int64_t chooseThreads(mlir::gpu::GPUFuncOp kernel, const Target &target,
                      bool usesMatrices);

/// Copies the factors of contractions into workgroup memory, and loops over the
/// sums of those that are too large to unroll.
void stageFactors(TileProgram &program);

/// Puts scalar code with side effects in thread loops of one iteration, and
/// passes its results to all threads.
void isolateScalarEffects(mlir::Block &kernel);

/// Lets each thread assert its own elements, where an assertion takes the `and`
/// of a vector.
void shareAssertions(mlir::Block &kernel);

/// Gives the tiles that touch no edge a copy of the code without bounds checks,
/// and peels the last step off a loop for the same reason.
void splitEdges(TileProgram &program);
/// The same for each staged read alone, where its checks would narrow its
/// loads.
void splitStagedReads(TileProgram &program);

/// Gives every vector a layout, and converts it for each use that needs
/// another.
void assignLayouts(TileProgram &program);
/// Cancels conversions, shares them, or computes their sources in the right
/// layout.
void removeConversions(TileProgram &program);
/// Lets matrices skip a mask that keeps every element of the tile.
void skipFullMasks(TileProgram &program);

/// Makes each loop carry what its staged copies read, a step ahead, so that the
/// reads are under way during the multiplies.
void prefetch(TileProgram &program);

/// Lends scratch memory to the ops that pass values between threads, and packs
/// all allocations into workgroup memory by lifetime.
mlir::LogicalResult allocateWorkgroupMemory(TileProgram &program);

/// Orders the accesses of different ops to the same memory.
void placeBarriers(mlir::Block &kernel);

/// Moves loads of factors, and the epilogue of each matrix, down to their first
/// use.
void sinkLoads(mlir::Operation *kernel);

/// Spreads each `scf.parallel` over the team.
void lowerThreadLoops(mlir::Block &kernel, const Team &team);

/// The ops that the whole team runs, in order: all but those in thread loops.
llvm::SmallVector<mlir::Operation *> teamOps(mlir::Block &kernel);

} // namespace lanewise

#endif // LANEWISE_DISTRIBUTE_STEPS_H
