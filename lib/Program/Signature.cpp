#include "Program/Signature.h"

#include "Program/Manifest.h"
#include "lanewise/Donation.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <charconv>

using namespace lanewise;
using Kind = ElementType::Kind;

ElementType lanewise::elementNamed(const std::string &name) {
  if (std::optional<ElementType> element = ElementType::parse(name))
    return *element;
  throw Error("'", name, "' is not an element type");
}

ElementType lanewise::travelsAs(ElementType element) {
  if (element.isBool())
    return {Kind::Int, 1};
  if (element.isFloat())
    return {Kind::Float,
            element == ElementType{Kind::Float, 16}
                ? 16
                : std::max(element.bits, 32),
            element.isComplex};
  return {element.kind == Kind::Unsigned ? Kind::Unsigned : Kind::Int,
          static_cast<int>(8 * element.bytes())};
}

std::string lanewise::numpyName(ElementType element) {
  element = travelsAs(element);
  if (element.isBool())
    return "bool";
  if (element.isComplex)
    return "complex" + std::to_string(2 * element.bits);
  const char *integer = element.kind == Kind::Unsigned ? "uint" : "int";
  return (element.isFloat() ? "float" : integer) + std::to_string(element.bits);
}

bool lanewise::holds(ElementType element, int64_t value, bool isUnsigned) {
  if (value < 0 && !isUnsigned)
    return element.kind != Kind::Unsigned && value >> (element.bits - 1) == -1;
  int valueBits = element.bits - (element.kind == Kind::Signed ? 1 : 0);
  return valueBits == 64 || static_cast<uint64_t>(value) >> valueBits == 0;
}

int64_t lanewise::checkedBytes(ElementType element,
                               std::span<const int64_t> shape) {
  constexpr int64_t maxBytes = int64_t{1} << 32;
  int64_t bytes = element.bytes();
  for (int64_t size : shape) {
    if (size < 0 || size > maxDimension)
      throw Error("a dimension of ", size, " is outside the range 0 to ",
                  maxDimension);
    bytes = std::min(bytes * size, maxBytes);
  }
  if (bytes == maxBytes)
    throw Error("an array of ",
                Array{element, {shape.begin(), shape.end()}, {}}.typeName(),
                " takes 4 GiB or more, which no device can bind; split it");
  return bytes;
}

std::string lanewise::describe(const Argument &argument) {
  if (argument.kind == ValueKind::Scalar)
    return argument.element;
  Array type{elementNamed(argument.element), argument.shape, {}};
  return nameOf(argument.kind) + "<" + type.typeName() + ">";
}

void lanewise::checkArgumentCount(const Function &function, size_t count) {
  if (count == function.arguments.size())
    return;
  std::vector<std::string> types(function.arguments.size());
  std::ranges::transform(function.arguments, types.begin(),
                         [](const Argument &each) { return describe(each); });
  throw Error("@", function.entry, "(", listOf(types), ") needs ", types.size(),
              types.size() == 1 ? " input" : " inputs", ", but got ", count,
              "; give one for each argument, in order (to a command, with "
              "--input)");
}

void lanewise::checkResultCount(const Function &function, size_t count) {
  if (count != function.results.size())
    throw Error("@", function.entry, " has ", function.results.size(),
                " results, but got room for ", count);
}

static bool hasShape(const Array &array, const Argument &argument) {
  auto fits = [](int64_t want, int64_t got) { return want < 0 || want == got; };
  return std::ranges::equal(argument.shape, array.shape, fits);
}

template <typename... Remedy>
static Error mismatch(const Argument &argument, size_t position,
                      const Array &array, const Remedy &...remedy) {
  return Error("argument ", position, " needs ", describe(argument),
               ", but got ", array.typeName(), remedy...);
}

void lanewise::checkType(const Argument &argument, size_t position,
                         const Array &array) {
  if (!hasShape(array, argument) || array.element.name() != argument.element)
    throw mismatch(argument, position, array);
}

void lanewise::checkArguments(const Function &function,
                              std::span<const Array> arrays) {
  checkArgumentCount(function, arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Argument &argument = function.arguments[i];
    const Array &array = arrays[i];
    checkType(argument, i, array);
    if (checkedBytes(array.element, array.shape) != std::ssize(array.bytes))
      throw mismatch(argument, i, array, " with ", array.bytes.size(),
                     " bytes");
  }
}

static bool canStandFor(ElementType given, ElementType wanted) {
  if (given == wanted || given == travelsAs(wanted))
    return true;
  // Either sign will do for an integer, so long as the values fit.
  return !given.isFloat() && !wanted.isFloat() &&
         travelsAs(given).bits == travelsAs(wanted).bits;
}

static Array convert(const Array &array, ElementType element) {
  Array result = Array::zeros(element, array.shape);
  for (int64_t i = 0, count = array.scalars(); i < count; ++i) {
    if (element.isFloat())
      result.setFloat(i, array.numberAt(i));
    else
      result.setBits(i, array.integerAt(i));
  }
  return result;
}

Array lanewise::fitArgument(const Argument &argument, size_t position,
                            Array array) {
  ElementType element = elementNamed(argument.element);
  if (!hasShape(array, argument))
    throw mismatch(argument, position, array);
  if (!canStandFor(array.element, element))
    throw mismatch(argument, position, array, " (", numpyName(array.element),
                   "); in numpy, convert it with .astype(\"",
                   numpyName(element), "\")");
  if (array.element == element)
    return array;
  bool isUnsigned = array.element.kind == Kind::Unsigned;
  for (int64_t i = 0, n = element.isFloat() ? 0 : array.size(); i < n; ++i)
    if (!holds(element, array.integerAt(i), isUnsigned))
      throw mismatch(argument, position, array, " whose element ", i, ", ",
                     array.numberAt(i), ", does not fit in ", element.name());
  return convert(array, element);
}

Array lanewise::widenForTravel(const Array &array) {
  ElementType wide = travelsAs(array.element);
  return wide == array.element ? array : convert(array, wide);
}

Donation lanewise::parseDonation(const std::string &text) {
  size_t colon = text.rfind(':');
  Donation donation = {
      .entry = colon == std::string::npos ? "" : text.substr(0, colon)};
  const char *end = text.data() + text.size();
  auto [stop, error] =
      std::from_chars(text.data() + (colon + 1), end, donation.argument);
  if (error != std::errc() || stop != end || donation.argument < 0)
    throw Error("cannot donate '", text,
                "'; give an argument's position, like 0 or decode:0");
  return donation;
}
