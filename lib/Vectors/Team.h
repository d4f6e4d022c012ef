// The threads that share the vectors of a program: a workgroup for a tile
// program, one thread for a thread program.

#ifndef LANEWISE_VECTORS_TEAM_H
#define LANEWISE_VECTORS_TEAM_H

#include "Analysis/Index.h"
#include "Layout/Layout.h"
#include "Vectors/Registers.h"
#include "lanewise/Target.h"

namespace lanewise {

struct Team {
  /// A power of two.
  int64_t threads = 1;
  /// The lanes that can shuffle among themselves.
  int64_t lanes = 1;
  /// `subgroup * lanes + lane`.
  Index thread;
  /// A team of one has the default target, which changes nothing for it.
  Target target;
};

/// The tools to lower one op, just before that op.
struct Site {
  Site(mlir::Operation *before, mlir::Location loc, const Team &team,
       FactCache &facts)
      : builder(before), loc(loc), index(builder, loc, facts),
        packer(builder, loc), team(team) {}
  Site(const Site &) = delete;

  /// This thread's value of a thread digit.
  Index digit(const Digit &digit);
  /// The coordinates of each of this thread's registers.
  llvm::SmallVector<Indices> coordinates(const Layout &layout);
  /// False for padding.
  Predicate isInside(const Layout &layout, llvm::ArrayRef<Index> coords);
  /// True in one of the threads that agree in the bits of `threadMask`.
  Predicate isFirstCopy(int64_t threadMask);

  /// A view of `scratch`, or private memory for a team of one.
  mlir::Value exchangeArea(llvm::ArrayRef<int64_t> shape, mlir::Type element);
  int64_t scratchBytes() const;
  void barrier();
  /// Before writing `scratch`, waits for those who may still read it.
  void reclaimScratch();
  mlir::Value zero(mlir::Type type);

  mlir::OpBuilder builder;
  mlir::Location loc;
  IndexBuilder index;
  Packer packer;
  const Team &team;
  /// The bytes that `lanewise.exchange` lends to the op.
  mlir::Value scratch;
  bool scratchIsInUse = false;
};

} // namespace lanewise

#endif // LANEWISE_VECTORS_TEAM_H
