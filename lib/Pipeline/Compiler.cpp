// The library's entry points: from source text to a program.

#include "lanewise/Compiler.h"

#include "Distribute/Distribute.h"
#include "Import/Limits.h"
#include "Legalize/Threads/Emulation.h"
#include "Pipeline/Pipeline.h"
#include "Program/Functions.h"
#include "Program/Manifest.h"
#include "Support/Exports.h"
#include "Tile/Tile.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The stages after those that leave IR.
constexpr StringLiteral planStage = "plan", lastStage = "emit";

/// The reader of bytecode finds each resource by aligning its address, so the
/// start must be aligned at least as well as any of them.
std::unique_ptr<llvm::MemoryBuffer> bufferFor(StringRef text, StringRef name) {
  constexpr uint64_t pageBytes = 4096;
  if (!isBytecode({text, name}))
    return llvm::MemoryBuffer::getMemBuffer(text, name);
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      text.size(), name, llvm::Align(pageBytes));
  llvm::copy(text, copy->getBufferStart());
  return copy;
}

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
    // The handler prints only a place in a file, but PyTorch's users know an op
    // by its layer. Failing passes the message on.
    context.getDiagEngine().registerHandler([](Diagnostic &diagnostic) {
      if (auto layer = diagnostic.getLocation()->findInstanceOf<NameLoc>())
        diagnostic << " (in " << layer.getName().getValue() << ")";
      return failure();
    });
  }

  LogicalResult open(const Source &source, const CompileOptions &given,
                     const Observer &observe = Options().observe) {
    Location file = FileLineColLoc::get(&context, source.name, 0, 0);
    FailureOr<Options> resolved = resolveOptions(given, file);
    if (failed(resolved))
      return failure();
    options = std::move(*resolved);
    options.observe = observe;
    options.progress("parse", 0, 1);
    return parse(source, file);
  }

  /// Runs the stages up to and including `last`, or all that leave IR.
  LogicalResult lower(ModuleOp root, StringRef last = lastStage) const {
    for (const Stage &stage : stages()) {
      options.progress(stage.name.str(), 0, 1);
      if (failed(runStage(stage, root, options)))
        return failure();
      options.observe(stage.name, root);
      if (stage.name == last)
        break;
    }
    return success();
  }

  std::optional<Program> build(ModuleOp root) const {
    if (failed(lower(root)))
      return std::nullopt;
    return buildProgram(root, options);
  }

  /// Each function goes through the stages in its own copy of the module.
  std::optional<Program> buildEach(ArrayRef<std::string> entries) {
    std::optional<Program> program;
    for (const std::string &entry : entries) {
      options.entry = entry;
      OwningOpRef<ModuleOp> copy = module->clone();
      std::optional<Program> built = build(*copy);
      if (!built)
        return std::nullopt;
      for (Kernel &kernel : built->kernels)
        kernel.name = built->entry + "_" + kernel.name;
      if (program)
        addFunction(*program, std::move(*built));
      else
        program = std::move(*built);
    }
    return program;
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
    sources.AddNewSourceBuffer(bufferFor(text, source.name), llvm::SMLoc());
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
  Options options{given.target,  given.entry,          *schedule,
                  given.vscale,  given.fastMath,       given.tuned,
                  given.checks,  given.f64AsF32,       given.donations,
                  given.weights, given.externalWeights};
  if (given.emulateOn)
    options.standIn = fitToDevice(options.target, *given.emulateOn);
  if (given.progress)
    options.progress = given.progress;
  return options;
}

static bool isTaken(const Donation &donation, const Program &program) {
  return llvm::any_of(program.functions(), [&](const Function *function) {
    return (donation.entry.empty() || donation.entry == function->entry) &&
           donation.argument >= 0 &&
           donation.argument < std::ssize(function->arguments) &&
           function->arguments[donation.argument].isDonated;
  });
}

Compiled<Program> compile(const Source &source, const CompileOptions &options) {
  return compile(source, options, Options().observe);
}

Compiled<Program> compile(const Source &source, const CompileOptions &options,
                          const Observer &observe) {
  Session session;
  if (failed(session.open(source, options, observe)))
    return {std::nullopt, session.diagnostics};
  std::vector<std::string> entries = {options.entry};
  for (const std::string &entry : options.moreEntries)
    if (!llvm::is_contained(entries, entry))
      entries.push_back(entry);
  // A folder's first function is its default, as `main` is a source's.
  if (auto main = llvm::find(entries, "main"); main != entries.end())
    std::rotate(entries.begin(), main, main + 1);
  std::optional<Program> program = entries.size() == 1
                                       ? session.build(*session.module)
                                       : session.buildEach(entries);
  for (const Donation &donation : options.donations)
    if (program && !isTaken(donation, *program)) {
      emitError(FileLineColLoc::get(&session.context, source.name, 0, 0))
          << "cannot donate argument " << donation.argument
          << ": no compiled function"
          << (donation.entry.empty() ? "" : " named '" + donation.entry + "'")
          << " has a tensor there; arguments count from 0";
      program.reset();
    }
  return {std::move(program), session.diagnostics};
}

Compiled<std::string> compileTo(const Source &source,
                                const CompileOptions &options,
                                const std::string &stage) {
  llvm::MapVector<StringRef, StringRef> stageOfStep;
  for (const TileStep &step : tileSteps())
    stageOfStep[step.name] = "tile";
  for (const DistributeStep &step : distributeSteps())
    stageOfStep[step.name] = "distribute";
  StringRef last = stageOfStep.lookup(stage);
  bool isStep = !last.empty();
  if (!isStep && !llvm::is_contained(stageNames(), stage))
    return {std::nullopt,
            "error: there is no stage '" + stage + "'; the stages are " +
                llvm::join(stageNames(), ", ") + ", and their steps " +
                llvm::join(stageOfStep.keys(), ", ") + "\n"};
  std::string text;
  auto print = [&](ModuleOp module) {
    llvm::raw_string_ostream(text) << module << "\n";
  };
  Session session;
  if (failed(session.open(source, options,
                          [&](StringRef step, ModuleOp module) {
                            if (isStep && step == stage)
                              print(module);
                          })) ||
      failed(session.lower(*session.module, isStep ? last : stage)) ||
      (stage == lastStage &&
       failed(emitBinaries(*session.module, session.options))))
    return {std::nullopt, session.diagnostics};
  if (stage == planStage) {
    FailureOr<Program> program = buildProgram(*session.module, session.options);
    if (failed(program))
      return {std::nullopt, session.diagnostics};
    return {printManifest(*program), session.diagnostics};
  }
  if (!isStep)
    print(*session.module);
  return {text, session.diagnostics};
}

std::vector<std::string> stageNames() {
  std::vector<std::string> names;
  for (const Stage &stage : stages())
    names.emplace_back(stage.name);
  names.emplace_back(planStage);
  names.emplace_back(lastStage);
  return names;
}

} // namespace lanewise
