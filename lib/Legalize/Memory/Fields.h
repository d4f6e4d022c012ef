// Values to and from the bits that memory holds, as `Buffer` in Program.h
// describes them. A value that is stored as it was loaded keeps its words, so a
// copy never unpacks narrow elements.

#ifndef LANEWISE_LEGALIZE_MEMORY_FIELDS_H
#define LANEWISE_LEGALIZE_MEMORY_FIELDS_H

#include "lanewise/Target.h"

#include "mlir/IR/Builders.h"

namespace lanewise {

/// Where the bits of one piece lie: in an `i32`, or a component of a vector.
struct Field {
  mlir::Value words;
  int64_t component = 0;
  int64_t shift = 0;
  /// Whether all other bits of the word are 0.
  bool alone = false;

  bool sharesWordWith(const Field &other) const {
    return words == other.words && component == other.component;
  }
};

using Fields = llvm::SmallVector<Field, 4>;

/// A field, and the bits of a word that it should fill.
struct PlacedField {
  Field field;
  int64_t shift, bits;
};

class FieldBuilder {
public:
  FieldBuilder(mlir::ImplicitLocOpBuilder &builder, const Target &target)
      : builder(builder), hasFloat16(target.has(Feature::Float16)) {}

  /// There is one field an element, or two for 64 bits, the low one first.
  mlir::Value decode(mlir::Type type, llvm::ArrayRef<Field> fields);
  Fields encode(mlir::Value value);
  /// Notes that `value` is what `fields` hold.
  void remember(mlir::Value value, Fields fields);

  /// The words that hold `fields`, as a scalar or a vector.
  mlir::Value gather(llvm::ArrayRef<Field> fields);
  /// A word whose bits are 0 where nothing is placed.
  Field assemble(llvm::ArrayRef<PlacedField> placements);

  /// `values`, or the one value repeated, as a constant of `type`.
  mlir::Value constant(mlir::Type type, llvm::ArrayRef<int64_t> values);
  /// The integer of `storageBytes` that stands for each element, and back.
  mlir::Value toStored(mlir::Value value);
  mlir::Value fromStored(mlir::Value bits, mlir::Type type);
  /// Truncates or zero-extends each element.
  mlir::Value resize(mlir::Value value, unsigned width);

private:
  bool isPackedHalves(mlir::Type type) const;
  mlir::Value decodeWide(llvm::ArrayRef<Field> fields);
  mlir::Value decodeNarrow(llvm::ArrayRef<Field> fields);

  mlir::ImplicitLocOpBuilder &builder;
  bool hasFloat16;
  llvm::DenseMap<mlir::Value, Fields> known;
};

/// An `i32` or a vector of them.
mlir::Type wordsType(mlir::MLIRContext *context, int64_t bytes);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_FIELDS_H
