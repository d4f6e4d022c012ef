// Where each array is used for the last time. There its memory is freed, or an
// op updates it in place, so that a loop of small writes to a tensor is linear.

#ifndef LANEWISE_REFERENCE_LIFETIMES_H
#define LANEWISE_REFERENCE_LIFETIMES_H

#include "mlir/IR/Operation.h"

namespace lanewise::reference {

class Lifetimes {
public:
  /// Any other value lives to the end of the call.
  void add(mlir::Value value);

  /// What nothing needs after `op`.
  llvm::ArrayRef<mlir::Value> deadAfter(mlir::Operation *op) const;
  /// Whether nothing needs `value` once `op` has read it as one operand.
  bool endsAt(mlir::Value value, mlir::Operation *op) const {
    return lastReads.contains({value, op});
  }

private:
  /// A block's last op with a use in or under it, and how many it has.
  struct LastUser {
    mlir::Operation *op = nullptr;
    int uses = 0;
  };
  using LastUsers = llvm::SmallDenseMap<mlir::Block *, LastUser>;

  void endIn(mlir::Block *block, mlir::Value value, const LastUsers &users);

  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<mlir::Value, 2>> deaths;
  llvm::DenseSet<std::pair<mlir::Value, mlir::Operation *>> lastReads;
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_LIFETIMES_H
