// A kernel's memory accesses in one form: a root, an address in bytes, and
// pieces of at most a word that each have a predicate.
//
// Two `vector<4xf16>` loads at bytes `16 * i` and `16 * i + 8` have the same
// base, `16 * i`, and four pieces each. The eight pieces fill one aligned chunk
// of 16 bytes, which is loaded where the first of them stood.

#ifndef LANEWISE_LEGALIZE_MEMORY_ACCESS_H
#define LANEWISE_LEGALIZE_MEMORY_ACCESS_H

#include "Analysis/Index.h"

#include <deque>

namespace lanewise {

constexpr int64_t wordSize = 4, widestAccess = 16;

/// The variable part of an address in bytes. Equal ones are the same object.
struct Base {
  /// Those defined in outer blocks come first.
  llvm::SmallVector<Index::Term> terms;
  /// A power of two that divides every term, at most `widestAccess`.
  int64_t alignment = widestAccess;
};

struct MemoryAccess;
struct Chunk;

/// An element, or half of a 64-bit one.
struct Piece {
  MemoryAccess *access;
  /// In bytes after the base.
  int64_t offset;
  Predicate predicate;
  /// Null where the predicate is false.
  Chunk *chunk = nullptr;
};

/// What one instruction moves: 1, 2 or 4 aligned words, or else one narrow
/// piece whose place in its word is known only at run time.
struct Chunk {
  int64_t offset = 0, bytes = 0;
  llvm::SmallVector<Piece *, 4> pieces;

  const MemoryAccess &first() const { return *pieces.front()->access; }
  Predicate predicate() const { return pieces.front()->predicate; }
  bool isUnaligned() const { return bytes < wordSize; }
  bool coversWords() const;
};

struct MemoryAccess {
  /// A `Packing` changes between elements and words as an access does, but has
  /// no root.
  enum class Kind : uint8_t { Load, Store, Atomic, Matrix, Packing };

  Kind kind;
  /// The op to replace, which may be an `scf.if` around the access.
  mlir::Operation *op;
  mlir::Value root;
  const Base *base = nullptr;
  int64_t offset = 0;
  /// The bytes between the rows or columns of a matrix, in the same form.
  const Base *strideBase = nullptr;
  int64_t strideOffset = 0;
  /// What a load gives or a store takes.
  mlir::Value value;
  /// An `i1` or a vector of them, and what a load gives where it is false.
  mlir::Value mask, fill;
  int64_t pieceBytes = 0;
  llvm::SmallVector<Piece, 4> pieces;

  /// The access's place in program order.
  size_t number = 0;
  /// Accesses share this while only loads, stores and pure ops part them.
  size_t stretch = 0;
  /// The chunks to move where this access stands.
  llvm::SmallVector<Chunk *, 1> chunks;

  bool writes() const {
    return kind == Kind::Atomic || op->getNumResults() == 0;
  }
};

inline bool Chunk::coversWords() const {
  int64_t covered = 0;
  for (const Piece *piece : pieces)
    covered += piece->access->pieceBytes;
  return covered >= wordSize;
}

/// Lists keep their elements in place, since these point at each other.
struct Accesses {
  std::deque<MemoryAccess> all;
  std::deque<Base> bases;
  std::deque<Chunk> chunks;
};

/// Finds the accesses in program order. Adds only pure ops to `body`.
mlir::LogicalResult collectAccesses(mlir::Block &body, FactCache &facts,
                                    Accesses &accesses);

/// Puts each piece of a load or store in the widest chunk that it can share.
void combineAccesses(Accesses &accesses);

/// The largest power of two that divides `bytes`, at most `widestAccess`.
inline int64_t alignmentOf(int64_t bytes) {
  return static_cast<int64_t>(llvm::MinAlign(bytes, widestAccess));
}

/// How many regions lie around a value's definition.
inline unsigned nestingDepth(mlir::Value value) {
  unsigned depth = 0;
  for (mlir::Region *region = value.getParentRegion(); region;
       region = region->getParentRegion())
    ++depth;
  return depth;
}

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_ACCESS_H
