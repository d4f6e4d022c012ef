// What the region of a `tm_tensor` op computes.

#ifndef LANEWISE_IMPORT_TMTENSOR_BODIES_H
#define LANEWISE_IMPORT_TMTENSOR_BODIES_H

#include "Import/TMTensor/KernelWriter.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace lanewise {

/// The body of a scan or a scatter, which makes one element of two.
class Combination {
public:
  Combination(numbers::NumBuilder &builder, mlir::Block &body);

  /// On elements of the type `total`; on vectors too, if it has a `kind`.
  Num operator()(Num first, Num second) const;

  std::optional<mlir::vector::CombiningKind> kind;
  bool isAssociative = false;
  /// Sums and products of narrow floats run in `f32`.
  mlir::Type total;

private:
  numbers::NumBuilder &builder;
  mlir::Block &body;
};

/// The body of a sort, which takes a pair of elements of each operand.
class Order {
public:
  Order(numbers::NumBuilder &builder, mlir::Block &body);

  /// Whether `a` must come before `b`. Each has an element of each key. Two
  /// elements for which the body says the same both ways are equal, unless it
  /// tells them apart once NaN counts as the greatest float, as in PyTorch.
  Num precedes(const Nums &a, const Nums &b) const;
  /// Whether that takes no more than a few instructions.
  bool isOneComparison() const { return comparison != nullptr; }

  /// The operands that the body reads, or else the first.
  llvm::SmallVector<unsigned> keys;

private:
  Num ask(const Nums &a, const Nums &b, bool ordersNan) const;

  numbers::NumBuilder &builder;
  mlir::Block &body;
  mlir::Operation *comparison = nullptr;
};

} // namespace lanewise

#endif // LANEWISE_IMPORT_TMTENSOR_BODIES_H
