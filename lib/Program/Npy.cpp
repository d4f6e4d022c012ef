// numpy's file format: a magic string, a version, the header's length, a header
// in the syntax of a Python dictionary, and the elements.

#include "Program/Signature.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Values.h"

#include <algorithm>
#include <charconv>
#include <cstring>

using namespace lanewise;

constexpr std::string_view magic = "\x93NUMPY";
/// numpy's own limit.
constexpr size_t maxRank = 64;
constexpr size_t lengthOffset = magic.size() + 2;

/// The header's text, which is taken off the front of `file`.
static std::string_view takeHeader(std::string_view &file) {
  if (file.starts_with("PK"))
    throw Error("it is an .npz archive; save each array with numpy.save");
  if (!file.starts_with(magic))
    throw Error("it is not a .npy file; write one with numpy.save");
  auto take = [&](size_t count) {
    if (file.size() < count)
      throw Error("its header is cut short");
    std::string_view front = file.substr(0, count);
    file.remove_prefix(count);
    return front;
  };
  int version = static_cast<uint8_t>(take(lengthOffset)[magic.size()]);
  if (version < 1 || version > 3)
    throw Error("it has .npy version ", version, ", and 1 to 3 are known");
  uint32_t length = 0;
  std::string_view lengthBytes = take(version == 1 ? 2 : 4);
  std::memcpy(&length, lengthBytes.data(), lengthBytes.size());
  return take(length);
}

/// The header from the start of `key`'s value.
static std::string_view valueOf(std::string_view header, std::string_view key) {
  size_t colon = header.find(':', header.find(key));
  size_t start = header.find_first_not_of(": ", colon);
  if (start == std::string_view::npos)
    throw Error("its header has no '", key, "'");
  return header.substr(start);
}

/// As in `<f4`.
static std::string typeCode(ElementType element) {
  std::string code = element.bytes() == 1 ? "|" : "<";
  return code + numpyName(element).front() + std::to_string(element.bytes());
}

static ElementType parseTypeCode(std::string_view code) {
  for (std::string_view name :
       {"i1", "i8", "i16", "i32", "i64", "ui8", "ui16", "ui32", "ui64", "f16",
        "f32", "f64", "complex<f32>", "complex<f64>"})
    if (ElementType element = elementNamed(std::string(name));
        code.find_first_of("<>|=") == 0 &&
        code.substr(1) == typeCode(element).substr(1))
      return element;
  throw Error("its dtype '", excerpt(code, 20),
              "' is not a bool, an integer, or a real or complex float of 16 "
              "to 64 bits; in "
              "numpy, convert it with .astype");
}

static std::vector<int64_t> parseShape(std::string_view text) {
  std::vector<int64_t> shape;
  size_t at = text.starts_with('(') ? 1 : text.size();
  // Python 2 wrote an L after each size.
  while ((at = text.find_first_not_of(" ,L", at)) < text.size()) {
    if (text[at] == ')')
      return shape;
    if (shape.size() == maxRank)
      break;
    auto [end, error] =
        std::from_chars(text.begin() + at, text.end(), shape.emplace_back());
    at = error == std::errc() ? end - text.begin() : text.size();
  }
  throw Error("the shape in its header is damaged");
}

/// Fills `array` from elements whose first index runs fastest.
static void copyColumnMajor(std::string_view data, Array &array) {
  int64_t width = array.element.bytes(), count = array.size();
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0, rest = from;
    for (int64_t size : array.shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&array.bytes[to * width], &data[from * width], width);
  }
}

static Array parseNpy(std::string_view data) {
  std::string_view header = takeHeader(data);
  std::string_view code = valueOf(header, "descr").substr(1);
  code = code.substr(0, code.find_first_of("'\""));
  ElementType element = parseTypeCode(code);
  std::vector<int64_t> shape = parseShape(valueOf(header, "shape"));
  int64_t bytes = checkedBytes(element, shape);
  if (std::ssize(data) != bytes)
    throw Error("it holds ", data.size(), " bytes of elements, but ",
                Array{element, shape, {}}.typeName(), " takes ", bytes);

  std::string_view order = valueOf(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False"))
    throw Error("the fortran_order in its header is damaged");

  Array array = Array::zeros(element, shape);
  if (order.starts_with("True"))
    copyColumnMajor(data, array);
  else
    std::ranges::copy(data, array.bytes.begin());
  if (code.starts_with('>'))
    for (int64_t at = 0, width = element.scalar().bytes(); at < bytes;
         at += width)
      std::ranges::reverse(std::span(array.bytes).subspan(at, width));
  if (element.isBool())
    for (uint8_t &byte : array.bytes)
      byte = byte != 0;
  return array;
}

Array lanewise::readNpy(const std::filesystem::path &path) {
  std::string contents = readFile(path);
  try {
    return parseNpy(contents);
  } catch (const Error &error) {
    throw Error("cannot read ", path.string(), ": ", error.what());
  }
}

void lanewise::writeNpy(const std::filesystem::path &path, const Array &array) {
  Array wide = widenForTravel(array);
  std::string header = "{'descr': '" + typeCode(wide.element) +
                       "', 'fortran_order': False, 'shape': (";
  for (int64_t size : wide.shape)
    header += std::to_string(size) + ", ";
  header += "), }";
  // The elements start at a multiple of 64 bytes.
  header.append(63 - (lengthOffset + 2 + header.size()) % 64, ' ') += '\n';

  std::string file(magic);
  file += {1, 0, static_cast<char>(header.size()),
           static_cast<char>(header.size() >> 8)};
  writeFile(path, file.append(header).append(asBytes(wide.bytes)));
}
