#include "Runtime/LoadedProgram.h"

#include <utility>

using namespace lanewise;

LoadedProgram::LoadedProgram(std::shared_ptr<Memory> deviceMemory,
                             Program compiled)
    : memory(std::move(deviceMemory)), context(*memory->context),
      program(std::move(compiled)), constants(program.buffers.size()),
      cache(context, program), pipelines(program.kernels.size()) {
  checkCanRun(program, context.info());
  for (int64_t i = 0; i < std::ssize(constants); ++i) {
    const Buffer &buffer = program.buffers[i];
    if (buffer.kind != Buffer::Kind::Constant)
      continue;
    constants[i] = about(i, [&] { return memory->allocate(buffer.dataBytes); });
    memory->upload(
        *constants[i],
        std::span(program.data).subspan(buffer.dataOffset, buffer.dataBytes));
  }
}

const Pipeline &LoadedProgram::pipeline(int64_t kernel) {
  if (!pipelines[kernel]) {
    pipelines[kernel] = std::make_unique<Pipeline>(
        context, program.kernels[kernel], cache.handle());
    hasNewPipelines = true;
  }
  return *pipelines[kernel];
}

void LoadedProgram::savePipelines() {
  if (std::exchange(hasNewPipelines, false))
    cache.save();
}

std::string LoadedProgram::nameOfBuffer(int64_t buffer) const {
  for (size_t i = 0; i < program.arguments.size(); ++i)
    if (program.arguments[i].buffer == buffer)
      return "argument " + std::to_string(i);
  for (size_t i = 0; i < program.results.size(); ++i)
    if (program.results[i].buffer == buffer ||
        std::cmp_equal(constants.size() + i, buffer))
      return "result " + std::to_string(i);
  bool constant = program.buffers[buffer].kind == Buffer::Kind::Constant;
  return (constant ? "the constants in buffer " : "the temporary in buffer ") +
         std::to_string(buffer);
}
