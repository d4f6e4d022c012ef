#include "Reference/Compare.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <cmath>

namespace lanewise::reference {
namespace {

struct Tolerance {
  double relative;
  /// A share of a typical element, for what cancellation leaves near zero.
  double ofTypical;
};

Tolerance toleranceOf(mlir::Type type) {
  if (type.isF64())
    return {0x1p-36, 0x1p-39};
  if (type.isF32())
    return {0x1p-18, 0x1p-20};
  if (type.isF16())
    return {0x1p-9, 0x1p-12};
  // The others are so coarse that one step is enough.
  double step = Format(type).epsilon();
  return {step, step / 8};
}

/// Multiples of an element's own measured error, and of a large one nearby.
constexpr double ownErrors = 4, commonErrors = 8;
/// The share of values that are smaller than a large one, or a typical one.
constexpr double large = 0.9, typical = 0.5;
/// Fewer elements than this say little about the usual error.
constexpr int64_t fewElements = 16;

/// The magnitude that `share` of the finite values stay below.
double quantile(int64_t count, double share,
                llvm::function_ref<double(int64_t)> value) {
  std::vector<double> values;
  for (int64_t i = 0; i < count; ++i)
    if (double each = value(i); std::isfinite(each))
      values.push_back(std::abs(each));
  if (values.empty())
    return 0;
  auto at = values.begin() +
            std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, at);
  return *at;
}

bool isNear(double got, double wanted, double allowed) {
  if (!std::isfinite(wanted))
    return got == wanted || (std::isnan(got) && std::isnan(wanted));
  return std::abs(got - wanted) <= allowed;
}

/// One output. An undefined element of `wanted` matches anything.
struct Comparison {
  const Array &actual;
  const Answer &answer;
  const View &wanted;
  Format format;
  /// Other answers that will do. Null until they have been computed.
  const View *precise = nullptr, *flushed = nullptr;

  Scalar got(int64_t i) const { return cellOf(actual, i, format); }
  std::vector<int64_t> failing(llvm::function_ref<bool(int64_t)> agrees) const;
  std::vector<int64_t> furtherThan(double allowed) const;
  std::vector<int64_t> outOfTolerance(double inputScale) const;
  std::string describe(const std::vector<int64_t> &wrong) const;
};

std::vector<int64_t>
Comparison::failing(llvm::function_ref<bool(int64_t)> agrees) const {
  std::vector<int64_t> wrong;
  for (int64_t i = 0, cells = wanted.cells(); i < cells; ++i)
    if (wanted.get(i).defined && !agrees(i))
      wrong.push_back(i);
  return wrong;
}

/// An integer made from floats may lie on either side of a rounding.
std::vector<int64_t> Comparison::furtherThan(double allowed) const {
  return failing([&](int64_t i) {
    auto isNearTo = [&](const View *view) {
      Scalar other = view ? view->get(i) : undefined;
      return other.defined &&
             (format.isFloat() ? isNear(got(i).real(), other.real(), allowed)
                               : got(i).bits == other.bits);
    };
    return isNearTo(&wanted) || isNearTo(precise) || isNearTo(flushed);
  });
}

std::vector<int64_t> Comparison::outOfTolerance(double inputScale) const {
  auto number = [](const View *view, int64_t i) {
    return view && view->get(i).defined ? view->get(i).real() : NAN;
  };
  auto error = [&](int64_t i) {
    return number(&wanted, i) - number(precise, i);
  };
  // A part of a complex number is as exact as the larger of the two.
  auto size = [&](const View *view, int64_t i) {
    double other = number(view, actual.element.isComplex ? i ^ 1 : i);
    return std::max(std::abs(number(view, i)),
                    std::isfinite(other) ? std::abs(other) : 0);
  };
  int64_t cells = wanted.cells();
  Tolerance tolerance = toleranceOf(answer.scalarType);
  double common = quantile(cells, large, error);
  // Denormals may flush to zero.
  double floor =
      format.smallestNormal() + (commonErrors * common) +
      (tolerance.ofTypical *
       quantile(cells, typical, [&](int64_t i) { return number(&wanted, i); }));
  if (cells < fewElements && common > 0)
    floor += tolerance.relative * inputScale;
  return failing([&](int64_t i) {
    double own = std::isfinite(error(i)) ? std::abs(error(i)) : 0;
    auto isNearTo = [&](const View *view) {
      return view && view->get(i).defined &&
             isNear(got(i).real(), number(view, i),
                    floor + (ownErrors * own) +
                        (tolerance.relative * size(view, i)));
    };
    return isNearTo(&wanted) || isNearTo(precise) || isNearTo(flushed);
  });
}

std::string Comparison::describe(const std::vector<int64_t> &wrong) const {
  int64_t parts = wanted.cells() / llvm::product_of(answer.shape);
  Sizes coords = coordsOf(wrong.front() / parts, answer.shape);
  const char *part = wrong.front() % 2 ? ".imag" : ".real";
  auto text = [&](Scalar value) -> std::string {
    if (format.isFloat())
      return llvm::formatv(
          "{0}",
          llvm::format("%.*g", format.bits() == 64 ? 17 : 9, value.real()));
    if (format.bits() == 1 || answer.scalarType.isUnsignedInteger())
      return std::to_string(format.asUnsigned(value.bits));
    return std::to_string(value.bits);
  };
  return llvm::formatv(
      "{0}[{1}]{2} is {3}, but the reference has {4} ({5} of {6} elements "
      "differ)",
      answer.name, llvm::make_range(coords.begin(), coords.end()),
      parts == 2 ? part : "", text(got(wrong.front())),
      text(wanted.get(wrong.front())), wrong.size(), wanted.cells());
}

std::string typeNameOf(const Answer &answer) {
  std::string name;
  for (int64_t size : answer.shape)
    name += std::to_string(size) + "x";
  return name + answer.element;
}

} // namespace

std::string firstMismatch(const Outputs &actual, const Expectation &expected) {
  auto arrays = llvm::to_vector(llvm::make_pointer_range(actual.results));
  for (const std::optional<Array> &argument : actual.arguments)
    if (argument)
      arrays.push_back(&*argument);
  if (arrays.size() != expected.answers.size())
    return llvm::formatv("there are {0} outputs, but the reference has {1}",
                         arrays.size(), expected.answers.size());
  for (auto [i, array, answer] : llvm::enumerate(arrays, expected.answers)) {
    Comparison output{*array, answer, answer.cells, Format(answer.scalarType)};
    if (array->typeName() != typeNameOf(answer) ||
        std::ssize(array->bytes) !=
            answer.cells.cells() * output.format.bytes())
      return llvm::formatv("{0} is {1}, but the reference has {2}", answer.name,
                           array->typeName(), typeNameOf(answer));
    auto cellsIn = [&](const std::vector<Answer> *other) {
      return other && (*other)[i].shape == answer.shape ? &(*other)[i].cells
                                                        : nullptr;
    };
    output.flushed = cellsIn(expected.flushed);
    std::vector<int64_t> wrong;
    if (auto given = expected.tolerances.find(answer.name);
        given != expected.tolerances.end()) {
      wrong = output.furtherThan(given->second);
    } else {
      output.precise = cellsIn(expected.precise);
      wrong = output.format.isFloat()
                  ? output.outOfTolerance(expected.inputScale)
                  : output.furtherThan(0);
    }
    if (!wrong.empty())
      return output.describe(wrong);
  }
  return {};
}

double magnitudeOf(const std::vector<Array> &inputs) {
  double most = 0;
  for (const Array &input : inputs)
    if (input.element.isFloat())
      most = std::max(most, quantile(input.scalars(), large, [&](int64_t i) {
                        return input.numberAt(i);
                      }));
  return most;
}

} // namespace lanewise::reference
