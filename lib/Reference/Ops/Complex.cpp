// The `complex` dialect. A complex number is a view of two cells.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Complex/IR/Complex.h"

#include <complex>

using namespace mlir;

namespace lanewise::reference {
namespace {

using Number = std::complex<double>;
/// A real result, and a truth as 0 or 1, is the real part.
using Function = Number (*)(Number, Number);

/// `exp(z) - 1` would cancel near 0, and so would `log(1 + z)`.
Number expMinusOne(Number z, Number) {
  double half = std::sin(z.imag() / 2);
  return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * half * half),
          std::exp(z.real()) * std::sin(z.imag())};
}

Number logOfOnePlus(Number z, Number) {
  Number plain = std::log(1.0 + z);
  if (std::abs(z) > 0.5)
    return plain;
  return {std::log1p((2 * z.real()) + std::norm(z)) / 2, plain.imag()};
}

/// As written, where C would make infinities of some NaNs.
Number product(Number z, Number w) {
  return {(z.real() * w.real()) - (z.imag() * w.imag()),
          (z.real() * w.imag()) + (z.imag() * w.real())};
}

Number power(Number z, Number w) {
  if (w == 0.0)
    return 1;
  if (z == 0.0)
    return w.real() > 0 ? 0 : Number(NAN, NAN);
  return std::pow(z, w);
}

Number angleOf(Number y, Number x) {
  constexpr Number i(0, 1);
  return -i * std::log((x + i * y) / std::sqrt(x * x + y * y));
}

constexpr std::pair<StringLiteral, Function> functions[] = {
    {"complex.add", [](Number z, Number w) { return z + w; }},
    {"complex.sub", [](Number z, Number w) { return z - w; }},
    {"complex.mul", product},
    {"complex.div", [](Number z, Number w) { return z / w; }},
    {"complex.neg", [](Number z, Number) { return -z; }},
    {"complex.conj", [](Number z, Number) { return std::conj(z); }},
    {"complex.eq", [](Number z, Number w) -> Number { return z == w; }},
    {"complex.neq", [](Number z, Number w) -> Number { return z != w; }},
    {"complex.abs", [](Number z, Number) -> Number { return std::abs(z); }},
    {"complex.angle", [](Number z, Number) -> Number { return std::arg(z); }},
    {"complex.sign",
     [](Number z, Number) { return z == 0.0 ? z : z / std::abs(z); }},
    {"complex.sqrt", [](Number z, Number) { return std::sqrt(z); }},
    {"complex.rsqrt", [](Number z, Number) { return 1.0 / std::sqrt(z); }},
    {"complex.exp", [](Number z, Number) { return std::exp(z); }},
    {"complex.expm1", expMinusOne},
    {"complex.log", [](Number z, Number) { return std::log(z); }},
    {"complex.log1p", logOfOnePlus},
    {"complex.pow", power},
    {"complex.powi", power},
    {"complex.sin", [](Number z, Number) { return std::sin(z); }},
    {"complex.cos", [](Number z, Number) { return std::cos(z); }},
    {"complex.tan", [](Number z, Number) { return std::tan(z); }},
    {"complex.tanh", [](Number z, Number) { return std::tanh(z); }},
    {"complex.atan2", angleOf}};

std::optional<Number> numberIn(Frame &frame, Value value) {
  View parts = frame.view(value);
  Scalar real = parts.get(0), imaginary = parts.get(parts.width - 1);
  if (!real.defined || !imaginary.defined)
    return std::nullopt;
  if (!isa<ComplexType>(value.getType()))
    return static_cast<double>(real.bits);
  return Number(real.real(), imaginary.real());
}

void apply(Frame &frame, Operation *op, Function function) {
  Value result = op->getResult(0);
  View parts = frame.allocate(result.getType());
  std::optional<Number> z = numberIn(frame, op->getOperands().front()),
                        w = numberIn(frame, op->getOperands().back());
  if (z && w) {
    Number number = function(*z, *w);
    Format format = frame.formatOf(result.getType());
    parts.set(0, format.isFloat() ? Scalar::ofReal(format.round(number.real()))
                                  : Scalar::ofTruth(number != 0.0));
    if (parts.width == 2)
      parts.set(1, Scalar::ofReal(format.round(number.imag())));
  }
  frame.set(result, std::move(parts));
}

void run(Frame &frame, complex::CreateOp op) {
  View parts = frame.allocate(op.getType());
  parts.set(0, frame.scalar(op.getReal()));
  parts.set(1, frame.scalar(op.getImaginary()));
  frame.set(op, std::move(parts));
}

void run(Frame &frame, complex::ReOp op) {
  frame.scalar(op) = frame.view(op.getComplex()).get(0);
}

void run(Frame &frame, complex::ImOp op) {
  frame.scalar(op) = frame.view(op.getComplex()).get(1);
}

/// The real part has the low bits.
void run(Frame &frame, complex::BitcastOp op) {
  View from = frame.view(op.getOperand()), to = frame.allocate(op.getType());
  Format source(op.getOperand().getType()), target(op.getType());
  uint64_t bits = 0;
  bool isDefined = true;
  for (int64_t part = 0; part < from.width; ++part) {
    bits |= source.encode(from.get(part)) << (part * source.bits());
    isDefined &= from.get(part).defined;
  }
  for (int64_t part = 0; part < to.width && isDefined; ++part)
    to.set(part,
           target.decode(target.asUnsigned(bits >> (part * target.bits()))));
  frame.set(op, std::move(to));
}

} // namespace

void addComplexOps(OpTable &table) {
  for (auto [name, function] : functions)
    table.add(name, [function](Translator &t, Operation *op) {
      t.emit(op, [=](Frame &frame) { apply(frame, op, function); });
    });
  table.addSteps<complex::CreateOp, complex::ReOp, complex::ImOp,
                 complex::BitcastOp>(
      [](Frame &frame, auto op) { run(frame, op); });
}

} // namespace lanewise::reference
