// Which thread holds which element of a vector, and in which register.
//
// Each dimension, padded, is a list of digits. Every digit belongs to the
// register index or to the thread index, whose low bits are the lane and whose
// high bits are the subgroup. Thread digits are powers of two, register digits
// any size. A row of 90 over 8 threads can be
//
//     [register 3] [thread 8] [register 4]        3 x 8 x 4 = 96 places
//
// so element 41 = 1 * 32 + 2 * 4 + 1 is in thread 2, register 1 * 4 + 1, and
// places 90 to 95 are padding. Threads that differ only in bits that no digit
// uses hold copies. Registers are numbered row-major over the dimensions.

#ifndef LANEWISE_LAYOUT_LAYOUT_H
#define LANEWISE_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <string>

namespace lanewise {

using Shape = llvm::SmallVector<int64_t, 4>;

/// For each dimension of one shape, the dimension of another that it follows,
/// or `noDim` for a unit dimension that follows none.
using DimMap = llvm::SmallVector<int, 4>;
constexpr int noDim = -1;

struct Digit {
  int64_t size = 1;
  /// What one step of this digit adds to the thread index; 0 in a register.
  int64_t threadStride = 0;

  bool inRegister() const { return threadStride == 0; }
  bool operator==(const Digit &) const = default;
};

/// Makes a layout opaque: its "elements" are then cooperative matrices of this
/// shape, each held by a whole subgroup in a way that only the device knows.
struct Fragment {
  enum class Use : uint8_t { Left, Right, Accumulator };
  int64_t rows = 0, columns = 0;
  Use use = Use::Accumulator;
  /// Accumulators are matrices of `i32` or of `f32`, whatever the vector's
  /// type.
  bool holdsIntegers = false;
  /// For each dimension, 0 if it runs down a matrix, 1 if across, or `noDim`.
  /// Along an axis that no dimension has, every element is repeated.
  DimMap axes = {0, 1};

  int64_t extent(int axis) const { return axis == 0 ? rows : columns; }
  /// The dimension along `axis`, or `noDim`.
  int dimAlong(int axis) const;
  bool operator==(const Fragment &) const = default;
};

class Layout {
public:
  struct Dim {
    int64_t size = 1;
    /// Most significant first.
    llvm::SmallVector<Digit, 3> digits;

    int64_t registers() const;
    bool operator==(const Dim &) const = default;
  };
  struct Place {
    /// The first of the threads that hold a copy.
    int64_t thread = 0;
    int64_t reg = 0;
  };

  Layout() = default;
  explicit Layout(llvm::ArrayRef<Dim> dims);
  /// Every thread holds everything.
  static Layout replicated(llvm::ArrayRef<int64_t> shape);

  llvm::ArrayRef<Dim> dims() const { return dimensions; }
  Shape shape() const;
  /// The shape of what one thread holds.
  Shape localShape() const;
  int64_t numRegisters() const;
  /// The bits of the thread index that some digit uses.
  int64_t threadMask() const;

  /// An element's coordinates are the sum of these two.
  Shape registerOffset(int64_t reg) const;
  Shape threadOffset(int64_t thread) const;
  Place locate(llvm::ArrayRef<int64_t> coords) const;

  /// The layout of a vector whose dimensions follow ours by `map`.
  Layout project(llvm::ArrayRef<int> map) const;
  /// For each of our registers, the one of `project(map)` that it goes with.
  llvm::SmallVector<int64_t> projectRegisters(llvm::ArrayRef<int> map) const;
  /// The same places under another shape, if the digits can be regrouped.
  std::optional<Layout> reshape(llvm::ArrayRef<int64_t> shape) const;

  /// The same with bit `i` of the thread index moved to bit `places[i]`.
  Layout renumberThreads(llvm::ArrayRef<unsigned> places) const;

  /// For the row above, `90 = 3 * 8@1 * 4`: a thread digit has its stride after
  /// an `@`. Commas part dimensions, and a fragment follows a semicolon.
  std::string text() const;
  static std::optional<Layout> parse(llvm::StringRef text);

  bool operator==(const Layout &) const = default;
  // NOLINTNEXTLINE(readability-identifier-naming): LLVM looks for this name.
  friend llvm::hash_code hash_value(const Layout &layout) {
    return layout.hash();
  }

  std::optional<Fragment> fragment;

private:
  llvm::hash_code hash() const;

  llvm::SmallVector<Dim, 3> dimensions;
};

/// Builds a layout by handing out the bits of the thread index, lowest first.
class LayoutBuilder {
public:
  /// A thread holds `runs[d]` neighbours along dimension `d`.
  LayoutBuilder(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> runs,
                int64_t firstThreadStride = 1);

  /// Whether one more bit would leave each thread less of `dim`.
  bool canSplit(unsigned dim) const { return repeats(dim) > 1; }
  /// What a thread would hold after one more bit went to `dim`.
  Shape localShapeAfterSplit(unsigned dim) const;
  void split(unsigned dim);
  int64_t threadsAlong(unsigned dim) const { return threads[dim]; }
  /// The weight of the next bit.
  int64_t threadsUsed() const { return nextStride; }
  Layout build() const;

private:
  int64_t repeats(unsigned dim, int64_t moreThreads = 1) const;

  Shape shape, runs, threads;
  llvm::SmallVector<llvm::SmallVector<Digit, 3>, 4> digits;
  int64_t nextStride;
};

/// Spreads a grid of `rows x columns` matrices over subgroups, in shares as
/// square as they come, or if `byRows` in whole rows as far as possible.
Layout matrixGrid(int64_t rows, int64_t columns, const Fragment &fragment,
                  int64_t lanes, int64_t threads, bool byRows);

/// The elements in a row of a tile in workgroup memory. It takes an odd number
/// of 16-byte words, so that eight neighbouring rows start in different banks.
inline int64_t paddedRowLength(int64_t columns, int64_t elementBytes) {
  constexpr int64_t word = 16;
  return (((columns * elementBytes + word - 1) / word) | 1) * word /
         elementBytes;
}

/// The layout that suits row-major memory: runs of `run` elements, with up to
/// `lanes` neighbouring threads on neighbouring runs, and little padding. A
/// thread also holds four neighbours along `across`, which suits a transpose.
Layout blockedLayout(llvm::ArrayRef<int64_t> shape, int64_t run, int64_t lanes,
                     int64_t threads, int across = noDim);

} // namespace lanewise

#endif // LANEWISE_LAYOUT_LAYOUT_H
