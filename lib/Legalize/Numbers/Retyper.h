// Replaces the values of some element types by one or more integer parts. This
// class carries the parts through constants, moves, branches and loops; a
// subclass says what arithmetic does with them.

#ifndef LANEWISE_LEGALIZE_NUMBERS_RETYPER_H
#define LANEWISE_LEGALIZE_NUMBERS_RETYPER_H

#include "Analysis/Num.h"

namespace lanewise::numbers {

class Retyper {
public:
  explicit Retyper(mlir::Block &kernel) : builder(kernel), kernel(kernel) {}
  virtual ~Retyper() = default;

  void run();

protected:
  /// How an element is held: in `count` integers of `width` bits, least
  /// significant first.
  struct Holder {
    unsigned width, count;
  };

  /// Nothing for a type that stays.
  virtual std::optional<Holder> holderOf(mlir::Type element) const = 0;
  /// Whether to rewrite an arithmetic op all of whose types stay.
  virtual bool alsoRewrites(mlir::Operation *) const { return false; }
  /// Must `define` each result.
  virtual void rewriteArithmetic(mlir::Operation *op) = 0;
  /// For an op of another dialect, which keeps its types.
  virtual Num joinAtBoundary(const Nums &parts, mlir::Type element) = 0;
  virtual Nums splitAtBoundary(Num value) = 0;

  /// Just `value` if its type stays.
  Nums partsOf(mlir::Value value);
  void define(mlir::Value value, const Nums &parts);
  /// `op`, with its attributes, on other operands and types.
  mlir::Operation *rebuild(mlir::Operation *op, llvm::ArrayRef<Num> operands,
                           llvm::ArrayRef<mlir::Type> types);

  NumBuilder builder;

private:
  std::optional<Holder> holderFor(mlir::Value value) const;
  llvm::SmallVector<mlir::Type, 2> partTypes(mlir::Value value);
  void visit(mlir::Block &block);
  void rewrite(mlir::Operation *op);
  void rewriteConstant(mlir::arith::ConstantOp op, Holder holder);
  void rewriteMove(mlir::Operation *op);
  mlir::Operation *rewriteControl(mlir::Operation *op);
  void bridgeBoundary(mlir::Operation *op);

  mlir::Block &kernel;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value, 2>> parts;
  llvm::SmallVector<mlir::Operation *> deadOps;
  llvm::SmallVector<mlir::BlockArgument> deadArguments;
};

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_RETYPER_H
