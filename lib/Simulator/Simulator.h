// Runs a compiled program for any profile by interpreting its SPIR-V, and is
// stricter than a device: what Vulkan leaves undefined is garbage or an error.

#ifndef LANEWISE_SIMULATOR_SIMULATOR_H
#define LANEWISE_SIMULATOR_SIMULATOR_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"

#include <span>

namespace lanewise::cpu {

/// Throws for a race, an access out of bounds, or a barrier that some threads
/// miss. The kernels must be valid SPIR-V.
Outputs simulate(const Program &program, std::span<const Array> arguments);

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_SIMULATOR_H
