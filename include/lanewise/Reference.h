// A second opinion on a program's answers: stock MLIR on the CPU, which shares
// no lowering with the compiler (docs/checking.md). Nothing here throws.

#ifndef LANEWISE_REFERENCE_H
#define LANEWISE_REFERENCE_H

#include "lanewise/Array.h"
#include "lanewise/Compiler.h"

#include <cstdint>
#include <string>
#include <vector>

namespace lanewise {

struct ReferenceOptions {
  /// Empty for `main`, else the only public function.
  std::string entry;
  int64_t vscale = 1;
  /// The lanes that a thread program's subgroup ops span.
  int64_t subgroupSize = 1;
  /// For small programs that are known to stay in range: starts sooner, as
  /// accesses are not checked and machine code is not optimized.
  bool quick = false;
};

/// What the call should leave behind, or why there is no reference. `inputs`
/// has one array for each argument, of its shape and element type.
Compiled<Outputs> runReference(const Source &source,
                               const ReferenceOptions &options,
                               const std::vector<Array> &inputs);

struct Verdict {
  enum class Kind : uint8_t { Agrees, Differs, NoReference };
  Kind kind = Kind::Agrees;
  /// Names the first element that differs or the first access out of range, or
  /// says why there is no reference.
  std::string message;
};

/// Compares `actual` with the reference. Integers must be equal. Floats may
/// differ by the program's own rounding error, which is measured if need be.
Verdict checkOutputs(const Source &source, const ReferenceOptions &options,
                     const std::vector<Array> &inputs, const Outputs &actual);

} // namespace lanewise

#endif // LANEWISE_REFERENCE_H
