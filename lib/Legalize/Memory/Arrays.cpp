#include "Legalize/Memory/Arrays.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/Fields.h"
#include "Schedule/Policy.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace lanewise {

/// Vulkan names no limit, but drivers fail without a word somewhere past this.
constexpr uint64_t maxPrivateBytes = uint64_t{1} << 22;

int64_t matrixWordBytes(const MemoryAccess &access) {
  return std::min({access.base->alignment, alignmentOf(access.offset),
                   access.strideBase->alignment,
                   alignmentOf(access.strideOffset)});
}

/// Whether an access can be made to an array of words of `bytes`, above 4.
static bool suits(const MemoryAccess &access, int64_t bytes) {
  switch (access.kind) {
  case MemoryAccess::Kind::Atomic:
    return storageBytes(access.value.getType()) == bytes;
  case MemoryAccess::Kind::Matrix:
    return bytes == widestAccess && matrixWordBytes(access) == bytes;
  default:
    // A load can pick one component of a vector.
    return (access.kind == MemoryAccess::Kind::Load && bytes == widestAccess) ||
           llvm::all_of(access.chunks, [&](const Chunk *chunk) {
             return chunk->bytes >= bytes;
           });
  }
}

static bool storesWholeWords(const MemoryAccess &access) {
  return access.kind == MemoryAccess::Kind::Store &&
         llvm::all_of(access.chunks,
                      [](const Chunk *chunk) { return chunk->coversWords(); });
}

static bool isWidest(const MemoryAccess *access) {
  return access->kind == MemoryAccess::Kind::Matrix ||
         llvm::any_of(access->chunks, [](const Chunk *chunk) {
           return chunk->bytes == widestAccess;
         });
}

static Type chooseWord(ArrayRef<const MemoryAccess *> accesses,
                       const Target &target) {
  MLIRContext *context = accesses.front()->op->getContext();
  auto allSuit = [&](int64_t bytes) {
    return llvm::all_of(accesses, [&](const MemoryAccess *access) {
      return suits(*access, bytes);
    });
  };
  // A store can set one component, which is worth its longer address where
  // other accesses gain by their width.
  bool mayMix = policyOf(target).coalesces &&
                inWorkgroupMemory(accesses.front()->root) &&
                llvm::any_of(accesses, isWidest);
  if (llvm::all_of(accesses, [&](const MemoryAccess *access) {
        return suits(*access, widestAccess) ||
               (mayMix && storesWholeWords(*access));
      }))
    return wordsType(context, widestAccess);
  bool hasAtomics = llvm::any_of(accesses, [](const MemoryAccess *access) {
    return access->kind == MemoryAccess::Kind::Atomic;
  });
  return IntegerType::get(context, hasAtomics && allSuit(8) ? 64 : 32);
}

/// Saturates, since a shape may hold more than 64 bits can count.
static uint64_t countWords(MemRefType type, int64_t wordBytes) {
  auto [strides, offset] = type.getStridesAndOffset();
  uint64_t last = offset;
  for (auto [size, stride] : llvm::zip(type.getShape(), strides))
    if (size > 0)
      last = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1, std::abs(stride),
                                                   last);
  uint64_t element = storageBytes(type.getElementType());
  uint64_t bytes = llvm::SaturatingMultiplyAdd(last, element, element);
  return llvm::divideCeil(bytes, wordBytes);
}

static LogicalResult checkTotal(Value allocation, uint64_t bytes,
                                const Target &target) {
  if (inWorkgroupMemory(allocation)) {
    if (std::cmp_less_equal(bytes, target.workgroupBytes))
      return success();
    return emitError(allocation.getLoc())
           << "this kernel needs " << bytes
           << " bytes of workgroup memory, but "
           << "target '" << target.name << "' has " << target.workgroupBytes
           << "; use smaller tiles, or keep the data in a buffer";
  }
  if (bytes <= maxPrivateBytes)
    return success();
  return emitError(allocation.getLoc())
         << "each thread of this kernel needs " << bytes
         << " bytes of private memory, and the limit is " << maxPrivateBytes
         << "; keep the data in a buffer";
}

LogicalResult declareArrays(Block &body, Accesses &accesses,
                            const Target &target) {
  llvm::MapVector<Value, SmallVector<const MemoryAccess *>> uses;
  for (const MemoryAccess &access : accesses.all)
    if (access.root && access.root.getDefiningOp())
      uses[access.root].push_back(&access);

  OpBuilder builder(&body, body.begin());
  DenseMap<Value, Value> arrays;
  uint64_t workgroupBytes = 0, privateBytes = 0;
  for (const auto &[root, own] : uses) {
    auto type = cast<MemRefType>(root.getType());
    if (!type.hasStaticShape() || !type.isStrided())
      return emitError(root.getLoc(),
                       "workgroup and private memory need a size that is known "
                       "when compiling; give this allocation a static shape");
    Type word = chooseWord(own, target);
    uint64_t words = countWords(type, wordBytes(word));
    uint64_t &total = inWorkgroupMemory(root) ? workgroupBytes : privateBytes;
    total =
        llvm::SaturatingMultiplyAdd<uint64_t>(words, wordBytes(word), total);
    if (failed(checkTotal(root, total, target)))
      return failure();
    arrays[root] = memref::AllocaOp::create(
        builder, root.getLoc(),
        MemRefType::get(static_cast<int64_t>(words), word, AffineMap(),
                        type.getMemorySpace()));
  }
  for (MemoryAccess &access : accesses.all)
    access.root = arrays.lookup_or(access.root, access.root);
  return success();
}

/// The words from an access's address to the last that it reaches.
static uint64_t reachOf(Operation *access, FactCache &facts) {
  auto span = [&](auto op, Type type) {
    auto matrix = cast<MatrixType>(type);
    uint64_t lines = matrix.getRows(), length = matrix.getColumns();
    if (op.getColumnMajor())
      std::swap(lines, length);
    uint64_t bytes = length * storageBytes(matrix.getElementType());
    return llvm::SaturatingMultiplyAdd<uint64_t>(
        lines - 1, facts.of(op.getStride()).max,
        (bytes - 1) / wordBytes(op.getWord()));
  };
  if (auto load = dyn_cast<LoadMatrixOp>(access))
    return span(load, load.getType());
  auto store = dyn_cast<StoreMatrixOp>(access);
  return store ? span(store, store.getValue().getType()) : 0;
}

LogicalResult confineToArrays(Block &body) {
  FactCache facts;
  for (auto array : body.getOps<memref::AllocaOp>())
    for (Operation *access : array->getUsers()) {
      if (!isa<LanewiseDialect>(access->getDialect()))
        continue;
      uint64_t words = array.getType().getDimSize(0),
               reach = reachOf(access, facts);
      if (reach >= words)
        return access->emitError("this matrix does not fit in its memref; "
                                 "check its 'leadDimension'");
      auto last = static_cast<int64_t>(words - 1 - reach);
      OpOperand &address = addressOperand(access);
      if (facts.of(address.get()).within(0, last))
        continue;
      ImplicitLocOpBuilder builder(access->getLoc(), access);
      address.set(arith::MinUIOp::create(
          builder, address.get(),
          arith::ConstantIntOp::create(builder, last, 32)));
    }
  return success();
}

} // namespace lanewise
