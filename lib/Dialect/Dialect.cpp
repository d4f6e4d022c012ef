#include "Dialect/Dialect.h"

#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include "Dialect/LanewiseDialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "Dialect/LanewiseTypes.cpp.inc"
#define GET_OP_CLASSES
#include "Dialect/LanewiseOps.cpp.inc"

using namespace mlir;

namespace lanewise {

void LanewiseDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Dialect/LanewiseOps.cpp.inc"
      >();
  registerAttributes();
  addTypes<MatrixType>(); // NOLINT(clang-analyzer-core.StackAddressEscape)
}

constexpr std::array<StringRef, 3> useNames = {"left", "right", "accumulator"};

Type MatrixType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape;
  Type element;
  StringRef name;
  if (parser.parseLess() ||
      parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element) || parser.parseComma() ||
      parser.parseKeyword(&name) || parser.parseGreater())
    return {};
  const auto *use = llvm::find(useNames, name);
  if (shape.size() == 2 && use != useNames.end())
    return get(parser.getContext(), shape[0], shape[1], element,
               static_cast<MatrixUse>(use - useNames.begin()));
  parser.emitError(parser.getNameLoc(), "write a matrix as <16x16xf16, left>");
  return {};
}

void MatrixType::print(AsmPrinter &printer) const {
  printer << "<" << getRows() << "x" << getColumns() << "x" << getElementType()
          << ", " << useNames[llvm::to_underlying(getUse())] << ">";
}

std::string elementName(Type element, bool isUnsigned) {
  std::string name = isUnsigned ? "u" : "";
  llvm::raw_string_ostream(name) << element;
  return name;
}

std::optional<MatrixShape> shapeOf(MultiplyAddOp op) {
  MatrixType left = op.getLeft().getType(), sum = op.getType();
  std::string input = elementName(left.getElementType(), op.getUnsignedLeft());
  if (input != elementName(op.getRight().getType().getElementType(),
                           op.getUnsignedRight()))
    return std::nullopt;
  return MatrixShape{sum.getRows(), sum.getColumns(), left.getColumns(), input,
                     elementName(sum.getElementType())};
}

std::array<int64_t, 2> extentIn(const MatrixShape &shape, MatrixUse use) {
  return {use == MatrixUse::Right ? shape.k : shape.m,
          use == MatrixUse::Left ? shape.k : shape.n};
}

bool isListed(MatrixType type, const Target &target) {
  return llvm::any_of(target.matrices, [&](const MatrixShape &shape) {
    StringRef name = type.getUse() == MatrixUse::Accumulator ? shape.accumulator
                                                             : shape.input;
    return name.ltrim('u') == elementName(type.getElementType()) &&
           extentIn(shape, type.getUse()) ==
               std::array{type.getRows(), type.getColumns()};
  });
}

Type wordType(Operation *access) {
  return access->getAttrOfType<TypeAttr>("word").getValue();
}

int64_t wordBytes(Type word) {
  auto vector = dyn_cast<VectorType>(word);
  return getElementTypeOrSelf(word).getIntOrFloatBitWidth() / 8 *
         (vector ? vector.getNumElements() : 1);
}

bool isRead(Value root) {
  return !llvm::all_of(root.getUsers(),
                       llvm::IsaPred<StoreWordOp, StoreMatrixOp>);
}

bool isWritten(Value root) {
  return !llvm::all_of(root.getUsers(),
                       llvm::IsaPred<LoadWordOp, LoadMatrixOp>);
}

} // namespace lanewise
