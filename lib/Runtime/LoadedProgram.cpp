#include "Runtime/LoadedProgram.h"

#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Weights.h"

using namespace lanewise;

static std::shared_ptr<const Program> runnable(Program program,
                                               const Context &context) {
  refuseAfterFork();
  checkCanRun(program, context.info());
  fillWeights(program, {});
  return std::make_shared<const Program>(std::move(program));
}

LoadedProgram::LoadedProgram(std::shared_ptr<Memory> deviceMemory,
                             Program compiled)
    : memory(std::move(deviceMemory)), context(*memory->context),
      program(runnable(std::move(compiled), context)),
      pipelines(context, *program) {
  for (const Global &global : program->globals) {
    try {
      globals.push_back(memory->allocate(global.bytes));
      initialize(globals.size() - 1);
    } catch (const Error &error) {
      error.rethrowAbout(global.name.empty()
                             ? "a constant"
                             : "'" + excerpt(global.name, 200) + "'");
    }
  }
}

void LoadedProgram::initialize(size_t global) {
  const Global &described = program->globals[global];
  if (described.start != Global::Start::Data)
    return memory->clear(globals[global]);
  memory->upload(globals[global], 0, described.data.view());
  described.data.evict();
}

void LoadedProgram::reset() {
  for (size_t i = 0; i < globals.size(); ++i)
    if (program->globals[i].isMutable)
      initialize(i);
  memory->outcomes.assign(stateOrigin, {});
}
