// Moves elements between layouts. Workgroup memory, in chunks that fit, always
// works; renaming registers and shuffling lanes are used where they do.

#ifndef LANEWISE_VECTORS_EXCHANGE_H
#define LANEWISE_VECTORS_EXCHANGE_H

#include "Vectors/Rearrangement.h"
#include "Vectors/Team.h"

namespace lanewise {

/// One thread's part of a vector.
struct Distributed {
  Layout layout;
  Registers registers;
};

/// The result of `map` in `layout`, from one of `sources` for each of the
/// map's.
Registers rearrange(Site &site, const Rearrangement &map,
                    llvm::ArrayRef<Distributed> sources, const Layout &layout);

/// The workgroup memory that an op can do with, and that it can make use of.
struct ScratchNeed {
  int64_t least = 0, most = 0;
};
/// For `rearrange`, whose sources need no registers here.
ScratchNeed scratchToRearrange(Site &site, const Rearrangement &map,
                               llvm::ArrayRef<Distributed> sources,
                               const Layout &layout);
/// For `gatherPeers` of that many registers, over the thread digits of `among`.
ScratchNeed scratchToGather(const Team &team, const Layout &among,
                            int64_t registers, mlir::Type element);

/// The same registers of the threads that differ from this one in one digit.
struct Peers {
  /// This thread is among them. Combining them in order gives all peers the
  /// same result.
  llvm::SmallVector<Registers> registers;
  /// Whether each one's digit is less than this thread's.
  llvm::SmallVector<Predicate> precedes;
};

/// Cuts a thread digit into those that `gatherPeers` takes, lowest first.
llvm::SmallVector<Digit> peerDigits(const Team &team, Digit digit);
Peers gatherPeers(Site &site, const Registers &registers, const Digit &digit);

} // namespace lanewise

#endif // LANEWISE_VECTORS_EXCHANGE_H
