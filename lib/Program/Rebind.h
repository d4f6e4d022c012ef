// Changes how a finished kernel is given its arguments. Both changes depend on
// what is known only at a call, and neither touches what the kernel computes.

#ifndef LANEWISE_PROGRAM_REBIND_H
#define LANEWISE_PROGRAM_REBIND_H

#include "lanewise/Program.h"

namespace lanewise {

/// The most bytes in one array: past the binding limit, it needs an address.
int64_t largestArray(const Target &target);

/// Makes each of `bindings` hold the device address of its array.
void passByAddress(Kernel &kernel, std::span<const int64_t> bindings);

/// Does that wherever a constant size exceeds the binding limit, so that any
/// Vulkan program can run the folder.
void passLargeArraysByAddress(Program &program, const Target &target);

/// Push constants are part of a command buffer. This makes them a uniform
/// buffer after the other bindings, which can change between submissions.
void loadScalarsFromBuffer(Kernel &kernel);
/// Whether the push constants' layout is also one of a uniform buffer.
bool canLoadScalarsFromBuffer(const Kernel &kernel);

} // namespace lanewise

#endif // LANEWISE_PROGRAM_REBIND_H
