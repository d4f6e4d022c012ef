// Joins neighbouring pieces into chunks. A load moves up to the first access of
// its chunk and a store down to the last, so only accesses that no conflicting
// one separates may join.

#include "Legalize/Memory/Access.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

#include <map>

using namespace mlir;

namespace lanewise {
namespace {

/// Pieces with one base and one predicate, in program order.
using Group = SmallVector<Piece *>;

/// Loads of one root, or stores to distinct bytes after one base in it.
struct Run {
  const MemoryAccess *latest = nullptr;
  llvm::MapVector<std::pair<const Base *, Value>, Group> groups;
  DenseSet<int64_t> writtenBytes;

  bool admits(const MemoryAccess &access) const;
  void add(MemoryAccess &access);
};

SmallVector<int64_t, widestAccess> bytesOf(const MemoryAccess &access) {
  return llvm::to_vector<widestAccess>(
      llvm::seq(access.offset,
                access.offset + std::ssize(access.pieces) * access.pieceBytes));
}

bool Run::admits(const MemoryAccess &access) const {
  if (!latest || latest->kind != access.kind ||
      latest->stretch != access.stretch)
    return false;
  return access.kind == MemoryAccess::Kind::Load ||
         (latest->base == access.base &&
          llvm::none_of(bytesOf(access), [&](int64_t byte) {
            return writtenBytes.contains(byte);
          }));
}

void Run::add(MemoryAccess &access) {
  latest = &access;
  if (access.kind == MemoryAccess::Kind::Store)
    writtenBytes.insert_range(bytesOf(access));
  for (Piece &piece : access.pieces)
    if (!piece.predicate.isFalse())
      groups[{access.base, piece.predicate.value()}].push_back(&piece);
}

/// Whether a word can be moved whole: a load may read more than it needs.
bool isWhole(const Group &word) {
  int64_t bytes = 0;
  for (const Piece *piece : word)
    bytes += piece->access->pieceBytes;
  return word.front()->access->kind == MemoryAccess::Kind::Load ||
         bytes == wordSize;
}

void addChunk(Chunk chunk, const Group &group, Accesses &accesses) {
  Chunk &added = accesses.chunks.emplace_back(std::move(chunk));
  for (Piece *piece : added.pieces)
    piece->chunk = &added;
  auto [first, last] =
      std::ranges::minmax(added.pieces, {}, [](const Piece *piece) {
        return piece->access->number;
      });
  if (added.first().kind == MemoryAccess::Kind::Load)
    first->access->chunks.push_back(&added);
  else if (added.predicate().isTrue())
    last->access->chunks.push_back(&added);
  else // All that share a predicate end up side by side, under one branch.
    group.back()->access->chunks.push_back(&added);
}

void formChunks(const Group &group, Accesses &accesses) {
  int64_t alignment = group.front()->access->base->alignment;
  if (alignment < wordSize) {
    for (Piece *piece : group)
      addChunk({piece->offset, piece->access->pieceBytes, {piece}}, group,
               accesses);
    return;
  }

  std::map<int64_t, Group> words;
  for (Piece *piece : group)
    words[piece->offset & -wordSize].push_back(piece);
  auto covers = [&](int64_t start, int64_t bytes) {
    for (int64_t at = start; at < start + bytes; at += wordSize)
      if (!words.contains(at) || !isWhole(words[at]))
        return false;
    return true;
  };
  for (auto next = words.begin(); next != words.end();) {
    Chunk chunk = {next->first, std::min(alignment, alignmentOf(next->first))};
    while (chunk.bytes > wordSize && !covers(chunk.offset, chunk.bytes))
      chunk.bytes /= 2;
    for (int64_t at = 0; at < chunk.bytes; at += wordSize, ++next)
      chunk.pieces.append(next->second);
    addChunk(std::move(chunk), group, accesses);
  }
}

} // namespace

void combineAccesses(Accesses &accesses) {
  // Roots are distinct buffers, so only accesses to the same one conflict.
  llvm::MapVector<Value, Run> open;
  auto close = [&](Run &run) {
    for (const auto &[key, group] : run.groups)
      formChunks(group, accesses);
    run = Run();
  };
  for (MemoryAccess &access : accesses.all) {
    if (access.pieces.empty())
      continue;
    Run &run = open[access.root];
    if (!run.admits(access))
      close(run);
    run.add(access);
  }
  for (auto &[root, run] : open)
    close(run);
}

} // namespace lanewise
