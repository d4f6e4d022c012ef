#include "Reference/Interpreter.h"

#include "Dialect/TMTensor/TMTensor.h"
#include "Reference/Translator.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

#include <cstring>

using namespace mlir;

namespace lanewise::reference {
namespace {

constexpr size_t pageBytes = 4096;

/// Each loads when the text first names it. Programs written for other tools
/// carry attributes of `spirv`.
DialectRegistry dialects() {
  DialectRegistry registry;
  registry.insert<affine::AffineDialect, arith::ArithDialect,
                  bufferization::BufferizationDialect, cf::ControlFlowDialect,
                  complex::ComplexDialect, func::FuncDialect, gpu::GPUDialect,
                  index::IndexDialect, linalg::LinalgDialect, math::MathDialect,
                  memref::MemRefDialect, ml_program::MLProgramDialect,
                  scf::SCFDialect, spirv::SPIRVDialect, tensor::TensorDialect,
                  tm_tensor::TMTensorDialect, ub::UBDialect,
                  vector::VectorDialect>();
  return registry;
}

/// Through arrays and vectors, but not into a complex number.
std::string elementNameOf(Type type) {
  std::string name;
  llvm::raw_string_ostream(name)
      << getElementTypeOrSelf(getElementTypeOrSelf(type));
  return name;
}

bool canCross(Type type) {
  return scalarTypeOf(type).isIntOrIndexOrFloat() && Format::exists(type) &&
         !isa<gpu::MMAMatrixType>(type);
}

ValueKind kindOf(Type type) {
  if (isa<TensorType, ComplexType>(type))
    return ValueKind::Tensor;
  if (isa<BaseMemRefType>(type))
    return ValueKind::Memref;
  return isa<VectorType>(type) ? ValueKind::Vector : ValueKind::Scalar;
}

} // namespace

Scalar cellOf(const Array &array, int64_t cell, Format format) {
  uint64_t bits = 0;
  std::memcpy(&bits, &array.bytes[cell * format.bytes()], format.bytes());
  return format.decode(bits);
}

Interpreter::Interpreter(ReferenceOptions options)
    : options(std::move(options)),
      context(dialects(), MLIRContext::Threading::DISABLED) {}

Compiled<std::unique_ptr<Interpreter>>
Interpreter::load(const Source &source, const ReferenceOptions &options) {
  if (options.vscale < 1 || options.subgroupSize < 1)
    return {.diagnostics = "vscale and the subgroup size must be positive"};
  std::unique_ptr<Interpreter> loaded(new Interpreter(options));
  std::string why;
  {
    ScopedDiagnosticHandler handler(&loaded->context, [&](Diagnostic &error) {
      if (why.empty() && error.getSeverity() == DiagnosticSeverity::Error)
        why = placeOf(error.getLocation()) + error.str();
    });
    StringRef text = source.contents;
    text.consume_front("\xEF\xBB\xBF");
    // Bytecode pads its resources as if it started at an aligned address.
    auto aligned = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
        text.size(), source.name, llvm::Align(pageBytes));
    llvm::copy(text, aligned->getBufferStart());
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(aligned), llvm::SMLoc());
    loaded->module = parseSourceFile<ModuleOp>(sources, &loaded->context);
  }
  if (loaded->module)
    why = loaded->select(options.entry);
  if (!loaded->entry)
    return {.diagnostics = why};
  return {std::move(loaded)};
}

/// The outermost function of the name. By default it is `main`, unless that is
/// private to a nested module, or else the only public one.
std::string Interpreter::select(const std::string &name) {
  SmallVector<ModuleOp> modules = {*module};
  SmallVector<func::FuncOp> named, visible;
  for (size_t i = 0; i < modules.size(); ++i) {
    llvm::append_range(modules, modules[i].getOps<ModuleOp>());
    for (func::FuncOp function : modules[i].getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      if (function.isPublic())
        visible.push_back(function);
      if (name.empty()
              ? function.getName() == "main" && (i == 0 || function.isPublic())
              : function.getName() == name)
        named.push_back(function);
    }
  }
  if (named.empty() && (!name.empty() || visible.size() != 1))
    return "cannot tell which function to call; name it with --entry";
  func::FuncOp found = named.empty() ? visible.front() : named.front();
  for (Type type : llvm::concat<const Type>(found.getArgumentTypes(),
                                            found.getResultTypes()))
    if (!canCross(type))
      return placeOf(found.getLoc()) + "cannot pass " + elementNameOf(type) +
             " as an array";
  entry = found;
  return {};
}

Sizes Interpreter::innerShapeOf(Type type) const {
  auto array = dyn_cast<ShapedType>(type);
  return array ? shapeOf(array.getElementType(), options.vscale) : Sizes();
}

Program Interpreter::signature() {
  Program program{{.entry = entry.getName().str()}};
  for (Type type : entry.getArgumentTypes()) {
    Argument argument{kindOf(type), elementNameOf(type)};
    Sizes sizes = shapeOf(type, options.vscale);
    sizes.append(innerShapeOf(type));
    for (int64_t size : sizes)
      argument.shape.push_back(std::max<int64_t>(size, -1));
    program.arguments.push_back(std::move(argument));
  }
  return program;
}

View Interpreter::import(Frame &frame, BlockArgument argument,
                         const Array &input) {
  Type type = argument.getType();
  Format format(type);
  Sizes inner = innerShapeOf(type);
  Coords sizes =
      Coords(input.shape).drop_back(std::min(inner.size(), input.shape.size()));
  if (!isa<UnrankedTensorType, UnrankedMemRefType>(type))
    frame.checkSizes(sizes, frame.shapeOf(type));
  if (frame.halted)
    return {};
  View view = frame.allocate(type, sizes);
  if (std::ssize(input.bytes) != view.cells() * format.bytes()) {
    frame.giveUp("needs " + elementNameOf(type) + " for argument " +
                 Twine(argument.getArgNumber()) + ", but got " +
                 input.typeName());
    return {};
  }
  Walk at(view.sizes);
  at.follow(view);
  for (int64_t cell = 0; at; ++at)
    for (int64_t lane = 0; lane < view.width; ++lane)
      view.set((at.address(0) * view.width) + lane,
               cellOf(input, cell++, format));
  if (frame.translation->precision == Precision::Flushed)
    roundAll(view, frame.formatOf(type));
  return view;
}

Answer Interpreter::answer(std::string name, Type type,
                           const View &value) const {
  std::vector<int64_t> shape(value.sizes.begin(), value.sizes.end());
  llvm::append_range(shape, innerShapeOf(type));
  return {std::move(name), elementNameOf(type), std::move(shape),
          scalarTypeOf(type), value.copy()};
}

Outcome Interpreter::call(const std::vector<Array> &inputs, Precision precision,
                          Globals &state) {
  auto [found, isNew] = translations.try_emplace({entry, precision});
  Translation &translation = found->second;
  if (isNew) {
    translation.precision = precision;
    Translator(translation, options).translateEntry(entry);
  }
  Invocation invocation{options, state};
  Frame frame(translation, invocation);
  frame.op = entry;
  if (inputs.size() != entry.getNumArguments())
    frame.giveUp("needs " + Twine(entry.getNumArguments()) +
                 " inputs, but got " + Twine(inputs.size()));
  SmallVector<std::pair<BlockArgument, View>> memrefs;
  for (auto [argument, input] : llvm::zip(entry.getArguments(), inputs)) {
    View view = import(frame, argument, input);
    if (frame.halted)
      break;
    if (isa<BaseMemRefType>(argument.getType()))
      memrefs.emplace_back(argument, view);
    frame.set(argument, std::move(view));
  }
  frame.run(translation.entry.code);
  if (invocation.failure)
    return {.failure = invocation.failure};

  Outcome outcome{.caveat = invocation.caveat};
  for (auto [i, type, slot] :
       llvm::enumerate(entry.getResultTypes(), translation.entry.results))
    outcome.answers.push_back(
        answer("result" + std::to_string(i), type, frame.asView(slot)));
  for (const auto &[argument, view] : memrefs)
    outcome.answers.push_back(
        answer("arg" + std::to_string(argument.getArgNumber()),
               argument.getType(), view));
  return outcome;
}

Compiled<Outputs> Interpreter::asOutputs(const Outcome &outcome) {
  if (outcome.failure)
    return {.diagnostics = outcome.failure->message};
  std::vector<Array> arrays;
  for (const Answer &answer : outcome.answers) {
    std::optional<ElementType> element = ElementType::parse(answer.element);
    if (!element)
      return {.diagnostics = "an array cannot hold " + answer.element};
    Format format(answer.scalarType);
    Array &array = arrays.emplace_back(Array::zeros(*element, answer.shape));
    for (int64_t i = 0, cells = answer.cells.cells(); i < cells; ++i)
      if (Scalar cell = answer.cells.get(i); cell.defined) {
        uint64_t bits = format.encodeForMemory(cell);
        std::memcpy(&array.bytes[i * format.bytes()], &bits, format.bytes());
      }
  }
  Outputs outputs;
  auto next = std::make_move_iterator(arrays.begin());
  for (size_t i = 0; i < entry.getNumResults(); ++i)
    outputs.results.push_back(*next++);
  for (Type type : entry.getArgumentTypes())
    outputs.arguments.push_back(
        isa<BaseMemRefType>(type) ? std::optional(*next++) : std::nullopt);
  return {std::move(outputs)};
}

} // namespace lanewise::reference
