// Reads and makes the attributes of constant arrays, as bits.

#ifndef LANEWISE_ANALYSIS_CONSTANTARRAYS_H
#define LANEWISE_ANALYSIS_CONSTANTARRAYS_H

#include "mlir/IR/AsmState.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace lanewise {

/// Larger arrays are resources, which go to the data file as they are.
constexpr int64_t mostDenseElements = 4096;

/// As a resource stores them.
int64_t elementBytes(mlir::ShapedType type);

class Elements {
public:
  explicit Elements(mlir::ElementsAttr values);

  /// False for a resource that the file does not hold.
  bool areKnown() const { return dense || !bytes.empty(); }
  llvm::APInt operator[](int64_t position) const;

  /// Empty unless each element has bytes of its own.
  llvm::ArrayRef<char> bytes;

private:
  mlir::DenseElementsAttr dense;
  unsigned width;
};

/// A constant that is being made. It starts as zeros.
class NewConstant {
public:
  explicit NewConstant(mlir::ShapedType type);

  char *data() { return blob.getMutableData().data(); }
  void set(int64_t position, const llvm::APInt &bits);
  /// `resources` numbers the names that it gives.
  mlir::TypedAttr finish(int64_t &resources);

private:
  mlir::ShapedType type;
  mlir::AsmResourceBlob blob;
};

/// An array of `type` whose dimensions step through `values` by `strides`.
mlir::TypedAttr rearranged(mlir::ElementsAttr values, mlir::ShapedType type,
                           llvm::ArrayRef<int64_t> strides, int64_t &resources);

/// `values` as a `type` with longer rows, which end in `fill`.
mlir::TypedAttr withLongerRows(mlir::ElementsAttr values, mlir::ShapedType type,
                               const llvm::APInt &fill, int64_t &resources);

} // namespace lanewise

#endif // LANEWISE_ANALYSIS_CONSTANTARRAYS_H
