#include "Source.h"

#include "Faults.h"
#include "Support/Files.h"
#include "Support/ProgressLine.h"
#include "Target/Profile.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Tuning.h"
#include "lanewise/Values.h"

#include <algorithm>

using namespace lanewise;
namespace fs = std::filesystem;

void lanewise::blameCompiler() {
  onCrashSay("the compiler crashed; please report it, with the program");
}

void lanewise::blameDriver() {
  onCrashSay("the Vulkan driver crashed; an index out of range can cause that, "
             "else try another --device or --target baseline");
}

Source lanewise::readSource(const std::string &path) {
  if (path != "-")
    return {path, readFile(path)};
  return {"<stdin>", {std::istreambuf_iterator<char>(std::cin), {}}};
}

Device lanewise::openDevice(const CommandLine &options) {
  blameDriver();
  DeviceOptions wanted = options.device;
  wanted.progress = ProgressLine::whenNeeded("Building");
  return Device(wanted);
}

static CompileOptions withTarget(const CommandLine &options, Target target) {
  CompileOptions settings = options.compile;
  settings.target = std::move(target);
  if (!options.tuning.empty())
    settings.tuned = loadTuning(options.tuning, settings.target);
  if (!options.weights.empty())
    settings.weights = loadWeights(options.weights);
  return settings;
}

CompileOptions lanewise::settingsFor(const CommandLine &options) {
  if (options.target != "native")
    return withTarget(options, loadTarget(options.target));
  blameDriver();
  return withTarget(
      options, chooseDevice(listDevices(), options.device.selector).target);
}

CompileOptions lanewise::settingsOn(const Device &device,
                                    const CommandLine &options) {
  const Target &own = device.info().target;
  CompileOptions settings = withTarget(
      options, options.target == "native" ? own : loadTarget(options.target));
  // No profile's answers are right on this device unless they allow for it.
  settings.target.adoptFaultsOf(own);
  if (options.emulate)
    settings.emulateOn = own;
  return settings;
}

std::vector<Array> lanewise::argumentsFor(const Program &program,
                                          const CommandLine &options,
                                          bool draws) {
  return draws && options.inputs.empty()
             ? randomArguments(program)
             : parseArguments(program, options.inputs);
}

static Program compileProgram(const Source &source, CompileOptions settings) {
  Program program = compiled([&] {
    ProgressLine line;
    settings.progress = line.callback();
    return compile(source, settings);
  });
  if (program.features.contains(Feature::Float64) &&
      !settings.target.has(Feature::Float64))
    std::cerr << "warning: the target '" << settings.target.name
              << "' has no f64, so --emulate uses this device's; without it, "
                 "the program is refused\n";
  return program;
}

void lanewise::compileCommand(const CommandLine &options) {
  if (options.outputFolder.empty() && options.stage.empty())
    throw Error("give -o DIR, the folder to write, or --compile-to STAGE");
  Source source = readSource(options.program);
  CompileOptions settings = settingsFor(options);
  if (options.stage.empty()) {
    saveProgram(compileProgram(source, settings), options.outputFolder);
    return;
  }
  std::string text =
      compiled([&] { return compileTo(source, settings, options.stage); });
  if (!options.outputFolder.empty()) {
    fs::path file =
        fs::path(options.outputFolder) /
        (options.stage + (options.stage == "plan" ? ".json" : ".mlir"));
    if (std::error_code error; fs::equivalent(file, options.program, error))
      throw Error(file.string(), " is the input; choose another folder");
    makeFolder(options.outputFolder);
    writeFile(file, text);
  }
  std::cout << text;
}

std::optional<Source> lanewise::readUnlessFolder(const CommandLine &options) {
  if (std::error_code error; !fs::is_directory(options.program, error))
    return readSource(options.program);
  if (options.check || !options.compilerFlag.empty())
    throw Error(options.check ? "--check" : options.compilerFlag,
                " needs the MLIR file, but ", options.program, " is a folder");
  return std::nullopt;
}

Program lanewise::loadEntry(const CommandLine &options,
                            const Weights *weights) {
  Program program = loadProgram(options.program);
  if (weights)
    fillExternalWeights(program, *weights);
  if (const std::string &entry = options.compile.entry; !entry.empty())
    program.putFirst(entry);
  return program;
}

std::string lanewise::profileOf(const Program &program) {
  return std::ranges::count(builtInTargets(), program.target, &Target::name) > 0
             ? program.target
             : "native";
}

Call::Call(const CommandLine &options, bool drawsInputs)
    : source(readUnlessFolder(options)), device(openDevice(options)),
      settings(settingsOn(device, options)),
      executable(device, source ? compileProgram(*source, settings)
                                : loadEntry(options, &settings.weights)),
      arguments(argumentsFor(executable.program(), options, drawsInputs)) {}
