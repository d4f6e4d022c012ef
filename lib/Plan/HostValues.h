// The host function's integers as expressions of the launch plan. Those have 64
// bits, so a narrower value is wrapped, but only where its high bits matter.

#ifndef LANEWISE_PLAN_HOSTVALUES_H
#define LANEWISE_PLAN_HOSTVALUES_H

#include "lanewise/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace lanewise {

Expr constantExpr(int64_t value);
Expr variableExpr(std::string name);
/// Folds the sums and products that shapes give rise to.
Expr binaryExpr(Expr::Kind kind, Expr a, Expr b);
Expr selectExpr(Expr condition, Expr a, Expr b);

class HostValues {
public:
  /// What an expression holds above the width of its value.
  enum class High : uint8_t { Sign, Zero, Unknown };

  void set(mlir::Value value, Expr expr, High high);
  std::string newVariable() { return "v" + std::to_string(variables++); }

  /// Defines the results of an `arith` op; false if the plan has no such op.
  /// One that is used twice, or has grown large, gets a variable in `steps`.
  bool evaluate(mlir::Operation *op, Steps &steps);

  Expr lowBits(mlir::Value value) const { return known.lookup(value).expr; }
  Expr asSigned(mlir::Value value) const;
  Expr asUnsigned(mlir::Value value) const;

private:
  struct Bits {
    Expr expr;
    High high = High::Unknown;
  };

  std::optional<Bits> evaluateBinary(mlir::Operation *op) const;
  std::optional<Bits> evaluateUnsigned(mlir::Operation *op) const;
  std::optional<Bits> evaluateOther(mlir::Operation *op) const;
  Expr compare(mlir::arith::CmpIOp op) const;

  llvm::DenseMap<mlir::Value, Bits> known;
  int64_t variables = 0;
};

} // namespace lanewise

#endif // LANEWISE_PLAN_HOSTVALUES_H
