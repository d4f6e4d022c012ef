// Compares a device's outputs with the reference's (docs/checking.md).

#ifndef LANEWISE_REFERENCE_COMPARE_H
#define LANEWISE_REFERENCE_COMPARE_H

#include "Reference/Interpreter.h"

namespace lanewise::reference {

struct Expectation {
  const std::vector<Answer> &answers;
  /// By name, for those that do not get the usual ones.
  const std::map<std::string, double> &tolerances;
  /// The same in `f64`, which shows how far the program's own rounding takes it
  /// from the true answer. Null until that has been computed.
  const std::vector<Answer> *precise = nullptr;
  /// The same with denormals flushed, or null.
  const std::vector<Answer> *flushed = nullptr;
  /// What `magnitudeOf` gives for the inputs.
  double inputScale = 0;
};

/// Empty if the outputs agree.
std::string firstMismatch(const Outputs &actual, const Expectation &expected);

/// That of a large float among `inputs`.
double magnitudeOf(const std::vector<Array> &inputs);

} // namespace lanewise::reference

#endif // LANEWISE_REFERENCE_COMPARE_H
