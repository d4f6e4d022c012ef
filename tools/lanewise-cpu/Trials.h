// The fuzzer's worker: compiles, runs and checks one program after another, so
// that none pays for starting a process or opening a device.

#ifndef LANEWISE_CPU_TRIALS_H
#define LANEWISE_CPU_TRIALS_H

namespace lanewise::cpu {

/// Answers the requests on standard input, one JSON object a line, until it
/// ends. test/execution/fuzz/worker.py is the other side.
void serveTrials();

} // namespace lanewise::cpu

#endif // LANEWISE_CPU_TRIALS_H
