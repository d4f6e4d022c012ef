#include "Options.h"

#include "Support/Names.h"
#include "lanewise/Error.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

using namespace lanewise;

constexpr const char *compilerGroup = "Compiling";

namespace {

/// A command, to which each method adds related flags.
class Command {
public:
  Command(CLI::App &parent, CommandLine &options, const char *name,
          const char *help, void (*action)(const CommandLine &))
      : app(*parent.add_subcommand(name, help)), options(options) {
    app.callback([&options, &parsed = app, action] {
      options.command = action;
      for (const CLI::Option *flag : parsed.get_options())
        if (flag->get_group() == compilerGroup && flag->count() > 0)
          options.compilerFlag = flag->get_name();
    });
    value("--device", options.device.selector, "INDEX|NAME",
          "Default: the best GPU, else lavapipe");
  }

  template <typename T>
  CLI::Option *value(const char *name, T &variable, const char *type,
                     const std::string &help) {
    return app.add_option(name, variable, help)->type_name(type);
  }

  void addProgram(const char *name, const char *help) {
    CompileOptions &compile = options.compile;
    value(name, options.program, "", help)->required();
    value("--entry", options.entries, "NAME",
          "The function. Default: main, else the only public one. `compile` "
          "takes several")
        ->allow_extra_args(false);
    value("--weights", options.weights, "FILE",
          "Safetensors for the globals and resources that have no value");
    for (CLI::Option *flag :
         {value("--target", options.target, "PROFILE",
                "native (default), a built-in profile, or a file saved from "
                "`devices --json`"),
          value("--schedule", compile.schedule, "KEY=VALUE,...",
                "Overrides the schedule, as in staging=on,tile=64x64x32"),
          value("--tuning", options.tuning, "FILE",
                "Takes schedules from a file that `tune` wrote"),
          value("--donate", options.donations, "[FUNCTION:]N",
                "Lets a result reuse the buffer of tensor argument N")
              ->allow_extra_args(false),
          value("--vscale", compile.vscale, "N",
                "The size factor of scalable vectors. Default: 1")
              ->check(CLI::Range(1, 1 << 16).description("")),
          app.add_flag("--fast-math", compile.fastMath,
                       "Assumes that no value is NaN or infinite"),
          app.add_flag_callback(
              "--no-checks", [&compile] { compile.checks = false; },
              "Assumes that sizes agree and that indices are in range"),
          app.add_flag("--f64-as-f32", compile.f64AsF32,
                       "Computes f64 in f32, for devices without f64")})
      flag->group(compilerGroup);
  }

  void addFile() {
    addProgram("FILE", "An MLIR file, or - for standard input");
  }

  void addCall() {
    addProgram("PROGRAM", "An MLIR file, - for standard input, or a folder "
                          "that `compile` wrote");
    addInputs();
  }

  void addInputs() {
    value("--input", options.inputs, "VALUE",
          "One for each argument: a .npy file, a number, or '2x2xf32=1 2 3 4'")
        ->allow_extra_args(false);
    app.add_flag_callback(
        "--no-unified-memory",
        [&device = options.device] { device.useUnifiedMemory = false; },
        "Moves data through staging buffers, as on a discrete GPU");
  }

  CLI::App &app;
  CommandLine &options;
};

} // namespace

static void addCommands(CLI::App &app, CommandLine &options) {
  Command run(app, options, "run", "Runs a program", runCommand);
  run.addCall();
  run.value("--output-dir", options.outputFolder, "DIR",
            "Receives resultN.npy, and argN.npy for each memref argument");
  run.app.add_flag("--check", options.check,
                   "Compares with the reference, an interpreter on the CPU");
  run.app
      .add_flag("--emulate", options.emulate,
                "Runs the tiles, layouts and barriers of --target on this "
                "device, even if its subgroups or matrices differ")
      ->group(compilerGroup);

  Command compile(app, options, "compile",
                  "Writes SPIR-V kernels and their launch plan",
                  compileCommand);
  compile.addFile();
  compile.value("-o,--output-dir", options.outputFolder, "DIR",
                "The folder to write");
  compile.app.add_flag(
      "--external-weights", options.compile.externalWeights,
      "Leaves the weights out, to be given when the folder is run");
  compile.value("--compile-to", options.stage, "STAGE",
                "Prints the IR after one of " + listOf(stageNames()) +
                    ", or after a step of tile or distribute");

  Command bench(app, options, "bench", "Times a program", benchCommand);
  bench.addCall();
  bench
      .value("--runs", options.runs, "N",
             "The calls to time. Default: as many as fit in a second")
      ->check(CLI::Range(1, 1 << 20).description(""));

  Command tune(app, options, "tune",
               "Searches for faster schedules on the device", tuneCommand);
  tune.addFile();
  tune.addInputs();
  tune.value("-o,--output", options.tuningOutput, "FILE",
             "The tuning file to write or add to. Default: NAME.tuning.json");
  tune.value("--budget", options.budgetSeconds, "SECONDS",
             "No candidate starts after this time. Default: 30")
      ->check(CLI::Range(0.0, 1e6).description(""));

  Command explain(app, options, "explain",
                  "Ranks the kernels by time, and says what holds each back",
                  explainCommand);
  explain.addCall();
  explain.app.add_flag("--measure", options.measure,
                       "Times the kernels on the device. Default: estimates");
  explain.value("--html", options.page, "OUT",
                "Also writes a page with a timeline, a roofline plot, and "
                "each kernel's IR and layouts");

  Command devices(app, options, "devices", "Lists the Vulkan devices",
                  devicesCommand);
  for (Command *command : {&bench, &explain, &devices})
    command->app.add_flag("--json", options.json, "Prints JSON");
}

static void resolveLists(CommandLine &options) {
  CompileOptions &compile = options.compile;
  if (!options.entries.empty()) {
    compile.entry = options.entries.front();
    compile.moreEntries.assign(options.entries.begin() + 1,
                               options.entries.end());
  }
  if (!compile.moreEntries.empty() &&
      (options.command != compileCommand || !options.stage.empty()))
    throw Error("give one --entry; only `compile -o DIR` takes several");
  // Kernels do not depend on the weights.
  compile.externalWeights |=
      options.command == explainCommand && !options.measure;
  for (const std::string &text : options.donations)
    compile.donations.push_back(parseDonation(text));
}

CommandLine lanewise::parseOptions(int argc, char **argv) {
  CommandLine options;
  CLI::App app("Compiles MLIR to Vulkan kernels, and runs them.", "lanewise");
  app.set_version_flag("--version", "lanewise " LANEWISE_VERSION);
  app.require_subcommand(0, 1);
  addCommands(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError &error) {
    std::vector<CLI::App *> given = app.get_subcommands();
    throw Error(error.what(), "; see `lanewise ",
                given.empty() ? "" : given.front()->get_name() + " ",
                "--help`");
  }
  if (!options.command)
    throw Error("give a command\n", app.help());
  resolveLists(options);
  return options;
}
