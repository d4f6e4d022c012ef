// The library's entry points. Floats first get a tolerance of a few roundings.
// If that fails, the call runs again in `f64`, which shows its own rounding
// error: a device that sums in another order may be off by as much. If that
// fails too, it runs with denormals flushed.

#include "lanewise/Reference.h"

#include "Reference/Compare.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/FormatVariadic.h"

using namespace lanewise::reference;

namespace lanewise {

/// A tensor is copied before it is written, but a memref is not.
static Globals copyOf(const Globals &globals) {
  Globals copy = globals;
  for (auto &[global, view] : copy)
    if (auto memref = llvm::dyn_cast<mlir::memref::GlobalOp>(global);
        memref && !memref.getConstant() && view.storage)
      view.storage = std::make_shared<Storage>(*view.storage);
  return copy;
}

/// For outputs in which nothing differs.
static Verdict agreement(const std::vector<Answer> &answers) {
  int64_t all = 0, open = 0;
  for (const Answer &answer : answers)
    for (int64_t i = 0, cells = answer.cells.cells(); i < cells; ++i, ++all)
      open += !answer.cells.get(i).defined;
  if (open == 0)
    return {};
  return {open == all ? Verdict::Kind::NoReference : Verdict::Kind::Agrees,
          llvm::formatv("{0} of {1} elements were not compared, since they "
                        "come from poison or uninitialized memory",
                        open, all)};
}

Reference::Reference(std::unique_ptr<Interpreter> interpreter)
    : interpreter(std::move(interpreter)) {}
Reference::Reference(Reference &&) noexcept = default;
Reference &Reference::operator=(Reference &&) noexcept = default;
Reference::~Reference() = default;

Compiled<Reference> Reference::load(const Source &source,
                                    const ReferenceOptions &options) {
  auto loaded = Interpreter::load(source, options);
  if (!loaded.value)
    return {.diagnostics = loaded.diagnostics};
  return {Reference(std::move(*loaded.value))};
}

std::string Reference::select(const std::string &entry) {
  return interpreter->select(entry);
}

Program Reference::signature() const { return interpreter->signature(); }

void Reference::reset() { interpreter->globals.clear(); }

Compiled<Outputs> Reference::run(const std::vector<Array> &inputs) {
  return interpreter->asOutputs(
      interpreter->call(inputs, Precision::AsWritten, interpreter->globals));
}

Verdict Reference::check(const std::vector<Array> &inputs,
                         const Outputs &actual,
                         const std::map<std::string, double> &tolerances) {
  using Kind = Verdict::Kind;
  Globals before = copyOf(interpreter->globals);
  Outcome outcome =
      interpreter->call(inputs, Precision::AsWritten, interpreter->globals);
  if (outcome.failure)
    return {outcome.failure->isProgramsFault ? Kind::Differs
                                             : Kind::NoReference,
            outcome.failure->message};
  Expectation expected{outcome.answers, tolerances};
  std::string mismatch = firstMismatch(actual, expected);
  auto tryAgain = [&](Precision precision,
                      const std::vector<Answer> *&answers) {
    if (mismatch.empty())
      return std::unique_ptr<Outcome>();
    Globals state = copyOf(before);
    auto other =
        std::make_unique<Outcome>(interpreter->call(inputs, precision, state));
    answers = other->failure ? nullptr : &other->answers;
    expected.inputScale = magnitudeOf(inputs);
    mismatch = firstMismatch(actual, expected);
    return other;
  };
  auto precise = tryAgain(Precision::Double, expected.precise);
  auto flushed = tryAgain(Precision::Flushed, expected.flushed);
  if (!mismatch.empty() && interpreter->wasStopped())
    return {Kind::NoReference, "interrupted"};
  if (mismatch.empty())
    return agreement(outcome.answers);
  if (!outcome.caveat.empty())
    return {Kind::NoReference, outcome.caveat};
  return {Kind::Differs, mismatch};
}

Compiled<Outputs> runReference(const Source &source,
                               const ReferenceOptions &options,
                               const std::vector<Array> &inputs) {
  Compiled<Reference> program = Reference::load(source, options);
  if (!program.value)
    return {.diagnostics = program.diagnostics};
  return program.value->run(inputs);
}

Verdict checkOutputs(const Source &source, const ReferenceOptions &options,
                     const std::vector<Array> &inputs, const Outputs &actual) {
  Compiled<Reference> program = Reference::load(source, options);
  if (!program.value)
    return {Verdict::Kind::NoReference, program.diagnostics};
  return program.value->check(inputs, actual);
}

} // namespace lanewise
