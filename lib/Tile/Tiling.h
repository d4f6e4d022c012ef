// The axes of a nest's tiles, and their sizes.

#ifndef LANEWISE_TILE_TILING_H
#define LANEWISE_TILE_TILING_H

#include "Layout/Layout.h"
#include "Schedule/Options.h"
#include "Tile/Addresses.h"
#include "Tile/Patches.h"

namespace lanewise {

/// Loops that count as one. That is what makes a convolution a product: its
/// pixels are one axis, and its channels and window another.
struct Axis {
  /// Outermost first.
  llvm::SmallVector<unsigned, 2> loops;
  Counters counters = 0;
  /// The steps that they have together.
  Extent size;
  /// A tile of 1 leaves the axis out of the vectors.
  int64_t tile = 1;
  /// Whether its steps are written out, one after another.
  bool unrolled = false;
};

struct Tiling {
  /// In the order of the vectors' dimensions.
  llvm::SmallVector<Axis, 4> axes;
  /// The parallel loops that a workgroup runs whole, since reductions serve
  /// them all.
  Counters shared = 0;
  KernelSchedule kernel;
  /// Among how many workgroups the reduction should be shared out.
  int64_t split = 1;
  /// With fewer than so many iterations of these loops, smaller tiles do
  /// better.
  std::pair<Counters, int64_t> smallBelow;
  /// Whether the sum is likely to be long even then.
  bool splitsIfSmall = false;
  /// Whether the grid gets `smallAttr`.
  bool isSmall = false;
  /// For a product whose rows are counted at run time: which factor has them.
  std::optional<bool> rowsSide;
  /// Whether attention passes over tiles of keys that its mask empties, and
  /// whether it may take their values to be finite.
  bool skipsKeys = false, assumesFinite = false;
  /// Whether the last tiles have the most work, and so start first.
  bool startsAtEnd = false;
  /// Whether windows read patches in shared memory, and whether those are
  /// widened first. Each axis then has one loop.
  bool stagesPatches = false, widensPatches = false;
};

/// How a patch lies in shared memory.
struct StagedPatch {
  StagedPatch(const Nest &nest, const Patch &patch, llvm::ArrayRef<Axis> all);

  /// The tile that holds all of it: one result, and taps that reach as far as
  /// those of the last result.
  llvm::SmallVector<Axis, 4> axes;
  /// The axis of each of its dimensions.
  DimMap dims;
  /// With the rows padded.
  Shape shape;
  /// With a stride of two, a row has its even elements and then its odd ones,
  /// so that a tap reads neighbours.
  int64_t phases = 1;
};

/// Chooses a tiling for each kind of nest.
class Tiler {
public:
  Tiler(const Nest &nest, const Addresses &addresses, const Options &options,
        bool maySplit);

  mlir::FailureOr<Tiling> run(bool assumeSmall = false);

private:
  using Axes = llvm::SmallVector<Axis, 4>;

  mlir::FailureOr<Tiling> tileProduct(const ReductionLoop &reduction,
                                      const Factors &factors, bool assumeSmall);
  mlir::FailureOr<Tiling> tileAttention(const ReductionLoop &reduction);
  mlir::FailureOr<Tiling> tileWindows(const Patch &image);
  mlir::FailureOr<Tiling> tileOthers();

  /// Adds the axes of the prologues, on which `threads` threads work.
  void addPrologues(Tiling &tiling, int64_t threads) const;
  /// The factor with rows, if there may be a few or many.
  std::optional<bool> sideOfUnknownRows(const Factors &factors,
                                        Counters rows) const;

  /// Merges what memory allows. The axes are in the order of `access`, or else
  /// of the loops.
  Axes axesOf(Counters loops, mlir::Operation *access) const;
  /// Merges further into the last axis, while `wanted` says so of it.
  void lengthen(Axes &axes,
                llvm::function_ref<bool(const Axis &)> wanted) const;
  /// The load that moves with the most loops of the reduction.
  mlir::Operation *mainLoadOf(const ReductionLoop &reduction) const;
  /// The loops that no tile may span: the parts of a split reduction, which
  /// differ in length, and rows that are taken to be few.
  Counters partLoops() const {
    return nest.countersOf(nest.sizes) | nest.fewRows;
  }
  /// How many workgroups these axes make.
  int64_t countTiles(llvm::ArrayRef<Axis> axes) const;
  /// Names the problem, and returns what the user and the tuner want for it.
  mlir::FailureOr<ScheduleOverrides> pose(llvm::StringRef kind,
                                          llvm::ArrayRef<Extent> sizes);
  /// Of the loops, the accesses and the ops of the nest.
  std::string digest() const;
  int64_t splitFor(const ScheduleOverrides &wish, int64_t tiles,
                   int64_t steps) const;
  Tiling finish(Tiling tiling, const ScheduleOverrides &chosen,
                llvm::ArrayRef<ScheduleOverrides> candidates);

  const Nest &nest;
  const Addresses &addresses;
  const Options &options;
  const Target &target;
  bool maySplit;
  KernelOrigin origin;
  std::vector<std::string> &notes = origin.notes;
};

/// Lays out the temporaries that products read, and repacks their other
/// operands, so that each is loaded 128 bits at a time.
void chooseLayouts(mlir::Block &block, const Target &target);

/// Merges the small grids of a block that can run side by side.
void mergeSiblings(mlir::Block &block, const Target &target);

/// Emits a tile program before the nest, which does what that does.
void vectorize(const Nest &nest, const Addresses &addresses,
               const Tiling &tiling);

} // namespace lanewise

#endif // LANEWISE_TILE_TILING_H
