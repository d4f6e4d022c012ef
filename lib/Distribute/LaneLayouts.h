// The layouts over lanes that suit memory: whole sectors of a buffer, and
// different banks of workgroup memory.

#ifndef LANEWISE_DISTRIBUTE_LANELAYOUTS_H
#define LANEWISE_DISTRIBUTE_LANELAYOUTS_H

#include "Dialect/Dialect.h"
#include "Vectors/Layouts.h"
#include "Vectors/Reduction.h"
#include "Vectors/Team.h"

namespace lanewise {

class LaneLayouts {
public:
  LaneLayouts(mlir::Region &region, const Team &team);

  /// For a vector that is loaded or stored.
  Layout natural(mlir::Value value) const;
  /// For a copy into workgroup memory.
  Layout staging(StageOp op) const;
  /// For the iteration space of a contraction.
  Layout contraction(const Reduction &reduction) const;

private:
  /// The widest elements and the shortest run among some accesses to buffers.
  /// Zeros stand for none.
  struct Reach {
    int64_t elementBytes = 0, alignedRun = 0;

    void include(const Reach &other) {
      elementBytes = std::max(elementBytes, other.elementBytes);
      if (other.alignedRun && (!alignedRun || other.alignedRun < alignedRun))
        alignedRun = other.alignedRun;
    }
  };
  /// The reads that a value is computed from.
  struct Reads {
    /// A bit for each dimension along which one of them is contiguous.
    uint64_t contiguous = 0;
    Reach reach;
  };

  void noteReads(mlir::Value result, const Reach &own);
  bool isContiguous(mlir::Value value, int64_t dim) const;
  /// How many neighbours of its last dimension a thread should hold.
  int64_t runOf(mlir::Value value) const;

  const Team &team;
  llvm::DenseMap<mlir::Value, Reads> reads;
  std::map<Shape, Reach> reachOfShape;
  /// The shapes that are read from views of scratch memory, with their strides
  /// in bytes. A thread's neighbours share such loads, which counts for more
  /// than a narrow store.
  std::map<Shape, Shape> windows;
};

} // namespace lanewise

#endif // LANEWISE_DISTRIBUTE_LANELAYOUTS_H
