// The compiler as a library. Nothing here throws, and no LLVM type shows.

#ifndef LANEWISE_COMPILER_H
#define LANEWISE_COMPILER_H

#include "lanewise/Donation.h"
#include "lanewise/Program.h"
#include "lanewise/Progress.h"
#include "lanewise/Target.h"
#include "lanewise/Weights.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lanewise {

/// MLIR text or bytecode, and the name that messages give it.
struct Source {
  std::string name;
  std::string contents;
};

struct CompileOptions {
  Target target;
  /// Empty for `main`, else the only public function.
  std::string entry;
  /// `KEY=VALUE,...`, as in docs/schedules.md.
  std::string schedule;
  int64_t vscale = 1;
  bool fastMath = false;
  /// Schedules by the name of their problem. `schedule` overrides them.
  std::map<std::string, std::string> tuned;
  /// Whether a call fails for dynamic sizes that disagree, and for an index
  /// from data or an argument that is out of range.
  bool checks = true;
  /// Computes `f64` in `f32`. Arguments and results stay `f64`.
  bool f64AsF32 = false;

  /// A device that is to run `target`'s tiles, layouts and barriers.
  std::optional<Target> emulateOn;
  /// May be empty.
  Progress progress;

  /// Functions to compile besides `entry`. They all share globals.
  std::vector<std::string> moreEntries;
  std::vector<Donation> donations;
  /// For globals and resources that have no value.
  Weights weights;
  /// Leaves those for `fillWeights`, so that a saved program holds none.
  bool externalWeights = false;
};

/// A value, or the located messages that say why there is none.
template <typename T>
struct Compiled {
  std::optional<T> value;
  std::string diagnostics;
};

Compiled<Program> compile(const Source &source, const CompileOptions &options);

/// The IR of `entry` as it stands after `stage`, as text. After `plan` that is
/// the manifest.
Compiled<std::string> compileTo(const Source &source,
                                const CompileOptions &options,
                                const std::string &stage);

/// The stages, in order.
std::vector<std::string> stageNames();

} // namespace lanewise

#endif // LANEWISE_COMPILER_H
