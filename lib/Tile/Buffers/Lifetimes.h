// When tensors are read, and when buffers are used as memrefs. Time is an op's
// number in the order of the text.

#ifndef LANEWISE_TILE_BUFFERS_LIFETIMES_H
#define LANEWISE_TILE_BUFFERS_LIFETIMES_H

#include "Analysis/Effects.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

namespace lanewise {

using Time = int64_t;

/// The memory that some tensors share, with all the reads of them so far.
struct Storage {
  /// The innermost loop around its start. Only there is it one iteration's own.
  mlir::Operation *loop = nullptr;
  bool isWritable = true;
  /// Whether a result should go here even if it needs nothing from before,
  /// since it would otherwise be copied here in the end.
  bool isHome = false;
  /// Null stands for a read that no operand shows.
  std::multimap<Time, mlir::OpOperand *> reads;
};

class Lifetimes {
public:
  explicit Lifetimes(mlir::func::FuncOp entry);

  Time start(mlir::Operation *op) const { return spans.at(op).first; }
  /// After all the ops in it.
  Time end(mlir::Operation *op) const { return spans.at(op).second; }

  /// The innermost op around `op` that may run it more than once.
  static mlir::Operation *loopAround(mlir::Operation *op);

  /// Whether the use needs any element of the tensor.
  static bool isRead(mlir::OpOperand &use);

  /// A read in a loop of a tensor from outside lasts until the loop ends.
  void addReads(mlir::Value tensor, Storage &storage) const;

  /// Whether a read, other than those that are `harmless`, can happen at `op`
  /// or after it.
  bool isReadFrom(mlir::Operation *op, const Storage &storage,
                  llvm::function_ref<bool(mlir::OpOperand *)> harmless) const;

  /// Names the buffer behind a memref. Where control flow chooses among
  /// memrefs, all have one name.
  BufferId nameOf(mlir::Value memref) const;

  struct Uses {
    /// Of ops that read or write the buffer, and of those that write.
    std::map<Time, mlir::Operation *> all, writes;
  };
  const Uses &usesOf(BufferId buffer) { return buffers[buffer]; }
  llvm::ArrayRef<BufferId> writtenBy(mlir::Operation *op) {
    return written[op];
  }
  /// The name that the buffer of a `to_tensor` had before any op changed.
  BufferId borrowedBy(mlir::Operation *op) const { return borrowed.at(op); }

private:
  void number(mlir::Operation *op);
  void noteEffects(mlir::Operation *op);

  Time now = 0;
  bool choosesMemrefs = false;
  llvm::DenseMap<mlir::Operation *, std::pair<Time, Time>> spans;
  std::map<BufferId, Uses> buffers;
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<BufferId, 1>> written;
  llvm::DenseMap<mlir::Operation *, BufferId> borrowed;
};

} // namespace lanewise

#endif // LANEWISE_TILE_BUFFERS_LIFETIMES_H
