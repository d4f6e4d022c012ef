// A nest as a tile program. Every op runs on whole tiles, a branch becomes a
// mask, and a sum of products becomes `vector.contract`.

#ifndef LANEWISE_TILE_VECTORIZER_H
#define LANEWISE_TILE_VECTORIZER_H

#include "Tile/TileBuilder.h"

namespace lanewise {

class Vectorizer {
public:
  Vectorizer(const Nest &nest, const Addresses &addresses, const Tiling &tiling)
      : nest(nest), addresses(addresses), tiling(tiling), builder(nest.op),
        loc(nest.op->getLoc()), index(builder, loc, facts),
        tiles(index, addresses, tiling) {}

  void run();

private:
  using Tiles = llvm::SmallVector<TileValue>;

  // The grid, its loops and the values in them (Vectorize.cpp).
  /// Along the loops that the store leaves out, only the first tile makes it.
  void emitStore(mlir::memref::StoreOp store, const TileValue &value);
  DimMap axesOf(Counters loops) const;
  TileBuilder::Place &measure(int number);
  bool isOneTile(int number);
  void enterGrid(llvm::ArrayRef<int> axes);
  mlir::scf::ForOp enterLoop(int axis, mlir::ValueRange carried);
  void enterLoops(llvm::ArrayRef<int> axes);
  Tiles getAll(mlir::ValueRange scalars);
  TileValue get(mlir::Value scalar);
  TileValue emitLoad(mlir::memref::LoadOp load, mlir::Value fill = {});
  Tiles emit(mlir::Operation *op);
  /// Null outside any branch.
  TileValue conditionAt(mlir::Operation *op);
  void emitCheck(mlir::cf::AssertOp check);
  /// The load that `value` is, if it is zero wherever that is masked.
  static mlir::memref::LoadOp loadBehind(mlir::Value value);
  Tiles emitBranch(mlir::scf::IfOp branch);

  // Reductions (VectorizeReductions.cpp).
  /// `tile`, with `other` past the end of the reduced axes.
  TileValue masked(const TileValue &tile, llvm::ArrayRef<int> reduced,
                   mlir::Value other);
  /// In the order of the memory that it comes from, which staging keeps.
  /// Past the end of the reduction it is zero, and -0 if `negative`.
  TileValue emitFactor(mlir::Value factor, const ReductionLoop &reduction,
                       llvm::ArrayRef<int> reduced, bool negative);
  TileValue emitProduct(const ReductionLoop &reduction, const Factors &factors,
                        const TileValue &start, llvm::ArrayRef<int> reduced);
  /// Combines `terms` along the reduced axes into `start`.
  TileValue reduce(mlir::vector::CombiningKind kind, const TileValue &terms,
                   const TileValue &start, llvm::ArrayRef<int> reduced);
  TileValue emitFold(const Fold &fold);
  Tiles emitStep(const ReductionLoop &reduction, Tiles carried);
  /// Runs `step` on the carried values, for each tile along `axes`.
  Tiles emitSteps(llvm::ArrayRef<int> axes, Tiles carried,
                  llvm::function_ref<Tiles(Tiles)> step, bool hoists = false);
  void skipKeys(const ReductionLoop &reduction, int axis);
  /// Computes the patch as a tile of its own, and returns its memory.
  mlir::Value stage(const Patch &patch);
  Tiles emitReduction(const ReductionLoop &reduction);

  const Nest &nest;
  const Addresses &addresses;
  const Tiling &tiling;
  mlir::OpBuilder builder;
  mlir::Location loc;
  FactCache facts;
  IndexBuilder index;
  TileBuilder tiles;
  llvm::DenseMap<mlir::Value, TileValue> known;
  /// A pair of products shares one. They are found by the sign of their padding
  /// too.
  llvm::DenseMap<std::pair<mlir::Value, unsigned>, TileValue> factorsOfStep;
  /// Each with its memory.
  llvm::SmallVector<std::pair<Patch, mlir::Value>, 2> patches;
};

} // namespace lanewise

#endif // LANEWISE_TILE_VECTORIZER_H
