// Stores of whole words, and narrow ones that leave their neighbours alone.

#include "Analysis/Effects.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/WordRewriter.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {

void WordRewriter::rewriteStore(const MemoryAccess &access) {
  encoded[&access] = fields.encode(access.value);
  for (const Chunk *chunk : access.chunks) {
    OpBuilder::InsertionGuard restore(builder);
    enterGuard(access, chunk->predicate());
    if (chunk->coversWords())
      store(*chunk);
    else
      storePartOfWord(*chunk);
  }
}

/// Stores that follow each other under one predicate share a branch, which
/// moves down past the pure ops between them.
void WordRewriter::enterGuard(const MemoryAccess &at, Predicate predicate) {
  if (predicate.isTrue()) {
    guard = nullptr;
    return;
  }
  if (guard && guard.getCondition() == predicate.value() &&
      guardStretch == at.stretch)
    guard->moveBefore(at.op);
  else
    guard = scf::IfOp::create(builder, predicate.value());
  guardStretch = at.stretch;
  builder.setInsertionPoint(guard.thenYield());
}

PlacedField WordRewriter::placementOf(const Piece &piece, int64_t start) {
  const MemoryAccess &access = *piece.access;
  return {encoded[&access][&piece - access.pieces.data()],
          8 * (piece.offset - start), 8 * access.pieceBytes};
}

void WordRewriter::store(const Chunk &chunk) {
  SmallVector<SmallVector<PlacedField, 4>, 4> placements(chunk.bytes /
                                                         wordSize);
  for (const Piece *piece : chunk.pieces)
    placements[(piece->offset - chunk.offset) / wordSize].push_back(
        placementOf(*piece, piece->offset & -wordSize));
  Fields words;
  for (ArrayRef<PlacedField> word : placements)
    words.push_back(fields.assemble(word));

  const MemoryAccess &access = chunk.first();
  Type word = wordOf(access.root, chunk.bytes);
  int64_t bytes = wordBytes(word);
  if (bytes > chunk.bytes) {
    for (int64_t at = 0; at < chunk.bytes; at += wordSize) {
      auto [address, component] =
          addresses.split(*access.base, chunk.offset + at, bytes, wordSize);
      StoreWordOp::create(builder, access.root, address, word,
                          fields.gather(words[at / wordSize]), component);
    }
    return;
  }
  for (int64_t at = 0; at < chunk.bytes; at += bytes) {
    Value value =
        fields.decode(valueOf(access.root, word),
                      ArrayRef(words).slice(at / wordSize, bytes / wordSize));
    StoreWordOp::create(
        builder, access.root,
        addresses.inUnits(*access.base, chunk.offset + at, bytes), word, value,
        Value());
  }
}

void WordRewriter::storePartOfWord(const Chunk &chunk) {
  Value root = chunk.first().root;
  const Base &base = *chunk.first().base;
  auto hasStore = [&](const Piece *piece) {
    return hasNarrowAccess(root, piece->access->pieceBytes);
  };
  if (llvm::all_of(chunk.pieces, hasStore)) {
    for (const Piece *piece : chunk.pieces) {
      PlacedField placement = placementOf(*piece, piece->offset);
      Value value = fields.gather(fields.assemble(placement));
      StoreWordOp::create(
          builder, root,
          addresses.inUnits(base, piece->offset, piece->access->pieceBytes),
          builder.getIntegerType(placement.bits), value, Value());
    }
    return;
  }

  SmallVector<PlacedField, 4> placements;
  int64_t filled = 0;
  for (const Piece *piece : chunk.pieces) {
    PlacedField &added =
        placements.emplace_back(placementOf(*piece, chunk.offset));
    filled |= ((int64_t{1} << added.bits) - 1) << added.shift;
  }
  Value bits = fields.gather(fields.assemble(placements));
  Value mask = addresses.constant(filled);
  auto [address, part] =
      addresses.split(base, chunk.offset, wordSize, chunk.bytes);
  if (chunk.isUnaligned()) {
    Value shift = bitOffset(part, chunk.bytes);
    bits = arith::ShLIOp::create(builder, bits, shift);
    mask = arith::ShLIOp::create(builder, mask, shift);
  }
  mergeIntoWord(root, address, bits, mask);
}

void WordRewriter::mergeIntoWord(Value root, Value address, Value bits,
                                 Value mask) {
  Type word = builder.getI32Type();
  Value others = arith::XOrIOp::create(builder, mask, addresses.constant(-1));
  if (!isa<BlockArgument>(root) && !inWorkgroupMemory(root)) {
    Value kept = arith::AndIOp::create(
        builder, loadWord(root, wordSize, address), others);
    StoreWordOp::create(builder, root, address, word,
                        arith::OrIOp::create(builder, kept, bits), Value());
    return;
  }
  // Clearing only the bits that end up 0 keeps the element right throughout
  // when several threads store the same value.
  AtomicWordOp::create(builder, word, root, address, word,
                       arith::AtomicRMWKind::andi,
                       arith::OrIOp::create(builder, others, bits));
  AtomicWordOp::create(builder, word, root, address, word,
                       arith::AtomicRMWKind::ori, bits);
}

} // namespace lanewise
