#include "Reference/View.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/ADT/STLExtras.h"

using namespace mlir;

namespace lanewise::reference {

int64_t Storage::size() const {
  return bytes ? (bytes->size() - firstByte) / format.bytes()
               : std::ssize(bits);
}

Scalar Storage::getFromBytes(int64_t cell) const {
  if (!bytes)
    return undefined;
  uint64_t word = 0;
  for (int64_t i = format.bytes(); i-- > 0;) {
    Scalar byte = bytes->get(firstByte + (cell * format.bytes()) + i);
    if (!byte.defined)
      return undefined;
    word = word << 8 | static_cast<uint8_t>(byte.bits);
  }
  return format.decode(word);
}

void Storage::setInBytes(int64_t cell, Scalar value) {
  if (!bytes)
    return;
  uint64_t word = format.encodeForMemory(value);
  for (int64_t i = 0; i < format.bytes(); ++i)
    bytes->set(firstByte + (cell * format.bytes()) + i,
               {static_cast<int8_t>(word >> (8 * i)), value.defined});
}

Sizes stridesOf(Coords sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t dim = sizes.size(); dim-- > 1;)
    strides[dim - 1] = strides[dim] * sizes[dim];
  return strides;
}

Sizes coordsOf(int64_t position, Coords sizes) {
  Sizes coords(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0; position /= sizes[dim])
    coords[dim] = position % sizes[dim];
  return coords;
}

Sizes shapeOf(Type type, int64_t vscale) {
  if (auto matrix = dyn_cast<gpu::MMAMatrixType>(type))
    return Sizes(matrix.getShape());
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped || !shaped.hasRank())
    return {};
  Sizes sizes(shaped.getShape());
  if (auto vector = dyn_cast<VectorType>(type))
    for (auto [size, scales] : llvm::zip_equal(sizes, vector.getScalableDims()))
      size *= scales ? vscale : 1;
  return sizes;
}

int64_t widthOf(Type type, int64_t vscale) {
  auto array = dyn_cast<ShapedType>(type);
  if (!array)
    return isa<ComplexType>(type) ? 2 : 1;
  Type element = array.getElementType();
  return llvm::product_of(shapeOf(element, vscale)) * widthOf(element, vscale);
}

View View::allocate(Coords sizes, int64_t width) {
  View view{.sizes = Sizes(sizes), .strides = stridesOf(sizes), .width = width};
  view.storage = std::make_shared<Storage>(view.cells());
  return view;
}

int64_t View::count() const { return llvm::product_of(sizes); }

bool View::isInsideStorage() const {
  int64_t first = offset, last = offset;
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    (stride < 0 ? first : last) += (size - 1) * stride;
  return count() == 0 || (first >= 0 && (last + 1) * width <= storage->size());
}

View View::at(Coords leading) const {
  View part = *this;
  part.offset = address(leading);
  part.sizes = Sizes(Coords(sizes).drop_front(leading.size()));
  part.strides = Sizes(Coords(strides).drop_front(leading.size()));
  return part;
}

View View::slice(Coords starts, Coords counts, Coords steps) const {
  View part = *this;
  part.offset = address(starts);
  llvm::copy(counts, part.sizes.begin());
  for (auto [stride, step] : llvm::zip(part.strides, steps))
    stride *= step;
  return part;
}

View View::permuted(Coords order) const {
  View turned = *this;
  for (auto [dim, from] : llvm::enumerate(order)) {
    turned.sizes[dim] = sizes[from];
    turned.strides[dim] = strides[from];
  }
  return turned;
}

View View::broadcast(Coords to) const {
  View repeated = *this;
  repeated.sizes = Sizes(to);
  repeated.strides.assign(to.size() - rank(), 0);
  for (auto [size, stride] : llvm::zip_equal(sizes, strides))
    repeated.strides.push_back(size == 1 ? 0 : stride);
  return repeated;
}

View View::reshaped(Coords to) const {
  View other = *this;
  other.sizes = Sizes(to);
  other.strides = stridesOf(to);
  return other;
}

View View::copy() const {
  View other = allocate(sizes, width);
  copyElements(*this, other);
  return other;
}

void copyElements(const View &from, const View &to) {
  Walk at(to.sizes);
  at.follow(from);
  at.follow(to);
  for (; at; ++at)
    copyElement(from, at.address(0), to, at.address(1));
}

void roundAll(const View &view, Format format) {
  Walk at(view.sizes);
  for (at.follow(view); at; ++at)
    for (int64_t lane = 0; lane < view.width; ++lane) {
      int64_t cell = (at.address(0) * view.width) + lane;
      view.set(cell, format.round(view.get(cell)));
    }
}

Walk::Walk(Coords sizes)
    : sizes(sizes), at(sizes.size(), 0), moves(sizes.size()),
      done(llvm::any_of(sizes, [](int64_t size) { return size <= 0; })) {}

void Walk::follow(int64_t start, Coords strides) {
  addresses.push_back(start);
  int64_t back = 0;
  for (size_t dim = sizes.size(); dim-- > 0;) {
    moves[dim].push_back(strides[dim] - back);
    back += (sizes[dim] - 1) * strides[dim];
  }
}

} // namespace lanewise::reference
