// What a program's kernels would ask of a GPU, counted without one
// (docs/meter.md). It runs a few steps of one workgroup of each kernel, on
// buffers of zeros that take no memory, so the size of the problem does not
// matter.

#ifndef LANEWISE_SIMULATOR_METER_H
#define LANEWISE_SIMULATOR_METER_H

#include "lanewise/Array.h"
#include "lanewise/Program.h"

#include <optional>
#include <span>

namespace lanewise::cpu {

/// What one workgroup does.
struct Counts {
  /// Summed over its subgroups. An instruction counts once for each element
  /// that it computes, and a load or a store once.
  double instructions = 0;
  /// The scalar multiply-adds of its cooperative matrices.
  double matrixMultiplyAdds = 0;
  /// The float arithmetic and packed dot products of its lanes. A multiply-add
  /// counts twice.
  double laneFlops = 0;
  double barriers = 0;
  /// The 32-byte sectors of buffers that its instructions touch, and how many
  /// the bytes that they ask for would fill.
  double sectorsFetched = 0, sectorsUsed = 0;
  /// The passes of 128 bytes through workgroup memory, and how many of them
  /// only repeat because lanes meet in a bank.
  double bankPasses = 0, bankConflicts = 0;

  void add(const Counts &other, double times);
};

struct Reading {
  int64_t dispatches = 0;
  /// Of the first dispatch, as all below.
  int64_t workgroups = 0;
  /// Of the main loop, which is the outermost loop with the most instructions.
  /// 0 without a loop.
  int64_t steps = 0;
  /// In one of those steps, and outside that loop.
  Counts step, rest;
  /// The lanes that each of its instructions occupies.
  int64_t lanes = 1;
  /// For each binding, the bytes that the workgroup asks for, and those that
  /// its buffer holds.
  std::vector<double> askedBytes, bufferBytes;
};

struct MeteredDispatch {
  int64_t kernel = 0, workgroups = 0;
};

struct Metering {
  /// One for each kernel, and none for a kernel that the call does not reach.
  std::vector<std::optional<Reading>> readings;
  /// In the order of the call.
  std::vector<MeteredDispatch> dispatches;
  /// Why the call was not followed to its end, or empty.
  std::string stoppedBy;
};

/// What a size or a scalar argument that is only known at run time is taken
/// for.
constexpr int64_t meteredSize = 2048, meteredScalar = 1;

/// Only the shapes and the scalars of `arguments` matter. If there are none,
/// the values above stand in. A kernel with `shares` runs that many workgroups
/// of one op after another, and its reading is their mean.
Metering meter(const Program &program, std::span<const Array> arguments = {},
               std::span<const std::vector<int64_t>> shares = {});

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_METER_H
