#include "Program/Signature.h"
#include "lanewise/Error.h"
#include "lanewise/Values.h"

#include <algorithm>
#include <random>

using namespace lanewise;

/// Floats are eighths from -1 to 1, whose sums are exact in any order. Integers
/// are small and, but for `index`, not 0, as they may be indices or divisors.
static void fill(Array &array, std::mt19937 &random) {
  bool isIndex = array.element.kind == ElementType::Kind::Index;
  for (int64_t i = 0, count = array.scalars(); i < count; ++i) {
    auto draw = static_cast<int64_t>(random());
    if (array.element.isFloat())
      array.setFloat(i, static_cast<double>(draw % 17 - 8) / 8);
    else
      array.setBits(i, isIndex ? draw % 2 : draw % 4 + 1);
  }
}

std::vector<Array> lanewise::randomArguments(const Function &function) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be repeatable.
  std::mt19937 random;
  std::vector<Array> arrays;
  for (const Argument &argument : function.arguments) {
    if (std::ranges::count(argument.shape, -1) > 0)
      throw Error("argument ", arrays.size(), " is ", describe(argument),
                  ", whose dynamic size cannot be drawn at random; give one "
                  "--input for each argument");
    ElementType element = elementNamed(argument.element);
    checkedBytes(element, argument.shape);
    fill(arrays.emplace_back(Array::zeros(element, argument.shape)), random);
  }
  return arrays;
}
