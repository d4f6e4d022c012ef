// An arena starts with a table of words: where each packed buffer begins, in
// units of 16 bytes, and then the scalars. The packed buffers follow.

#include "Legalize/Memory/Arena.h"

#include "Analysis/Fold.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/Access.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

struct Contents {
  SmallVector<BlockArgument> buffers, scalars;

  int64_t tableWords() const {
    return std::ssize(buffers) + std::ssize(scalars);
  }
};

/// With `unknownSize` for each size that only the run will tell.
double estimatedBytes(LaunchedKernel &kernel, BlockArgument argument,
                      int64_t unknownSize) {
  Value buffer =
      kernel.launches.empty()
          ? argument
          : kernel.launches.front().getKernelOperand(argument.getArgNumber());
  auto type = cast<MemRefType>(buffer.getType());
  auto allocation = buffer.getDefiningOp<memref::AllocOp>();
  auto bytes = static_cast<double>(storageBytes(type.getElementType()));
  for (unsigned next = 0; int64_t size : type.getShape()) {
    if (ShapedType::isDynamic(size))
      size = allocation ? getConstantIntValue(allocation.getOperand(next++))
                              .value_or(unknownSize)
                        : unknownSize;
    bytes *= static_cast<double>(size);
  }
  return bytes;
}

SmallVector<Contents> chooseArenas(LaunchedKernel &kernel,
                                   const Target &target) {
  Contents all;
  for (BlockArgument argument : kernel.body().getArguments())
    (isa<MemRefType>(argument.getType()) ? all.buffers : all.scalars)
        .push_back(argument);
  int64_t pushed =
      std::min(std::ssize(all.scalars), target.pushConstantBytes / wordSize);
  all.scalars.erase(all.scalars.begin(), all.scalars.begin() + pushed);
  if (all.scalars.empty() && std::ssize(all.buffers) <= target.maxBuffers)
    return {};

  // The largest keep their bindings, and a dynamic size counts as large.
  constexpr int64_t largeSize = 1 << 12;
  auto rank = [&](BlockArgument buffer) {
    return std::pair(estimatedBytes(kernel, buffer, largeSize),
                     buffer.getArgNumber());
  };
  llvm::sort(all.buffers, [&](BlockArgument a, BlockArgument b) {
    return rank(a) > rank(b);
  });
  // Each further arena takes a binding, so one more buffer is packed.
  for (int64_t count = 1;; ++count) {
    SmallVector<Contents> arenas(count);
    arenas.front().scalars = all.scalars;
    SmallVector<double> bytes(count);
    for (BlockArgument buffer :
         ArrayRef(all.buffers)
             .drop_front(std::min(std::ssize(all.buffers),
                                  target.maxBuffers - count))) {
      double *lightest = llvm::min_element(bytes);
      *lightest +=
          estimatedBytes(kernel, buffer, /*unknownSize=*/1) + 2 * widestAccess;
      arenas[lightest - bytes.begin()].buffers.push_back(buffer);
    }
    if (count == target.maxBuffers ||
        *llvm::max_element(bytes) <= static_cast<double>(target.maxBufferBytes))
      return arenas;
  }
}

MemRefType arenaType(MLIRContext *context) {
  return MemRefType::get(ShapedType::kDynamic, IntegerType::get(context, 8));
}

/// The room for one packed buffer.
struct Slot {
  Value buffer, start;
  SmallVector<Value> dynamicSizes;
};

/// Returns the slots and the arena's size. Like a buffer, no slot is empty.
std::pair<SmallVector<Slot>, Value> layOut(ImplicitLocOpBuilder &builder,
                                           gpu::LaunchFuncOp launch,
                                           const Contents &contents) {
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  auto advance = [&](Value start, Value bytes) {
    Value padded =
        createFolded<arith::AddIOp>(builder, bytes, constant(widestAccess));
    return createFolded<arith::AddIOp>(
        builder, start,
        createFolded<arith::AndIOp>(builder, padded, constant(-widestAccess)));
  };
  Value end = advance(constant(0), constant(wordSize * contents.tableWords()));
  SmallVector<Slot> slots;
  for (BlockArgument argument : contents.buffers) {
    Slot slot = {launch.getKernelOperand(argument.getArgNumber()), end};
    auto type = cast<MemRefType>(argument.getType());
    Value bytes = constant(storageBytes(type.getElementType()));
    for (int64_t dim = 0; dim < type.getRank(); ++dim) {
      Value size = type.isDynamicDim(dim)
                       ? memref::DimOp::create(builder, slot.buffer, dim)
                       : constant(type.getDimSize(dim));
      if (type.isDynamicDim(dim))
        slot.dynamicSizes.push_back(size);
      bytes = createFolded<arith::MulIOp>(builder, bytes, size);
    }
    end = advance(end, bytes);
    slots.push_back(std::move(slot));
  }
  return {slots, end};
}

Value packAround(gpu::LaunchFuncOp launch, const Contents &contents) {
  ImplicitLocOpBuilder builder(launch.getLoc(), launch);
  ImplicitLocOpBuilder after(launch.getLoc(), launch->getNextNode());
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, value);
  };
  auto [slots, bytes] = layOut(builder, launch, contents);
  Value arena =
      memref::AllocOp::create(builder, arenaType(builder.getContext()), bytes);

  SmallVector<Value> words;
  for (auto [argument, slot] : llvm::zip_equal(contents.buffers, slots)) {
    auto type = cast<MemRefType>(argument.getType());
    Value room = memref::ViewOp::create(
        builder, MemRefType::get(type.getShape(), type.getElementType()), arena,
        slot.start, slot.dynamicSizes);
    memref::CopyOp::create(builder, slot.buffer, room);
    if (isWritten(argument))
      memref::CopyOp::create(after, room, slot.buffer);
    words.push_back(createFolded<arith::IndexCastOp>(
        builder, builder.getI32Type(),
        createFolded<arith::DivUIOp>(builder, slot.start,
                                     constant(widestAccess))));
  }
  for (BlockArgument scalar : contents.scalars)
    words.push_back(launch.getKernelOperand(scalar.getArgNumber()));

  Value table = memref::ViewOp::create(
      builder, MemRefType::get(contents.tableWords(), builder.getI32Type()),
      arena, constant(0), ValueRange());
  for (int64_t i = 0; i < contents.tableWords(); ++i)
    memref::StoreOp::create(builder, words[i], table, constant(i));
  return arena;
}

void redirect(Block &body, Value arena, const Contents &contents) {
  auto entry = ImplicitLocOpBuilder::atBlockBegin(arena.getLoc(), &body);
  Type word = entry.getI32Type();
  int64_t next = 0;
  auto readTable = [&]() -> Value {
    return LoadWordOp::create(entry, word, arena,
                              arith::ConstantIntOp::create(entry, next++, 32),
                              word, Value());
  };
  for (BlockArgument buffer : contents.buffers) {
    Value start = readTable();
    for (Operation *access : llvm::to_vector(buffer.getUsers())) {
      ImplicitLocOpBuilder builder(access->getLoc(), access);
      Value perUnit = arith::ConstantIntOp::create(
          builder, widestAccess / wordBytes(wordType(access)), 32);
      OpOperand &address = addressOperand(access);
      address.set(arith::AddIOp::create(
          builder, address.get(),
          arith::MulIOp::create(builder, start, perUnit)));
      rootOperand(access).set(arena);
    }
  }
  for (BlockArgument scalar : contents.scalars)
    scalar.replaceAllUsesWith(readTable());
}

} // namespace

void fitArguments(LaunchedKernel &kernel, const Target &target) {
  kernel.dropUnusedArguments();
  for (const Contents &contents : chooseArenas(kernel, target)) {
    if (contents.tableWords() == 0)
      continue;
    Value arena = kernel.addArgument(
        arenaType(kernel.function.getContext()),
        [&](gpu::LaunchFuncOp launch) { return packAround(launch, contents); });
    redirect(kernel.body(), arena, contents);
  }
  kernel.dropUnusedArguments();
}

} // namespace lanewise
