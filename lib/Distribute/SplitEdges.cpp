// Edges are masked, and inner tiles do not pay for it.

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"
#include "Schedule/Policy.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

/// One dimension of a transfer or of a `create_mask`, which cuts nothing off
/// while every one of `slacks` is at least 0.
struct Check {
  Operation *op;
  unsigned dim;
  Indices slacks;

  /// For `op` itself or a copy of it.
  void drop(Operation *from) const {
    OpBuilder builder(from);
    if (auto transfer = dyn_cast<VectorTransferOpInterface>(from)) {
      SmallVector<bool> inBounds = transfer.getInBoundsValues();
      inBounds[dim] = true;
      from->setAttr(transfer.getInBoundsAttrName(),
                    builder.getBoolArrayAttr(inBounds));
      return;
    }
    int64_t size = cast<VectorType>(from->getResultTypes()[0]).getDimSize(dim);
    from->setOperand(
        dim, arith::ConstantIndexOp::create(builder, from->getLoc(), size));
  }
};

/// A minimum is large enough when both its sides are, and a value that is
/// clamped from below when it was so before.
void require(IndexBuilder &index, const Index &slack, Indices &slacks) {
  if (index.facts(slack).min >= 0)
    return;
  for (const auto &[value, factor] : slack.terms()) {
    ValueRange sides;
    if (auto least = value.getDefiningOp<arith::MinSIOp>())
      sides = least.getOperands();
    else if (auto most = value.getDefiningOp<arith::MaxSIOp>();
             most && getConstantIntValue(most.getRhs()))
      sides = most.getOperands().take_front();
    if (factor < 0 || sides.empty())
      continue;
    for (const Index &side : index.of(sides))
      require(index, slack + (side - Index(value)) * factor, slacks);
    return;
  }
  slacks.push_back(slack);
}

/// Drops the checks that always pass, and returns those that sometimes do. A
/// staged read's count only if it is `root`.
SmallVector<Check, 0> findChecks(Operation *root, FactCache &facts) {
  SmallVector<Check, 0> checks;
  root->walk([&](Operation *op) {
    if (!isa<VectorTransferOpInterface, vector::CreateMaskOp>(op))
      return;
    OpBuilder builder(op);
    IndexBuilder index(builder, op->getLoc(), facts);
    auto add = [&](unsigned dim, ArrayRef<Index> slacks) {
      Check check{op, dim};
      for (const Index &slack : slacks) {
        // Sums of larger values could wrap.
        Facts known = index.facts(slack);
        if (known.max < 0 || !known.within(INT64_MIN / 4, INT64_MAX / 4))
          return;
        require(index, slack, check.slacks);
      }
      if (check.slacks.empty())
        check.drop(op);
      else if (op == root || !op->hasAttr(stagedReadAttr))
        checks.push_back(check);
    };
    if (auto mask = dyn_cast<vector::CreateMaskOp>(op)) {
      for (auto [dim, size] : llvm::enumerate(mask.getType().getShape()))
        add(dim, index.of(OpFoldResult(mask.getOperand(dim))) - size);
      return;
    }
    auto transfer = cast<VectorTransferOpInterface>(op);
    for (auto [dim, size] :
         llvm::enumerate(transfer.getVectorType().getShape())) {
      if (transfer.isDimInBounds(dim))
        continue;
      unsigned along = transfer.getPermutationMap().getDimPosition(dim);
      Index start = index.of(OpFoldResult(transfer.getIndices()[along]));
      add(dim,
          {start, sizeOf(index, transfer.getBase(), along) - start - size});
    }
  });
  return checks;
}

/// Moves what computes `value` before `op`, if it can be computed there.
bool makeAvailable(Value value, Operation *op) {
  Operation *source = value.getDefiningOp();
  Operation *anchor = source ? source : value.getParentBlock()->getParentOp();
  Operation *sibling = op->getBlock()->findAncestorOpInBlock(*anchor);
  if (!sibling || sibling->isBeforeInBlock(op))
    return true;
  if (!source || source == op || source->getNumRegions() > 0 ||
      !isPure(source) ||
      !llvm::all_of(source->getOperands(),
                    [&](Value operand) { return makeAvailable(operand, op); }))
    return false;
  source->moveBefore(op);
  return true;
}

bool makeAvailable(const Index &sum, Operation *op) {
  return llvm::all_of(sum.terms(), [&](const Index::Term &term) {
    return makeAvailable(term.value, op);
  });
}

/// Ends the loop before any step that needs a check, and adds one for the rest.
void peel(scf::ForOp loop) {
  FactCache facts;
  OpBuilder builder(loop);
  IndexBuilder index(builder, loop.getLoc(), facts);
  std::optional<int64_t> step = getConstantIntValue(loop.getStep());
  if (!step || !loop.getInductionVar().getType().isIndex() ||
      loop.getUnsignedCmp() || !facts.of(loop.getInductionVar()).fitsInt32())
    return;
  Index counter(loop.getInductionVar());
  SmallVector<Check, 0> checks = findChecks(loop, facts);
  auto lossPerCount = [&](const Index &slack) -> int64_t {
    const auto *own =
        llvm::find_if(slack.terms(), [&](const Index::Term &term) {
          return term.value == loop.getInductionVar();
        });
    return own == slack.terms().end() ? 0 : -own->factor;
  };
  llvm::erase_if(checks, [&](const Check &check) {
    return !llvm::all_of(check.slacks, [&](const Index &slack) {
      int64_t loss = lossPerCount(slack);
      return loss > 0 && makeAvailable(slack + counter * loss, loop);
    });
  });
  if (checks.empty())
    return;
  Index first = index.of(OpFoldResult(loop.getLowerBound()));
  Index end = index.of(OpFoldResult(loop.getUpperBound()));
  for (const Check &check : checks)
    for (const Index &slack : check.slacks) {
      int64_t loss = lossPerCount(slack);
      end = index.min(end, index.floorDiv(slack + counter * loss, loss) + 1);
    }
  Value middle = index.emit(
      first + index.ceilDiv(index.max(end - first, 0), *step) * *step);

  IRMapping copies;
  auto inner = cast<scf::ForOp>(builder.clone(*loop, copies));
  inner.setUpperBound(middle);
  for (const Check &check : checks)
    check.drop(copies.lookup(check.op));
  loop.setLowerBound(middle);
  loop.getInitArgsMutable().assign(inner.getResults());
  // What is left is often one step, which needs no loop.
  std::optional<int64_t> from = getConstantIntValue(middle),
                         to = getConstantIntValue(loop.getUpperBound());
  if (!from || !to || *to <= *from || *to - *from > *step)
    return;
  IRRewriter rewriter(loop);
  Operation *yield = loop.getBody()->getTerminator();
  SmallVector<Value> arguments = {middle};
  llvm::append_range(arguments, inner.getResults());
  rewriter.inlineBlockBefore(loop.getBody(), loop, arguments);
  rewriter.replaceOp(loop, yield->getOperands());
  yield->erase();
}

void peelInnermostLoops(Block &block) {
  SmallVector<scf::ForOp> loops;
  block.walk([&](scf::ForOp loop) {
    if (loops.empty() || !loop->isAncestor(loops.back()))
      loops.push_back(loop);
  });
  llvm::for_each(loops, peel);
}

Predicate allPass(IndexBuilder &index, ArrayRef<Check> checks) {
  Predicate passes;
  for (const Check &check : checks)
    for (const Index &slack : check.slacks)
      passes = index.both(passes, index.less(-1, slack));
  return passes;
}

/// Whether each 16 bytes of a row are all inside or all outside, so that a
/// masked load of them costs no more than any other.
bool masksWholeWords(IndexBuilder &index, vector::TransferReadOp read) {
  unsigned last = read.getVectorType().getRank() - 1;
  unsigned along = read.getPermutationMap().getDimPosition(last);
  Index slack = sizeOf(index, read.getBase(), along) -
                index.of(OpFoldResult(read.getIndices()[along]));
  return read.isDimInBounds(last) ||
         index.facts(slack).multiple *
                 storageBytes(read.getVectorType().getElementType()) >=
             16;
}

void splitRead(vector::TransferReadOp read, const Target &target) {
  FactCache facts;
  SmallVector<Check, 0> checks = findChecks(read, facts);
  OpBuilder builder(read);
  IndexBuilder index(builder, read.getLoc(), facts);
  if (checks.empty() ||
      (policyOf(target).masksStagedLoops && masksWholeWords(index, read)))
    return;
  Value passes = allPass(index, checks).value();
  if (!passes)
    return;
  auto version = [&](ArrayRef<Check> dropped) {
    return [&, dropped](OpBuilder &at, Location loc) {
      Operation *copy = at.clone(*read);
      for (const Check &check : dropped)
        check.drop(copy);
      scf::YieldOp::create(at, loc, copy->getResults());
    };
  };
  auto branch = scf::IfOp::create(builder, read.getLoc(), passes,
                                  version(checks), version({}));
  setLayout(branch.getResult(0), Layouts().of(read));
  read->replaceAllUsesWith(branch);
  read.erase();
}

/// The last op of `block` that holds a staged copy, if any does.
Operation *lastStagedLoop(Block &block) {
  for (Operation &op : llvm::reverse(block))
    if (isa<scf::ForOp>(op) && op.walk([](StageOp) {
                                   return WalkResult::interrupt();
                                 }).wasInterrupted())
      return &op;
  return nullptr;
}

/// The block inside the guard of the grid, if there is one.
Block &workOf(Block &kernel) {
  Operation *last = kernel.getTerminator()->getPrevNode();
  auto guard = dyn_cast_or_null<scf::IfOp>(last);
  return guard && !guard.elseBlock() ? *guard.thenBlock() : kernel;
}

} // namespace

void splitStagedReads(TileProgram &program) {
  if (program.schedule.masksEveryTile)
    return;
  for (Operation *op : teamOps(program.body()))
    if (auto read = dyn_cast<vector::TransferReadOp>(op);
        read && op->hasAttr(stagedReadAttr))
      splitRead(read, program.target());
}

void splitEdges(TileProgram &program) {
  Block &block = workOf(program.body());
  FactCache facts;
  SmallVector<Check, 0> checks = findChecks(block.getParentOp(), facts);
  if (program.schedule.masksEveryTile)
    return;
  // A staged loop is most of a kernel's code, and pays little for its masks.
  Operation *loop = policyOf(program.target()).masksStagedLoops
                        ? lastStagedLoop(block)
                        : nullptr;
  llvm::erase_if(checks, [&](const Check &check) {
    Operation *here = block.findAncestorOpInBlock(*check.op);
    return loop && (!here || !loop->isBeforeInBlock(here));
  });
  if (checks.empty())
    return;
  Operation *first = block.findAncestorOpInBlock(*checks.front().op);
  // What only feeds the checked ops may be cheaper in another layout there.
  for (Operation *op = first ? first->getPrevNode() : nullptr;
       op && op->getNumRegions() == 0 && !Reduction::of(op);
       op = op->getPrevNode())
    if (isElementwise(op))
      first = op;
  llvm::erase_if(checks, [&](const Check &check) {
    return !first || !llvm::all_of(check.slacks, [&](const Index &slack) {
      return makeAvailable(slack, first);
    });
  });
  auto peelLoops = [&](Block &within) {
    if (!loop)
      peelInnermostLoops(within);
  };
  if (checks.empty())
    return peelLoops(block);

  OpBuilder builder(first);
  IndexBuilder index(builder, first->getLoc(), facts);
  Predicate inner = allPass(index, checks);
  if (inner.isFalse())
    return peelLoops(block);
  auto branch = scf::IfOp::create(builder, first->getLoc(), index.emit(inner),
                                  /*withElseRegion=*/true);
  Block *edge = branch.elseBlock();
  edge->getOperations().splice(edge->begin(), block.getOperations(),
                               first->getIterator(),
                               block.getTerminator()->getIterator());
  builder.setInsertionPointToStart(branch.thenBlock());
  IRMapping copies;
  for (Operation &op : edge->without_terminator())
    builder.clone(op, copies);
  for (const Check &check : checks)
    check.drop(copies.lookup(check.op));
  peelLoops(*branch.thenBlock());
}

} // namespace lanewise
