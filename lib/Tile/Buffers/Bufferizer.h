// The state of bufferization, shared by its handling of ops and of control
// flow. New ops go before the old ones, which are all erased at the end.

#ifndef LANEWISE_TILE_BUFFERS_BUFFERIZER_H
#define LANEWISE_TILE_BUFFERS_BUFFERIZER_H

#include "Analysis/Phis.h"
#include "Tile/Buffers/Lifetimes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <deque>

namespace lanewise {

class Bufferizer {
public:
  explicit Bufferizer(mlir::func::FuncOp entry);
  void run();

private:
  /// Where a tensor lies. It is there for as long as anything reads it.
  struct Place {
    mlir::Value memref;
    Storage *storage = nullptr;
    /// As for `tensor.empty`: there is nothing to copy.
    bool isUndefined = false;
  };

  /// A tensor that lies in a buffer which ops on memrefs use too.
  struct Loan {
    /// Its source becomes a copy if the buffer changes too early.
    mlir::memref::CastOp handle;
    Storage *storage;
  };

  // Bufferize.cpp
  void visit(mlir::Block &block);
  void visit(mlir::Operation *op);
  void visit(mlir::linalg::LinalgOp op);
  void visit(mlir::arith::ConstantOp op);
  void visit(mlir::tensor::FromElementsOp op);
  void visit(mlir::tensor::InsertSliceOp op);
  void visit(mlir::bufferization::ToTensorOp op);
  void visit(mlir::bufferization::ToBufferOp op);
  void visit(mlir::bufferization::MaterializeInDestinationOp op);
  void visitView(mlir::Operation *op);
  void visitAccess(mlir::Operation *op);

  void bind(mlir::Value tensor, const Place &place);
  /// A storage of its own, which starts at the builder's place.
  Place own(mlir::Value memref);
  /// Where the op may change the tensor: where it lies, or else in a copy.
  /// `exempt` is another operand that the op is done with by then.
  Place forWriting(mlir::OpOperand &operand, mlir::OpOperand *exempt = nullptr);
  bool mayWrite(mlir::OpOperand &operand, mlir::OpOperand *exempt);
  /// Before `op` writes a buffer, what was lent of it and is still needed is
  /// given a copy, from the start.
  void recallLoans(mlir::Operation *op, BufferId buffer);
  bool isSliceOf(mlir::Value view, mlir::Value memref, mlir::Operation *slice);
  void copy(mlir::Value from, mlir::Value to);

  // BufferizeControlFlow.cpp
  void visit(mlir::scf::IfOp op);
  void visit(mlir::scf::ForOp op);
  void visit(mlir::scf::WhileOp op);
  void visit(mlir::scf::ForallOp op);

  /// An earlier tensor of the same sizes, as early as can be seen.
  mlir::Value sizeSource(mlir::Value tensor);
  bool keepsSize(const Phi &phi);
  /// Passes a buffer along the phi, so that sizes can differ.
  void receiveBuffer(const Phi &phi);
  void sendBuffer(mlir::OpOperand &source);
  void dropPhi(const Phi &phi);
  /// Gives each of a loop's tensors a slot, or none if it is passed along.
  llvm::SmallVector<Place> enterLoop(mlir::Operation *loop,
                                     llvm::ArrayRef<Phi> phis);
  void repeatLoop(llvm::ArrayRef<Phi> phis, llvm::ArrayRef<Place> slots);
  /// As if all were read before any is written.
  void copyAtOnce(llvm::ArrayRef<std::pair<mlir::Value, mlir::Value>> copies);
  void finish(mlir::Operation *op);

  mlir::func::FuncOp entry;
  mlir::ImplicitLocOpBuilder builder;
  Lifetimes lifetimes;
  mlir::SymbolTable symbols;
  std::deque<Storage> storages;
  llvm::DenseMap<mlir::Value, Place> places;
  llvm::DenseMap<mlir::Value, mlir::Value> sizeSources;
  /// The tensors that a loop carries only for their sizes.
  llvm::DenseSet<mlir::Value> unread;
  llvm::DenseMap<mlir::Attribute, mlir::memref::GlobalOp> constants;
  std::map<BufferId, llvm::SmallVector<Loan>> loans;
  llvm::SmallVector<mlir::memref::CastOp> handles;
  /// The ops on tensors, inner ones first, and the control flow that passes
  /// any.
  llvm::SmallVector<mlir::Operation *> replaced, carriers;
};

} // namespace lanewise

#endif // LANEWISE_TILE_BUFFERS_BUFFERIZER_H
