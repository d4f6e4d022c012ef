#include "Dialect/TMTensor/TMTensor.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise::tm_tensor {

static void
addEffects(DestinationStyleOpInterface op,
           SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    effects.emplace_back(MemoryEffects::Read::get(), &operand);
    if (op.isDpsInit(&operand))
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
  }
}

} // namespace lanewise::tm_tensor

#include "Dialect/TMTensor/TMTensorDialect.cpp.inc"
#define GET_OP_CLASSES
#include "Dialect/TMTensor/TMTensorOps.cpp.inc"

namespace lanewise::tm_tensor {
namespace {

ShapedType typeOf(Operation *op, unsigned operand) {
  return cast<ShapedType>(op->getOperand(operand).getType());
}

unsigned rankOf(Operation *op, unsigned operand) {
  return typeOf(op, operand).getRank();
}

Type elementOf(Operation *op, unsigned operand) {
  return typeOf(op, operand).getElementType();
}

bool haveOneRank(Operation *op) {
  return llvm::all_of(llvm::seq(op->getNumOperands()), [&](unsigned operand) {
    return rankOf(op, operand) == rankOf(op, 0);
  });
}

LogicalResult verifyDimension(Operation *op, uint64_t dimension) {
  if (dimension < rankOf(op, 0))
    return success();
  return op->emitOpError() << "has no dimension "
                           << static_cast<int64_t>(dimension)
                           << " in an operand of rank " << rankOf(op, 0);
}

LogicalResult verifyBody(Operation *op, TypeRange arguments, Type result) {
  Block &body = op->getRegion(0).front();
  if (llvm::equal(body.getArgumentTypes(), arguments) && !body.empty() &&
      isa<YieldOp>(body.back()) &&
      llvm::equal(body.back().getOperandTypes(), TypeRange(result)))
    return success();
  return op->emitOpError() << "needs a body that takes " << arguments
                           << " and yields one " << result;
}

LogicalResult verifySizes(Operation *op) {
  for (auto [a, b] : equalSizes(op)) {
    int64_t first = typeOf(op, a.operand).getDimSize(a.dim),
            second = typeOf(op, b.operand).getDimSize(b.dim);
    if (failed(verifyCompatibleDims({first, second})))
      return op->emitOpError()
             << "has sizes that disagree: dimension " << a.dim << " of operand "
             << a.operand << " is " << first << ", but dimension " << b.dim
             << " of operand " << b.operand << " is " << second;
  }
  return success();
}

} // namespace

void TMTensorDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "Dialect/TMTensor/TMTensorOps.cpp.inc"
      >();
}

SmallVector<std::pair<Extent, Extent>> equalSizes(Operation *op) {
  SmallVector<std::pair<Extent, Extent>> pairs;
  unsigned rank = rankOf(op, 0), last = op->getNumOperands() - 1;
  auto alike = [&](unsigned a, unsigned b, std::optional<uint64_t> but = {}) {
    for (unsigned dim : llvm::seq(rank))
      if (dim != but)
        pairs.push_back({{a, dim}, {b, dim}});
  };
  TypeSwitch<Operation *>(op)
      .Case([&](ScanOp scan) {
        alike(0, 1);
        for (unsigned dim : llvm::seq(rank - 1))
          pairs.push_back({{0, dim + (dim >= scan.getDimension())}, {2, dim}});
      })
      .Case([&](SortOp) {
        for (unsigned other = 1; other <= last; ++other)
          alike(0, other);
      })
      .Case([&](TopkOp top) {
        if (top.getInputs().size() == 2)
          alike(0, 1);
        alike(0, last - 1, top.getDimension());
        alike(last - 1, last);
      })
      .Case([&](ScatterOp) { pairs.push_back({{0, 0}, {1, 0}}); })
      .Case([&](AttentionOp attention) {
        unsigned rows = rank - 2, columns = rank - 1;
        alike(0, 1, rows);
        alike(1, 2, columns);
        alike(0, last, columns);
        pairs.push_back({{2, columns}, {last, columns}});
        if (attention.getInputs().size() == 4) {
          alike(0, 3, columns);
          pairs.push_back({{1, rows}, {3, columns}});
        }
      });
  return pairs;
}

LogicalResult ScanOp::verify() {
  if (getInputs().size() != 1 || getOutputs().size() != 2)
    return emitOpError("needs one input, an output and an accumulator");
  if (failed(verifyDimension(*this, getDimension())))
    return failure();
  Type element = elementOf(*this, 0);
  if (elementOf(*this, 1) != element || elementOf(*this, 2) != element ||
      rankOf(*this, 1) != rankOf(*this, 0) ||
      rankOf(*this, 2) != rankOf(*this, 0) - 1)
    return emitOpError("needs an output like its input, and an accumulator "
                       "like that without the scanned dimension");
  return success(succeeded(verifySizes(*this)) &&
                 succeeded(verifyBody(*this, {element, element}, element)));
}

LogicalResult SortOp::verify() {
  if (!getInputs().empty() || getOutputs().empty() || !haveOneRank(*this))
    return emitOpError("needs no input, and outputs of one shape");
  SmallVector<Type> pairs;
  for (Value output : getOutputs())
    pairs.append(2, getElementTypeOrSelf(output));
  return success(
      succeeded(verifyDimension(*this, getDimension())) &&
      succeeded(verifySizes(*this)) &&
      succeeded(verifyBody(*this, pairs, IntegerType::get(getContext(), 1))));
}

LogicalResult TopkOp::verify() {
  size_t inputs = getInputs().size();
  if (inputs < 1 || inputs > 2 || getOutputs().size() != 2 ||
      !haveOneRank(*this))
    return emitOpError("needs values and perhaps indices as inputs, and both "
                       "as outputs, all of one rank");
  Type element = elementOf(*this, 0), number = elementOf(*this, inputs + 1);
  if (elementOf(*this, inputs) != element || !number.isIntOrIndex() ||
      (inputs == 2 && elementOf(*this, 1) != number))
    return emitOpError("needs values of one type, and indices of one integer "
                       "type");
  return success(succeeded(verifyDimension(*this, getDimension())) &&
                 succeeded(verifySizes(*this)) &&
                 succeeded(verifyBody(*this, {element, element},
                                      IntegerType::get(getContext(), 1))));
}

LogicalResult ScatterOp::verify() {
  if (getInputs().size() != 2 || getOutputs().size() != 1)
    return emitOpError("needs updates and indices as inputs, and one output");
  ArrayRef<int64_t> map = getDimensionMap();
  if (rankOf(*this, 1) != 2 || !elementOf(*this, 1).isIntOrIndex() ||
      typeOf(*this, 1).getDimSize(1) != std::ssize(map))
    return emitOpError("needs a matrix of integer indices, with a column for "
                       "each entry of its 'dimension_map'");
  int64_t rank = rankOf(*this, 2), window = int64_t{rankOf(*this, 0)} - 1;
  Type element = elementOf(*this, 2);
  if (window < 0 || window > rank || elementOf(*this, 0) != element)
    return emitOpError("needs a list of updates, each with its output's "
                       "element type and at most its rank");
  llvm::SmallBitVector reached(rank);
  for (int64_t dim : map) {
    if (dim < 0 || dim >= rank || reached[dim])
      return emitOpError("needs different dimensions of its output in its "
                         "'dimension_map'");
    reached.set(dim);
  }
  if (!reached.set(rank - window, rank).all())
    return emitOpError() << "reaches dimension " << reached.find_first_unset()
                         << " of its output by neither an index nor an update";
  return success(succeeded(verifySizes(*this)) &&
                 succeeded(verifyBody(*this, {element, element}, element)));
}

LogicalResult AttentionOp::verify() {
  size_t inputs = getInputs().size();
  if (inputs < 3 || inputs > 4 || getOutputs().size() != 1 ||
      !haveOneRank(*this) || rankOf(*this, 0) < 2)
    return emitOpError("needs queries, keys, values and perhaps a mask as "
                       "inputs, and one output, all of one rank of 2 or more");
  for (unsigned operand : llvm::seq(getNumOperands())) {
    bool isMask = operand == 3 && inputs == 4;
    if (Type element = elementOf(*this, operand);
        !isa<FloatType>(element) && !(isMask && element.isInteger(1)))
      return emitOpError("needs floats, and only its mask may be of i1");
  }
  return verifySizes(*this);
}

} // namespace lanewise::tm_tensor
