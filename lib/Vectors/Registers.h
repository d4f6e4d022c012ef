// One thread's part of a vector, as references into native vectors. Renaming
// registers emits nothing; moves appear only where an op needs a native vector
// that does not exist yet.

#ifndef LANEWISE_VECTORS_REGISTERS_H
#define LANEWISE_VECTORS_REGISTERS_H

#include "mlir/IR/Builders.h"

#include <map>

namespace lanewise {

/// The widest vector that every device has.
constexpr size_t nativeWidth = 4;

/// A scalar, or one lane of a native vector.
struct Element {
  mlir::Value value;
  int lane = -1;

  bool operator==(const Element &) const = default;
};

using Registers = llvm::SmallVector<Element, 4>;

/// Appends a scalar, or the lanes of a native vector.
void unpack(mlir::Value value, Registers &registers);

Registers select(llvm::ArrayRef<Element> registers,
                 llvm::ArrayRef<int64_t> which);

/// The types of the native pieces of `count` registers.
llvm::SmallVector<mlir::Type> pieceTypes(mlir::Type element, size_t count);

/// An elementwise op once more, on scalars or native vectors of `width`.
mlir::Operation *applyToPieces(mlir::OpBuilder &builder, mlir::Operation *op,
                               mlir::ValueRange pieces, size_t width = 1);

/// Has the same limits on its builder as `IndexBuilder`.
class Packer {
public:
  Packer(mlir::OpBuilder &builder, mlir::Location loc)
      : builder(builder), loc(loc) {}

  /// One element as a scalar, or two to four as a vector, in the fewest moves.
  mlir::Value pack(llvm::ArrayRef<Element> elements);
  llvm::SmallVector<mlir::Value> pieces(llvm::ArrayRef<Element> registers);

  /// Applies `apply` to one native piece of every operand after another.
  Registers map(llvm::ArrayRef<Registers> operands,
                llvm::function_ref<mlir::Value(mlir::ValueRange)> apply);

private:
  mlir::Value build(llvm::ArrayRef<Element> elements);
  mlir::Value shuffle(llvm::ArrayRef<Element> elements);

  mlir::OpBuilder &builder;
  mlir::Location loc;
  std::map<llvm::SmallVector<intptr_t, 2 * nativeWidth + 1>, mlir::Value> built;
};

} // namespace lanewise

#endif // LANEWISE_VECTORS_REGISTERS_H
