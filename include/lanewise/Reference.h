// A second opinion on a program's answers: an interpreter of the program as
// parsed, which shares no pass, pattern or folder with the compiler
// (docs/checking.md). Nothing here throws.

#ifndef LANEWISE_REFERENCE_H
#define LANEWISE_REFERENCE_H

#include "lanewise/Array.h"
#include "lanewise/Compiler.h"

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace lanewise {

struct ReferenceOptions {
  /// Empty for `main`, else the only public function.
  std::string entry;
  int64_t vscale = 1;
  /// The lanes that a thread program's subgroup ops span.
  int64_t subgroupSize = 1;
  /// Told of each op at the top of the function. May be empty.
  Progress progress;
  /// A request ends the run within some milliseconds, without a reference.
  std::stop_token stop;
  /// For globals and resources that have no value.
  Weights weights;
};

/// What the call should leave behind, or why there is no reference. `inputs`
/// has one array for each argument, of its shape and element type. Elements
/// that MLIR leaves undefined are 0.
Compiled<Outputs> runReference(const Source &source,
                               const ReferenceOptions &options,
                               const std::vector<Array> &inputs);

struct Verdict {
  enum class Kind : uint8_t { Agrees, Differs, NoReference };
  Kind kind = Kind::Agrees;
  /// Names the first element that differs or the program's first fault, or says
  /// why there is no reference. If the outputs agree, it counts the undefined
  /// elements, or is empty.
  std::string message;
};

/// Compares `actual` with the reference. Integers must be equal. Floats may
/// differ by the program's own rounding error, which is measured if need be.
Verdict checkOutputs(const Source &source, const ReferenceOptions &options,
                     const std::vector<Array> &inputs, const Outputs &actual);

namespace reference {
class Interpreter;
} // namespace reference

/// A program for several calls, which keeps its globals from one to the next.
class Reference {
public:
  static Compiled<Reference> load(const Source &source,
                                  const ReferenceOptions &options);
  Reference(Reference &&) noexcept;
  Reference &operator=(Reference &&) noexcept;
  ~Reference();

  /// Makes later calls go to another function. Gives why not, or else nothing.
  std::string select(const std::string &entry);
  /// The function's name and arguments, as `parseArguments` needs them.
  Program signature() const;
  /// Gives the globals their initial values again.
  void reset();

  /// One call each, as by `runReference` and `checkOutputs`. An output that
  /// `tolerances` names, such as `result0`, may be off by that much in place of
  /// the usual.
  Compiled<Outputs> run(const std::vector<Array> &inputs);
  Verdict check(const std::vector<Array> &inputs, const Outputs &actual,
                const std::map<std::string, double> &tolerances = {});

private:
  explicit Reference(std::unique_ptr<reference::Interpreter> interpreter);

  std::unique_ptr<reference::Interpreter> interpreter;
};

} // namespace lanewise

#endif // LANEWISE_REFERENCE_H
