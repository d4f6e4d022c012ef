// Writes a kernel's accesses as the word accesses of the `lanewise` dialect.

#ifndef LANEWISE_LEGALIZE_MEMORY_WORDREWRITER_H
#define LANEWISE_LEGALIZE_MEMORY_WORDREWRITER_H

#include "Legalize/Memory/Addresses.h"
#include "Legalize/Memory/Fields.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace lanewise {

class WordRewriter {
public:
  WordRewriter(mlir::Block &body, FactCache &facts, const Target &target)
      : builder(body.getParentOp()->getLoc(), body.getParentOp()->getContext()),
        addresses(builder, body, facts), fields(builder, target),
        target(target) {}

  /// Replaces and erases the accesses' ops.
  mlir::LogicalResult rewrite(Accesses &accesses);

private:
  // WordRewriter.cpp
  mlir::FailureOr<mlir::Value> rewrite(const MemoryAccess &access);
  mlir::FailureOr<mlir::Value> rewriteMatrix(const MemoryAccess &access);
  mlir::Value rewritePacking(const MemoryAccess &access);
  bool hasNarrowAccess(mlir::Value root, int64_t bytes) const;
  mlir::Value rewriteLoad(const MemoryAccess &access);
  Fields load(const Chunk &chunk);
  mlir::Value loadMasked(const Chunk &chunk, int64_t bytes, mlir::Value address,
                         mlir::Value component);
  bool loadsUnderBranch(const Chunk &chunk) const;
  Field fieldOf(const Piece &piece, std::optional<int32_t> fill);
  /// What memory is an array of in an access of `bytes`, and what that moves.
  mlir::Type wordOf(mlir::Value root, int64_t bytes);
  mlir::Type valueOf(mlir::Value root, mlir::Type word);
  mlir::Value loadWord(mlir::Value root, int64_t bytes, mlir::Value address,
                       mlir::Value component = {});
  mlir::Value bitOffset(mlir::Value part, int64_t partBytes);

  // Stores.cpp
  void rewriteStore(const MemoryAccess &access);
  void enterGuard(const MemoryAccess &at, Predicate predicate);
  void store(const Chunk &chunk);
  void storePartOfWord(const Chunk &chunk);
  PlacedField placementOf(const Piece &piece, int64_t start);
  void mergeIntoWord(mlir::Value root, mlir::Value address, mlir::Value bits,
                     mlir::Value mask);

  // Atomics.cpp
  mlir::FailureOr<mlir::Value> rewriteAtomic(const MemoryAccess &access);
  mlir::Value exchangeInLoop(const MemoryAccess &access, mlir::Type word);

  mlir::ImplicitLocOpBuilder builder;
  AddressEmitter addresses;
  FieldBuilder fields;
  const Target &target;
  llvm::DenseSet<mlir::Value> written;
  /// A loaded chunk's words as they came, and with 0 where it is masked.
  llvm::DenseMap<const Chunk *, Fields> loaded, filled;
  llvm::DenseMap<const MemoryAccess *, Fields> encoded;
  /// The branch around the latest chunk moved, if that was a masked store.
  mlir::scf::IfOp guard;
  size_t guardStretch = 0;
};

/// The bytes in each word of a workgroup or private array; 0 for a buffer,
/// which takes words of any size.
int64_t arrayWordBytes(mlir::Value root);

/// No other thread sees private memory, so its atomics become plain accesses.
void expandPrivateAtomics(mlir::Block &body);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_WORDREWRITER_H
