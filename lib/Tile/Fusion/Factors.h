// Brings the factors of products into the form that matrix units take.

#ifndef LANEWISE_TILE_FUSION_FACTORS_H
#define LANEWISE_TILE_FUSION_FACTORS_H

#include "Schedule/Options.h"
#include "Tile/Nest.h"

namespace lanewise {

/// What was done to each term, and can be done to their sum instead.
struct Scaling {
  enum Kind : uint8_t { Times, Over, ZeroIf, ZeroUnless } kind;
  mlir::Value value;
};

struct Peeled {
  mlir::Value term;
  /// Innermost first.
  llvm::SmallVector<Scaling> steps;
};

/// Builds a fold's term without the factors and divisors that `wanted` picks.
/// `loosely` also reaches through roundings, and takes a condition that makes
/// all terms zero for such a factor.
Peeled peelFactors(const Fold &fold,
                   llvm::function_ref<bool(mlir::Value)> wanted, bool loosely);

mlir::Value applySteps(mlir::ImplicitLocOpBuilder &builder,
                       llvm::ArrayRef<Scaling> steps, mlir::Value total);

/// `start + total`, where `total` has factors that a reduction with no steps,
/// whose result is `start`, never met.
mlir::Value addToStart(mlir::ImplicitLocOpBuilder &builder,
                       const ReductionLoop &reduction, mlir::Value start,
                       mlir::Value total);

mlir::Value convertFloat(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                         mlir::Type type);

/// Moves scales out of a nest's products, and computes their factors in a
/// 16-bit type where the target has matrices of it and nothing is lost.
void simplifyProducts(mlir::scf::ParallelOp nest, const Options &options);

/// A temporary holds narrow values if it only receives widened ones, or if all
/// that is read from it is narrowed.
void narrowBuffers(mlir::Block &block);

} // namespace lanewise

#endif // LANEWISE_TILE_FUSION_FACTORS_H
