// The compiler as a library. Nothing here throws, and no LLVM type shows.

#ifndef LANEWISE_COMPILER_H
#define LANEWISE_COMPILER_H

#include "lanewise/Program.h"
#include "lanewise/Target.h"

#include <functional>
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

/// Told that `stage` has finished `done` of its `total` parts.
using Progress =
    std::function<void(const std::string &stage, int64_t done, int64_t total)>;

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
};

/// A value, or the located messages that say why there is none.
template <typename T>
struct Compiled {
  std::optional<T> value;
  std::string diagnostics;
};

Compiled<Program> compile(const Source &source, const CompileOptions &options);

/// The IR as it stands after `stage`, as text.
Compiled<std::string> compileTo(const Source &source,
                                const CompileOptions &options,
                                const std::string &stage);

/// The stages, in order.
std::vector<std::string> stageNames();

} // namespace lanewise

#endif // LANEWISE_COMPILER_H
