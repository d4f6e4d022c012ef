// The layouts that a tile program's ops carry, as in
//
//     lanewise.layout = #lanewise.layout<"90 = 3 * 8@1 * 4">
//
// That attribute gives the layouts of an op's results, and `lanewise.space`
// that of the work of a store or a reduction. A vector without one is whole in
// every thread.

#ifndef LANEWISE_VECTORS_LAYOUTS_H
#define LANEWISE_VECTORS_LAYOUTS_H

#include "Dialect/Attributes.h"
#include "Layout/Layout.h"

#include "mlir/IR/Operation.h"

#include <map>

namespace lanewise {

/// Whether the op computes each element from the same element of its operands.
bool isElementwise(mlir::Operation *op);
/// Whether the op is left as it is, with whole vectors at its boundary.
bool isOpaque(mlir::Operation *op);

inline bool isVector(mlir::Value value) {
  return mlir::isa<mlir::VectorType>(value.getType());
}

/// Reads layouts from the IR. Its references last as long as it does.
class Layouts {
public:
  const Layout &of(mlir::Value value);
  /// Of a store's elements, or of the iteration space of a reduction in lanes.
  const Layout &spaceOf(mlir::Operation *op);

private:
  const Layout &read(mlir::Attribute given, llvm::ArrayRef<int64_t> shape);

  std::map<Shape, Layout> whole;
};

/// A loop's result shares its layout with the argument that becomes it.
void setLayout(mlir::Value value, const Layout &layout);
void setSpace(mlir::Operation *op, const Layout &layout);
void dropLayouts(mlir::Operation *op);

} // namespace lanewise

#endif // LANEWISE_VECTORS_LAYOUTS_H
