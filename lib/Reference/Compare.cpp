// Compares outputs with the reference. Floats first get a tolerance of a few
// roundings. If that fails, the program runs again in `f64`, which shows how
// far its own rounding takes it from the true answer: a device that sums in
// another order may be off by as much. An exact program gains nothing by this.

#include "Reference/Evaluate.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>
#include <cmath>

namespace lanewise {
namespace {

struct Tolerance {
  double relative;
  /// A share of a typical element, for what cancellation leaves near zero.
  double ofTypical;
  /// Denormals may flush to zero.
  double smallestNormal;
};

Tolerance toleranceOf(ElementType type) {
  if (type.kind == ElementType::Kind::BFloat)
    return {0x1p-7, 0x1p-10, 0x1p-126};
  if (type.bits == 16)
    return {0x1p-9, 0x1p-12, 0x1p-14};
  if (type.bits == 32)
    return {0x1p-18, 0x1p-20, 0x1p-126};
  return {0x1p-36, 0x1p-39, 0x1p-1022};
}

/// Multiples of an element's own measured error, and of a large one nearby.
constexpr double ownErrors = 4, commonErrors = 8;
/// Fewer elements than this say little about the usual error.
constexpr int64_t fewElements = 16;

/// The magnitude that `share` of the finite values stay below.
double quantile(int64_t count, double share,
                llvm::function_ref<double(int64_t)> value) {
  std::vector<double> values;
  for (int64_t i = 0; i < count; ++i)
    if (std::isfinite(value(i)))
      values.push_back(std::abs(value(i)));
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

/// One output. `precise` is null until it has been computed.
struct Comparison {
  std::string name;
  const Array *got, *wanted, *precise;

  std::vector<int64_t> differences(double inputScale) const;
  std::string describe(const std::vector<int64_t> &wrong) const;
};

std::vector<int64_t> Comparison::differences(double inputScale) const {
  int64_t size = wanted->size();
  std::vector<int64_t> wrong;
  if (!wanted->element.isFloat()) {
    // An integer made from floats may lie on either side of a rounding.
    for (int64_t i = 0; i < size; ++i)
      if (got->integerAt(i) != wanted->integerAt(i) &&
          (!precise || got->integerAt(i) != precise->integerAt(i)))
        wrong.push_back(i);
    return wrong;
  }
  Tolerance tolerance = toleranceOf(wanted->element);
  auto error = [&](int64_t i) {
    double apart = precise ? wanted->numberAt(i) - precise->numberAt(i) : 0;
    return std::isfinite(apart) ? std::abs(apart) : 0;
  };
  double common = quantile(size, 0.9, error);
  double floor = tolerance.smallestNormal + (commonErrors * common) +
                 (tolerance.ofTypical * quantile(size, 0.5, [&](int64_t i) {
                    return wanted->numberAt(i);
                  }));
  if (size < fewElements && common > 0)
    floor += tolerance.relative * inputScale;
  for (int64_t i = 0; i < size; ++i) {
    auto isNearTo = [&](const Array *answer) {
      return answer &&
             isNear(got->numberAt(i), answer->numberAt(i),
                    floor + (ownErrors * error(i)) +
                        (tolerance.relative * std::abs(answer->numberAt(i))));
    };
    if (!isNearTo(wanted) && !isNearTo(precise))
      wrong.push_back(i);
  }
  return wrong;
}

std::string Comparison::describe(const std::vector<int64_t> &wrong) const {
  std::vector<int64_t> coords(wanted->shape.size());
  int64_t rest = wrong.front();
  for (size_t dim = coords.size(); dim-- > 0; rest /= wanted->shape[dim])
    coords[dim] = rest % wanted->shape[dim];
  auto element = [&](const Array *array) -> std::string {
    if (!array->element.isFloat())
      return std::to_string(array->integerAt(wrong.front()));
    std::string text;
    llvm::raw_string_ostream(text)
        << llvm::format("%.*g", array->element.bits == 64 ? 17 : 9,
                        array->numberAt(wrong.front()));
    return text;
  };
  return llvm::formatv(
      "{0}[{1}] is {2}, but the reference has {3} ({4} of {5} elements differ)",
      name, llvm::make_range(coords.begin(), coords.end()), element(got),
      element(wanted), wrong.size(), wanted->size());
}

/// The results and the memref arguments, by the names of their files.
std::vector<std::pair<std::string, const Array *>>
list(const Outputs &outputs) {
  std::vector<std::pair<std::string, const Array *>> arrays;
  for (auto [i, result] : llvm::enumerate(outputs.results))
    arrays.emplace_back("result" + std::to_string(i), &result);
  for (auto [i, argument] : llvm::enumerate(outputs.arguments))
    if (argument)
      arrays.emplace_back("arg" + std::to_string(i), &*argument);
  return arrays;
}

/// Empty if the outputs agree. `precise` may be null.
std::string firstMismatch(const Outputs &actual, const Outputs &expected,
                          const Outputs *precise, double inputScale) {
  auto got = list(actual);
  auto wanted = list(expected);
  if (got.size() != wanted.size())
    return llvm::formatv("there are {0} outputs, but the reference has {1}",
                         got.size(), wanted.size());
  for (size_t i = 0; i < got.size(); ++i) {
    Comparison output{wanted[i].first, got[i].second, wanted[i].second,
                      precise ? list(*precise)[i].second : nullptr};
    if (output.got->typeName() != output.wanted->typeName())
      return llvm::formatv("{0} is {1}, but the reference has {2}", output.name,
                           output.got->typeName(), output.wanted->typeName());
    if (output.precise && output.precise->shape != output.wanted->shape)
      output.precise = nullptr;
    if (std::vector<int64_t> wrong = output.differences(inputScale);
        !wrong.empty())
      return output.describe(wrong);
  }
  return {};
}

} // namespace

Verdict checkOutputs(const Source &source, const ReferenceOptions &options,
                     const std::vector<Array> &inputs, const Outputs &actual) {
  reference::Evaluation expected = reference::evaluate(
      source, options, inputs, reference::Precision::AsWritten);
  if (!expected.value)
    return {expected.outOfRange ? Verdict::Kind::Differs
                                : Verdict::Kind::NoReference,
            expected.diagnostics};
  std::string mismatch = firstMismatch(actual, *expected.value, nullptr, 0);
  if (mismatch.empty())
    return {};

  reference::Evaluation precise = reference::evaluate(
      source, options, inputs, reference::Precision::Double);
  if (precise.value) {
    double inputScale = 0;
    for (const Array &input : inputs)
      if (input.element.isFloat())
        inputScale =
            std::max(inputScale, quantile(input.size(), 0.9, [&](int64_t i) {
                       return input.numberAt(i);
                     }));
    mismatch =
        firstMismatch(actual, *expected.value, &*precise.value, inputScale);
  }
  return {mismatch.empty() ? Verdict::Kind::Agrees : Verdict::Kind::Differs,
          mismatch};
}

} // namespace lanewise
