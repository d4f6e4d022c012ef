// One run of a program on the CPU, from its source to its outputs.

#ifndef LANEWISE_REFERENCE_EVALUATE_H
#define LANEWISE_REFERENCE_EVALUATE_H

#include "lanewise/Reference.h"

namespace lanewise::reference {

enum class Precision : uint8_t {
  AsWritten,
  /// Every float is an `f64`, those of the outputs too.
  Double,
};

struct Evaluation : Compiled<Outputs> {
  /// Whether the diagnostics tell of an access out of range.
  bool outOfRange = false;
};

Evaluation evaluate(const Source &source, const ReferenceOptions &options,
                    const std::vector<Array> &inputs, Precision precision);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_EVALUATE_H
