// The compiler's C API (docs/embedding.md), in libLanewiseCompiler.so, which
// carries its own MLIR and exports none of it.

#ifndef LANEWISE_C_COMPILER_H
#define LANEWISE_C_COMPILER_H

#include "lanewise-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/// The flags of `lanewise compile`. Null and 0 choose the defaults.
typedef struct LanewiseCompileOptions {
  /// What messages call the source.
  const char *name;
  /// A profile's name or file. By default "native", which asks `device`.
  const char *target;
  /// By default the best device.
  const LanewiseDevice *device;
  const char *entry;
  const char *schedule;
  /// A file that `lanewise tune` wrote.
  const char *tuning;
  int64_t vscale;
  bool fastMath;
  bool noChecks;
  bool f64AsF32;
  /// Functions to compile besides `entry`, with commas between them.
  const char *moreEntries;
  /// Arguments, each like "0" or "decode:0", with commas between them.
  const char *donate;
  /// A safetensors file.
  const char *weights;
  bool externalWeights;
} LanewiseCompileOptions;

/// `source` is MLIR text or bytecode, and `options` may be null. After a
/// refusal, `lanewiseLastError` has the located messages.
LanewiseProgram *lanewiseCompile(const void *source, size_t bytes,
                                 const LanewiseCompileOptions *options);

#ifdef __cplusplus
}
#endif

#endif // LANEWISE_C_COMPILER_H
