// Where a nest's loads and stores go, as functions of its loops.

#ifndef LANEWISE_TILE_ADDRESSES_H
#define LANEWISE_TILE_ADDRESSES_H

#include "Analysis/View.h"
#include "Tile/Nest.h"

namespace lanewise {

/// `offset + sum(strides[loop] * counter)`, in elements.
struct Address {
  Index offset;
  Indices strides;
  /// Whether that is all of it: no division, loaded index or condition.
  bool isLinear = true;
  View view;
};

class Addresses {
public:
  /// Emits before the nest. With `assumeAligned`, what `alignment` asks for is
  /// taken to hold.
  Addresses(IndexBuilder &index, const Nest &nest, bool assumeAligned);

  const Address &of(mlir::Operation *access) const {
    return all.find(access)->second;
  }
  /// The size of a loop, with its alignment if that is assumed.
  mlir::Value sizeOf(unsigned loop) const { return sizes[loop]; }
  /// Whether the sizes and strides that are known only at run time allow
  /// 128-bit accesses.
  Predicate alignment() const { return aligned; }

  /// Whether one counter can stand for `outer` and `inner` in `address`.
  bool continues(const Address &address, unsigned outer, unsigned inner) const;
  /// Whether it can in the whole nest.
  bool canMerge(unsigned outer, unsigned inner) const;
  /// How far apart the steps of a loop are, to order loops by. It is largest
  /// for a loop that does not move the access.
  int64_t distance(mlir::Operation *access, unsigned loop) const;
  bool isOuter(mlir::Operation *access, unsigned a, unsigned b) const {
    return std::pair(distance(access, a), b) >
           std::pair(distance(access, b), a);
  }

private:
  void add(mlir::Operation *access, mlir::Value memref, mlir::ValueRange at);
  Address linearForm(mlir::Value value, unsigned depth);
  Index align(const Index &size, int64_t multiple);
  void findOtherUses();

  IndexBuilder &index;
  const Nest &nest;
  bool assumeAligned;
  llvm::MapVector<mlir::Operation *, Address> all;
  llvm::SmallVector<mlir::Value> sizes;
  Predicate aligned;
  /// The loops whose counters serve for more than linear addresses.
  Counters irregular = 0;
};

} // namespace lanewise

#endif // LANEWISE_TILE_ADDRESSES_H
