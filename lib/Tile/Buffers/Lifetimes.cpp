#include "Tile/Buffers/Lifetimes.h"

#include "Analysis/LoopSizes.h"
#include "Analysis/Phis.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace lanewise {

static bool repeats(Operation *op) {
  return !isa<scf::IfOp, scf::InParallelOp, func::FuncOp>(op);
}

/// Whether the op stores to every element of `output`, and reads none.
static bool overwrites(linalg::LinalgOp op, OpOperand &output) {
  if (!op.getMatchingBlockArgument(&output).use_empty())
    return false;
  ArrayRef<int64_t> shape = op.getShape(&output);
  BitVector used(op.getNumLoops());
  for (auto [index, size] : llvm::zip_equal(
           op.getMatchingIndexingMap(&output).getResults(), shape)) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop ? used[loop.getPosition()] : size != 1 || index != 0)
      return false;
    if (loop)
      used.set(loop.getPosition());
  }
  // With an empty loop nothing is stored.
  for (auto [loop, size] : llvm::enumerate(loopSizes(op)))
    if (!used[loop] && op.getShape(size.operand)[size.dim] < 1)
      return false;
  return true;
}

Lifetimes::Lifetimes(func::FuncOp entry) {
  auto isMemref = [](const Phi &phi) { return isa<MemRefType>(phi.type()); };
  entry.walk([&](Operation *op) {
    choosesMemrefs |=
        llvm::any_of(phisOf(op), isMemref) ||
        (isa<arith::SelectOp>(op) && isa<MemRefType>(op->getResultTypes()[0]));
  });
  number(entry);
}

void Lifetimes::number(Operation *op) {
  Time first = now++;
  spans[op].first = first;
  noteEffects(op);
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      number(&inner);
  spans[op].second = op->getNumRegions() > 0 ? now++ : first;
}

void Lifetimes::noteEffects(Operation *op) {
  if (auto tensor = dyn_cast<bufferization::ToTensorOp>(op))
    borrowed[op] = nameOf(tensor.getBuffer());
  if (isa<func::ReturnOp>(op))
    return;
  Effects effects = Effects::ownOf(op);
  for (Value operand : op->getOperands()) {
    if (!isa<BaseMemRefType>(operand.getType()))
      continue;
    BufferId buffer = bufferOf(operand);
    if (!effects.reads.contains(buffer) && !effects.writes.contains(buffer) &&
        !isa<bufferization::ToTensorOp>(op))
      continue;
    Uses &uses = buffers[nameOf(operand)];
    uses.all[start(op)] = op;
    if (effects.writes.contains(buffer)) {
      uses.writes[start(op)] = op;
      written[op].push_back(nameOf(operand));
    }
  }
}

BufferId Lifetimes::nameOf(Value memref) const {
  return choosesMemrefs ? nullptr : bufferOf(memref);
}

Operation *Lifetimes::loopAround(Operation *op) {
  do
    op = op->getParentOp();
  while (op && !repeats(op));
  return op;
}

bool Lifetimes::isRead(OpOperand &use) {
  Operation *op = use.getOwner();
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return !structured.isDpsInit(&use) || !overwrites(structured, use);
  if (auto insert = dyn_cast<tensor::ParallelInsertSliceOp>(op))
    return &use == &insert.getSourceMutable();
  return !isa<tensor::DimOp>(op);
}

void Lifetimes::addReads(Value tensor, Storage &storage) const {
  Operation *home = tensor.getParentBlock()->getParentOp();
  for (OpOperand &use : tensor.getUses()) {
    if (!spans.contains(use.getOwner()) || !isRead(use))
      continue;
    Time time = start(use.getOwner());
    for (Operation *around = use.getOwner()->getParentOp(); around != home;
         around = around->getParentOp())
      if (repeats(around))
        time = end(around);
    storage.reads.emplace(time, &use);
  }
}

bool Lifetimes::isReadFrom(Operation *op, const Storage &storage,
                           function_ref<bool(OpOperand *)> harmless) const {
  auto isReadIn = [&](Time from, Time to) {
    return std::any_of(storage.reads.lower_bound(from),
                       storage.reads.lower_bound(to), [&](const auto &read) {
                         return !read.second || !harmless(read.second);
                       });
  };
  // The other arm of a branch does not run after this one.
  Time from = start(op);
  for (Operation *inner = op; inner->getParentOp();
       inner = inner->getParentOp()) {
    auto branch = dyn_cast<scf::IfOp>(inner->getParentOp());
    if (!branch || inner->getBlock() != branch.thenBlock())
      continue;
    if (isReadIn(from, start(branch.thenYield()) + 1))
      return true;
    from = end(branch);
  }
  return isReadIn(from, INT64_MAX);
}

} // namespace lanewise
