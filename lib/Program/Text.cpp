// Values on the command line: numbers, and IREE's `2x2xf32=1 2 3 4`.

#include "Program/Signature.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Values.h"

#include <charconv>

using namespace lanewise;

/// Whether all of `text` is a number that `value` can hold.
template <typename T, typename... Base>
static bool parseWhole(std::string_view text, T &value, Base... base) {
  auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

static bool parseInteger(std::string_view text, Array &array, int64_t i) {
  bool negative = text.starts_with('-');
  text.remove_prefix(negative ? 1 : 0);
  bool hex = text.starts_with("0x");
  uint64_t magnitude = 0;
  if (!parseWhole(text.substr(hex ? 2 : 0), magnitude, hex ? 16 : 10))
    return false;
  auto value = static_cast<int64_t>(negative ? -magnitude : magnitude);
  array.setBits(i, value);
  return !(negative && value > 0) && holds(array.element, value, !negative);
}

static bool parseScalar(std::string_view text, Array &array, int64_t i) {
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  if (array.element.isBool() && (text == "true" || text == "false"))
    text = text == "true" ? "1" : "0";
  if (!array.element.isFloat())
    return parseInteger(text, array, i);
  double value = 0;
  if (!parseWhole(text, value))
    return false;
  array.setFloat(i, value);
  return true;
}

/// Sets element `i`, and tells whether `text` is a value of its type. A complex
/// one is written as in Python: `1`, `2j` or `1-2j`.
static bool parseElement(std::string_view text, Array &array, int64_t i) {
  if (!array.element.isComplex)
    return parseScalar(text, array, i);
  if (!text.ends_with('j'))
    return parseScalar(text, array, 2 * i);
  text.remove_suffix(1);
  double real = 0;
  const char *sign = std::from_chars(text.begin(), text.end(), real).ptr;
  if (sign != text.end() && (*sign == '+' || *sign == '-')) {
    array.setFloat(2 * i, real);
    text = {sign, text.end()};
  }
  return parseScalar(text, array, 2 * i + 1);
}

static std::vector<std::string_view> splitElements(std::string_view text) {
  constexpr std::string_view separators = " \t\r\n,[]";
  std::vector<std::string_view> words;
  for (size_t end = 0, start = 0;
       (start = text.find_first_not_of(separators, end)) < text.size();) {
    end = text.find_first_of(separators, start);
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

/// No element means zeros, and one stands for all.
static void parseElements(std::string_view text, Array &array) {
  std::vector<std::string_view> words = splitElements(text);
  int64_t count = array.size();
  if (words.size() > 1 && std::ssize(words) != count)
    throw Error(array.typeName(), " has ", count, " elements, but ",
                words.size(), " are given");
  for (int64_t i = 0; i < count && !words.empty(); ++i)
    if (std::string_view word = words[i % words.size()];
        !parseElement(word, array, i))
      throw Error("'", excerpt(word), "' is not a value of type ",
                  array.element.name());
}

/// Zeros of the type `2x3xf32`, if `text` is one.
static std::optional<Array> parseType(std::string_view text) {
  std::vector<int64_t> shape;
  for (int64_t size = 0; text.find('x') < text.size() &&
                         parseWhole(text.substr(0, text.find('x')), size);
       text.remove_prefix(text.find('x') + 1))
    shape.push_back(size);
  std::optional<ElementType> element = ElementType::parse(text);
  if (!element)
    return std::nullopt;
  checkedBytes(*element, shape);
  return Array::zeros(*element, shape);
}

Array lanewise::parseValue(const std::string &text, ElementType bare) {
  if (text.starts_with('@'))
    return readNpy(text.substr(1));
  if (text.ends_with(".npy"))
    return readNpy(text);
  size_t equals = text.find('=');
  if (std::optional<Array> array = parseType(text.substr(0, equals))) {
    if (equals < text.size())
      parseElements(text.substr(equals + 1), *array);
    return *array;
  }
  if (Array scalar = Array::zeros(bare, {}); parseElement(text, scalar, 0))
    return scalar;
  if (std::error_code error; std::filesystem::exists(text, error))
    return readNpy(text);
  throw Error("'", excerpt(text, 200),
              "' is not a .npy file, a number of type ", bare.name(),
              ", or an array such as '2x2x", bare.name(), "=1 0 0 1'");
}

static Array parseArgument(const Argument &argument, size_t position,
                           const std::string &text) {
  try {
    return parseValue(text, elementNamed(argument.element));
  } catch (const Error &error) {
    throw Error("argument ", position, " needs ", describe(argument), ": ",
                error.what());
  }
}

std::vector<Array>
lanewise::parseArguments(const Function &function,
                         std::span<const std::string> texts) {
  checkArgumentCount(function, texts.size());
  std::vector<Array> arrays;
  for (const Argument &argument : function.arguments) {
    size_t i = arrays.size();
    arrays.push_back(
        fitArgument(argument, i, parseArgument(argument, i, texts[i])));
  }
  return arrays;
}

/// The shortest text that reads back as the same value.
template <typename T>
static std::string print(T value) {
  std::array<char, 32> text{};
  return {text.begin(), std::to_chars(text.begin(), text.end(), value).ptr};
}

static std::string printScalar(const Array &array, int64_t i) {
  if (array.element.kind == ElementType::Kind::Unsigned)
    return print(static_cast<uint64_t>(array.integerAt(i)));
  if (!array.element.isFloat())
    return print(array.integerAt(i));
  double value = array.numberAt(i);
  return array.element.bits == 64 ? print(value)
                                  : print(static_cast<float>(value));
}

static std::string printElement(const Array &array, int64_t i) {
  if (!array.element.isComplex)
    return printScalar(array, i);
  std::string imaginary = printScalar(array, 2 * i + 1);
  return printScalar(array, 2 * i) + (imaginary.starts_with('-') ? "" : "+") +
         imaginary + "j";
}

std::string lanewise::summarize(const Array &array) {
  constexpr int64_t longestInFull = 32, shownAtEachEnd = 4;
  std::string text = array.typeName() + "=";
  for (int64_t i = 0, count = array.size(); i < count; ++i) {
    if (i == shownAtEachEnd && count > longestInFull) {
      text += " ...";
      i = count - shownAtEachEnd;
    }
    text.append(i > 0 ? " " : "").append(printElement(array, i));
  }
  return text;
}
