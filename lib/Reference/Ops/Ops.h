// The files that give ops their meaning, and what several of them use. Each is
// written from its ops' documentation. Another dialect is one more file here.

#ifndef LANEWISE_REFERENCE_OPS_OPS_H
#define LANEWISE_REFERENCE_OPS_OPS_H

#include "Reference/Translator.h"

#include "mlir/Interfaces/ViewLikeInterface.h"

namespace lanewise::reference {

void addAffineOps(OpTable &table);
void addBufferizationOps(OpTable &table);
void addCollectiveOps(OpTable &table);
void addComplexOps(OpTable &table);
void addConstantOps(OpTable &table);
void addControlOps(OpTable &table);
void addElementwiseOps(OpTable &table);
void addLaunchOps(OpTable &table);
void addLinalgOps(OpTable &table);
void addMatrixOps(OpTable &table);
void addMemRefOps(OpTable &table);
void addMemRefViewOps(OpTable &table);
void addPackOps(OpTable &table);
void addTensorOps(OpTable &table);
void addTMTensorOps(OpTable &table);
void addVectorAccessOps(OpTable &table);
void addVectorArithmeticOps(OpTable &table);
void addVectorMoveOps(OpTable &table);
void addWinogradOps(OpTable &table);

constexpr std::array opFiles = {
    addAffineOps,       addBufferizationOps, addCollectiveOps,
    addComplexOps,      addConstantOps,      addControlOps,
    addElementwiseOps,  addLaunchOps,        addLinalgOps,
    addMatrixOps,       addMemRefOps,        addMemRefViewOps,
    addPackOps,         addTensorOps,        addTMTensorOps,
    addVectorAccessOps, addVectorMoveOps,    addVectorArithmeticOps,
    addWinogradOps};

/// A counter that runs from `start` up to, but not at, `end`, and never wraps.
struct Loop {
  Slot counter, start, end, step;
  Format format;
  bool isUnsigned = false;
};

/// The last of `loops` is the innermost.
void emitLoops(Translator &t, mlir::Operation *op, llvm::ArrayRef<Loop> loops,
               llvm::function_ref<void()> emitBody);

/// Runs the first region of `op` if `condition` holds, and else the second.
void emitChoice(Translator &t, mlir::Operation *op, Slot condition);

/// `operands` are the dimensions and then the symbols.
int64_t evaluate(Frame &frame, mlir::AffineExpr expr, Coords operands,
                 size_t dims);
Sizes evaluate(Frame &frame, mlir::AffineMap map, Coords operands);

/// The part of `whole` that `op` names, which must be in range, without the
/// dimensions that the type `part` drops.
View sliceOf(Frame &frame, const View &whole,
             mlir::OffsetSizeAndStrideOpInterface op, mlir::Type part);

/// Faults unless the sizes agree and both views are inside their storage.
void copyChecked(Frame &frame, const View &from, const View &to);

/// Copies `count` elements in row-major order. The side in the slower memory
/// moves by `stride` after each `chunk` of them.
struct Dma {
  mlir::Value source, target;
  Sizes from, to;
  int64_t count = 0, stride = 1, chunk = 1;
};
void transfer(Frame &frame, const Dma &dma);

/// `vector.load` and `vector.store`, which `affine` has too.
View loadVector(Frame &frame, mlir::Value memref, Coords start,
                mlir::Type type);
void storeVector(Frame &frame, mlir::Value vector, mlir::Value memref,
                 Coords start);

/// A new allocation, or the one copy that a workgroup has of its memory.
View allocateMemRef(Frame &frame, mlir::Value memref, mlir::ValueRange sizes);

/// Visits the threads of each subgroup that are among `threads`.
void forEachSubgroup(llvm::ArrayRef<Frame *> threads,
                     llvm::function_ref<void(llvm::ArrayRef<Frame *>)> visit);
inline int64_t laneOf(const Frame &frame) {
  return frame.thread % frame.call->options.subgroupSize;
}

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_OPS_OPS_H
