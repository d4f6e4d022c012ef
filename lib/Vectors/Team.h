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
  /// The cooperative matrices that may be used.
  llvm::ArrayRef<MatrixShape> matrices;
  bool cheapUniformLoads = false;

  /// Workgroup memory that is free for passing values between threads. It holds
  /// at least 8 bytes a thread.
  int64_t exchangeBytes = 0;
  /// Made and grown on demand.
  mlir::Value exchange;
};

/// The tools to lower one op, just before that op.
struct Site {
  Site(mlir::Operation *before, mlir::Location loc, Team &team,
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

  /// Memory that the whole team sees. Each call may reuse the last one's.
  mlir::Value exchangeArea(llvm::ArrayRef<int64_t> shape, mlir::Type element);
  void barrier();
  mlir::Value zero(mlir::Type type);

  mlir::OpBuilder builder;
  mlir::Location loc;
  IndexBuilder index;
  Packer packer;
  Team &team;
};

} // namespace lanewise

#endif // LANEWISE_VECTORS_TEAM_H
