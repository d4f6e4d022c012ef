// The runtime's C API (docs/embedding.md), in libLanewiseRuntime.so.
//
// A function that fails returns null or false, and `lanewiseLastError` says
// why. Handles may be destroyed in any order, and destroying null does nothing.
// Threads may share them.

#ifndef LANEWISE_C_RUNTIME_H
#define LANEWISE_C_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A compiled program, in host memory.
typedef struct LanewiseProgram LanewiseProgram;
typedef struct LanewiseDevice LanewiseDevice;
/// A program on a device. Pipelines, constants and buffers last between calls.
typedef struct LanewiseExecutable LanewiseExecutable;
/// Elements in the caller's memory or on a device, laid out as the buffers of
/// docs/manifest.md.
typedef struct LanewiseArray LanewiseArray;

/// `element` is spelled as in MLIR, like "f32". A scalar has rank 0. A type
/// that a function returns lasts as long as the handle that it came from.
typedef struct LanewiseType {
  const char *element;
  size_t rank;
  const int64_t *shape;
} LanewiseType;

/// The message of this thread's last failure, until its next one.
const char *lanewiseLastError(void);

LanewiseProgram *lanewiseProgramLoad(const char *folder);
bool lanewiseProgramSave(const LanewiseProgram *program, const char *folder);
/// Gives a program that was compiled with external weights those of a
/// safetensors file. No other thread may use the program meanwhile.
bool lanewiseProgramFillWeights(LanewiseProgram *program, const char *file);
/// A copy of the program in which the function `name` comes first. The next
/// three functions and `lanewiseExecutableCreate` are about the first.
LanewiseProgram *lanewiseProgramFunction(const LanewiseProgram *program,
                                         const char *name);
size_t lanewiseProgramArgumentCount(const LanewiseProgram *program);
size_t lanewiseProgramResultCount(const LanewiseProgram *program);
/// A dynamic size is -1. Past the last argument, `element` is null.
LanewiseType lanewiseProgramArgumentType(const LanewiseProgram *program,
                                         size_t position);
void lanewiseProgramDestroy(LanewiseProgram *program);

/// `selector` is an index, a part of a name, or null for the best device.
LanewiseDevice *lanewiseDeviceOpen(const char *selector);
const char *lanewiseDeviceName(const LanewiseDevice *device);
/// Waits for all calls. Fails if one did, unless a download has reported that.
bool lanewiseDeviceSynchronize(const LanewiseDevice *device);
void lanewiseDeviceDestroy(LanewiseDevice *device);

/// Copies nothing, so `elements` must outlast the array.
LanewiseArray *lanewiseArrayWrap(LanewiseType type, void *elements);
/// A copy of a wrapped array, which stays on the device between calls. It
/// does not wait for the device.
LanewiseArray *lanewiseArrayUpload(const LanewiseDevice *device,
                                   const LanewiseArray *array);
/// `bytes` must be the array's size. Waits for the calls that the array depends
/// on, and fails if an assertion in one of their kernels did.
bool lanewiseArrayDownload(const LanewiseDevice *device,
                           const LanewiseArray *array, void *to, size_t bytes);
LanewiseType lanewiseArrayType(const LanewiseArray *array);
void lanewiseArrayDestroy(LanewiseArray *array);

LanewiseExecutable *lanewiseExecutableCreate(const LanewiseDevice *device,
                                             const LanewiseProgram *program);
/// The function `name` of the same program, with the same weights and state.
LanewiseExecutable *
lanewiseExecutableFunction(const LanewiseExecutable *executable,
                           const char *name);
/// Gives the program's mutable globals their initial values again.
bool lanewiseExecutableReset(LanewiseExecutable *executable);
/// Starts the function. Memref arguments change in place. `results` receives
/// new arrays on the device, which the caller destroys. It waits only if a
/// memref is a wrapped array, or if the device was adopted.
bool lanewiseExecutableCall(LanewiseExecutable *executable,
                            LanewiseArray *const *arguments,
                            size_t argumentCount, LanewiseArray **results,
                            size_t resultCount);
void lanewiseExecutableDestroy(LanewiseExecutable *executable);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_RUNTIME_H
