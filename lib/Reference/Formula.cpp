#include "Reference/Formula.h"

#include "llvm/ADT/StringMap.h"

#include <cmath>

using namespace mlir;

namespace lanewise::reference {
namespace {

using Kind = arith::AtomicRMWKind;

/// The op that combines two values, and what leaves any value as it is.
std::pair<StringRef, Scalar> describe(Kind kind, Format format) {
  auto integer = [&](uint64_t bits) { return format.decode(bits); };
  uint64_t signBit = 1ULL << (format.bits() - 1);
  switch (kind) {
  case Kind::addf:
    return {"arith.addf", Scalar::ofReal(0)};
  case Kind::mulf:
    return {"arith.mulf", Scalar::ofReal(1)};
  case Kind::maximumf:
    return {"arith.maximumf", Scalar::ofReal(-INFINITY)};
  case Kind::minimumf:
    return {"arith.minimumf", Scalar::ofReal(INFINITY)};
  // MLIR takes NaN, an infinity or the largest float, from place to place.
  case Kind::maxnumf:
    return {"arith.maxnumf", undefined};
  case Kind::minnumf:
    return {"arith.minnumf", undefined};
  case Kind::addi:
    return {"arith.addi", integer(0)};
  case Kind::muli:
    return {"arith.muli", integer(1)};
  case Kind::andi:
    return {"arith.andi", integer(-1)};
  case Kind::ori:
    return {"arith.ori", integer(0)};
  case Kind::xori:
    return {"arith.xori", integer(0)};
  case Kind::maxs:
    return {"arith.maxsi", integer(signBit)};
  case Kind::mins:
    return {"arith.minsi", integer(signBit - 1)};
  case Kind::maxu:
    return {"arith.maxui", integer(0)};
  case Kind::minu:
    return {"arith.minui", integer(-1)};
  case Kind::assign:
    break;
  }
  llvm_unreachable("an assignment combines nothing");
}

Kind asAtomicKind(vector::CombiningKind kind, bool isFloat) {
  using vector::CombiningKind;
  switch (kind) {
  case CombiningKind::ADD:
    return isFloat ? Kind::addf : Kind::addi;
  case CombiningKind::MUL:
    return isFloat ? Kind::mulf : Kind::muli;
  case CombiningKind::MINUI:
    return Kind::minu;
  case CombiningKind::MINSI:
    return Kind::mins;
  case CombiningKind::MAXUI:
    return Kind::maxu;
  case CombiningKind::MAXSI:
    return Kind::maxs;
  case CombiningKind::AND:
    return Kind::andi;
  case CombiningKind::OR:
    return Kind::ori;
  case CombiningKind::XOR:
    return Kind::xori;
  case CombiningKind::MINNUMF:
    return Kind::minnumf;
  case CombiningKind::MAXNUMF:
    return Kind::maxnumf;
  case CombiningKind::MINIMUMF:
    return Kind::minimumf;
  case CombiningKind::MAXIMUMF:
    return Kind::maximumf;
  }
  llvm_unreachable("every kind is listed");
}

} // namespace

Formula Formula::named(StringRef name, Format from, Format to) {
  static const llvm::StringMap<Function> functions = [] {
    llvm::StringMap<Function> all;
    for (const FormulaRow &row :
         llvm::concat<const FormulaRow>(integerFormulas(), floatFormulas()))
      all.try_emplace(row.name, row.function);
    return all;
  }();
  return {functions.at(name), from, to};
}

Formula Formula::combining(arith::AtomicRMWKind kind, Format format) {
  auto [name, identity] = describe(kind, format);
  Formula formula = named(name, format, format);
  formula.identity = identity;
  return formula;
}

Formula Formula::combining(vector::CombiningKind kind, Format format) {
  return combining(asAtomicKind(kind, format.isFloat()), format);
}

} // namespace lanewise::reference
