// Emits the vectors of one tile. A value is a vector over just the axes that it
// varies along, and a scalar if there are none.

#ifndef LANEWISE_TILE_TILEBUILDER_H
#define LANEWISE_TILE_TILEBUILDER_H

#include "Layout/Layout.h"
#include "Tile/Tiling.h"

namespace lanewise {

struct TileValue {
  mlir::Value value;
  /// The axis of each dimension.
  DimMap axes;
};

class TileBuilder {
public:
  /// Where the tile lies along an axis.
  struct Place {
    /// Of each of the axis's loops, and of all together.
    Indices lengths;
    Index size, offset;
    /// The first tile and the end of those that a loop visits, if not all.
    std::optional<std::pair<Index, Index>> steps;
  };

  TileBuilder(IndexBuilder &index, const Addresses &addresses,
              const Tiling &tiling);

  /// The axes of these loops that the vectors have.
  DimMap tiledAxes(Counters loops) const;
  DimMap inMemoryOrder(mlir::Operation *access, DimMap axes) const;
  /// All the axes of both, in `order`.
  DimMap join(llvm::ArrayRef<int> a, llvm::ArrayRef<int> b) const;
  mlir::Type typeOf(llvm::ArrayRef<int> axes, mlir::Type element) const;
  /// Broadcasts and transposes.
  mlir::Value spreadTo(const TileValue &tile, llvm::ArrayRef<int> axes);

  /// A copy of the elementwise `op`, on tiles.
  llvm::SmallVector<TileValue> apply(mlir::Operation *op,
                                     llvm::ArrayRef<TileValue> operands);
  template <typename Op, typename... Tiles>
  TileValue create(const Tiles &...operands) {
    DimMap axes;
    ((axes = join(axes, operands.axes)), ...);
    llvm::SmallVector<mlir::Value> values{spreadTo(operands, axes)...};
    return {Op::create(index.builder, index.loc, values,
                       llvm::ArrayRef<mlir::NamedAttribute>()),
            axes};
  }

  /// The counter of one of the nest's loops.
  TileValue counter(unsigned loop);
  /// `condition`, which may be null, and false past the end of these axes. Null
  /// if that is true everywhere.
  TileValue inside(llvm::ArrayRef<int> axes, TileValue condition = {});

  /// Gives `fill`, or else zero, past the edges, and where `condition` is
  /// false. `indices` is asked only if the address is not linear.
  using Coordinates = llvm::function_ref<llvm::SmallVector<TileValue>()>;
  TileValue load(mlir::memref::LoadOp op, Counters loops, Coordinates indices,
                 const TileValue &condition, mlir::Value fill = {});
  void store(mlir::memref::StoreOp op, Counters loops, Coordinates indices,
             const TileValue &value);

  /// Copies a tile to new scratch memory, which is laid out as `staged` says.
  mlir::Value stage(const TileValue &value, const StagedPatch &staged);
  /// What the current tap reads of a patch that is in such memory.
  TileValue readPatch(mlir::Value memory, const Patch &patch,
                      const StagedPatch &staged);

  llvm::SmallVector<Place, 4> places;
  /// The order that new vectors give their axes.
  DimMap order;

private:
  /// The memory as an array with one dimension for each of `axes`.
  struct Window {
    mlir::Value memref;
    llvm::SmallVector<mlir::Value> origin;
    llvm::SmallVector<bool> inBounds;
  };

  bool divides(int axis) const;
  /// One digit of the places along an axis, counted in these lengths.
  TileValue digitOf(int axis, llvm::ArrayRef<Index> lengths, size_t digit);
  /// Each element's place in the view. Loops that continue each other in memory
  /// stay one number, which keeps their runs whole for wide accesses.
  TileValue linearOffsets(const Address &address);
  std::optional<Window> windowOf(const Address &address, mlir::Value memref,
                                 llvm::ArrayRef<int> axes);
  /// The memory as one row, and each element's place in it.
  std::pair<mlir::Value, TileValue> flatten(const Address &address,
                                            mlir::Value memref,
                                            llvm::ArrayRef<TileValue> indices);
  mlir::Value maskOf(const TileValue &mask, llvm::ArrayRef<int> axes);

  IndexBuilder &index;
  const Addresses &addresses;
  const Tiling &tiling;
};

/// Where each of `axes` stands in `all`.
DimMap positionsIn(llvm::ArrayRef<int> axes, llvm::ArrayRef<int> all);

} // namespace lanewise

#endif // LANEWISE_TILE_TILEBUILDER_H
