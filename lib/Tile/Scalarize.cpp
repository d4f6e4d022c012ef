// Any `linalg` op, with any indexing maps and any body, as a nest.

#include "Analysis/LoopSizes.h"
#include "Analysis/View.h"
#include "Tile/Nest.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

/// Whether `memref` or a view of it may be used once `op` has run.
bool isUsedAfter(Value memref, Operation *op) {
  return llvm::any_of(memref.getUsers(), [&](Operation *user) {
    if (user->getNumResults() > 0 && viewSource(user->getResult(0)) == memref)
      return isUsedAfter(user->getResult(0), op);
    Operation *sibling = op->getBlock()->findAncestorOpInBlock(*user);
    return !isa<memref::DimOp>(user) &&
           (!sibling || op->isBeforeInBlock(sibling));
  });
}

/// Leaves out those that nothing needs, such as the index beside a maximum.
SmallVector<OpOperand *> liveOutputs(LinalgOp op) {
  Block &body = *op.getBlock();
  DenseSet<Value> needed;
  auto isLive = [&](OpOperand &output) {
    auto alloc = rootOf(output.get()).getDefiningOp<memref::AllocOp>();
    return !alloc || alloc->getBlock() != op->getBlock() ||
           isUsedAfter(alloc, op) ||
           needed.contains(op.getMatchingBlockArgument(&output));
  };
  // Each round may find that a live output depends on one more.
  for (int64_t round = 0; round < op.getNumDpsInits(); ++round) {
    for (OpOperand &output : op.getDpsInitsMutable())
      if (isLive(output))
        needed.insert(op.getMatchingYieldValue(&output)->get());
    for (Operation &each : llvm::reverse(body.without_terminator()))
      if (!isMemoryEffectFree(&each) ||
          llvm::any_of(each.getResults(),
                       [&](Value result) { return needed.contains(result); }))
        each.walk([&](Operation *inner) {
          needed.insert_range(inner->getOperands());
        });
  }
  return llvm::to_vector(llvm::make_pointer_range(
      llvm::make_filter_range(op.getDpsInitsMutable(), isLive)));
}

/// Whether `index` is a different number in each step of `loop`, and depends on
/// no other.
bool tellsApart(AffineExpr index, unsigned loop) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return index == getAffineDimExpr(loop, index.getContext());
  return (index.getKind() == AffineExprKind::Add ||
          index.getKind() == AffineExprKind::Mul) &&
         isa<AffineConstantExpr>(binary.getRHS()) &&
         tellsApart(binary.getLHS(), loop);
}

class Scalarizer {
public:
  Scalarizer(LinalgOp op, ArrayRef<OpOperand *> outputs)
      : op(op), outputs(outputs), builder(op), loc(op.getLoc()),
        index(builder, loc, facts), zero(index.emit(Index(0))),
        one(index.emit(Index(1))), counters(op.getNumLoops(), zero) {}

  void run() {
    sortLoops();
    size_t rank = std::max<size_t>(parallel.size(), 1);
    SmallVector<Value> sizes = sizesOf(parallel);
    sizes.resize(rank, one);
    SmallVector<Value> steps = sizesOf(sequential);
    auto nest =
        scf::ParallelOp::create(builder, loc, SmallVector<Value>(rank, zero),
                                sizes, SmallVector<Value>(rank, one));
    nameNest(nest, op->getName().getStringRef());
    builder.setInsertionPointToStart(nest.getBody());
    for (auto [loop, counter] : llvm::zip(parallel, nest.getInductionVars()))
      counters[loop] = counter;

    SmallVector<SmallVector<Value>> places;
    if (inRegisters)
      places = placesOfOutputs();
    scf::LoopNest reduction = scf::buildLoopNest(
        builder, loc, SmallVector<Value>(steps.size(), zero), steps,
        SmallVector<Value>(steps.size(), one), loadOutputs(places),
        [&](OpBuilder &, Location, ValueRange inner, ValueRange carried) {
          return step(inner, carried);
        });
    storeOutputs(places, reduction.results);
    if (inRegisters)
      for (scf::ForOp loop : reduction.loops)
        loop->setAttr(reductionAttr, builder.getUnitAttr());
    tidy(nest);
    if (inRegisters && !reduction.loops.empty())
      findFolds(nest);
  }

private:
  Index lengthOf(unsigned loop) {
    return sizeOf(index, lengths[loop].operand->get(), lengths[loop].dim);
  }

  SmallVector<Value> sizesOf(ArrayRef<unsigned> loops) {
    return llvm::map_to_vector(
        loops, [&](unsigned loop) { return index.emit(lengthOf(loop)); });
  }

  void sortLoops() {
    for (auto [number, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
      auto loop = static_cast<unsigned>(number);
      if (lengthOf(loop).is(1))
        continue;
      bool independent = kind == utils::IteratorType::parallel, moves = false;
      for (OpOperand *output : outputs) {
        AffineMap map = op.getMatchingIndexingMap(output);
        independent &= llvm::any_of(map.getResults(), [&](AffineExpr each) {
          return tellsApart(each, loop);
        });
        moves |= map.isFunctionOfDim(loop);
      }
      inRegisters &= independent || !moves;
      (independent ? parallel : sequential).push_back(loop);
    }
  }

  SmallVector<Value> placeOf(OpOperand *operand) {
    return index.emitAll(
        index.of(op.getMatchingIndexingMap(operand), counters));
  }

  SmallVector<SmallVector<Value>> placesOfOutputs() {
    return llvm::map_to_vector(
        outputs, [&](OpOperand *output) { return placeOf(output); });
  }

  SmallVector<Value> loadOutputs(ArrayRef<SmallVector<Value>> places) {
    SmallVector<Value> values;
    for (auto [output, place] : llvm::zip(outputs, places))
      values.push_back(
          memref::LoadOp::create(builder, loc, output->get(), place));
    return values;
  }

  void storeOutputs(ArrayRef<SmallVector<Value>> places, ValueRange values) {
    for (auto [output, place, value] : llvm::zip(outputs, places, values))
      memref::StoreOp::create(builder, loc, value, output->get(), place);
  }

  scf::ValueVector step(ValueRange inner, ValueRange carried) {
    for (auto [loop, counter] : llvm::zip_equal(sequential, inner))
      counters[loop] = counter;
    IRMapping values;
    for (OpOperand *input : op.getDpsInputOperands())
      values.map(op.getMatchingBlockArgument(input),
                 isa<MemRefType>(input->get().getType())
                     ? memref::LoadOp::create(builder, loc, input->get(),
                                              placeOf(input))
                     : input->get());
    SmallVector<SmallVector<Value>> places;
    if (!inRegisters)
      places = placesOfOutputs();
    SmallVector<Value> current =
        inRegisters ? SmallVector<Value>(carried) : loadOutputs(places);
    for (OpOperand &output : op.getDpsInitsMutable()) {
      Value argument = op.getMatchingBlockArgument(&output);
      const auto *live = llvm::find(outputs, &output);
      // What is computed from a dead output is dead too.
      values.map(argument, live != outputs.end()
                               ? current[live - outputs.begin()]
                               : arith::ConstantOp::create(
                                     builder, loc,
                                     builder.getZeroAttr(argument.getType())));
    }
    for (Operation &each : op.getBlock()->without_terminator())
      builder.clone(each, values);
    op.getBlock()->walk([&](linalg::IndexOp counter) {
      Value copy = values.lookup(counter.getResult());
      copy.replaceAllUsesWith(counters[counter.getDim()]);
      copy.getDefiningOp()->erase();
      values.map(counter.getResult(), counters[counter.getDim()]);
    });

    scf::ValueVector results;
    for (OpOperand *output : outputs)
      results.push_back(
          values.lookupOrDefault(op.getMatchingYieldValue(output)->get()));
    storeOutputs(places, results);
    return inRegisters ? results : scf::ValueVector();
  }

  LinalgOp op;
  ArrayRef<OpOperand *> outputs;
  SmallVector<OperandDim> lengths = loopSizes(op);
  OpBuilder builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
  Value zero, one;
  SmallVector<Value> counters;
  /// Loops of one iteration are in neither.
  SmallVector<unsigned> parallel, sequential;
  /// Whether the sequential loops leave every output in place.
  bool inRegisters = true;
};

} // namespace

void scalarize(Operation *root) {
  // Asking which of two ops comes first is slow in a block that has changed.
  SmallVector<std::pair<LinalgOp, SmallVector<OpOperand *>>, 0> ops;
  root->walk([&](LinalgOp op) { ops.emplace_back(op, liveOutputs(op)); });
  for (auto &[op, outputs] : ops) {
    Scalarizer(op, outputs).run();
    op.erase();
  }
}

} // namespace lanewise
