// Spells an op out as scalar loops, the way its documentation defines it, for
// the ops that stock MLIR cannot lower or gets wrong.

#ifndef LANEWISE_REFERENCE_SPELLER_H
#define LANEWISE_REFERENCE_SPELLER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace lanewise::reference {

/// The elements of a vector, or a scalar, in memory where a loop can index
/// them.
struct Elements {
  mlir::Value memory;
  mlir::Type type;
};

/// The whole number of bytes that holds a scalar. LLVM packs a vector of
/// anything else into bits, so that it and scalar accesses disagree.
mlir::Type storageType(mlir::Type scalar);

class Speller : public mlir::ImplicitLocOpBuilder {
public:
  using Coords = mlir::ValueRange;

  /// Builds in front of `op`.
  explicit Speller(mlir::Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}

  mlir::Value number(int64_t value);
  llvm::SmallVector<mlir::Value> numbers(llvm::ArrayRef<int64_t> values);
  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value mul(mlir::Value a, mlir::Value b);
  mlir::Value div(mlir::Value a, mlir::Value b);
  mlir::Value rem(mlir::Value a, mlir::Value b);
  /// Unsigned, so that a negative index is out of range too.
  mlir::Value less(mlir::Value a, mlir::Value b);
  mlir::Value equal(mlir::Value a, mlir::Value b);
  mlir::Value both(mlir::Value a, mlir::Value b);
  mlir::Value truth(bool value);
  mlir::Value select(mlir::Value condition, mlir::Value a, mlir::Value b);
  /// Changes a scalar's or a vector's width, keeping its sign.
  mlir::Value convert(mlir::Value value, mlir::Type scalar);
  /// Of a memref or a tensor.
  llvm::SmallVector<mlir::Value> sizesOf(mlir::Value shaped);
  mlir::Value load(mlir::Value shaped, Coords coords);
  /// Gives the new tensor, or null for a memref.
  mlir::Value store(mlir::Value value, mlir::Value shaped, Coords coords);

  /// Loops in row-major order. `carried` may be null.
  mlir::Value fold(Coords sizes, mlir::Value carried,
                   llvm::function_ref<mlir::Value(Coords, mlir::Value)> body);
  void forEach(Coords sizes, llvm::function_ref<void(Coords)> body);
  /// The value of `body` or else `otherwise`, which may both be null.
  mlir::Value when(mlir::Value condition, mlir::Value otherwise,
                   llvm::function_ref<mlir::Value()> body);

  /// Heap memory that lasts until `release`.
  mlir::Value allocate(mlir::MemRefType type, Coords dynamicSizes = {});
  Elements scratch(mlir::Type type);
  Elements spill(mlir::Value value);
  mlir::Value get(const Elements &elements, Coords coords);
  void set(const Elements &elements, Coords coords, mlir::Value value);
  mlir::Value reload(const Elements &elements);
  /// The vector or scalar whose every element `element` gives.
  mlir::Value define(mlir::Type type,
                     llvm::function_ref<mlir::Value(Coords)> element);

  /// Frees what was allocated.
  void release();
  /// Does that, and replaces `op` by the non-null `results`.
  void replace(mlir::Operation *op, llvm::ArrayRef<mlir::Value> results);

private:
  llvm::SmallVector<mlir::Value> allocations;
};

/// A vector's shape, which is empty for a scalar.
llvm::ArrayRef<int64_t> shapeOf(mlir::Type type);

/// The coordinates that a projected permutation picks from `point`.
llvm::SmallVector<mlir::Value> project(mlir::AffineMap map,
                                       mlir::ValueRange point);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_SPELLER_H
