// What every stage is told.

#ifndef LANEWISE_SCHEDULE_OPTIONS_H
#define LANEWISE_SCHEDULE_OPTIONS_H

#include "Schedule/Schedule.h"
#include "lanewise/Compiler.h"

#include "mlir/IR/BuiltinOps.h"

namespace lanewise {

/// Is shown the module after each stage, and after each step of `tile` and
/// `distribute`.
using Observer = std::function<void(llvm::StringRef, mlir::ModuleOp)>;

/// The fields are those of `CompileOptions`.
struct Options {
  Target target;
  std::string entry;
  ScheduleOverrides schedule;
  int64_t vscale = 1;
  bool fastMath = false;
  std::map<std::string, std::string> tuned;
  bool checks = true;
  bool f64AsF32 = false;
  std::vector<Donation> donations;
  Weights weights;
  bool externalWeights = false;
  /// When emulating, what both `target` and the device can do.
  std::optional<Target> standIn;
  /// Never empty.
  Progress progress = [](const std::string &, int64_t, int64_t) {};
  Observer observe = [](llvm::StringRef, mlir::ModuleOp) {};

  /// What the kernels are finally written for.
  const Target &machine() const { return standIn ? *standIn : target; }
};

} // namespace lanewise

#endif // LANEWISE_SCHEDULE_OPTIONS_H
