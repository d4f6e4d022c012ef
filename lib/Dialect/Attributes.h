// Every attribute that the stages put on ops. The verifier refuses any other
// `lanewise.*`, and one of these on the wrong op or with the wrong value.

#ifndef LANEWISE_DIALECT_ATTRIBUTES_H
#define LANEWISE_DIALECT_ATTRIBUTES_H

#include "Layout/Layout.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

#define GET_ATTRDEF_CLASSES
#include "Dialect/LanewiseAttributes.h.inc"

namespace lanewise {

// On the module, on globals, and on the entry function's signature.

/// The type that the user wrote.
constexpr llvm::StringLiteral declaredTypeAttr = "lanewise.declared";
/// On a tensor argument that the function may overwrite.
constexpr llvm::StringLiteral donatedAttr = "lanewise.donated";
/// On an argument with dynamic sizes: a shape that it is likely to have.
constexpr llvm::StringLiteral usualShapeAttr = "lanewise.usual_shape";
/// On a global: the name of its weight, where that is not the symbol's.
constexpr llvm::StringLiteral weightAttr = "lanewise.weight";
/// On the module, for `Program::safeUnderLoopLimit`.
constexpr llvm::StringLiteral safeUnderLoopLimitAttr =
    "lanewise.safe_under_loop_limit";

// In nests (`Tile/Nest.h`).

/// A `NestAttr`.
constexpr llvm::StringLiteral nestAttr = "lanewise.nest";
/// On the loops of a reduction.
constexpr llvm::StringLiteral reductionAttr = "lanewise.reduction";
/// On a reduction so short that each workgroup computes it for itself.
constexpr llvm::StringLiteral prologueAttr = "lanewise.prologue";
/// On a fold: whether its second operand is the term.
constexpr llvm::StringLiteral foldAttr = "lanewise.fold";
/// On an op with an assertion, which holds whether or not the loops around it
/// have steps.
constexpr llvm::StringLiteral unconditionalAttr = "lanewise.unconditional";

// On grids, kernels and launches.

/// A `ScheduleAttr`, and an `OriginAttr`.
constexpr llvm::StringLiteral scheduleAttr = "lanewise.schedule",
                              originAttr = "lanewise.origin";
/// On a grid that takes about as long as its dispatch, or only streams weights.
constexpr llvm::StringLiteral smallAttr = "lanewise.small";
/// On the grid of a scan, a sort or a scatter, which touches each element of
/// its arrays about once.
constexpr llvm::StringLiteral streamsAttr = "lanewise.streams";
/// On a kernel that is still a tile program.
constexpr llvm::StringLiteral tileProgramAttr = "lanewise.tile_program";
/// On a launch of a kernel that several share: pairs of the location of an
/// assertion in the kernel, and the one that this launch reports for it.
constexpr llvm::StringLiteral assertedAtAttr = "lanewise.asserted_at";
/// On the buffer in which kernels report a failed assertion.
constexpr llvm::StringLiteral statusAttr = "lanewise.status";

// In tile programs.

/// The `LayoutAttr` of an op's result, or a list with one for each result and
/// then for each argument of an `scf.while`. `unit` stands for none.
constexpr llvm::StringLiteral layoutAttr = "lanewise.layout";
/// The `LayoutAttr` of the work of a store or a reduction.
constexpr llvm::StringLiteral spaceAttr = "lanewise.space";
/// On an op without a home, whose layout is only a first guess. It holds
/// whether accumulators could compute the op.
constexpr llvm::StringLiteral provisionalAttr = "lanewise.provisional";
/// On the reads behind a staged factor.
constexpr llvm::StringLiteral stagedReadAttr = "lanewise.staged";
/// On a loop over the tiles of a parallel axis: no step reads or writes an
/// element of a buffer that another writes.
constexpr llvm::StringLiteral disjointAttr = "lanewise.disjoint";
/// On a `gpu.barrier` that need order no access to a buffer.
constexpr llvm::StringLiteral workgroupOnlyAttr = "lanewise.workgroup_only";
/// On a barrier that also orders accesses for other workgroups, which learn of
/// them through an atomic.
constexpr llvm::StringLiteral deviceFenceAttr = "lanewise.device_fence";

// Anywhere.

/// The least and the greatest value of an op's result, and a factor of it.
constexpr llvm::StringLiteral factsAttr = "lanewise.facts";
/// On the cast of a whole buffer that control flow passes on: the launch plan
/// copies it, so what arrives is a buffer of its own, of any size.
constexpr llvm::StringLiteral byValueAttr = "lanewise.by_value";

/// Verifies only these attributes, which is quick enough for every step.
mlir::LogicalResult verifyAttributes(mlir::Operation *root);

/// Says that the stage or step `name` has broken a promise of its own.
mlir::InFlightDiagnostic emitInternalError(mlir::Location loc,
                                           llvm::StringRef name);

} // namespace lanewise

#endif // LANEWISE_DIALECT_ATTRIBUTES_H
