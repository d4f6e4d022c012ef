#include "Explain/Explainer.h"

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Explain/Advice.h"
#include "Pipeline/Pipeline.h"
#include "Vectors/Generators.h"
#include "Vectors/Layouts.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/AsmState.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {
namespace {

SourcePlace placeOf(Location loc) {
  SourcePlace place;
  if (auto known = loc->findInstanceOf<FileLineColLoc>())
    place = {known.getFilename().str(), known.getLine()};
  if (auto named = loc->findInstanceOf<NameLoc>())
    place.layer = named.getName().str();
  return place;
}

template <typename T>
void addOnce(std::vector<T> &list, T item) {
  if (!llvm::is_contained(list, item))
    list.push_back(std::move(item));
}

/// Whether an op says something about a kernel, as index arithmetic does not.
bool isNoteworthy(Operation *op) {
  return op->getNumRegions() == 0 &&
         !isa<memref::AllocOp, memref::AllocaOp>(op) &&
         (!isMemoryEffectFree(op) || Reduction::of(op) ||
          isa<gpu::SubgroupMmaComputeOp, vector::TransposeOp, vector::ScanOp,
              vector::ReductionOp, vector::OuterProductOp>(op) ||
          op->getName().getDialectNamespace() == "math");
}

int64_t countBuffers(LaunchedKernel &kernel) {
  return llvm::count_if(kernel.body().getArgumentTypes(),
                        llvm::IsaPred<MemRefType>);
}

std::vector<int64_t> arrayBytesOf(gpu::LaunchFuncOp launch) {
  std::vector<int64_t> bytes;
  for (Value operand : launch.getKernelOperands())
    if (auto type = dyn_cast<MemRefType>(operand.getType()))
      bytes.push_back(type.hasStaticShape()
                          ? type.getNumElements() *
                                storageBytes(type.getElementType())
                          : -1);
  return bytes;
}

VectorLayout tabulate(Value vector, const Layout &layout, int64_t threads) {
  Operation *op = vector.getDefiningOp();
  if (!op)
    op = vector.getParentBlock()->getParentOp();
  VectorLayout table{placeOf(op->getLoc()), op->getName().getStringRef().str(),
                     formatv("{0}", vector.getType())};
  Shape shape = layout.shape();
  for (auto [dim, size] : llvm::enumerate(shape)) {
    table.threads.emplace_back();
    table.registers.emplace_back();
    for (Shape at(shape.size(), 0); at[dim] < size; ++at[dim]) {
      Layout::Place place = layout.locate(at);
      table.threads.back().push_back(place.thread);
      table.registers.back().push_back(place.reg);
    }
  }
  table.copies = threads >> llvm::popcount<uint64_t>(layout.threadMask());
  if (layout.fragment)
    table.matrix = {layout.fragment->rows, layout.fragment->columns};
  return table;
}

void describeLayouts(gpu::GPUFuncOp kernel, std::vector<VectorLayout> &tables) {
  Layouts layouts;
  int64_t threads = kernel.getKnownBlockSize()->front();
  kernel.walk([&](Operation *op) {
    if (op->getParentOfType<scf::ParallelOp>())
      return;
    for (Value vector : llvm::make_filter_range(op->getResults(), isVector))
      if (const Layout &layout = layouts.of(vector);
          !isSplat(vector) &&
          (!layout.fragment || layout.fragment->axes == DimMap{0, 1}))
        addOnce(tables, tabulate(vector, layout, threads));
  });
}

/// What the user knows a buffer of the host as.
std::string nameOnHost(Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  std::string name = "a temporary";
  if (auto argument = dyn_cast<BlockArgument>(buffer)) {
    if (isa<func::FuncOp>(argument.getOwner()->getParentOp()))
      name = formatv("argument {0}", argument.getArgNumber());
  } else if (buffer.getDefiningOp<memref::GetGlobalOp>()) {
    name = "a constant";
  }
  auto entry = buffer.getParentRegion()->getParentOfType<func::FuncOp>();
  for (OpOperand &result : entry.front().getTerminator()->getOpOperands())
    if (rootOf(result.get()) == buffer)
      name = formatv("result {0}", result.getOperandNumber());
  std::string shape;
  for (int64_t size : type.getShape())
    shape += (ShapedType::isDynamic(size) ? "?" : std::to_string(size)) + "x";
  return formatv("{0} ({1}{2})", name, shape, type.getElementType());
}

StringRef kindOfAccess(Operation *op) {
  return TypeSwitch<Operation *, StringRef>(op)
      .Case([](LoadWordOp) { return "load"; })
      .Case([](StoreWordOp) { return "store"; })
      .Case<AtomicWordOp, CompareExchangeOp>([](auto) { return "atomic"; })
      .Case([](LoadMatrixOp) { return "matrix load"; })
      .Case([](StoreMatrixOp) { return "matrix store"; })
      .Default(StringRef());
}

} // namespace

void Explainer::Record::note(std::string text) {
  if (!text.empty())
    addOnce(notes, std::move(text));
}

void Explainer::describe(LaunchedKernel &kernel, Record &record) const {
  gpu::GPUFuncOp function = kernel.function;
  record.place = placeOf(function.getLoc());
  KernelOrigin origin =
      fromAttribute(function->getAttrOfType<OriginAttr>(originAttr));
  record.ops = origin.ops;
  record.notes = origin.notes;
  record.problem = origin.problem;
  record.key = origin.key;
  record.schedule = origin.chosen;
  record.candidates = origin.candidates;
  record.shares = origin.shares;
  record.buffers = countBuffers(kernel);
  record.launches = std::ssize(kernel.launches);
  function.walk([&, named = !record.ops.empty()](Operation *op) {
    if (!named && isNoteworthy(op))
      addOnce(record.ops, op->getName().getStringRef().str());
    if (auto product = dyn_cast<gpu::SubgroupMmaComputeOp>(op))
      record.ifEmulated.push_back(whyEmulated(product, target));
  });
  for (gpu::LaunchFuncOp launch : kernel.launches) {
    record.layers.push_back(placeOf(launch.getLoc()).layer);
    auto [x, y, z] = launch.getGridSizeOperandValues();
    for (auto [count, size] : llvm::zip(record.grid, std::array{x, y, z}))
      count = getConstantIntValue(size).value_or(-1);
  }
}

void Explainer::describeAccesses(LaunchedKernel &kernel, Record &record) const {
  // A kernel's own arrays are known only by their kind, and have no buffer.
  llvm::MapVector<std::tuple<Value, StringRef, StringRef>, MemoryUse> uses;
  kernel.function.walk([&](Operation *op) {
    StringRef kind = kindOfAccess(op);
    if (kind.empty())
      return;
    Value root = rootOperand(op).get(), buffer;
    StringRef own =
        inWorkgroupMemory(root) ? "workgroup memory" : "private memory";
    if (auto argument = dyn_cast<BlockArgument>(root))
      buffer = rootOf(
          kernel.launches.front().getKernelOperand(argument.getArgNumber()));
    MemoryUse &use = uses[{buffer, own, kind}];
    if (use.kind.empty())
      use = {buffer ? nameOnHost(buffer) : own.str(), kind.str()};
    auto load = dyn_cast<LoadWordOp>(op);
    Type moved = load && load.getComponent() ? load.getType() : wordType(op);
    if (auto store = dyn_cast<StoreWordOp>(op); store && store.getComponent())
      moved = store.getValue().getType();
    ++use.widths[8 * wordBytes(moved)];
    if (isa<StoreMatrixOp>(op))
      record.ifEmulated.clear();
  });
  for (auto &[key, use] : uses) {
    if (Value buffer = std::get<Value>(key))
      record.note(whyNarrow(use, cast<MemRefType>(buffer.getType()),
                            record.problem.empty(), target));
    record.accesses.push_back(std::move(use));
  }
  for (const std::string &why : record.ifEmulated)
    record.note(why);
}

StageListing Explainer::list(StringRef stage, Operation *op) const {
  StageListing listing{stage.str()};
  AsmState::LocationMap printedAt;
  AsmState state(op,
                 OpPrintingFlags().useLocalScope().elideLargeElementsAttrs(16),
                 &printedAt);
  llvm::raw_string_ostream stream(listing.text);
  op->print(stream, state);
  listing.sourceLines.resize(llvm::count(listing.text, '\n') + 1);
  // Inner ops first, so that a line that holds several goes to the outermost.
  op->walk([&](Operation *each) {
    SourcePlace place = placeOf(each->getLoc());
    unsigned line = printedAt.lookup(each).first;
    if (line > 0 && place.file == sourceName)
      listing.sourceLines[line - 1] = place.line;
  });
  return listing;
}

void Explainer::describeProducts(gpu::GPUFuncOp kernel, bool areStaged,
                                 Record &record) const {
  std::optional<KernelSchedule> schedule = KernelSchedule::of(kernel);
  if (!schedule || !record.problem.empty())
    return;
  record.schedule =
      formatv("threads={0},staging={1},matrices={2}", schedule->threads,
              schedule->staging ? "on" : "off",
              schedule->matrices && !target.matrices.empty() ? "on" : "off");
  kernel.walk([&](vector::ContractionOp op) {
    record.note((areStaged ? whyNotStaged : whyNoMatrices)(*Reduction::of(op),
                                                           *schedule, target));
  });
}

void Explainer::observe(StringRef step, ModuleOp module) {
  SmallVector<LaunchedKernel> kernels = findKernels(module);
  if (withListings && kernels.empty() && llvm::is_contained(stageNames(), step))
    listings.push_back(list(step, module));
  for (LaunchedKernel &kernel : kernels) {
    auto [entry, isNew] = records.try_emplace(kernel.function.getName());
    Record &record = entry->second;
    bool isTileProgram = kernel.function->hasAttr(tileProgramAttr);
    if (isNew)
      describe(kernel, record);
    if (step == "prepare-tiles" || step == "stage-factors")
      describeProducts(kernel.function, step == "stage-factors", record);
    if (step == "remove-conversions" && isTileProgram)
      describeLayouts(kernel.function, record.layouts);
    if (step == "distribute" && countBuffers(kernel) > record.buffers)
      record.note(formatv("Some tiles spill to a buffer: they fit neither "
                          "registers nor the {0} "
                          "KiB of workgroup memory; use smaller tiles",
                          target.workgroupBytes / 1024));
    if (withListings &&
        (isTileProgram || llvm::is_contained(stageNames(), step)))
      record.listings.push_back(list(step, kernel.function));
    if (step == "legalize") {
      describeAccesses(kernel, record);
      record.arrayBytes = arrayBytesOf(kernel.launches.front());
      reports.push_back(record);
    }
  }
}

Explanation Explainer::finish(Program program) {
  return {std::move(program), std::move(reports), std::move(listings)};
}

Compiled<Explanation> explain(const Source &source,
                              const CompileOptions &options,
                              bool withListings) {
  Explainer explainer(options.target, source.name, withListings);
  Compiled<Program> program =
      compile(source, options, [&](StringRef step, ModuleOp module) {
        explainer.observe(step, module);
      });
  if (!program.value)
    return {std::nullopt, program.diagnostics};
  return {explainer.finish(std::move(*program.value)), program.diagnostics};
}

} // namespace lanewise
