// Holds each `i64` as two `i32`, for devices without 64-bit integers.

#include "Legalize/Numbers/Long.h"
#include "Legalize/Numbers/Retyper.h"
#include "Legalize/Numbers/Steps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::arith;

namespace lanewise::numbers {
namespace {

/// An `scf.for` cannot count in a pair; an `scf.while` carries one like any
/// other value.
void turnIntoWhile(NumBuilder &b, scf::ForOp loop) {
  b.moveTo(loop);
  SmallVector<Value> first{loop.getLowerBound()};
  llvm::append_range(first, loop.getInitArgs());
  auto repeat = scf::WhileOp::create(b, ValueRange(first).getTypes(), first,
                                     nullptr, nullptr);
  Num end = b(loop.getUpperBound());
  auto inRange = [&](Num counter) {
    return loop.getUnsignedCmp() ? below(counter, end) : counter < end;
  };
  b.setInsertionPointToEnd(repeat.getBeforeBody());
  ValueRange tested = repeat.getBeforeArguments();
  scf::ConditionOp::create(b, inRange(b(tested[0])).value(), tested);

  Operation *yield = loop.getBody()->getTerminator();
  b.setInsertionPoint(yield);
  Num next = b(loop.getInductionVar()) + b(loop.getStep());
  yield->insertOperands(0, next.value());
  repeat.getAfter().takeBody(loop.getRegion());
  loop->replaceAllUsesWith(repeat.getResults().drop_front());
  loop.erase();
}

class WordPairs : public Retyper {
public:
  using Retyper::Retyper;

  /// A value that another dialect's op needs whole.
  std::optional<Location> unsplit;

private:
  std::optional<Holder> holderOf(Type element) const override {
    return element.isInteger(64) ? std::optional(Holder{32, 2}) : std::nullopt;
  }
  void rewriteArithmetic(Operation *op) override;
  Num joinAtBoundary(const Nums &parts, Type) override {
    unsplit = builder.getLoc();
    return parts[0];
  }
  Nums splitAtBoundary(Num value) override {
    unsplit = builder.getLoc();
    return {resize(value, 32), resize(value, 32)};
  }

  Long operand(Operation *op, unsigned index);
  Long makeLong(Operation *op);
  Long combine(Operation *op, const Long &a, const Long &b);
  Num consumeLong(Operation *op);
};

Long WordPairs::operand(Operation *op, unsigned index) {
  Nums words = partsOf(op->getOperand(index));
  return {words[0], words[1]};
}

Long WordPairs::makeLong(Operation *op) {
  if (op->getNumOperands() == 2)
    return combine(op, operand(op, 0), operand(op, 1));
  if (getElementTypeOrSelf(op->getOperand(0)).isInteger(64))
    return abs(operand(op, 0));
  Num x = builder(op->getOperand(0));
  if (isa<BitcastOp>(op))
    return bitsOfDouble(x);
  return extendWord(x, isa<ExtSIOp>(op) ? Sign::Signed : Sign::Unsigned);
}

Long WordPairs::combine(Operation *op, const Long &a, const Long &b) {
  auto pick = [&](CmpIPredicate predicate) {
    return select(compare(predicate, a, b), a, b);
  };
  return TypeSwitch<Operation *, Long>(op)
      .Case([&](AddIOp) { return a + b; })
      .Case([&](SubIOp) { return a - b; })
      .Case([&](MulIOp) { return a * b; })
      .Case([&](DivSIOp) { return divideSigned(a, b); })
      .Case([&](DivUIOp) { return divideUnsigned(a, b).first; })
      .Case([&](RemUIOp) { return divideUnsigned(a, b).second; })
      .Case([&](AndIOp) { return Long{a.low & b.low, a.high & b.high}; })
      .Case([&](OrIOp) { return Long{a.low | b.low, a.high | b.high}; })
      .Case([&](XOrIOp) { return Long{a.low ^ b.low, a.high ^ b.high}; })
      .Case([&](ShLIOp) { return shiftLeft(a, b.low); })
      .Case([&](ShRSIOp) { return shiftRight(a, b.low, Sign::Signed); })
      .Case([&](ShRUIOp) { return shiftRight(a, b.low, Sign::Unsigned); })
      .Case([&](MinSIOp) { return pick(CmpIPredicate::slt); })
      .Case([&](MaxSIOp) { return pick(CmpIPredicate::sgt); })
      .Case([&](MinUIOp) { return pick(CmpIPredicate::ult); })
      .Case([&](MaxUIOp) { return pick(CmpIPredicate::ugt); })
      .DefaultUnreachable("expandOps leaves no other op on i64");
}

Num WordPairs::consumeLong(Operation *op) {
  Long a = operand(op, 0);
  if (auto comparison = dyn_cast<CmpIOp>(op))
    return compare(comparison.getPredicate(), a, operand(op, 1));
  if (isa<TruncIOp>(op))
    return a.low;
  if (isa<BitcastOp>(op))
    return doubleFromBits(a);
  return longToFloat(a, getElementTypeOrSelf(op->getResult(0)),
                     isa<SIToFPOp>(op) ? Sign::Signed : Sign::Unsigned);
}

void WordPairs::rewriteArithmetic(Operation *op) {
  Value result = op->getResult(0);
  if (!getElementTypeOrSelf(result).isInteger(64))
    return define(result, {consumeLong(op)});
  Long words = makeLong(op);
  define(result, {words.low, words.high});
}

} // namespace

LogicalResult splitIntoWords(Block &kernel) {
  NumBuilder builder(kernel);
  kernel.walk([&](scf::ForOp loop) {
    if (loop.getStep().getType().isInteger(64))
      turnIntoWhile(builder, loop);
  });
  WordPairs pairs(kernel);
  pairs.run();
  if (!pairs.unsplit)
    return success();
  return emitError(*pairs.unsplit)
         << "this op needs 64-bit integers, which the target lacks; use i32, "
            "or a target with Int64";
}

} // namespace lanewise::numbers
