// Every value that is more than one scalar is a strided view of some storage:
// memrefs, tensors, vectors, matrices and complex numbers.
//
// A `memref<3x2xvector<4xf32>>` has the sizes [3, 2], the strides [2, 1] and a
// width of 4. Its element [1, 1] has the address 3, and the cells 12 to 15.
// A vector is always row-major from cell 0, and so is a tensor that names no
// buffer.

#ifndef LANEWISE_REFERENCE_VIEW_H
#define LANEWISE_REFERENCE_VIEW_H

#include "Reference/Format.h"

#include "llvm/ADT/SmallVector.h"

#include <memory>
#include <vector>

namespace lanewise::reference {

using Sizes = llvm::SmallVector<int64_t, 4>;
using Coords = llvm::ArrayRef<int64_t>;

/// Cells of one scalar each. One that does not exist reads as undefined.
class Storage {
public:
  explicit Storage(int64_t cells)
      : bits(cells), defined(cells), ownCells(cells) {}
  /// Scalars of `format` that lie in the cells of `bytes`, from `first` on.
  Storage(std::shared_ptr<Storage> bytes, int64_t first, Format format)
      : bytes(std::move(bytes)), firstByte(first), format(format) {}

  int64_t size() const;

  Scalar get(int64_t cell) const {
    if (static_cast<uint64_t>(cell) < ownCells)
      return {bits[cell], defined[cell] != 0};
    return getFromBytes(cell);
  }
  void set(int64_t cell, Scalar value) {
    if (static_cast<uint64_t>(cell) >= ownCells)
      return setInBytes(cell, value);
    bits[cell] = value.bits;
    defined[cell] = value.defined;
  }

private:
  Scalar getFromBytes(int64_t cell) const;
  void setInBytes(int64_t cell, Scalar value);

  std::vector<int64_t> bits;
  std::vector<uint8_t> defined;
  uint64_t ownCells = 0;

  std::shared_ptr<Storage> bytes;
  int64_t firstByte = 0;
  Format format;
};

/// Row-major.
Sizes stridesOf(Coords sizes);
Sizes coordsOf(int64_t position, Coords sizes);

/// The sizes of a value of `type`, with `?` where the type has one, and the
/// cells of each of its elements.
Sizes shapeOf(mlir::Type type, int64_t vscale);
int64_t widthOf(mlir::Type type, int64_t vscale);

struct View {
  std::shared_ptr<Storage> storage;
  Sizes sizes, strides;
  int64_t offset = 0;
  /// The cells of an element.
  int64_t width = 1;
  /// Whether this tensor's storage is that of a memref, which may yet change.
  bool namesBuffer = false;
  /// The memory that a tensor from a writable buffer materializes in.
  std::shared_ptr<const View> home;

  /// Row-major, and all undefined. `Frame::allocate` checks the sizes first.
  static View allocate(Coords sizes, int64_t width = 1);

  size_t rank() const { return sizes.size(); }
  int64_t count() const;
  int64_t cells() const { return count() * width; }
  bool isRowMajor() const { return strides == stridesOf(sizes); }
  bool isInsideStorage() const;

  /// Coordinates that are left out at the end count as 0.
  int64_t address(Coords at) const {
    int64_t sum = offset;
    for (size_t dim = 0; dim < at.size(); ++dim)
      sum += at[dim] * strides[dim];
    return sum;
  }
  /// Like a pointer, a constant view may write.
  Scalar get(int64_t cell) const { return storage->get(cell); }
  void set(int64_t cell, Scalar value) const { storage->set(cell, value); }

  /// What is left when the first dimensions are fixed.
  View at(Coords leading) const;
  /// Empty `steps` are all 1.
  View slice(Coords starts, Coords counts, Coords steps = {}) const;
  /// Its dimension `i` is dimension `order[i]` of this.
  View permuted(Coords order) const;
  /// Repeated along new leading dimensions, and along those of size 1.
  View broadcast(Coords to) const;
  /// The same addresses in row-major order, from `offset` on.
  View reshaped(Coords to) const;

  /// With storage of its own, and no home.
  View copy() const;
};

inline void copyElement(const View &from, int64_t source, const View &to,
                        int64_t target) {
  for (int64_t i = 0; i < to.width; ++i)
    to.set((target * to.width) + i, from.get((source * to.width) + i));
}

/// Between views of the same sizes.
void copyElements(const View &from, const View &to);

/// Ends sums that were kept wider than `format`.
void roundAll(const View &view, Format format);

/// Counts through all coordinates, the last one fastest, and keeps addresses in
/// step with them.
class Walk {
public:
  explicit Walk(Coords sizes);

  /// Adds an address, before the first step.
  void follow(int64_t start, Coords strides);
  void follow(const View &view) { follow(view.offset, view.strides); }

  Coords coords() const { return at; }
  /// In the order in which they were added.
  int64_t address(size_t which) const { return addresses[which]; }

  explicit operator bool() const { return !done; }
  void operator++() {
    size_t dim = at.size();
    while (dim > 0 && ++at[dim - 1] == sizes[dim - 1])
      at[--dim] = 0;
    done = dim == 0;
    for (size_t i = 0; i < addresses.size() && !done; ++i)
      addresses[i] += moves[dim - 1][i];
  }

private:
  Sizes sizes, at, addresses;
  /// For each dimension, what a step that starts the later ones afresh adds.
  llvm::SmallVector<Sizes, 4> moves;
  bool done;
};

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_VIEW_H
