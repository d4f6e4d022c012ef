#include "Legalize/Memory/WordRewriter.h"

#include "Dialect/Dialect.h"
#include "Legalize/Memory/Arrays.h"
#include "Schedule/Policy.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {

int64_t arrayWordBytes(Value root) {
  return isa<BlockArgument>(root) ? 0 : wordBytes(getElementTypeOrSelf(root));
}

LogicalResult WordRewriter::rewrite(Accesses &accesses) {
  for (const MemoryAccess &access : accesses.all)
    if (access.writes())
      written.insert(access.root);
  // Addresses and masks may be loaded values, so the old ops stay to the end.
  SmallVector<Value> results;
  for (const MemoryAccess &access : accesses.all) {
    builder.setInsertionPoint(access.op);
    builder.setLoc(access.op->getLoc());
    FailureOr<Value> result = rewrite(access);
    if (failed(result))
      return failure();
    results.push_back(*result);
  }
  for (auto [access, result] :
       llvm::reverse(llvm::zip_equal(accesses.all, results))) {
    if (result)
      access.value.replaceAllUsesWith(result);
    access.op->erase();
  }
  return success();
}

FailureOr<Value> WordRewriter::rewrite(const MemoryAccess &access) {
  if (access.kind == MemoryAccess::Kind::Store) {
    rewriteStore(access);
    return Value();
  }
  if (access.kind == MemoryAccess::Kind::Packing)
    return rewritePacking(access);
  guard = nullptr;
  if (access.kind == MemoryAccess::Kind::Load)
    return rewriteLoad(access);
  return access.kind == MemoryAccess::Kind::Atomic ? rewriteAtomic(access)
                                                   : rewriteMatrix(access);
}

FailureOr<Value> WordRewriter::rewriteMatrix(const MemoryAccess &access) {
  int64_t bytes = matrixWordBytes(access);
  if (bytes < wordSize)
    return access.op->emitError("this matrix's rows are not aligned; start and "
                                "space them by multiples of 16 bytes");
  if (int64_t fixed = arrayWordBytes(access.root))
    bytes = fixed;
  Type word = wordsType(builder.getContext(), bytes);
  Value address = addresses.inUnits(*access.base, access.offset, bytes);
  Value stride =
      addresses.inUnits(*access.strideBase, access.strideOffset, bytes);
  if (auto read = dyn_cast<ReadMatrixOp>(access.op))
    return Value(LoadMatrixOp::create(builder, read.getType(), access.root,
                                      address, word, stride,
                                      read.getColumnMajor()));
  StoreMatrixOp::create(builder, access.root, address, word, access.value,
                        stride,
                        cast<WriteMatrixOp>(access.op).getColumnMajor());
  return Value();
}

Value WordRewriter::rewritePacking(const MemoryAccess &access) {
  Value source = access.op->getOperand(0);
  bool packs = isa<PackOp>(access.op);
  auto narrow = cast<VectorType>((packs ? source : access.value).getType());
  int64_t bits = narrow.getElementTypeBitWidth(), inWord = 8 * wordSize / bits;
  Fields parts;
  if (!packs) {
    for (int64_t i = 0; i < narrow.getNumElements(); ++i)
      parts.push_back({source, i / inWord, i % inWord * bits});
    fields.remember(access.value, parts);
    return fields.decode(narrow, parts);
  }
  SmallVector<PlacedField, 4> word;
  for (const Field &field : fields.encode(source)) {
    word.push_back({field, std::ssize(word) * bits, bits});
    if (std::ssize(word) == inWord)
      parts.push_back(fields.assemble(std::exchange(word, {})));
  }
  return fields.gather(parts);
}

bool WordRewriter::hasNarrowAccess(Value root, int64_t bytes) const {
  return isa<BlockArgument>(root) &&
         target.has(bytes == 1 ? Feature::Storage8 : Feature::Storage16);
}

Type WordRewriter::wordOf(Value root, int64_t bytes) {
  if (arrayWordBytes(root))
    return getElementTypeOrSelf(root);
  if (bytes < wordSize)
    return builder.getIntegerType(8 * bytes);
  // Such a device pays for each component, whatever its width. With more lanes,
  // lavapipe's compiler crashes on these words.
  if (bytes > wordSize && !policyOf(target).coalesces &&
      target.has(Feature::Int64) && target.subgroupSize <= 8) {
    Type pair = builder.getI64Type();
    return bytes == 8 ? pair : VectorType::get(bytes / 8, pair);
  }
  return wordsType(builder.getContext(), bytes);
}

Type WordRewriter::valueOf(Value root, Type word) {
  return arrayWordBytes(root) ? word
                              : wordsType(builder.getContext(),
                                          std::max(wordBytes(word), wordSize));
}

Value WordRewriter::loadWord(Value root, int64_t bytes, Value address,
                             Value component) {
  Type word = wordOf(root, bytes);
  return LoadWordOp::create(
      builder, component ? builder.getI32Type() : valueOf(root, word), root,
      address, word, component);
}

Value WordRewriter::bitOffset(Value part, int64_t partBytes) {
  if (std::optional<int64_t> known = getConstantIntValue(part))
    return addresses.constant(*known * 8 * partBytes);
  return arith::MulIOp::create(builder, part,
                               addresses.constant(8 * partBytes));
}

/// A word in which every element is the load's fill, if that is a constant.
static std::optional<int32_t> fillWord(const MemoryAccess &access) {
  APInt bits;
  if (!access.fill)
    return std::nullopt;
  if (APFloat real(0.0); matchPattern(access.fill, m_ConstantFloat(&real)))
    bits = real.bitcastToAPInt();
  else if (!matchPattern(access.fill, m_ConstantInt(&bits)))
    return std::nullopt;
  if (bits.isZero())
    return 0;
  if (!llvm::is_contained({8U, 16U, 32U}, bits.getBitWidth()))
    return std::nullopt;
  return static_cast<int32_t>(APInt::getSplat(32, bits).getSExtValue());
}

/// The word that stands in where the chunk is masked.
static int32_t fillWord(const Chunk &chunk) {
  return fillWord(chunk.first()).value_or(0);
}

/// What a masked load gives where its predicate is false is arbitrary.
Value WordRewriter::loadMasked(const Chunk &chunk, int64_t bytes, Value address,
                               Value component) {
  Value root = chunk.first().root, condition = chunk.predicate().value();
  // An array's accesses are clamped to it afterwards.
  if (!condition || arrayWordBytes(root))
    return loadWord(root, bytes, address, component);
  // Every buffer has a first word, so reading that needs no branch.
  if (!loadsUnderBranch(chunk))
    return loadWord(root, bytes,
                    arith::SelectOp::create(builder, condition, address,
                                            addresses.constant(0)));
  Type words = wordsType(builder.getContext(), std::max(bytes, wordSize));
  Value fill = fields.constant(words, fillWord(chunk));
  auto branch =
      scf::IfOp::create(builder, words, condition, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(builder, loadWord(root, bytes, address));
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, fill);
  return branch.getResult(0);
}

/// Such a load gives its fill where it is masked. NVIDIA's driver has moved a
/// load from a selected address past a store, so a buffer that is written has
/// none. And filling a wide load afterwards would make a GPU wait for it.
bool WordRewriter::loadsUnderBranch(const Chunk &chunk) const {
  Value root = chunk.first().root;
  return !arrayWordBytes(root) &&
         (written.contains(root) || (chunk.bytes == widestAccess &&
                                     policyOf(target).branchesAroundLoads));
}

Fields WordRewriter::load(const Chunk &chunk) {
  const Base &base = *chunk.first().base;
  int64_t bytes = arrayWordBytes(chunk.first().root);
  if (!bytes)
    bytes = std::max(chunk.bytes, wordSize);
  auto read = [&](Value address, Value component = {}) {
    return loadMasked(chunk, bytes, address, component);
  };

  // On a GPU this saves finding the element in its word.
  if (chunk.isUnaligned() && policyOf(target).coalesces &&
      hasNarrowAccess(chunk.first().root, chunk.bytes))
    return {
        {loadMasked(chunk, chunk.bytes,
                    addresses.inUnits(base, chunk.offset, chunk.bytes), {})}};
  if (chunk.isUnaligned()) {
    auto [address, part] =
        addresses.split(base, chunk.offset, wordSize, chunk.bytes);
    Value word = bytes == wordSize
                     ? read(address)
                     : read(arith::ShRUIOp::create(builder, address,
                                                   addresses.constant(2)),
                            arith::AndIOp::create(builder, address,
                                                  addresses.constant(3)));
    return {
        {arith::ShRUIOp::create(builder, word, bitOffset(part, chunk.bytes))}};
  }

  Fields words;
  for (int64_t at = chunk.offset; at < chunk.offset + chunk.bytes;) {
    if (bytes > chunk.bytes) {
      auto [address, component] = addresses.split(base, at, bytes, wordSize);
      words.push_back({read(address, component)});
      at += wordSize;
      continue;
    }
    Value value = read(addresses.inUnits(base, at, bytes));
    words.append(fields.encode(value));
    at += bytes;
  }
  return words;
}

Field WordRewriter::fieldOf(const Piece &piece, std::optional<int32_t> fill) {
  const Chunk *chunk = piece.chunk;
  if (!chunk)
    return {addresses.constant(fill.value_or(0))};
  Value condition =
      fill && !loadsUnderBranch(*chunk) ? chunk->predicate().value() : Value();
  if (condition && !filled.contains(chunk)) {
    Fields words = loaded[chunk];
    Value all = fields.gather(words);
    all = arith::SelectOp::create(
        builder, condition, all,
        fields.constant(all.getType(), fillWord(*chunk)));
    for (auto [i, word] : llvm::enumerate(words))
      word = {all, static_cast<int64_t>(i)};
    filled[chunk] = std::move(words);
  }
  int64_t byte = piece.offset - chunk->offset;
  Field field = (condition ? filled : loaded)[chunk][byte / wordSize];
  field.shift = 8 * (byte % wordSize);
  field.alone = piece.access->pieceBytes == wordSize;
  return field;
}

static bool isPoison(Value value) {
  if (auto broadcast = value.getDefiningOp<vector::BroadcastOp>())
    value = broadcast.getSource();
  return value.getDefiningOp<ub::PoisonOp>() != nullptr;
}

Value WordRewriter::rewriteLoad(const MemoryAccess &access) {
  for (const Chunk *chunk : access.chunks)
    loaded[chunk] = load(*chunk);

  // A constant can fill whole words, before any element is unpacked.
  std::optional<int32_t> fill = fillWord(access);
  for (const Piece &piece : access.pieces)
    if (piece.chunk && fill != fillWord(*piece.chunk))
      fill.reset();
  Fields parts;
  for (const Piece &piece : access.pieces)
    parts.push_back(fieldOf(piece, fill));
  Value value = fields.decode(access.value.getType(), parts);
  if (access.mask && !fill && !isPoison(access.fill))
    return arith::SelectOp::create(builder, access.mask, value, access.fill);
  fields.remember(access.value, std::move(parts));
  return value;
}

} // namespace lanewise
