// What all calls of a program on a device share: constants and pipelines.

#ifndef LANEWISE_RUNTIME_LOADEDPROGRAM_H
#define LANEWISE_RUNTIME_LOADEDPROGRAM_H

#include "Runtime/Memory.h"
#include "Runtime/Pipeline.h"
#include "Runtime/PipelineCache.h"
#include "lanewise/Error.h"

namespace lanewise {

class LoadedProgram {
public:
  LoadedProgram(std::shared_ptr<Memory> deviceMemory, Program compiled);

  /// Built on first use, as a plan may never reach some kernels.
  const Pipeline &pipeline(int64_t kernel);
  /// Due after a call, so that the next process need not build its pipelines.
  void savePipelines();

  /// Returns `action()`. Its error gets the name that users know `buffer` by.
  template <typename Action>
  auto about(int64_t buffer, Action action) const {
    try {
      return action();
    } catch (const Error &error) {
      throw Error(nameOfBuffer(buffer), ": ", error.what());
    }
  }

  const std::shared_ptr<Memory> memory;
  Context &context;
  const Program program;
  /// For each buffer, its storage if it is a constant.
  std::vector<SharedBuffer> constants;
  /// Held during a call.
  std::mutex lock;

private:
  std::string nameOfBuffer(int64_t buffer) const;

  PipelineCache cache;
  std::vector<std::unique_ptr<Pipeline>> pipelines;
  bool hasNewPipelines = false;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_LOADEDPROGRAM_H
