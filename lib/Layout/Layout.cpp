#include "Layout/Layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using llvm::ArrayRef;
using llvm::SmallVector;

namespace lanewise {
namespace {

/// Gives equal layouts equal digits.
Layout::Dim canonical(const Layout::Dim &dim) {
  Layout::Dim result{dim.size, {}};
  for (const Digit &digit : dim.digits) {
    if (digit.size == 1)
      continue;
    if (!result.digits.empty() &&
        result.digits.back().threadStride == digit.threadStride * digit.size)
      result.digits.back() = {result.digits.back().size * digit.size,
                              digit.threadStride};
    else
      result.digits.push_back(digit);
  }
  return result;
}

int64_t places(const Layout::Dim &dim) {
  int64_t count = 1;
  for (const Digit &digit : dim.digits)
    count *= digit.size;
  return count;
}

} // namespace

llvm::hash_code Layout::hash() const {
  llvm::hash_code code(fragment.has_value());
  for (const Dim &dim : dimensions)
    for (const Digit &digit : dim.digits)
      code = llvm::hash_combine(code, dim.size, digit.size, digit.threadStride);
  return code;
}

int Fragment::dimAlong(int axis) const {
  const int *found = llvm::find(axes, axis);
  return found == axes.end() ? noDim : static_cast<int>(found - axes.begin());
}

int64_t Layout::Dim::registers() const {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.inRegister() ? digit.size : 1;
  return count;
}

Layout::Layout(ArrayRef<Dim> dims) {
  llvm::append_range(dimensions, llvm::map_range(dims, canonical));
}

Layout Layout::replicated(ArrayRef<int64_t> shape) {
  SmallVector<Dim> dims;
  for (int64_t size : shape)
    dims.push_back({size, {{size}}});
  return Layout(dims);
}

Shape Layout::shape() const {
  return Shape(llvm::map_range(dimensions, [](auto &dim) { return dim.size; }));
}

Shape Layout::localShape() const {
  return Shape(
      llvm::map_range(dimensions, [](auto &dim) { return dim.registers(); }));
}

int64_t Layout::numRegisters() const { return llvm::product_of(localShape()); }

int64_t Layout::threadMask() const {
  int64_t mask = 0;
  for (const Dim &dim : dimensions)
    for (const Digit &digit : dim.digits)
      mask |= (digit.size - 1) * digit.threadStride;
  return mask;
}

Shape Layout::registerOffset(int64_t reg) const {
  Shape coords(dimensions.size());
  for (size_t dim = dimensions.size(); dim-- > 0;) {
    int64_t weight = 1;
    for (const Digit &digit : llvm::reverse(dimensions[dim].digits)) {
      if (digit.inRegister()) {
        coords[dim] += reg % digit.size * weight;
        reg /= digit.size;
      }
      weight *= digit.size;
    }
  }
  return coords;
}

Shape Layout::threadOffset(int64_t thread) const {
  Shape coords;
  for (const Dim &dim : dimensions) {
    int64_t coord = 0;
    for (const Digit &digit : dim.digits)
      coord =
          coord * digit.size +
          (digit.inRegister() ? 0 : thread / digit.threadStride % digit.size);
    coords.push_back(coord);
  }
  return coords;
}

Layout::Place Layout::locate(ArrayRef<int64_t> coords) const {
  Place place;
  int64_t weight = 1;
  for (size_t dim = dimensions.size(); dim-- > 0;) {
    int64_t rest = coords[dim];
    for (const Digit &digit : llvm::reverse(dimensions[dim].digits)) {
      int64_t value = rest % digit.size;
      rest /= digit.size;
      place.thread += value * digit.threadStride;
      if (digit.inRegister()) {
        place.reg += value * weight;
        weight *= digit.size;
      }
    }
  }
  return place;
}

Layout Layout::project(ArrayRef<int> map) const {
  Layout result;
  for (int dim : map)
    result.dimensions.push_back(dim == noDim ? Dim{} : dimensions[dim]);
  if (fragment) {
    result.fragment = fragment;
    result.fragment->axes = llvm::map_to_vector<4>(map, [&](int dim) {
      return dim == noDim ? noDim : fragment->axes[dim];
    });
  }
  return result;
}

Layout Layout::renumberThreads(ArrayRef<unsigned> places) const {
  SmallVector<Dim> dims;
  for (const Dim &dim : dimensions) {
    SmallVector<Digit, 3> &digits = dims.emplace_back(dim.size).digits;
    for (const Digit &digit : dim.digits) {
      if (digit.inRegister()) {
        digits.push_back(digit);
        continue;
      }
      for (int64_t step = digit.size / 2; step > 0; step /= 2) {
        unsigned bit = llvm::Log2_64(step * digit.threadStride);
        digits.push_back(
            {2, int64_t{1} << (bit < places.size() ? places[bit] : bit)});
      }
    }
  }
  return Layout(dims);
}

SmallVector<int64_t> Layout::projectRegisters(ArrayRef<int> map) const {
  Shape local = localShape();
  Shape strides(local.size());
  int64_t stride = 1;
  for (int dim : llvm::reverse(map)) {
    if (dim == noDim)
      continue;
    strides[dim] = stride;
    stride *= local[dim];
  }
  SmallVector<int64_t> registers = {0};
  for (auto [count, step] : llvm::zip_equal(local, strides)) {
    SmallVector<int64_t> outer = std::exchange(registers, {});
    for (int64_t base : outer)
      for (int64_t i = 0; i < count; ++i)
        registers.push_back(base + i * step);
  }
  return registers;
}

std::optional<Layout> Layout::reshape(ArrayRef<int64_t> shape) const {
  Dim flat;
  for (const Dim &dim : dimensions) {
    if (places(dim) != dim.size)
      return std::nullopt;
    flat.digits.append(dim.digits);
  }
  SmallVector<Digit, 3> rest = canonical(flat).digits;
  SmallVector<Dim> dims(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    dims[dim].size = shape[dim];
    for (int64_t needed = shape[dim]; needed > 1;) {
      Digit &low = rest.back();
      int64_t taken = std::min(needed, low.size);
      if (needed % taken != 0 || low.size % taken != 0)
        return std::nullopt;
      dims[dim].digits.insert(dims[dim].digits.begin(),
                              {taken, low.threadStride});
      needed /= taken;
      low = {low.size / taken, low.threadStride * taken};
      if (low.size == 1)
        rest.pop_back();
    }
  }
  return Layout(dims);
}

} // namespace lanewise
