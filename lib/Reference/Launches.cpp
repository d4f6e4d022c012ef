// Reduces a thread program to what Threads.h runs: a `gpu.launch` with no
// calls, whose ids are arithmetic and whose memory is allocated up front.

#include "Reference/Prepare.h"
#include "Reference/Threads.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

/// Deeper calls are taken for recursion.
constexpr int maxCallDepth = 64;

LogicalResult checkOneBlock(Operation *op) {
  if (op->getRegion(0).hasOneBlock())
    return success();
  return op->emitError() << "a thread program needs a body of one block";
}

/// Gives what the copy of the body returns.
SmallVector<Value> cloneBody(OpBuilder &b, Operation *function,
                             IRMapping &values) {
  Block &body = function->getRegion(0).front();
  for (Operation &op : body.without_terminator())
    b.clone(op, values);
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value value) { return values.lookup(value); });
}

/// Moves the functions and globals that kernels use into the top module.
LogicalResult hoistSymbols(gpu::GPUModuleOp kernels) {
  SymbolTable symbols(kernels);
  SmallVector<Operation *> shared =
      collect<func::FuncOp, memref::GlobalOp>(kernels);
  for (Operation *op : shared)
    if (failed(symbols.rename(op, (kernels.getName() + "." +
                                   SymbolTable::getSymbolName(op).getValue())
                                      .str())))
      return op->emitError() << "cannot move this out of its gpu.module";
  for (Operation *op : shared)
    op->moveBefore(kernels);
  return success();
}

LogicalResult inlineKernel(gpu::LaunchFuncOp call) {
  auto kernel = SymbolTable::lookupNearestSymbolFrom<gpu::GPUFuncOp>(
      call, call.getKernel());
  if (!kernel)
    return call.emitError() << "the kernel is not a gpu.func";
  if (failed(checkOneBlock(kernel)))
    return failure();
  Speller b(call);
  auto size = [&](Value value) { return b.convert(value, b.getIndexType()); };
  auto launch = gpu::LaunchOp::create(
      b, size(call.getGridSizeX()), size(call.getGridSizeY()),
      size(call.getGridSizeZ()), size(call.getBlockSizeX()),
      size(call.getBlockSizeY()), size(call.getBlockSizeZ()),
      call.getDynamicSharedMemorySize());
  IRMapping values;
  values.map(kernel.getArguments(), call.getKernelOperands());
  for (Value memory : kernel.getWorkgroupAttributions())
    values.map(memory,
               launch.addWorkgroupAttribution(memory.getType(), b.getLoc()));
  for (Value memory : kernel.getPrivateAttributions())
    values.map(memory,
               launch.addPrivateAttribution(memory.getType(), b.getLoc()));
  b.setInsertionPointToEnd(&launch.getBody().front());
  cloneBody(b, kernel, values);
  gpu::TerminatorOp::create(b);
  call.erase();
  return success();
}

LogicalResult inlineCalls(gpu::LaunchOp launch) {
  for (int depth = 0; depth < maxCallDepth; ++depth) {
    SmallVector<Operation *> calls = collect<func::CallOp>(launch);
    if (calls.empty())
      return success();
    for (Operation *call : calls) {
      Operation *callee = cast<CallOpInterface>(call).resolveCallable();
      if (!callee || failed(checkOneBlock(callee)))
        return failure();
      Speller b(call);
      IRMapping values;
      values.map(callee->getRegion(0).getArguments(), call->getOperands());
      b.replace(call, cloneBody(b, callee, values));
    }
  }
  return launch.emitError() << "a thread program's calls must not recurse";
}

/// Everything runs in order, so tokens and waits mean nothing.
void spellHostOps(ModuleOp module) {
  module.walk([](gpu::AsyncOpInterface op) {
    while (!op.getAsyncDependencies().empty())
      llvm::TypeSwitch<Operation *>(op)
          .Case<gpu::LaunchOp, gpu::LaunchFuncOp, gpu::AllocOp>(
              [](auto typed) { typed.getAsyncDependenciesMutable().clear(); })
          .Default([](Operation *other) { other->eraseOperand(0); });
  });
  module.walk([](Operation *op) {
    Speller b(op);
    Value result;
    if (auto alloc = dyn_cast<gpu::AllocOp>(op))
      result =
          memref::AllocOp::create(b, alloc.getType(), alloc.getDynamicSizes());
    else if (auto copy = dyn_cast<gpu::MemcpyOp>(op))
      memref::CopyOp::create(b, copy.getSrc(), copy.getDst());
    else if (auto fill = dyn_cast<gpu::MemsetOp>(op))
      linalg::FillOp::create(b, fill.getValue(), fill.getDst());
    else if (!isa<gpu::WaitOp, gpu::DeallocOp, gpu::HostRegisterOp,
                  gpu::HostUnregisterOp, gpu::PrintfOp>(op))
      return;
    if (result)
      op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  });
}

Value along(gpu::KernelDim3 values, gpu::Dimension dim) {
  return std::array{values.x, values.y, values.z}[static_cast<int>(dim)];
}

/// Gives the lane's id.
Value spellIds(gpu::LaunchOp launch, int64_t subgroupSize) {
  gpu::KernelDim3 grid = launch.getGridSizeOperandValues();
  gpu::KernelDim3 size = launch.getBlockSizeOperandValues();
  gpu::KernelDim3 ids = launch.getThreadIds();
  for (auto dim : {gpu::Dimension::x, gpu::Dimension::y, gpu::Dimension::z}) {
    along(launch.getGridSize(), dim).replaceAllUsesWith(along(grid, dim));
    along(launch.getBlockSize(), dim).replaceAllUsesWith(along(size, dim));
  }
  Speller b(&launch.getBody().front().front());
  Value lanes = b.number(subgroupSize);
  Value thread =
      b.add(b.mul(b.add(b.mul(ids.z, size.y), ids.y), size.x), ids.x);
  Value lane = b.rem(thread, lanes);
  launch.getBody().walk([&](Operation *op) {
    b.setInsertionPoint(op);
    Value id =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case([&](gpu::ThreadIdOp id) {
              return along(ids, id.getDimension());
            })
            .Case([&](gpu::BlockIdOp id) {
              return along(launch.getBlockIds(), id.getDimension());
            })
            .Case([&](gpu::BlockDimOp id) {
              return along(size, id.getDimension());
            })
            .Case([&](gpu::GridDimOp id) {
              return along(grid, id.getDimension());
            })
            .Case([&](gpu::GlobalIdOp id) {
              gpu::Dimension dim = id.getDimension();
              return b.add(
                  b.mul(along(launch.getBlockIds(), dim), along(size, dim)),
                  along(ids, dim));
            })
            .Case([&](gpu::LaneIdOp) { return lane; })
            .Case([&](gpu::SubgroupIdOp) { return b.div(thread, lanes); })
            .Case([&](gpu::SubgroupSizeOp) { return lanes; })
            .Case([&](gpu::NumSubgroupsOp) -> Value {
              return arith::CeilDivUIOp::create(
                  b, b.mul(b.mul(size.x, size.y), size.z), lanes);
            })
            .Default(Value());
    if (id)
      b.replace(op, id);
  });
  return lane;
}

bool isWorkgroupMemory(Value memory) {
  Attribute space = cast<MemRefType>(memory.getType()).getMemorySpace();
  if (auto number = dyn_cast_if_present<IntegerAttr>(space))
    return number.getInt() == 3;
  return gpu::GPUDialect::isWorkgroupMemoryAddressSpace(space);
}

/// Workgroups run one after another, so one copy outside serves them all.
void hoistWorkgroupMemory(gpu::LaunchOp launch) {
  Speller b(launch);
  auto allocate = [&](Value memory, ValueRange sizes = {}) -> Value {
    return memref::AllocOp::create(b, cast<MemRefType>(memory.getType()),
                                   sizes);
  };
  for (Value memory : launch.getWorkgroupAttributions())
    memory.replaceAllUsesWith(allocate(memory));
  for (Operation *op : collect<memref::DeallocOp>(launch))
    if (isWorkgroupMemory(op->getOperand(0)))
      op->erase();
  for (Operation *op : collect<memref::AllocOp, memref::AllocaOp>(launch))
    if (isWorkgroupMemory(op->getResult(0)) && op->getNumOperands() == 0)
      b.replace(op, allocate(op->getResult(0)));
  Value shared;
  for (Operation *op : collect<gpu::DynamicSharedMemoryOp>(launch)) {
    Value bytes = launch.getDynamicSharedMemorySize();
    if (!shared)
      shared =
          allocate(op->getResult(0),
                   bytes ? b.convert(bytes, b.getIndexType()) : b.number(0));
    b.replace(op, shared);
  }
}

/// A thread's own memory must outlast its turn, so the stack will not do.
SmallVector<Operation *> findThreadMemory(gpu::LaunchOp launch) {
  Speller b(&launch.getBody().front().front());
  for (Value memory : launch.getPrivateAttributions())
    memory.replaceAllUsesWith(
        memref::AllocaOp::create(b, cast<MemRefType>(memory.getType())));
  SmallVector<Operation *> fixed;
  for (Operation *op : collect<memref::AllocaOp>(launch)) {
    auto alloca = cast<memref::AllocaOp>(op);
    b.setInsertionPoint(op);
    if (op->getNumOperands() > 0) {
      b.replace(op, {memref::AllocOp::create(b, alloca.getType(),
                                             alloca.getDynamicSizes())});
      continue;
    }
    op->moveBefore(&launch.getBody().front().front());
    fixed.push_back(op);
  }
  return fixed;
}

LogicalResult serialize(gpu::LaunchOp launch, int64_t subgroupSize) {
  if (launch.hasClusterSize())
    return launch.emitError() << "clusters of workgroups are not modelled";
  if (failed(checkOneBlock(launch)) || failed(inlineCalls(launch)))
    return failure();
  Value lane = spellIds(launch, subgroupSize);
  Speller b(lane.getDefiningOp()->getNextNode());
  if (failed(spellMatrices(launch, b.equal(lane, b.number(0)))))
    return failure();
  hoistWorkgroupMemory(launch);
  return runInLockstep(launch, findThreadMemory(launch), subgroupSize);
}

} // namespace

LogicalResult serializeLaunches(ModuleOp module, int64_t subgroupSize) {
  spellHostOps(module);
  // A tile program already runs in order.
  module.walk([](gpu::BarrierOp barrier) {
    if (!barrier->getParentOfType<gpu::LaunchOp>() &&
        !barrier->getParentOfType<gpu::GPUModuleOp>())
      barrier.erase();
  });
  if (collect<gpu::LaunchOp, gpu::LaunchFuncOp>(module).empty())
    return success();
  // Values that wait in memory between turns are no longer affine symbols.
  PassManager affine(module.getContext());
  affine.addPass(createLowerAffinePass());
  affine.enableVerifier(false);
  if (failed(affine.run(module)))
    return failure();

  SmallVector<Operation *> kernelModules = collect<gpu::GPUModuleOp>(module);
  for (Operation *kernels : kernelModules)
    if (failed(hoistSymbols(cast<gpu::GPUModuleOp>(kernels))))
      return failure();
  for (Operation *call : collect<gpu::LaunchFuncOp>(module))
    if (failed(inlineKernel(cast<gpu::LaunchFuncOp>(call))))
      return failure();
  for (Operation *kernels : kernelModules)
    kernels->erase();
  for (Operation *launch : collect<gpu::LaunchOp>(module))
    if (failed(serialize(cast<gpu::LaunchOp>(launch), subgroupSize)))
      return failure();
  return success();
}

} // namespace lanewise::reference
