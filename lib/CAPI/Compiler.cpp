#include "lanewise-c/Compiler.h"

#include "CAPI/Handles.h"
#include "lanewise/Compiler.h"
#include "lanewise/Tuning.h"

using namespace lanewise;

static Target targetOf(const LanewiseCompileOptions &options) {
  if (orElse(options.target, "native") != "native")
    return loadTarget(options.target);
  return options.device ? options.device->info().target
                        : chooseDevice(listDevices(), "").target;
}

LanewiseProgram *lanewiseCompile(const void *source, size_t bytes,
                                 const LanewiseCompileOptions *options) {
  return guarded([&] {
    LanewiseCompileOptions flags =
        options ? *options : LanewiseCompileOptions{};
    CompileOptions settings{.target = targetOf(flags),
                            .entry = orElse(flags.entry),
                            .schedule = orElse(flags.schedule),
                            .vscale = flags.vscale ? flags.vscale : 1,
                            .fastMath = flags.fastMath,
                            .checks = !flags.noChecks,
                            .f64AsF32 = flags.f64AsF32,
                            .moreEntries = splitAtCommas(flags.moreEntries),
                            .externalWeights = flags.externalWeights};
    for (const std::string &text : splitAtCommas(flags.donate))
      settings.donations.push_back(parseDonation(text));
    if (flags.weights)
      settings.weights = loadWeights(flags.weights);
    if (flags.tuning)
      settings.tuned = loadTuning(flags.tuning, settings.target);
    Compiled<Program> compiled =
        compile({orElse(flags.name, "<source>"),
                 {static_cast<const char *>(source), bytes}},
                settings);
    if (!compiled.value)
      throw Error(compiled.diagnostics);
    return new LanewiseProgram{std::move(*compiled.value)};
  });
}
