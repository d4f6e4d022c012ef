// The library's entry points: from source text to a program.

#include "lanewise/Compiler.h"

#include "Emit/Emit.h"
#include "Explain/Explainer.h"
#include "Import/Limits.h"
#include "Legalize/Threads/Emulation.h"
#include "Pipeline/Pipeline.h"
#include "Support/Exports.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr StringLiteral lastStage = "emit";

/// One compilation, with its messages gathered as text.
class Session {
public:
  Session()
      : context(MLIRContext::Threading::DISABLED), stream(diagnostics),
        handler(sources, &context, stream) {
    DialectRegistry registry;
    registerDialects(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
    // Programs written for other tools carry its attributes. It loads on first
    // use.
    registry.insert<spirv::SPIRVDialect>();
    context.appendDialectRegistry(registry);
    context.printOpOnDiagnostic(false);
  }

  /// Runs the stages up to and including `last`, or all that leave IR.
  LogicalResult run(const Source &source, const CompileOptions &given,
                    StringRef last, Explainer *explainer = nullptr) {
    Location file = FileLineColLoc::get(&context, source.name, 0, 0);
    FailureOr<Options> resolved = resolveOptions(given, file);
    if (failed(resolved))
      return failure();
    options = std::move(*resolved);
    options.explainer = explainer;
    options.progress("parse", 0, 1);
    if (failed(parse(source, file)))
      return failure();
    for (const Stage &stage : stages()) {
      options.progress(stage.name.str(), 0, 1);
      if (failed(runStage(stage, *module, options)))
        return failure();
      if (explainer)
        explainer->afterStage(stage.name, *module);
      if (stage.name == last)
        break;
    }
    return success();
  }

  MLIRContext context;
  std::string diagnostics;
  Options options;
  OwningOpRef<ModuleOp> module;

private:
  /// The parser's own advice is about flags of other tools.
  LogicalResult reportUnknownOp(Diagnostic &diagnostic, StringRef text) {
    std::string message = diagnostic.str();
    StringRef cause = StringRef(message).split(". If this is").first.rtrim();
    if (!cause.contains_insensitive("dialect") && !cause.contains("is unknown"))
      return failure();
    // Of an op in generic form, only the source has the name.
    if (auto place = dyn_cast<FileLineColLoc>(diagnostic.getLocation()))
      for (unsigned line = 1; line < place.getLine(); ++line)
        text = text.split('\n').second;
    std::string remedy =
        remedyForDialect((cause + text.split('\n').first).str());
    handler.emitDiagnostic(diagnostic.getLocation(), cause + "; " + remedy,
                           diagnostic.getSeverity());
    return success();
  }

  LogicalResult parse(const Source &source, Location file) {
    StringRef text = source.contents;
    text.consume_front("\xEF\xBB\xBF");
    if (std::string other = describeIfNotMlir(text); !other.empty())
      return emitError(file) << other;
    if (!isBytecode({text, source.name}) &&
        failed(checkTextLimits(text, StringAttr::get(&context, source.name))))
      return failure();
    sources.AddNewSourceBuffer(
        llvm::MemoryBuffer::getMemBuffer(text, source.name), llvm::SMLoc());
    ScopedDiagnosticHandler remedies(&context, [&](Diagnostic &diagnostic) {
      return reportUnknownOp(diagnostic, text);
    });
    module = parseSourceFile<ModuleOp>(sources, &context);
    return success(static_cast<bool>(module));
  }

  llvm::SourceMgr sources;
  llvm::raw_string_ostream stream;
  SourceMgrDiagnosticHandler handler;
};

} // namespace

FailureOr<Options> resolveOptions(const CompileOptions &given, Location loc) {
  FailureOr<ScheduleOverrides> schedule =
      parseSchedule(given.schedule, given.target, loc);
  if (failed(schedule))
    return failure();
  Options options{given.target,   given.entry, *schedule,    given.vscale,
                  given.fastMath, given.tuned, given.checks, given.f64AsF32};
  if (given.emulateOn)
    options.standIn = fitToDevice(options.target, *given.emulateOn);
  if (given.progress)
    options.progress = given.progress;
  return options;
}

Compiled<Program> compile(const Source &source, const CompileOptions &options) {
  Session session;
  if (failed(session.run(source, options, lastStage)))
    return {std::nullopt, session.diagnostics};
  session.options.progress(lastStage.str(), 0, 1);
  std::optional<Program> program =
      emitProgram(*session.module, session.options.machine());
  return {std::move(program), session.diagnostics};
}

Compiled<Explanation> explain(const Source &source,
                              const CompileOptions &options,
                              bool withListings) {
  Session session;
  Explainer explainer(options.target, source.name, withListings);
  if (failed(session.run(source, options, lastStage, &explainer)))
    return {std::nullopt, session.diagnostics};
  FailureOr<Program> program =
      emitProgram(*session.module, session.options.machine());
  if (failed(program))
    return {std::nullopt, session.diagnostics};
  return {explainer.finish(*session.module, std::move(*program)),
          session.diagnostics};
}

Compiled<std::string> compileTo(const Source &source,
                                const CompileOptions &options,
                                const std::string &stage) {
  if (!llvm::is_contained(stageNames(), stage))
    return {std::nullopt, "error: there is no stage '" + stage +
                              "'; the stages are " +
                              llvm::join(stageNames(), ", ") + "\n"};
  Session session;
  if (failed(session.run(source, options, stage)) ||
      (stage == lastStage &&
       failed(emitBinaries(*session.module, session.options))))
    return {std::nullopt, session.diagnostics};
  std::string text;
  llvm::raw_string_ostream(text) << *session.module << "\n";
  return {text, session.diagnostics};
}

std::vector<std::string> stageNames() {
  std::vector<std::string> names;
  for (const Stage &stage : stages())
    names.emplace_back(stage.name);
  names.emplace_back(lastStage);
  return names;
}

} // namespace lanewise
