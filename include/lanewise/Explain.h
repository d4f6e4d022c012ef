// What the compiler decided for each kernel, and why (docs/commands.md).
// Nothing here throws, and no LLVM type shows.

#ifndef LANEWISE_EXPLAIN_H
#define LANEWISE_EXPLAIN_H

#include "lanewise/Compiler.h"

namespace lanewise {

/// `line` is 0 if the place is not known.
struct SourcePlace {
  std::string file;
  int64_t line = 0;
  /// The name in the op's location, such as a PyTorch module's. May be empty.
  std::string layer;

  bool operator==(const SourcePlace &) const = default;
};

/// Which thread holds each element of one vector of a tile program.
struct VectorLayout {
  SourcePlace place;
  std::string op, type;
  /// For each dimension, what each coordinate adds to the number of the first
  /// thread that holds the element, and to its register.
  std::vector<std::vector<int64_t>> threads, registers;
  /// How many threads hold each element.
  int64_t copies = 1;
  /// Unless empty, the "elements" are cooperative matrices of this shape.
  std::vector<int64_t> matrix;

  bool operator==(const VectorLayout &) const = default;
};

/// The instructions of a kernel that do the same to one memory.
struct MemoryUse {
  std::string memory;
  /// `load`, `store`, `atomic`, `matrix load` or `matrix store`.
  std::string kind;
  /// For each width in bits, the number of instructions.
  std::map<int64_t, int64_t> widths;
};

struct StageListing {
  std::string stage, text;
  /// For each line of `text`, the line of the source that it came from, or 0.
  std::vector<int64_t> sourceLines;
};

struct KernelReport {
  SourcePlace place;
  std::vector<std::string> ops;
  /// Its kind, sizes and types. Empty for tile and thread programs.
  std::string problem;
  /// Its name in a tuning file: `problem`, and a digest of all else about it.
  std::string key;
  /// `KEY=VALUE,...`. Empty for a thread program.
  std::string schedule;
  /// Other schedules that are worth trying.
  std::vector<std::string> candidates;
  /// The places in the program that launch it.
  int64_t launches = 1;
  /// The layer of each of those places, which may be empty.
  std::vector<std::string> layers;
  /// For each binding, the bytes of its array; -1 where the arguments decide.
  std::vector<int64_t> arrayBytes;
  /// The workgroups along each axis; -1 where the arguments decide.
  std::array<int64_t, 3> grid = {1, 1, 1};
  /// Where independent ops share the kernel, the workgroups of each, in order.
  std::vector<int64_t> shares;
  std::vector<MemoryUse> accesses;
  /// Why a fast path was not taken, and what to change.
  std::vector<std::string> notes;
  std::vector<VectorLayout> layouts;
  /// The kernel after each stage that has kernels.
  std::vector<StageListing> listings;
};

struct Explanation {
  Program program;
  /// One for each of the program's kernels.
  std::vector<KernelReport> kernels;
  /// The whole module after each stage that comes before there are kernels.
  std::vector<StageListing> listings;
};

/// Compiles as `compile` does. Listings are left out unless `withListings`.
Compiled<Explanation> explain(const Source &source,
                              const CompileOptions &options, bool withListings);

} // namespace lanewise

#endif // LANEWISE_EXPLAIN_H
