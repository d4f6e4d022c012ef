// Thread programs. Workgroups run one after another. Within one, each thread
// runs up to its next meeting, and those that wait furthest back in the code
// then meet and go on. So threads that part at a branch join again after it.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Triple = Workgroup::Triple;

/// Far more than any device has, and few enough to keep a frame for each.
constexpr int64_t maxThreads = 1 << 14;

/// Gives false after a failure.
bool runWorkgroup(MutableArrayRef<Frame> threads, const Code &code) {
  auto ready = llvm::to_vector(llvm::make_pointer_range(threads));
  for (Frame &thread : threads)
    thread.next = 0;
  while (!ready.empty()) {
    for (Frame *thread : ready) {
      thread->halted = false;
      thread->meeting = nullptr;
      thread->resume(code);
      if (thread->call->failure)
        return false;
    }
    ready.clear();
    for (Frame &thread : threads) {
      if (!thread.meeting || (!ready.empty() && thread.next > ready[0]->next))
        continue;
      if (!ready.empty() && thread.next < ready[0]->next)
        ready.clear();
      ready.push_back(&thread);
    }
    for (Frame *thread : ready)
      thread->halted = false;
    if (!ready.empty())
      (*ready[0]->meeting)(ready);
    if (threads[0].call->failure)
      return false;
  }
  return true;
}

template <typename Launch>
void launch(Frame &host, Launch op, const Code &code) {
  auto triple = [&](gpu::KernelDim3 sizes) -> Triple {
    return {host.integer(sizes.x), host.integer(sizes.y),
            host.integer(sizes.z)};
  };
  Workgroup group;
  group.grid = triple(op.getGridSizeOperandValues());
  group.size = triple(op.getBlockSizeOperandValues());
  if (Value bytes = op.getDynamicSharedMemorySize())
    group.dynamicBytes = host.integer(bytes);
  int64_t count = 1;
  for (int64_t size : group.size)
    count *= std::clamp<int64_t>(size, 0, maxThreads + 1);
  if (count == 0 || count > maxThreads)
    return host.giveUp("needs from 1 to " + Twine(maxThreads) + " threads");
  if (op.hasClusterSize() || host.workgroup)
    return host.giveUp("has clusters, or is inside another launch");

  std::vector<Frame> threads(count, host);
  for (auto [number, thread] : llvm::enumerate(threads)) {
    thread.workgroup = &group;
    thread.thread = static_cast<int64_t>(number);
  }
  host.forEach({group.grid[2], group.grid[1], group.grid[0]}, [&](Coords id) {
    group.id = {id[2], id[1], id[0]};
    group.memory.clear();
    host.halted = !runWorkgroup(threads, code);
  });
}

Triple threadIdOf(const Frame &frame) {
  const Triple &size = frame.workgroup->size;
  return {frame.thread % size[0], frame.thread / size[0] % size[1],
          frame.thread / size[0] / size[1]};
}

/// Workgroup memory is shared whatever its memory space says.
template <typename Kernel>
void emitAttributions(Translator &t, Kernel kernel) {
  t.slotsOf(kernel.getBody().getArguments());
  t.emit(kernel, [kernel](Frame &frame) mutable {
    for (Value memory : kernel.getWorkgroupAttributions()) {
      View &shared = frame.workgroup->memory[memory];
      if (!shared.storage)
        shared = frame.allocate(memory.getType());
      frame.set(memory, shared);
    }
    for (Value memory : kernel.getPrivateAttributions())
      frame.set(memory, frame.allocate(memory.getType()));
  });
}

void translate(Translator &t, gpu::LaunchOp op) {
  Code code = t.translateThread([&] {
    emitAttributions(t, op);
    t.emit([op](Frame &frame) mutable {
      auto set = [&](gpu::KernelDim3 values, const Triple &numbers) {
        for (auto [value, number] :
             llvm::zip_equal(std::array{values.x, values.y, values.z}, numbers))
          frame.scalar(value) = Scalar::ofInteger(number);
      };
      set(op.getBlockIds(), frame.workgroup->id);
      set(op.getThreadIds(), threadIdOf(frame));
      set(op.getGridSize(), frame.workgroup->grid);
      set(op.getBlockSize(), frame.workgroup->size);
    });
    t.inlineRegion(op.getBody(), {});
  });
  t.emit(op,
         [op, code = std::move(code)](Frame &host) { launch(host, op, code); });
}

void translate(Translator &t, gpu::LaunchFuncOp op) {
  auto kernel =
      t.symbols.lookupNearestSymbolFrom<gpu::GPUFuncOp>(op, op.getKernel());
  if (!kernel || t.isInThread())
    return t.emitGivingUp(op, "must be on the host, and name a 'gpu.func'");
  Code code = t.translateThread([&] {
    emitAttributions(t, kernel);
    t.emitMoves(t.slotsOf(op.getKernelOperands()),
                t.slotsOf(kernel.getArguments()));
    t.inlineRegion(kernel.getBody(), {});
  });
  t.emit(op,
         [op, code = std::move(code)](Frame &host) { launch(host, op, code); });
}

template <typename Op>
size_t axisOf(Op op) {
  return static_cast<size_t>(op.getDimension());
}

int64_t query(const Frame &frame, gpu::ThreadIdOp op) {
  return threadIdOf(frame)[axisOf(op)];
}
int64_t query(const Frame &frame, gpu::BlockIdOp op) {
  return frame.workgroup->id[axisOf(op)];
}
int64_t query(const Frame &frame, gpu::BlockDimOp op) {
  return frame.workgroup->size[axisOf(op)];
}
int64_t query(const Frame &frame, gpu::GridDimOp op) {
  return frame.workgroup->grid[axisOf(op)];
}
int64_t query(const Frame &frame, gpu::GlobalIdOp op) {
  size_t axis = axisOf(op);
  return (frame.workgroup->id[axis] * frame.workgroup->size[axis]) +
         threadIdOf(frame)[axis];
}
int64_t query(const Frame &frame, gpu::LaneIdOp) { return laneOf(frame); }
int64_t query(const Frame &frame, gpu::SubgroupIdOp) {
  return frame.thread / frame.call->options.subgroupSize;
}
int64_t query(const Frame &frame, gpu::SubgroupSizeOp) {
  return frame.call->options.subgroupSize;
}
int64_t query(const Frame &frame, gpu::NumSubgroupsOp) {
  return llvm::divideCeilSigned(llvm::product_of(frame.workgroup->size),
                                frame.call->options.subgroupSize);
}

void shareDynamicMemory(Frame &frame, gpu::DynamicSharedMemoryOp op) {
  if (!frame.workgroup)
    return frame.giveUp("is not in a launch");
  View &shared = frame.workgroup->memory[Value()];
  if (!shared.storage)
    shared = frame.allocate(op.getType(), frame.workgroup->dynamicBytes);
  frame.set(op, shared);
}

} // namespace

void addLaunchOps(OpTable &table) {
  table.addTranslated<gpu::LaunchOp, gpu::LaunchFuncOp>(
      [](Translator &t, auto op) { translate(t, op); });
  table.addSteps<gpu::ThreadIdOp, gpu::BlockIdOp, gpu::BlockDimOp,
                 gpu::GridDimOp, gpu::GlobalIdOp, gpu::LaneIdOp,
                 gpu::SubgroupIdOp, gpu::SubgroupSizeOp, gpu::NumSubgroupsOp>(
      [](Frame &frame, auto op) {
        if (!frame.workgroup)
          return frame.giveUp("is not in a launch");
        frame.scalar(op.getResult()) = Scalar::ofInteger(query(frame, op));
      });
  table.addSteps<gpu::DynamicSharedMemoryOp>(shareDynamicMemory);
  table.addSteps<gpu::MemcpyOp>([](Frame &frame, gpu::MemcpyOp op) {
    copyChecked(frame, frame.view(op.getSrc()), frame.view(op.getDst()));
  });
  table.addSteps<gpu::MemsetOp>([](Frame &frame, gpu::MemsetOp op) {
    frame.fill(frame.view(op.getDst()), op.getValue());
  });
  // Everything runs in order, so there is nothing to wait for.
  table.addIgnored<gpu::WaitOp, gpu::DeallocOp, gpu::HostRegisterOp,
                   gpu::HostUnregisterOp, gpu::PrintfOp>();
}

} // namespace lanewise::reference
