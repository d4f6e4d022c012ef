// Arrays by name, for the globals and resources that a source leaves without a
// value. Throws `Error`.

#ifndef LANEWISE_WEIGHTS_H
#define LANEWISE_WEIGHTS_H

#include "lanewise/Program.h"

#include <map>

namespace lanewise {

struct Weight {
  /// As MLIR spells it.
  std::string element;
  std::vector<int64_t> shape;
  SharedBytes data;
};

using Weights = std::map<std::string, Weight>;

/// Maps a safetensors file, the index of a sharded checkpoint, or a folder that
/// holds either.
Weights loadWeights(const std::filesystem::path &path);

/// Gives a value to each global that waits for a weight.
void fillWeights(Program &program, const Weights &weights);
/// The same for a program that was loaded. It refuses weights that could not
/// replace those which the program holds.
void fillExternalWeights(Program &program, const Weights &weights);

/// As `fillWeights`, for one global and for callers built without exceptions.
/// Returns the error's text, which is empty on success.
std::string tryFillWeight(Global &global, const Weights &weights);

} // namespace lanewise

#endif // LANEWISE_WEIGHTS_H
