#include "Reference/Evaluate.h"

#include "Reference/Bounds.h"
#include "Reference/Harness.h"
#include "Reference/Prepare.h"
#include "Reference/StockTools.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/DataExtractor.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

constexpr ElementType f64{ElementType::Kind::Float, 64};

func::FuncOp findEntry(ModuleOp module, StringRef name) {
  if (auto named =
          module.lookupSymbol<func::FuncOp>(name.empty() ? "main" : name))
    return named;
  auto visible =
      llvm::filter_to_vector(module.getOps<func::FuncOp>(),
                             [](func::FuncOp f) { return f.isPublic(); });
  if (name.empty() && visible.size() == 1)
    return visible.front();
  module.emitError()
      << "cannot tell which function to call; name it with --entry";
  return {};
}

Array inDoubles(const Array &array) {
  Array wide = Array::zeros(f64, array.shape);
  for (int64_t i = 0; i < array.size(); ++i)
    wide.setFloat(i, array.numberAt(i));
  return wide;
}

/// Takes the harness's output apart.
class OutputReader {
public:
  OutputReader(StringRef bytes, Precision precision)
      : data(bytes, /*IsLittleEndian=*/true, /*AddressSize=*/8),
        precision(precision) {}

  std::optional<Outputs> read(FunctionType signature) {
    Outputs outputs;
    for (Type type : signature.getResults())
      outputs.results.push_back(readArray(type));
    for (Type type : signature.getInputs())
      outputs.arguments.push_back(isa<MemRefType>(type)
                                      ? std::optional(readArray(type))
                                      : std::nullopt);
    if (errorToBool(cursor.takeError()))
      return std::nullopt;
    return outputs;
  }

private:
  Array readArray(Type type) {
    std::string name;
    llvm::raw_string_ostream(name)
        << getElementTypeOrSelf(getElementTypeOrSelf(type));
    Array array{.element = ElementType::parse(name).value_or(f64)};
    if (array.element.isFloat() && precision == Precision::Double)
      array.element = f64;
    for (uint64_t rank = data.getU64(cursor); rank > 0 && cursor; --rank)
      array.shape.push_back(static_cast<int64_t>(data.getU64(cursor)));
    StringRef bytes =
        data.getBytes(cursor, array.size() * array.element.bytes());
    array.bytes.assign(bytes.begin(), bytes.end());
    // The harness extends every narrow integer by its sign, an `i1` too.
    if (array.element.isBool())
      for (uint8_t &byte : array.bytes)
        byte &= 1U;
    return array;
  }

  llvm::DataExtractor data;
  llvm::DataExtractor::Cursor cursor{0};
  Precision precision;
};

LogicalResult prepare(ModuleOp module, const ReferenceOptions &options,
                      Precision precision, Bounds &bounds) {
  if (failed(serializeLaunches(module, options.subgroupSize)))
    return failure();
  renameSymbols(module);
  simplifyTypes(module);
  if (!options.quick)
    bounds.guard(module);
  spellArrayOps(module);
  if (failed(spellVectorAccesses(module)))
    return failure();
  spellVectorArithmetic(module);
  if (failed(spellMath(module)))
    return failure();
  return precision == Precision::Double ? widenFloats(module) : success();
}

} // namespace

Evaluation evaluate(const Source &source, const ReferenceOptions &options,
                    const std::vector<Array> &inputs, Precision precision) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<
      affine::AffineDialect, arith::ArithDialect,
      bufferization::BufferizationDialect, cf::ControlFlowDialect,
      func::FuncDialect, gpu::GPUDialect, index::IndexDialect,
      linalg::LinalgDialect, math::MathDialect, memref::MemRefDialect,
      scf::SCFDialect, tensor::TensorDialect, spirv::SPIRVDialect,
      ub::UBDialect, vector::VectorDialect>();
  std::string why;
  ScopedDiagnosticHandler handler(&context, [&](Diagnostic &diagnostic) {
    if (!why.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error)
      return;
    llvm::raw_string_ostream out(why);
    if (auto at = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
      out << at.getFilename().getValue() << ":" << at.getLine() << ":"
          << at.getColumn() << ": ";
    out << diagnostic;
  });

  StringRef text = source.contents;
  text.consume_front("\xEF\xBB\xBF");
  auto module = parseSourceString<ModuleOp>(text, &context, source.name);
  func::FuncOp entry = module ? findEntry(*module, options.entry) : nullptr;
  if (!entry)
    return {{.diagnostics = why}};
  sizeScalableVectors(*module, options.vscale);
  FunctionType signature = entry.getFunctionType();
  Bounds bounds;
  if (failed(prepare(*module, options, precision, bounds)) ||
      failed(addHarness(entry, inputs)) || failed(verify(*module)))
    return {{.diagnostics = why}};

  std::string input;
  for (const Array &array : inputs) {
    bool widens = precision == Precision::Double && array.element.isFloat();
    input += llvm::toStringRef(widens ? inDoubles(array).bytes : array.bytes);
  }
  Compiled<std::string> output =
      runWithStockTools(*module, input, !options.quick);
  if (!output.value)
    return {{.diagnostics = output.diagnostics}};
  std::array<int64_t, 4> fault{};
  output.value->copy(reinterpret_cast<char *>(fault.data()), sizeof fault);
  if (fault[0] == outOfRangeMark) {
    bounds.report(fault[1], fault[2], fault[3]);
    return {{.diagnostics = why}, /*outOfRange=*/true};
  }
  if (auto outputs = OutputReader(*output.value, precision).read(signature))
    return {{.value = std::move(outputs)}};
  return {{.diagnostics = "the run on the CPU did not write all its outputs"}};
}

} // namespace lanewise::reference

lanewise::Compiled<lanewise::Outputs>
lanewise::runReference(const Source &source, const ReferenceOptions &options,
                       const std::vector<Array> &inputs) {
  return reference::evaluate(source, options, inputs,
                             reference::Precision::AsWritten);
}
