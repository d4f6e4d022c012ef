#include "Plan/HostValues.h"

#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using enum lanewise::Expr::Kind;

namespace lanewise {

/// An expression with more nodes than this gets a variable, which keeps the
/// manifest shallow.
constexpr int64_t maxInlineNodes = 12;

static int64_t countNodes(const Expr &expr) {
  int64_t count = 1;
  for (const Expr &operand : expr.operands)
    count += countNodes(operand);
  return count;
}

static bool isConstant(const Expr &expr, int64_t value) {
  return expr.kind == Constant && expr.value == value;
}

static unsigned widthOf(Value value) {
  Type type = value.getType();
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

Expr constantExpr(int64_t value) { return {.kind = Constant, .value = value}; }

Expr variableExpr(std::string name) {
  return {.kind = Variable, .name = std::move(name)};
}

Expr binaryExpr(Expr::Kind kind, Expr a, Expr b) {
  if (kind == Add || kind == Mul) {
    int64_t identity = kind == Mul ? 1 : 0;
    if (isConstant(a, identity))
      return b;
    if (isConstant(b, identity))
      return a;
    uint64_t x = a.value, y = b.value;
    if (a.kind == Constant && b.kind == Constant)
      return constantExpr(static_cast<int64_t>(kind == Mul ? x * y : x + y));
  }
  return {.kind = kind, .operands = {std::move(a), std::move(b)}};
}

Expr selectExpr(Expr condition, Expr a, Expr b) {
  return {.kind = Select,
          .operands = {std::move(condition), std::move(a), std::move(b)}};
}

void HostValues::set(Value value, Expr expr, High high) {
  known[value] = {std::move(expr), high};
}

Expr HostValues::asSigned(Value value) const {
  auto [expr, high] = known.lookup(value);
  unsigned width = widthOf(value);
  if (high == High::Sign || width == 64)
    return expr;
  if (expr.kind == Constant)
    return constantExpr(llvm::SignExtend64(expr.value, width));
  Expr spare = constantExpr(64 - width);
  return binaryExpr(ShiftRight, binaryExpr(ShiftLeft, expr, spare), spare);
}

Expr HostValues::asUnsigned(Value value) const {
  auto [expr, high] = known.lookup(value);
  unsigned width = widthOf(value);
  if (high == High::Zero || width == 64)
    return expr;
  auto mask = static_cast<int64_t>(llvm::maxUIntN(width));
  if (expr.kind == Constant)
    return constantExpr(expr.value & mask);
  return binaryExpr(And, expr, constantExpr(mask));
}

Expr HostValues::compare(arith::CmpIOp op) const {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = op.getPredicate();
  // Sign extension keeps the unsigned order too.
  Expr a = asSigned(op.getLhs()), b = asSigned(op.getRhs());
  if (llvm::is_contained({sle, sgt, ule, ugt}, predicate))
    std::swap(a, b);
  Expr::Kind kind = llvm::is_contained({eq, ne}, predicate) ? Equal
                    : llvm::is_contained({slt, sle, sgt, sge}, predicate)
                        ? Less
                        : LessUnsigned;
  Expr result = binaryExpr(kind, a, b);
  if (llvm::is_contained({ne, sle, sge, ule, uge}, predicate))
    return binaryExpr(Xor, result, constantExpr(1));
  return result;
}

std::optional<HostValues::Bits>
HostValues::evaluateBinary(Operation *op) const {
  static const DenseMap<TypeID, Expr::Kind> wrapping = {
      {TypeID::get<arith::AddIOp>(), Add}, {TypeID::get<arith::SubIOp>(), Sub},
      {TypeID::get<arith::MulIOp>(), Mul}, {TypeID::get<arith::AndIOp>(), And},
      {TypeID::get<arith::OrIOp>(), Or},   {TypeID::get<arith::XOrIOp>(), Xor}};
  static const DenseMap<TypeID, Expr::Kind> onSigned = {
      {TypeID::get<arith::DivSIOp>(), Div},
      {TypeID::get<arith::RemSIOp>(), Rem},
      {TypeID::get<arith::FloorDivSIOp>(), FloorDiv},
      {TypeID::get<arith::CeilDivSIOp>(), CeilDiv},
      {TypeID::get<arith::MinSIOp>(), Min},
      {TypeID::get<arith::MaxSIOp>(), Max}};
  TypeID id = op->getName().getTypeID();
  Value a = op->getOperand(0), b = op->getOperand(1);
  if (wrapping.contains(id)) {
    High high = known.lookup(a).high;
    bool keepsHigh = isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) &&
                     high == known.lookup(b).high;
    return Bits{binaryExpr(wrapping.at(id), lowBits(a), lowBits(b)),
                keepsHigh ? high : High::Unknown};
  }
  if (onSigned.contains(id))
    return Bits{binaryExpr(onSigned.at(id), asSigned(a), asSigned(b)),
                High::Sign};
  if (isa<arith::ShLIOp>(op))
    return Bits{binaryExpr(ShiftLeft, lowBits(a), asUnsigned(b))};
  if (isa<arith::ShRSIOp>(op))
    return Bits{binaryExpr(ShiftRight, asSigned(a), asUnsigned(b)), High::Sign};
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return Bits{compare(comparison), High::Zero};
  return evaluateUnsigned(op);
}

std::optional<HostValues::Bits>
HostValues::evaluateUnsigned(Operation *op) const {
  Expr a = asUnsigned(op->getOperand(0)), b = asUnsigned(op->getOperand(1));
  Expr result;
  if (isa<arith::DivUIOp>(op))
    result = binaryExpr(DivUnsigned, a, b);
  else if (isa<arith::RemUIOp>(op))
    result = binaryExpr(RemUnsigned, a, b);
  else if (isa<arith::ShRUIOp>(op))
    result = binaryExpr(ShiftRightUnsigned, a, b);
  else if (isa<arith::MinUIOp>(op))
    result = selectExpr(binaryExpr(LessUnsigned, a, b), a, b);
  else if (isa<arith::MaxUIOp>(op))
    result = selectExpr(binaryExpr(LessUnsigned, a, b), b, a);
  else if (isa<arith::CeilDivUIOp>(op))
    result = binaryExpr(Add, binaryExpr(DivUnsigned, a, b),
                        binaryExpr(LessUnsigned, constantExpr(0),
                                   binaryExpr(RemUnsigned, a, b)));
  else
    return std::nullopt;
  return Bits{result, High::Zero};
}

std::optional<HostValues::Bits> HostValues::evaluateOther(Operation *op) const {
  APInt integer;
  APFloat real(0.0);
  if (matchPattern(op, m_ConstantInt(&integer)))
    return integer.getBitWidth() == 1
               ? Bits{constantExpr(integer.getBoolValue()), High::Zero}
               : Bits{constantExpr(integer.getSExtValue()), High::Sign};
  if (matchPattern(op, m_ConstantFloat(&real)))
    return Bits{constantExpr(real.bitcastToAPInt().getSExtValue()), High::Sign};
  if (isa<ub::PoisonOp>(op))
    return Bits{constantExpr(0), High::Zero};
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return Bits{selectExpr(asUnsigned(select.getCondition()),
                           lowBits(select.getTrueValue()),
                           lowBits(select.getFalseValue()))};
  if (!isa<arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp, arith::BitcastOp,
           arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return std::nullopt;
  Value from = op->getOperand(0);
  if (widthOf(op->getResult(0)) <= widthOf(from))
    return Bits{lowBits(from)};
  if (isa<arith::ExtSIOp, arith::IndexCastOp>(op))
    return Bits{asSigned(from), High::Sign};
  return Bits{asUnsigned(from), High::Zero};
}

bool HostValues::evaluate(Operation *op, Steps &steps) {
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (op->getNumResults() != 1 || !isScalar(op->getResult(0).getType()) ||
      !llvm::all_of(op->getOperandTypes(), isScalar))
    return false;
  std::optional<Bits> bits =
      op->getNumOperands() == 2 ? evaluateBinary(op) : evaluateOther(op);
  if (!bits)
    return false;
  Value result = op->getResult(0);
  int64_t nodes = countNodes(bits->expr);
  if (nodes > maxInlineNodes || (nodes > 1 && result.hasNUsesOrMore(2))) {
    std::string name = newVariable();
    steps.push_back({SetStep{name, std::move(bits->expr)}});
    bits->expr = variableExpr(name);
  }
  known[result] = std::move(*bits);
  return true;
}

} // namespace lanewise
