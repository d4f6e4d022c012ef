#include "Source.h"

#include "Faults.h"
#include "Support/Files.h"
#include "lanewise/Error.h"
#include "lanewise/Folder.h"
#include "lanewise/Values.h"

#include <iostream>

using namespace lanewise;
namespace fs = std::filesystem;

static void blameDriver() {
  onCrashSay("the Vulkan driver crashed; an index out of range can cause that, "
             "else try another --device or --target baseline");
}

static Source readSource(const std::string &path) {
  if (path != "-")
    return {path, readFile(path)};
  return {"<stdin>", {std::istreambuf_iterator<char>(std::cin), {}}};
}

/// The value of `compiler(options)`, with its messages printed.
template <typename Compiler>
static auto compileFor(const Target &target, const Options &options,
                       Compiler compiler) {
  CompileOptions settings = options.compile;
  settings.target = target;
  onCrashSay("the compiler crashed; please report it, with the program");
  auto compiled = compiler(settings);
  std::cerr << compiled.diagnostics;
  if (!compiled.value)
    throw Refused();
  return std::move(*compiled.value);
}

static Program compileProgram(const Source &source, const Target &target,
                              const Options &options) {
  return compileFor(target, options, [&](const CompileOptions &settings) {
    return compile(source, settings);
  });
}

void lanewise::compileCommand(const Options &options) {
  if (options.outputFolder.empty() && options.stage.empty())
    throw Error("give -o DIR, the folder to write, or --compile-to STAGE");
  Source source = readSource(options.program);
  blameDriver();
  Target target =
      options.target == "native"
          ? chooseDevice(listDevices(), options.device.selector).target
          : loadTarget(options.target);
  if (options.stage.empty()) {
    saveProgram(compileProgram(source, target, options), options.outputFolder);
    return;
  }
  std::string text =
      compileFor(target, options, [&](const CompileOptions &settings) {
        return compileTo(source, settings, options.stage);
      });
  if (!options.outputFolder.empty()) {
    fs::path file = fs::path(options.outputFolder) / (options.stage + ".mlir");
    if (std::error_code error; fs::equivalent(file, options.program, error))
      throw Error(file.string(), " is the input; choose another folder");
    makeFolder(options.outputFolder);
    writeFile(file, text);
  }
  std::cout << text;
}

static std::optional<Source> readUnlessFolder(const Options &options) {
  if (std::error_code error; !fs::is_directory(options.program, error))
    return readSource(options.program);
  if (options.check || !options.compilerFlag.empty())
    throw Error(options.check ? "--check" : options.compilerFlag,
                " needs the MLIR file, but ", options.program, " is a folder");
  return std::nullopt;
}

static Device openDevice(const Options &options) {
  blameDriver();
  return Device(options.device);
}

static Target targetOn(const DeviceInfo &device, const std::string &profile) {
  if (profile == "native")
    return device.target;
  Target target = loadTarget(profile);
  // No profile's answers are right on this device unless they allow for it.
  if (device.target.has(Quirk::LoopLimit))
    target.quirks.insert(Quirk::LoopLimit);
  return target;
}

static Program loadEntry(const Options &options) {
  Program program = loadProgram(options.program);
  const std::string &entry = options.compile.entry;
  if (!entry.empty() && entry != program.entry)
    throw Error(options.program, " holds @", program.entry, ", not @", entry,
                "; give --entry when compiling");
  return program;
}

Call::Call(const Options &options, bool drawsInputs)
    : source(readUnlessFolder(options)), device(openDevice(options)),
      target(targetOn(device.info(), options.target)),
      executable(device, source ? compileProgram(*source, target, options)
                                : loadEntry(options)),
      arguments(drawsInputs && options.inputs.empty()
                    ? randomArguments(executable.program())
                    : parseArguments(executable.program(), options.inputs)) {
  blameDriver();
}
