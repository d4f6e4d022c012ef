#include "Standalone/Scratch.h"

#include "Vectors/TransferOrder.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Whether `op` runs its regions in order, on the thread that reached it.
bool isSequential(Operation *op) {
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp,
             scf::ExecuteRegionOp, memref::AllocaScopeOp>(op) ||
         llvm::is_contained({"affine.for", "affine.if"},
                            op->getName().getStringRef());
}

} // namespace

Scratch allocateScratch(Operation *user, VectorType type, unsigned rowDims) {
  Operation *outermost = user;
  while (isSequential(outermost->getParentOp()))
    outermost = outermost->getParentOp();
  Location loc = user->getLoc();
  auto wholeType = MemRefType::get({}, type);
  OpBuilder builder(outermost);

  Value whole;
  if (isa<FunctionOpInterface, gpu::LaunchOp>(outermost->getParentOp())) {
    builder.setInsertionPointToStart(&outermost->getParentRegion()->front());
    whole = memref::AllocaOp::create(builder, loc, wholeType);
  } else {
    // Iterations of a parallel loop cannot share memory, and an `alloca` in
    // each would overflow the stack once the loop is run in sequence.
    whole = memref::AllocOp::create(builder, loc, wholeType);
    OpBuilder after(outermost->getBlock(), ++outermost->getIterator());
    memref::DeallocOp::create(after, loc, whole);
  }
  auto rowType = selectDims(
      type, llvm::to_vector(llvm::seq<int64_t>(rowDims, type.getRank())));
  auto rowsType = MemRefType::get(type.getShape().take_front(rowDims), rowType);
  return {whole, vector::TypeCastOp::create(builder, loc, rowsType, whole)};
}

} // namespace lanewise
