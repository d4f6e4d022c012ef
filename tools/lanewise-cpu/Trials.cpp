#include "Trials.h"

#include "Simulator/Simulator.h"
#include "Support/Json.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Reference.h"
#include "lanewise/Runtime.h"
#include "lanewise/Values.h"

#include <nlohmann/json.hpp>

#include <sys/time.h>

#include <cstdio>
#include <iostream>

namespace lanewise::cpu {
namespace {

/// The validation layer prints here too, so replies have a mark.
void reply(const Json &message) {
  std::fflush(stdout);
  std::cout << "\n@"
            << message.dump(-1, ' ', false, Json::error_handler_t::replace)
            << '\n'
            << std::flush;
}

/// Tells whom to blame for an error or a crash from now on.
void enter(const char *phase) { reply({{"phase", phase}}); }

/// SIGPROF then ends the process. Wall time would run out on a busy machine.
void limitProcessorTime(int64_t seconds) {
  itimerval timer{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

template <typename T>
T valueOf(Compiled<T> compiled) {
  if (!compiled.value)
    throw Error(compiled.diagnostics);
  return std::move(*compiled.value);
}

class Trials {
public:
  /// Throws if the program is refused, or fails, or gives a wrong answer.
  void run(const Json &request);

private:
  Program programFor(const Json &request, const Source &source);

  std::optional<Device> device;
};

Program Trials::programFor(const Json &request, const Source &source) {
  if (request.contains("load"))
    return loadProgram(request["load"].get<std::string>());
  std::string target = request["target"];
  CompileOptions options{.target = target == "native" ? device->info().target
                                                      : loadTarget(target),
                         .schedule = request["schedule"]};
  if (device)
    options.target.adoptFaultsOf(device->info().target);
  Program program = valueOf(compile(source, options));
  if (request.contains("save"))
    saveProgram(program, request["save"].get<std::string>());
  return program;
}

void Trials::run(const Json &request) {
  limitProcessorTime(request["seconds"]);
  Source source{"program.mlir", request["source"]};
  enter("invalid program");
  Reference reference =
      valueOf(Reference::load(source, {.subgroupSize = request["lanes"]}));
  if (request["on_device"] && !device) {
    enter("device");
    device.emplace(DeviceOptions{.cacheFolder = ""});
  }
  enter("compiler");
  Program program = programFor(request, source);
  std::optional<Executable> executable;
  for (const Json &texts : request["calls"]) {
    enter("signature");
    std::vector<Array> inputs =
        parseArguments(program, texts.get<std::vector<std::string>>());
    enter(device ? "device" : "simulator");
    if (device && !executable)
      executable.emplace(*device, program);
    Outputs outputs =
        device ? executable->run(inputs) : simulate(program, inputs);
    // The simulator keeps nothing from call to call.
    if (!device)
      reference.reset();
    enter("reference");
    Verdict verdict = reference.check(inputs, outputs, request["tolerances"]);
    if (verdict.kind == Verdict::Kind::Agrees)
      continue;
    enter(verdict.kind == Verdict::Kind::Differs ? "wrong value"
                                                 : "no reference");
    throw Error(verdict.message);
  }
}

} // namespace

void serveTrials() {
  Trials trials;
  for (std::string line; std::getline(std::cin, line);) {
    try {
      trials.run(Json::parse(line));
      reply({{"error", nullptr}});
    } catch (const Error &error) {
      reply({{"error", error.what()}});
    }
  }
}

} // namespace lanewise::cpu
