// Ops on integers. Where MLIR defines no result, as for a division by zero, the
// result is undefined and the program carries on, as it does on a device.

#include "Reference/Formula.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using In = const Operands &;
using Wide = __int128;
using UnsignedWide = unsigned __int128;

/// The true results, with the operands read as signed and as unsigned.
Scalar checked(In v, Wide asSigned, UnsignedWide asUnsigned) {
  Scalar result = v.wrapped(static_cast<uint64_t>(asUnsigned));
  if ((v.op.noSignedWrap && result.bits != asSigned) ||
      (v.op.noUnsignedWrap && v.op.to.asUnsigned(result.bits) != asUnsigned))
    return undefined;
  return result;
}

enum class Toward : uint8_t { Zero, Floor, Ceiling };

Scalar divideSigned(In v, Toward toward) {
  if (v.b == 0)
    return undefined;
  Wide quotient = Wide{v.a} / v.b;
  bool isWhole = quotient * v.b == v.a, isNegative = (v.a < 0) != (v.b < 0);
  if (!isWhole && toward == (isNegative ? Toward::Floor : Toward::Ceiling))
    quotient += isNegative ? -1 : 1;
  Scalar result = v.wrapped(static_cast<uint64_t>(quotient));
  return result.bits != quotient || (v.op.isExact && !isWhole) ? undefined
                                                               : result;
}

Scalar divideUnsigned(In v, Toward toward) {
  if (v.b == 0)
    return undefined;
  bool isWhole = v.ua() % v.ub() == 0;
  if (v.op.isExact && !isWhole)
    return undefined;
  return v.wrapped((v.ua() / v.ub()) + (toward == Toward::Ceiling && !isWhole));
}

Scalar shiftLeft(In v) {
  if (v.ub() >= v.op.from.bits())
    return undefined;
  return checked(v, v.a * (Wide{1} << v.ub()), UnsignedWide{v.ua()} << v.ub());
}

Scalar shiftRight(In v, Wide value) {
  if (v.ub() >= v.op.from.bits() ||
      (v.op.isExact && v.ua() >> v.ub() << v.ub() != v.ua()))
    return undefined;
  return v.wrapped(static_cast<uint64_t>(value >> v.ub()));
}

Scalar power(In v) {
  // The reciprocal of the power, rounded toward zero.
  if (v.b < 0 && v.a != 1 && v.a != -1)
    return v.a == 0 ? undefined : v.wrapped(0);
  uint64_t result = 1, square = v.a;
  for (uint64_t rest = v.ub(); rest; rest >>= 1, square *= square)
    result *= rest & 1 ? square : 1;
  return v.wrapped(result);
}

/// `index.cmp` numbers its predicates in the same way.
bool compare(In v) {
  using Predicate = arith::CmpIPredicate;
  switch (static_cast<Predicate>(v.op.kind)) {
  case Predicate::eq:
    return v.a == v.b;
  case Predicate::ne:
    return v.a != v.b;
  case Predicate::slt:
    return v.a < v.b;
  case Predicate::sle:
    return v.a <= v.b;
  case Predicate::sgt:
    return v.a > v.b;
  case Predicate::sge:
    return v.a >= v.b;
  case Predicate::ult:
    return v.ua() < v.ub();
  case Predicate::ule:
    return v.ua() <= v.ub();
  case Predicate::ugt:
    return v.ua() > v.ub();
  case Predicate::uge:
    return v.ua() >= v.ub();
  }
  llvm_unreachable("every predicate is listed");
}

Scalar add(In v) {
  return checked(v, Wide{v.a} + v.b, UnsignedWide{v.ua()} + v.ub());
}

Scalar multiply(In v) {
  return checked(v, Wide{v.a} * v.b, UnsignedWide{v.ua()} * v.ub());
}

/// The bits above those of the operands.
Scalar high(In v, UnsignedWide value) {
  return v.wrapped(static_cast<uint64_t>(value >> v.op.from.bits()));
}

Scalar resizeSigned(In v) { return checked(v, v.a, v.a); }
Scalar resizeUnsigned(In v) { return checked(v, v.a, v.ua()); }
Scalar bitcast(In v) { return v.op.to.decode(v.op.from.encode({v.a, true})); }

constexpr FormulaRow rows[] = {
    {"arith.addi", add},
    {"arith.subi",
     [](In v) {
       return checked(v, Wide{v.a} - v.b, UnsignedWide{v.ua()} - v.ub());
     }},
    {"arith.muli", multiply},
    {"arith.addui_extended", add},
    {"arith.addui_extended",
     [](In v) { return high(v, UnsignedWide{v.ua()} + v.ub()); }},
    {"arith.mulsi_extended", multiply},
    {"arith.mulsi_extended", [](In v) { return high(v, Wide{v.a} * v.b); }},
    {"arith.mului_extended", multiply},
    {"arith.mului_extended",
     [](In v) { return high(v, UnsignedWide{v.ua()} * v.ub()); }},

    {"arith.divsi", [](In v) { return divideSigned(v, Toward::Zero); }},
    {"arith.floordivsi", [](In v) { return divideSigned(v, Toward::Floor); }},
    {"arith.ceildivsi", [](In v) { return divideSigned(v, Toward::Ceiling); }},
    {"arith.divui", [](In v) { return divideUnsigned(v, Toward::Zero); }},
    {"arith.ceildivui",
     [](In v) { return divideUnsigned(v, Toward::Ceiling); }},
    {"arith.remsi",
     [](In v) { return v.b ? v.wrapped(Wide{v.a} % v.b) : undefined; }},
    {"arith.remui",
     [](In v) { return v.b ? v.wrapped(v.ua() % v.ub()) : undefined; }},

    {"arith.andi", [](In v) { return v.wrapped(v.a & v.b); }},
    {"arith.ori", [](In v) { return v.wrapped(v.a | v.b); }},
    {"arith.xori", [](In v) { return v.wrapped(v.a ^ v.b); }},
    {"arith.shli", shiftLeft},
    {"arith.shrsi", [](In v) { return shiftRight(v, v.a); }},
    {"arith.shrui", [](In v) { return shiftRight(v, v.ua()); }},

    {"arith.cmpi", [](In v) { return Scalar::ofTruth(compare(v)); }},
    {"arith.maxsi", [](In v) { return v.wrapped(std::max(v.a, v.b)); }},
    {"arith.minsi", [](In v) { return v.wrapped(std::min(v.a, v.b)); }},
    {"arith.maxui", [](In v) { return v.wrapped(std::max(v.ua(), v.ub())); }},
    {"arith.minui", [](In v) { return v.wrapped(std::min(v.ua(), v.ub())); }},

    {"arith.extsi", resizeSigned},
    {"arith.index_cast", resizeSigned},
    {"arith.extui", resizeUnsigned},
    {"arith.index_castui", resizeUnsigned},
    {"arith.trunci", resizeUnsigned},
    {"arith.bitcast", bitcast},
    {"tensor.bitcast", bitcast},

    {"math.absi", [](In v) { return v.wrapped(v.a < 0 ? -v.ua() : v.ua()); }},
    {"math.ipowi", power},
    {"math.ctpop", [](In v) { return v.wrapped(std::popcount(v.ua())); }},
    {"math.ctlz",
     [](In v) { return v.wrapped(v.op.from.bits() - std::bit_width(v.ua())); }},
    {"math.cttz",
     [](In v) {
       return v.wrapped(v.a ? std::countr_zero(v.ua()) : v.op.from.bits());
     }},
};

} // namespace

ArrayRef<FormulaRow> integerFormulas() { return rows; }

} // namespace lanewise::reference
