#include "Legalize/Threads/Matrices.h"

#include "Analysis/Effects.h"
#include "Analysis/Phis.h"
#include "Analysis/View.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {

std::optional<MatrixAccess> MatrixAccess::of(Operation *op) {
  auto describe = [](auto access, MatrixType type) {
    return MatrixAccess{type, access.getMemory(), access.getIndices(),
                        access.getStride(), access.getColumnMajor()};
  };
  if (auto read = dyn_cast<ReadMatrixOp>(op))
    return describe(read, read.getType());
  if (auto write = dyn_cast<WriteMatrixOp>(op))
    return describe(write, write.getValue().getType());
  return std::nullopt;
}

SmallVector<Value> MatrixAccess::indicesOf(LaneBuilder &builder, Value row,
                                           Value column) const {
  if (transposed)
    std::swap(row, column);
  SmallVector<Value> result = indices;
  if (result.empty())
    return result;
  FactCache facts;
  IndexBuilder index(builder, builder.getLoc(), facts);
  Indices parts = index.of(ValueRange{result.back(), row, stride, column});
  result.back() =
      index.emit(parts[0] + index.mul(parts[1], parts[2]) + parts[3]);
  return result;
}

Value applyBody(OpBuilder &builder, Operation *op, ValueRange arguments) {
  Block &body = op->getRegion(0).front();
  IRMapping copies;
  copies.map(body.getArguments(), arguments);
  for (Operation &inner : body.without_terminator())
    builder.clone(inner, copies);
  return copies.lookupOrDefault(body.getTerminator()->getOperand(0));
}

namespace {

bool isMatrix(Value value) { return isa<MatrixType>(value.getType()); }

bool isMatrixOp(Operation *op) {
  return isa<MatrixLengthOp>(op) ||
         (!isa<scf::SCFDialect>(op->getDialect()) &&
          (llvm::any_of(op->getOperands(), isMatrix) ||
           llvm::any_of(op->getResults(), isMatrix)));
}

/// Decides which of the target's shapes can stand for a kernel's matrices.
class NativeFit {
public:
  NativeFit(ArrayRef<Operation *> ops, const Target &target);

  /// With a tile, every matrix may be made of several of that size.
  bool works(const MatrixShape *tile) const {
    return llvm::all_of(ops, [&](Operation *op) { return works(op, tile); });
  }

private:
  bool works(Operation *op, const MatrixShape *tile) const;
  bool isAligned(Operation *op, const MatrixShape *tile) const;

  ArrayRef<Operation *> ops;
  const Target &target;
  /// For each access, a power of two that divides its start and stride.
  DenseMap<Operation *, int64_t> alignments;
};

NativeFit::NativeFit(ArrayRef<Operation *> ops, const Target &target)
    : ops(ops), target(target) {
  FactCache facts;
  OpBuilder builder(ops.front());
  IndexBuilder index(builder, ops.front()->getLoc(), facts);
  for (Operation *op : ops) {
    std::optional<MatrixAccess> access = MatrixAccess::of(op);
    if (!access)
      continue;
    builder.setInsertionPoint(op);
    View view = resolveView(index, access->memref);
    int64_t bytes = storageBytes(access->type.getElementType());
    Index start = view.byteShift +
                  view.position(index, index.of(access->indices)) * bytes;
    bool isPrivate = isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
                         view.root.getDefiningOp()) &&
                     !inWorkgroupMemory(view.root);
    Facts stride = facts.of(access->stride) * Facts::exactly(bytes);
    // Only a load may have a stride of 0.
    bool spaced = stride.max >= (op->getNumResults() ? 0 : 1);
    alignments[op] =
        isPrivate || !spaced ? 1 : (index.facts(start) | stride).multiple;
  }
}

MatrixType partOf(MatrixType type, const MatrixShape *tile) {
  if (!tile)
    return type;
  auto [rows, columns] = extentIn(*tile, type.getUse());
  return MatrixType::get(type.getContext(), rows, columns,
                         type.getElementType(), type.getUse());
}

bool NativeFit::isAligned(Operation *op, const MatrixShape *tile) const {
  std::optional<MatrixAccess> access = MatrixAccess::of(op);
  if (!access)
    return true;
  MatrixType part = partOf(access->type, tile);
  int64_t lineBytes = storageBytes(part.getElementType()) *
                      (access->transposed ? part.getRows() : part.getColumns());
  return alignments.lookup(op) >= std::clamp<int64_t>(lineBytes, 4, 16);
}

bool NativeFit::works(Operation *op, const MatrixShape *tile) const {
  auto convert = dyn_cast<ConvertMatrixOp>(op);
  if ((isa<ReduceMatrixOp>(op) ||
       (convert && convert.getType().getUse() !=
                       convert.getSource().getType().getUse())) &&
      (tile || !target.has(Feature::CooperativeMatrix2)))
    return false;
  // Which elements of a split matrix a lane holds is not known.
  if (tile &&
      isa<MatrixLengthOp, ExtractElementOp, InsertElementOp, MapMatrixOp>(op))
    return false;
  if (auto product = dyn_cast<MultiplyAddOp>(op)) {
    std::optional<MatrixShape> shape = shapeOf(product);
    if (shape && tile)
      shape = {tile->m, tile->n, tile->k, shape->input, shape->accumulator};
    return shape && llvm::is_contained(target.matrices, *shape);
  }
  if (op->getNumResults() == 1 && isMatrix(op->getResult(0))) {
    auto type = cast<MatrixType>(op->getResultTypes()[0]);
    MatrixType part = partOf(type, tile);
    if (!isListed(part, target) || type.getRows() % part.getRows() != 0 ||
        type.getColumns() % part.getColumns() != 0)
      return false;
  }
  return isAligned(op, tile);
}

/// Holds every matrix of a kernel in one form.
class Reformer {
public:
  Reformer(gpu::GPUFuncOp kernel, const Geometry &geometry,
           const MatrixForm &form)
      : geometry(geometry), form(form) {
    visit(kernel.getBody());
    for (Operation *op : dead)
      op->dropAllReferences();
    for (Operation *op : dead)
      op->erase();
    for (Operation *op : carriers)
      flattenPhis(op);
  }

private:
  SmallVector<Type> typesOf(Value matrix) const {
    return form.partsOf(cast<MatrixType>(matrix.getType()));
  }

  void rewrite(Operation *op) {
    LaneBuilder builder(op, geometry);
    SmallVector<MatrixForm::Parts> operands;
    for (Value operand : op->getOperands())
      operands.push_back(isMatrix(operand) ? parts.at(operand)
                                           : MatrixForm::Parts{operand});
    MatrixForm::Parts result;
    if (isa<ub::PoisonOp>(op))
      for (Type part : typesOf(op->getResult(0)))
        result.push_back(ub::PoisonOp::create(builder, part));
    else
      result =
          form.rewrite(builder, op, llvm::to_vector_of<ValueRange>(operands));
    if (op->getNumResults() == 1 && isMatrix(op->getResult(0)))
      parts[op->getResult(0)] = result;
    else
      op->replaceAllUsesWith(result);
    dead.push_back(op);
  }

  void carry(Operation *op) {
    SmallVector<Phi> phis = phisOf(op);
    llvm::erase_if(phis,
                   [](const Phi &phi) { return !isMatrix(phi.targets[0]); });
    for (const Phi &phi : phis)
      for (Value target : phi.targets)
        parts[target] = receive(target, typesOf(target));
    for (Region &region : op->getRegions())
      visit(region);
    for (const Phi &phi : phis)
      for (OpOperand *source : phi.sources)
        send(*source, parts.at(source->get()));
    if (!phis.empty())
      carriers.push_back(op);
  }

  void visit(Region &region) {
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(region.getOps())))
      if (!isPhiMarker(op))
        isMatrixOp(op) ? rewrite(op) : carry(op);
  }

  const Geometry &geometry;
  const MatrixForm &form;
  DenseMap<Value, MatrixForm::Parts> parts;
  SmallVector<Operation *> dead, carriers;
};

} // namespace

void lowerMatrices(gpu::GPUFuncOp kernel, const Geometry &geometry,
                   const Target &target, bool rolled) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (isMatrixOp(op))
      ops.push_back(op);
  });
  if (ops.empty())
    return;
  NativeFit fit(ops, target);
  bool hasNative =
      target.has(Feature::CooperativeMatrix) && geometry.hasFullSubgroups();
  if (!hasNative || !fit.works(nullptr)) {
    if (rolled)
      return rollMatrices(kernel, ops, geometry);
    auto tile = llvm::find_if(target.matrices, [&](const MatrixShape &shape) {
      return hasNative && fit.works(&shape);
    });
    Reformer(kernel, geometry,
             *(tile == target.matrices.end() ? emulatedMatrices(geometry)
                                             : splitMatrices(*tile)));
  }
  loopOverElements(kernel, geometry, target);
}

} // namespace lanewise
