#include "Vectors/Allocations.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"

using namespace mlir;

namespace lanewise {
namespace {

class Allocator {
public:
  Allocator(LaunchedKernel &kernel, Owner owner, int64_t budget)
      : budget(budget), kernel(kernel), owner(owner),
        loc(kernel.function.getLoc()), host(loc.getContext()),
        entry(OpBuilder::atBlockBegin(&kernel.body())),
        onHost(host, loc, facts), atEntry(entry, loc, facts) {
    host.setInsertionPointToEnd(&recipe);
    for (BlockArgument argument : kernel.body().getArguments())
      recipe.addArgument(argument.getType(), loc);
    groupsX = recipe.addArgument(host.getIndexType(), loc);
    groupsY = recipe.addArgument(host.getIndexType(), loc);
  }

  LogicalResult place(Operation *op) {
    Value memory = op->getResult(0);
    auto type = cast<MemRefType>(memory.getType());
    OpBuilder builder(op);
    IndexBuilder index(builder, op->getLoc(), facts);
    View view = resolveView(index, memory);
    Index elements = view.offset + 1;
    Indices sizes;
    for (const Index &size : view.sizes) {
      std::optional<Index> bound = boundOf(index.emit(size));
      if (!bound)
        return emitError(op->getLoc())
               << "a kernel cannot allocate a size that it computes itself; "
                  "bound "
                  "the size with 'arith.minui', or allocate outside the kernel";
      sizes.push_back(onHost.max(*bound, 1));
    }
    Indices strides = type.getLayout().isIdentity()
                          ? rowMajorStrides(onHost, sizes)
                          : view.strides;
    for (auto [size, stride] : llvm::zip_equal(sizes, strides))
      elements += onHost.mul(size - 1, stride);
    memory.replaceAllUsesWith(
        viewAs(index, type, room(elements, type.getElementType()), view));
    return success();
  }

  /// Sizes the buffer, now that all its parts are known.
  void finish() {
    if (!slice)
      return;
    Index owners = onHost.mul(Index(groupsX), Index(groupsY));
    if (owner == Owner::Thread)
      owners = owners * llvm::product_of(*kernel.function.getKnownBlockSize());
    Value bytes = onHost.emit(onHost.mul(owners, sliceBytes));
    Value buffer = pass(memref::AllocOp::create(
        host, loc, cast<MemRefType>(slice.getType()), bytes));
    entry.setInsertionPoint(slice.getDefiningOp());
    IndexBuilder index(entry, loc, facts);
    Index size = passIn(index, sliceBytes);
    Value start = index.emit(index.mul(ownerNumber(index), size));
    Value length = index.emit(size);
    slice.replaceAllUsesWith(memref::ViewOp::create(entry, loc, slice.getType(),
                                                    buffer, start, length));
    slice.getDefiningOp()->erase();
  }

private:
  /// A new argument, for which each launch computes a value of the recipe.
  Value pass(Value value) {
    return kernel.addArgument(value.getType(), [&](gpu::LaunchFuncOp launch) {
      IRMapping copies;
      copies.map(recipe.getArguments().drop_back(2),
                 launch.getKernelOperands());
      copies.map(groupsX, launch.getGridSizeX());
      copies.map(groupsY, launch.getGridSizeY());
      OpBuilder builder(launch);
      for (Operation &op : recipe)
        if (isMemoryEffectFree(&op) || &op == value.getDefiningOp())
          builder.clone(op, copies);
      return copies.lookup(value);
    });
  }

  /// The same value, computed by the host.
  Value copyToHost(Value value) {
    if (auto argument = dyn_cast<BlockArgument>(value))
      return argument.getOwner() == &kernel.body()
                 ? recipe.getArgument(argument.getArgNumber())
                 : Value();
    Operation *op = value.getDefiningOp();
    if (!isa<arith::ArithDialect>(op->getDialect()) ||
        op->getNumResults() != 1 || !value.getType().isIntOrIndex())
      return {};
    IRMapping operands;
    for (Value operand : op->getOperands()) {
      Value copy =
          operand.getType().isIntOrIndex() ? copyToHost(operand) : Value();
      if (!copy)
        return {};
      operands.map(operand, copy);
    }
    return host.clone(*op, operands)->getResult(0);
  }

  /// The most that a size can be, on the host.
  std::optional<Index> boundOf(Value size) {
    constexpr int64_t small = 1 << 12, tolerable = 1 << 24;
    int64_t most = facts.of(size).max;
    if (most <= small)
      return most;
    if (Value copy = copyToHost(size))
      return onHost.of(OpFoldResult(copy));
    if (isa_and_nonnull<arith::MinSIOp, arith::MinUIOp>(size.getDefiningOp()))
      for (Value side : size.getDefiningOp()->getOperands())
        if (std::optional<Index> bound = boundOf(side))
          return bound;
    return most <= tolerable ? std::optional<Index>(most) : std::nullopt;
  }

  Index passIn(IndexBuilder &index, const Index &hostValue) {
    if (hostValue.isConstant())
      return hostValue;
    Value word = pass(arith::IndexCastOp::create(host, loc, host.getI32Type(),
                                                 onHost.emit(hostValue)));
    auto value = arith::IndexCastOp::create(index.builder, loc,
                                            host.getIndexType(), word);
    assumeFacts(value, {0, INT32_MAX, onHost.facts(hostValue).multiple});
    return Index(value);
  }

  Index ownerNumber(IndexBuilder &index) {
    Index row(gpu::BlockIdOp::create(entry, loc, gpu::Dimension::y));
    Index number = index.mul(row, passIn(index, Index(groupsX)));
    number += Index(gpu::BlockIdOp::create(entry, loc, gpu::Dimension::x));
    if (owner == Owner::Thread)
      for (auto [axis, size] :
           llvm::enumerate(*kernel.function.getKnownBlockSize()))
        number =
            number * size + Index(gpu::ThreadIdOp::create(
                                entry, loc, static_cast<gpu::Dimension>(axis)));
    return number;
  }

  /// A flat buffer of at least that many elements.
  Value room(const Index &elements, Type element) {
    Index bytes = onHost.ceilDiv(elements * storageBytes(element), 16) * 16;
    if (bytes.isConstant() && bytes.constant() <= budget) {
      budget -= bytes.constant();
      auto type = MemRefType::get(elements.constant(), element);
      if (owner == Owner::Thread)
        return memref::AllocaOp::create(entry, loc, type);
      return memref::MemorySpaceCastOp::create(
          entry, loc, type,
          memref::AllocaOp::create(entry, loc, inWorkgroupMemory(type)));
    }
    if (!slice)
      slice = UnrealizedConversionCastOp::create(
                  entry, loc,
                  MemRefType::get(ShapedType::kDynamic, entry.getI8Type()),
                  ValueRange())
                  .getResult(0);
    Value start = atEntry.emit(passIn(atEntry, sliceBytes));
    Value length = atEntry.emit(passIn(atEntry, elements));
    sliceBytes += bytes;
    return memref::ViewOp::create(
        entry, loc, MemRefType::get(ShapedType::kDynamic, element), slice,
        start, length);
  }

  int64_t budget;
  LaunchedKernel &kernel;
  Owner owner;
  Location loc;
  /// What the host computes for a launch, from its operands and its grid.
  Block recipe;
  Value groupsX, groupsY;
  OpBuilder host, entry;
  FactCache facts;
  IndexBuilder onHost, atEntry;
  Value slice;
  Index sliceBytes;
};

} // namespace

LogicalResult placeAllocations(LaunchedKernel &kernel, Owner owner,
                               int64_t budget) {
  SmallVector<Operation *> allocations;
  kernel.function.walk([&](Operation *op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op) &&
        !inWorkgroupMemory(op->getResult(0)))
      allocations.push_back(op);
  });
  return placeAllocations(kernel, allocations, owner, budget);
}

LogicalResult placeAllocations(LaunchedKernel &kernel,
                               ArrayRef<Operation *> allocations, Owner owner,
                               int64_t budget) {
  Allocator allocator(kernel, owner, budget);
  for (Operation *op : allocations)
    if (failed(allocator.place(op)))
      return failure();
  allocator.finish();
  for (Operation *op : allocations)
    op->erase();
  return success();
}

} // namespace lanewise
