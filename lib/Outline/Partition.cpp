#include "Outline/Partition.h"

#include "Analysis/Phis.h"
#include "Dialect/Dialect.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isGrid(Operation *op) { return isa<scf::ForallOp, gpu::LaunchOp>(op); }

/// Only the host starts grids and passes buffers on.
bool needsHost(Operation *op) {
  auto isBuffer = [](const Phi &phi) { return isa<MemRefType>(phi.type()); };
  return op
      ->walk<WalkOrder::PreOrder>([&](Operation *inner) {
        return isGrid(inner) || llvm::any_of(phisOf(inner), isBuffer)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Calls `visit` on the ops that `change` puts where `op` is.
void visitReplacement(Operation *op, function_ref<void()> change,
                      function_ref<void(Operation *)> visit) {
  Block *block = op->getBlock();
  Operation *before = op->getPrevNode(), *after = op->getNextNode();
  change();
  SmallVector<Operation *> ops;
  for (Operation *each = before ? before->getNextNode() : &block->front();
       each != after; each = each->getNextNode())
    ops.push_back(each);
  llvm::for_each(ops, visit);
}

} // namespace

bool isRecomputable(Operation *op) {
  return op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
         !isa<memref::GetGlobalOp>(op) &&
         !op->hasTrait<OpTrait::IsTerminator>();
}

Partition::Partition(func::FuncOp entry, const Target &target)
    : target(target) {
  visit(entry.front());
}

bool Partition::hostCanCompute(Operation *op) const {
  if (isa<memref::DimOp>(op))
    return true;
  auto usable = [&](Value operand) {
    return isOnHost(operand) &&
           (operand.getType().isIntOrIndex() || isa<arith::BitcastOp>(op));
  };
  return (isa<arith::ArithDialect>(op->getDialect()) || isa<QuoteOp>(op)) &&
         op->getNumResults() == 1 && op->getResultTypes()[0].isIntOrIndex() &&
         llvm::all_of(op->getOperands(), usable);
}

void Partition::runOnDevice(Operation *op) {
  if (!std::exchange(open, true))
    dispatches.emplace_back();
  dispatches.back().ops.push_back(op);
}

Value Partition::readBack(Value value, Operation *before) {
  OpBuilder builder(before);
  Value slot = memref::AllocOp::create(builder, value.getLoc(),
                                       slotType(value.getType()));
  runOnDevice(memref::StoreOp::create(builder, value.getLoc(), value, slot,
                                      ValueRange()));
  open = false;
  Value copy = loadWhole(builder, value.getType(), slot);
  onHost.insert_range(ValueRange{slot, copy});
  return copy;
}

void Partition::needOnHost(Operation *op) {
  unsigned count = isa<gpu::LaunchOp>(op) ? 3 : op->getNumOperands();
  for (OpOperand &operand : op->getOpOperands().take_front(count))
    if (!isOnHost(operand.get()) && !isa<MemRefType>(operand.get().getType()))
      operand.set(readBack(operand.get(), op));
}

void Partition::visitGrid(Operation *op) {
  needOnHost(op);
  Dispatch dispatch;
  visitReplacement(
      op, [&] { dispatch = expandGrid(op, target); },
      [&](Operation *each) {
        if (each != dispatch.ops.front())
          visit(each);
      });
  dispatches.push_back(dispatch);
  open = false;
}

void Partition::visitControlFlow(Operation *op) {
  auto onDevice = [](Type type) {
    return !type.isIntOrIndex() && !isa<MemRefType>(type);
  };
  if (llvm::any_of(phisOf(op),
                   [&](const Phi &phi) { return onDevice(phi.type()); })) {
    auto allocate = [&](MemRefType type) -> Value {
      OpBuilder builder(op);
      return memref::AllocOp::create(builder, op->getLoc(), type);
    };
    return visitReplacement(
        op, [&] { demotePhis(op, onDevice, allocate); },
        [&](Operation *each) { visit(each); });
  }
  needOnHost(op);
  for (Region &region : op->getRegions())
    for (Block &block : region)
      visit(block);
  onHost.insert_range(op->getResults());
}

void Partition::visit(Operation *op) {
  if (auto alloca = dyn_cast<memref::AllocaOp>(op)) {
    IRRewriter rewriter(op);
    op = rewriter.replaceOpWithNewOp<memref::AllocOp>(
        op, alloca.getType(), alloca.getDynamicSizes(),
        alloca.getSymbolOperands());
  }
  if (isGrid(op))
    return visitGrid(op);
  if (needsHost(op))
    return visitControlFlow(op);
  if (isa<memref::AllocOp, memref::GetGlobalOp>(op) ||
      op->hasTrait<OpTrait::IsTerminator>() || hostCanCompute(op)) {
    if (!isa<memref::DimOp>(op))
      needOnHost(op);
    onHost.insert_range(op->getResults());
  } else if (!isRecomputable(op) &&
             !(isa<cf::AssertOp>(op) && isOnHost(op->getOperand(0)))) {
    runOnDevice(op);
  }
}

void Partition::visit(Block &block) {
  onHost.insert_range(block.getArguments());
  open = false;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    visit(op);
  open = false;
}

} // namespace lanewise
