#include "Tile/Nest.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Facts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

#include <map>

using namespace mlir;

namespace lanewise {
namespace {

/// Says which operand of a fold is the term.
constexpr StringLiteral foldAttr = "lanewise.fold";

bool needsNothingFrom(Operation *loop, Operation *op) {
  return !op->walk([&](Operation *inner) {
              for (Value operand : inner->getOperands()) {
                Operation *owner = operand.getParentBlock()->getParentOp();
                if (loop->isAncestor(owner) && !op->isAncestor(owner))
                  return WalkResult::interrupt();
              }
              return WalkResult::advance();
            }).wasInterrupted();
}

void hoistIf(Operation *loop, Block &body,
             function_ref<bool(Operation *)> movable) {
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator()))
    if (movable(&op) && needsNothingFrom(loop, &op))
      op.moveBefore(loop);
}

bool isPureLeaf(Operation *op) {
  return op->getNumRegions() == 0 && isPure(op);
}

scf::ForOp innerLoop(scf::ForOp loop) {
  Block &body = *loop.getBody();
  auto inner = dyn_cast<scf::ForOp>(body.front());
  return inner && inner->getNextNode() == body.getTerminator() &&
                 llvm::equal(inner.getInitArgs(), loop.getRegionIterArgs()) &&
                 llvm::equal(inner.getResults(), loop.getYieldedValues())
             ? inner
             : nullptr;
}

/// Picks one among equal values, which nests that are fused each bring.
class Representatives {
public:
  Value of(Value value, unsigned depth = 6) {
    Operation *op = value.getDefiningOp();
    if (!op || depth == 0 || !isPureLeaf(op) || op->getNumResults() != 1)
      return value;
    std::vector<const void *> key = {
        op->getName().getAsOpaquePointer(),
        op->getAttrDictionary().getAsOpaquePointer(),
        value.getType().getAsOpaquePointer()};
    for (Value operand : op->getOperands())
      key.push_back(of(operand, depth - 1).getAsOpaquePointer());
    return first.try_emplace(key, value).first->second;
  }

private:
  std::map<std::vector<const void *>, Value> first;
};

/// MLIR's own elimination leaves loops that read.
void mergeEqualSums(Block &block) {
  SmallVector<Operation *> kept;
  for (scf::ForOp loop :
       llvm::make_early_inc_range(block.getOps<scf::ForOp>())) {
    auto *same = llvm::find_if(kept, [&](Operation *other) {
      return OperationEquivalence::isEquivalentTo(
          other, loop, OperationEquivalence::IgnoreLocations);
    });
    if (same == kept.end()) {
      kept.push_back(loop);
      continue;
    }
    loop->replaceAllUsesWith(*same);
    loop.erase();
    cleanUp(block.getParentOp());
    return mergeEqualSums(block);
  }
}

} // namespace

std::optional<Fold> Fold::of(Operation *op) {
  auto side = op ? op->getAttrOfType<BoolAttr>(foldAttr) : nullptr;
  if (!side)
    return std::nullopt;
  return Fold{op, *linalg::getCombinerOpKind(op),
              op->getOperand(!side.getValue()),
              op->getOperand(side.getValue())};
}

void Fold::mark(Operation *op, Value term) {
  op->setAttr(foldAttr,
              BoolAttr::get(op->getContext(), op->getOperand(1) == term));
}

std::optional<Nest> Nest::of(Operation *op) {
  if (!op->hasAttr(sourceOpsAttr))
    return std::nullopt;
  Nest nest;
  nest.op = cast<scf::ParallelOp>(op);
  nest.rank = nest.op.getNumLoops();
  nest.counters = nest.op.getInductionVars();
  nest.sizes = nest.op.getUpperBound();
  if (!nest.collect(*nest.op.getBody()) || nest.counters.size() >= 64)
    return std::nullopt;
  for (auto [number, counter] : llvm::enumerate(nest.counters))
    nest.varying[counter] = counterBit(number);
  nest.trace(*nest.op.getBody());
  return nest;
}

bool Nest::collect(Block &block) {
  for (Operation &each : block.without_terminator()) {
    if (!llvm::all_of(each.getResultTypes(),
                      [](Type type) { return type.isIntOrIndexOrFloat(); }))
      return false;
    if (auto store = dyn_cast<memref::StoreOp>(each);
        store && each.getParentOp() == op) {
      stores.push_back(store);
      continue;
    }
    if (!stores.empty())
      return false;
    if (auto load = dyn_cast<memref::LoadOp>(each)) {
      loads.push_back(load);
    } else if (auto branch = dyn_cast<scf::IfOp>(each)) {
      if (!branch.elseBlock() || !collect(*branch.thenBlock()) ||
          !collect(*branch.elseBlock()))
        return false;
    } else if (each.hasAttr(sumAttr)) {
      if (isa<scf::IfOp>(each.getParentOp()) ||
          !collectSum(cast<scf::ForOp>(each)))
        return false;
    } else if (!isa<arith::ConstantOp>(each) &&
               !OpTrait::hasElementwiseMappableTraits(&each)) {
      return false;
    }
  }
  return true;
}

bool Nest::collectSum(scf::ForOp loop) {
  Sum sum;
  for (; loop; loop = innerLoop(loop)) {
    sum.loops.push_back(loop);
    sum.own |= counterBit(counters.size() % 64);
    counters.push_back(loop.getInductionVar());
    sizes.push_back(loop.getUpperBound());
  }
  for (Value next : sum.body().getTerminator()->getOperands())
    if (std::optional<Fold> fold = Fold::of(next.getDefiningOp()))
      sum.folds.push_back(*fold);
  sums.push_back(sum);
  return collect(sum.body());
}

void Nest::trace(Block &block) {
  for (Operation &each : block.without_terminator()) {
    if (isa<scf::ForOp>(each)) {
      trace(*llvm::find_if(sums, [&](Sum &sum) { return sum.op() == &each; }));
      continue;
    }
    Counters found = countersOf(each.getOperands());
    for (Region &arm : each.getRegions()) {
      trace(arm.front());
      found |= countersOf(arm.front().getTerminator()->getOperands());
    }
    for (Value result : each.getResults())
      varying[result] = found;
  }
}

void Nest::trace(Sum &sum) {
  Counters bounds = 0;
  for (scf::ForOp loop : sum.loops)
    bounds |= countersOf(loop.getUpperBound());
  ValueRange carried = sum.loops.back().getRegionIterArgs();
  for (auto [value, first] : llvm::zip_equal(carried, sum.op().getInitArgs()))
    varying[value] = countersOf(first) | bounds;
  for (bool changed = true; std::exchange(changed, false);) {
    trace(sum.body());
    for (auto [value, next] :
         llvm::zip_equal(carried, sum.body().getTerminator()->getOperands())) {
      Counters more = countersOf(next) & ~sum.own & ~countersOf(value);
      varying[value] |= more;
      changed |= more != 0;
    }
  }
  for (auto [result, value] : llvm::zip_equal(sum.op().getResults(), carried)) {
    Counters found = countersOf(value);
    varying[result] = found;
    sum.outer |= found;
  }
}

Counters Nest::countersOf(ValueRange values) const {
  Counters all = 0;
  for (Value value : values)
    all |= countersOf(value);
  return all;
}

int64_t Nest::mostIterations(Counters loops) const {
  FactCache facts;
  uint64_t count = 1;
  for (unsigned loop : loopsIn(loops))
    count = llvm::SaturatingMultiply<uint64_t>(
        count, std::max<int64_t>(facts.of(sizes[loop]).max, 0));
  return static_cast<int64_t>(std::min<uint64_t>(count, INT32_MAX));
}

const Sum *Nest::sumAround(Operation *inner) const {
  for (const Sum &sum : llvm::reverse(sums))
    if (sum.op()->isProperAncestor(inner))
      return &sum;
  return nullptr;
}

std::optional<Factors> Nest::factorsOf(const Sum &sum) const {
  if (sum.folds.empty() || (sum.folds.size() > 1 && !sum.isOnline()))
    return std::nullopt;
  const Fold &fold = sum.folds.back();
  Operation *product = fold.term.getDefiningOp();
  if (fold.kind != vector::CombiningKind::ADD ||
      !isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product))
    return std::nullopt;
  Value a = product->getOperand(0), b = product->getOperand(1);
  Counters left = countersOf(a), right = countersOf(b);
  Factors factors{{a, b}, {left & ~right, right & ~left}};
  if (!factors.alone[0] || !factors.alone[1] || (sum.own & ~(left & right)))
    return std::nullopt;
  return factors;
}

void hoistInvariants(Operation *loop, Block &body) {
  hoistIf(loop, body, [](Operation *) { return true; });
}

void tidy(scf::ParallelOp nest) {
  nest.walk([](Operation *op) {
    if (isa<scf::IfOp>(op)) {
      for (Region &arm : op->getRegions())
        for (Block &block : arm)
          hoistIf(op, block, isPureLeaf);
    } else if (op->hasAttr(sumAttr) &&
               !(op->getParentOp()->hasAttr(sumAttr) &&
                 innerLoop(cast<scf::ForOp>(op->getParentOp())))) {
      auto last = cast<scf::ForOp>(op);
      while (scf::ForOp inner = innerLoop(last))
        last = inner;
      hoistIf(op, *last.getBody(), [](Operation *each) {
        return isa<memref::LoadOp>(each) || each->hasAttr(sumAttr) ||
               isa<scf::IfOp>(each) || isMemoryEffectFree(each);
      });
    }
  });
  eraseDeadOps(nest);
  hoistIf(nest, *nest.getBody(), isPureLeaf);
  Representatives representatives;
  nest.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (!nest->isAncestor(operand.get().getParentBlock()->getParentOp()))
        operand.set(representatives.of(operand.get()));
  });
  cleanUp(nest);
  mergeEqualSums(*nest.getBody());
}

SmallVector<unsigned> loopsIn(Counters loops) {
  SmallVector<unsigned> numbers;
  for (; loops; loops &= loops - 1)
    numbers.push_back(llvm::countr_zero(loops));
  return numbers;
}

} // namespace lanewise
