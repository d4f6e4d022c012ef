// Runs kernels that were made for one profile on a device with other subgroups,
// other matrices or less workgroup memory (docs/devices.md).

#ifndef LANEWISE_LEGALIZE_THREADS_EMULATION_H
#define LANEWISE_LEGALIZE_THREADS_EMULATION_H

#include "Analysis/LaunchedKernel.h"
#include "Legalize/Threads/Lanes.h"

namespace lanewise {

/// Cuts the types and buffer limits of `profile` down to the device's, and
/// lends it the device's `f64`. Returns that with the device's threads,
/// subgroups and matrices as well.
Target fitToDevice(Target &profile, const Target &device);

/// Rewrites the ids, shuffles, ballots and matrices of `wanted` subgroups for
/// the `actual` ones. Leaves matrices that the actual ones can hold.
void emulateSubgroups(mlir::gpu::GPUFuncOp kernel, const Geometry &wanted,
                      const Geometry &actual);

/// Makes workgroup barriers of those among a subgroup's lanes, if the subgroups
/// are emulated, or if the kernel has both kinds: lavapipe counts either as the
/// other, and lets subgroups that skip one run ahead.
void widenSubgroupBarriers(mlir::gpu::GPUFuncOp kernel, const Geometry &wanted,
                           const Geometry &actual);

/// Moves the workgroup memory beyond `budget` bytes to a buffer.
mlir::LogicalResult emulateWorkgroupMemory(LaunchedKernel &kernel,
                                           int64_t budget);

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_THREADS_EMULATION_H
