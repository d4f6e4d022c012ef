// Layouts as the IR shows them. A grid of matrices reads like
//
//     8 = 4 * 2@64 down, 8 = 2@32 * 4 across; 16x16 f32

#include "Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/raw_ostream.h"

using llvm::SmallVector;
using llvm::StringRef;

namespace lanewise {
namespace {

constexpr std::array<StringRef, 2> axisNames = {" down", " across"};

StringRef kindOf(const Fragment &fragment) {
  if (fragment.use == Fragment::Use::Accumulator)
    return fragment.holdsIntegers ? "i32" : "f32";
  return fragment.use == Fragment::Use::Left ? "left" : "right";
}

bool parseCount(StringRef text, int64_t &count) {
  return llvm::to_integer(text.trim(), count, 10) && count > 0;
}

std::optional<Layout::Dim> parseDim(StringRef text) {
  Layout::Dim dim;
  auto [size, digits] = text.split('=');
  if (!parseCount(size, dim.size))
    return std::nullopt;
  if (!text.contains('='))
    return dim.size == 1 ? std::optional(dim) : std::nullopt;
  int64_t covered = 1;
  for (StringRef each : llvm::split(digits, '*')) {
    auto [count, stride] = each.split('@');
    Digit &digit = dim.digits.emplace_back();
    if (!parseCount(count, digit.size) ||
        (each.contains('@') && !parseCount(stride, digit.threadStride)) ||
        llvm::MulOverflow(covered, digit.size, covered))
      return std::nullopt;
  }
  return covered >= dim.size ? std::optional(dim) : std::nullopt;
}

bool parseFragment(StringRef text, Fragment &fragment) {
  auto [shape, kind] = text.trim().split(' ');
  auto [rows, columns] = shape.split('x');
  fragment.holdsIntegers = kind == "i32";
  fragment.use = kind == "left"    ? Fragment::Use::Left
                 : kind == "right" ? Fragment::Use::Right
                                   : Fragment::Use::Accumulator;
  return parseCount(rows, fragment.rows) &&
         parseCount(columns, fragment.columns) && kind == kindOf(fragment);
}

} // namespace

std::string Layout::text() const {
  std::string text;
  llvm::raw_string_ostream out(text);
  llvm::ListSeparator comma;
  for (auto [i, dim] : llvm::enumerate(dimensions)) {
    out << comma << dim.size;
    for (const Digit &digit : dim.digits) {
      out << (&digit == dim.digits.begin() ? " = " : " * ") << digit.size;
      if (!digit.inRegister())
        out << "@" << digit.threadStride;
    }
    if (fragment && fragment->axes[i] != noDim)
      out << axisNames[fragment->axes[i]];
  }
  if (fragment)
    out << "; " << fragment->rows << "x" << fragment->columns << " "
        << kindOf(*fragment);
  return text;
}

std::optional<Layout> Layout::parse(StringRef text) {
  auto [list, matrices] = text.split(';');
  SmallVector<StringRef> parts;
  list.split(parts, ',', -1, /*KeepEmpty=*/false);
  SmallVector<Dim> dims;
  Fragment fragment{.axes = {}};
  for (StringRef part : parts) {
    fragment.axes.push_back(part.consume_back(axisNames[0])   ? 0
                            : part.consume_back(axisNames[1]) ? 1
                                                              : noDim);
    std::optional<Dim> dim = parseDim(part);
    if (!dim)
      return std::nullopt;
    dims.push_back(*dim);
  }
  Layout layout(dims);
  if (matrices.empty())
    return layout;
  if (!parseFragment(matrices, fragment))
    return std::nullopt;
  layout.fragment = fragment;
  return layout;
}

} // namespace lanewise
