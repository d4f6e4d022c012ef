#include "Tile/Nest.h"

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/Evaluate.h"
#include "Analysis/Simplify.h"
#include "Tile/Extents.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

#include <map>

using namespace mlir;

namespace lanewise {
namespace {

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

} // namespace

std::optional<Fold> Fold::of(Operation *op) {
  auto side = op ? op->getAttrOfType<BoolAttr>(foldAttr) : nullptr;
  if (!side)
    return std::nullopt;
  return Fold{op, *linalg::getCombinerOpKind(op),
              op->getOperand(!side.getValue()),
              op->getOperand(side.getValue())};
}

Value Fold::mark(Value next, Value term) {
  Operation *op = next.getDefiningOp();
  op->setAttr(foldAttr,
              BoolAttr::get(op->getContext(), op->getOperand(1) == term));
  return next;
}

bool Fold::isDotProduct() const {
  Operation *product = term.getDefiningOp();
  return kind == vector::CombiningKind::ADD &&
         isa_and_nonnull<arith::MulFOp, arith::MulIOp>(product) &&
         llvm::all_of(product->getOperands(), [&](Value factor) {
           return factor.getParentBlock() == op->getBlock();
         });
}

std::optional<Nest> Nest::of(Operation *op) {
  NestAttr about = aboutNest(op);
  if (!about)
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
  if (BoolAttr side = about.getFewRows())
    for (const ReductionLoop *reduction : nest.mainReductions())
      if (std::optional<Factors> factors = nest.factorsOf(*reduction))
        nest.fewRows = nest.unknownAmong(factors->alone[side.getValue()]);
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
    } else if (auto check = dyn_cast<cf::AssertOp>(each)) {
      checks.push_back(check);
    } else if (auto branch = dyn_cast<scf::IfOp>(each)) {
      if (branch.getNumResults() == 0 || !collect(*branch.thenBlock()) ||
          !collect(*branch.elseBlock()))
        return false;
    } else if (each.hasAttr(reductionAttr)) {
      if (isa<scf::IfOp>(each.getParentOp()) ||
          !collectReduction(cast<scf::ForOp>(each)))
        return false;
    } else if (!isa<arith::ConstantOp>(each) &&
               !OpTrait::hasElementwiseMappableTraits(&each)) {
      return false;
    }
  }
  return true;
}

bool Nest::collectReduction(scf::ForOp loop) {
  ReductionLoop reduction;
  for (; loop; loop = innerLoop(loop)) {
    reduction.loops.push_back(loop);
    reduction.own |= counterBit(counters.size() % 64);
    counters.push_back(loop.getInductionVar());
    sizes.push_back(loop.getUpperBound());
  }
  for (Value next : reduction.body().getTerminator()->getOperands())
    if (std::optional<Fold> fold = Fold::of(next.getDefiningOp()))
      reduction.folds.push_back(*fold);
  if (reduction.folds.size() < reduction.op().getNumResults())
    reduction.folds.clear();
  // With no result, it only holds assertions.
  if (reduction.op().getNumResults() == 0)
    return false;
  reductions.push_back(reduction);
  return collect(reduction.body());
}

void Nest::trace(Block &block) {
  for (Operation &each : block.without_terminator()) {
    if (isa<scf::ForOp>(each)) {
      trace(*llvm::find_if(reductions, [&](ReductionLoop &reduction) {
        return reduction.op() == &each;
      }));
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

void Nest::trace(ReductionLoop &reduction) {
  Counters bounds = 0;
  for (scf::ForOp loop : reduction.loops)
    bounds |= countersOf(loop.getUpperBound());
  ValueRange carried = reduction.loops.back().getRegionIterArgs();
  for (auto [value, first] :
       llvm::zip_equal(carried, reduction.op().getInitArgs()))
    varying[value] = countersOf(first) | bounds;
  for (bool changed = true; std::exchange(changed, false);) {
    trace(reduction.body());
    for (auto [value, next] : llvm::zip_equal(
             carried, reduction.body().getTerminator()->getOperands())) {
      Counters more = countersOf(next) & ~reduction.own & ~countersOf(value);
      varying[value] |= more;
      changed |= more != 0;
    }
  }
  for (auto [result, value] :
       llvm::zip_equal(reduction.op().getResults(), carried)) {
    Counters found = countersOf(value);
    varying[result] = found;
    reduction.outer |= found;
  }
}

Counters Nest::countersOf(ValueRange values) const {
  Counters all = 0;
  for (Value value : values)
    all |= countersOf(value);
  return all;
}

Extent Nest::extentOf(Counters loops) const {
  if (extents.empty())
    extents = extentsOf(sizes);
  Extent all;
  for (unsigned loop : loopsIn(loops & ~fewRows))
    all = all * extents[loop];
  return all;
}

Counters Nest::unknownAmong(Counters loops) const {
  Counters unknown = 0;
  for (unsigned loop : loopsIn(loops))
    if (extentOf(counterBit(loop)).isUnknown())
      unknown |= counterBit(loop);
  return unknown;
}

const ReductionLoop *Nest::reductionAround(Operation *inner) const {
  for (const ReductionLoop &reduction : llvm::reverse(reductions))
    if (reduction.op()->isProperAncestor(inner))
      return &reduction;
  return nullptr;
}

SmallVector<const ReductionLoop *, 2> Nest::mainReductions() const {
  SmallVector<const ReductionLoop *, 2> main;
  for (const ReductionLoop &reduction : reductions)
    if (!reduction.isPrologue() && !reductionAround(reduction.op()))
      main.push_back(&reduction);
  return main;
}

SmallVector<const ReductionLoop *, 2>
Nest::reductionsIn(const ReductionLoop &reduction) const {
  SmallVector<const ReductionLoop *, 2> inner;
  for (const ReductionLoop &each : reductions)
    if (reductionAround(each.op()) == &reduction)
      inner.push_back(&each);
  return inner;
}

bool Nest::readsFarMore(const ReductionLoop &reduction) const {
  constexpr int64_t longSum = 256;
  return mostIterations(reduction.own) >= longSum;
}

bool Nest::slidesAlong(Counters loops) const {
  return llvm::any_of(loads, [&](memref::LoadOp load) {
    return llvm::any_of(load.getIndices(), [&](Value at) {
      return (countersOf(at) & loops) && (countersOf(at) & parallel());
    });
  });
}

Counters Nest::loopsLeftOut(memref::StoreOp store) const {
  Counters left = 0;
  if (store != stores.front())
    for (unsigned loop :
         loopsIn(parallel() & ~countersOf(store->getOperands())))
      if (mostIterations(counterBit(loop)) > 1)
        left |= counterBit(loop);
  return left;
}

bool Nest::defines(Value value) const {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

Factors Nest::factorsOf(const Fold &product) const {
  Operation *multiply = product.term.getDefiningOp();
  Value a = multiply->getOperand(0), b = multiply->getOperand(1);
  Counters left = countersOf(a), right = countersOf(b);
  return {{a, b}, {left & ~right, right & ~left}};
}

std::optional<Factors> Nest::factorsOf(const ReductionLoop &reduction) const {
  ArrayRef<Fold> products = reduction.products();
  if (products.empty() || products.size() > 2 ||
      !llvm::all_of(products, std::mem_fn(&Fold::isDotProduct)))
    return std::nullopt;
  Factors factors = factorsOf(products.back()),
          other = factorsOf(products.front());
  auto [a, b] = factors.values;
  if (!(factors.alone[0] & ~fewRows) || !(factors.alone[1] & ~fewRows) ||
      (reduction.own & ~(countersOf(a) & countersOf(b))))
    return std::nullopt;
  auto isAlike = [&](Value x, Value y) {
    return countersOf(x) == countersOf(y) &&
           beforeWidening(x).getType() == beforeWidening(y).getType();
  };
  if ((a != other.values[0] && b != other.values[1]) ||
      !llvm::all_of_zip(factors.values, other.values, isAlike))
    return std::nullopt;
  return factors;
}

scf::ForOp innermostLoop(scf::ForOp loop) {
  scf::ForOp inner = innerLoop(loop);
  return inner ? innermostLoop(inner) : loop;
}

void hoistInvariants(Operation *loop, Block &body) {
  hoistIf(loop, body, wouldOpBeTriviallyDead);
}

void tidy(scf::ParallelOp nest) {
  // A body of the user's may store, and then its loads have to stay.
  bool storesLast = true;
  for (Operation &op : nest.getBody()->without_terminator())
    storesLast &= isa<memref::StoreOp>(op)
                      ? isa<memref::StoreOp, scf::ReduceOp>(op.getNextNode())
                      : Effects::of(&op).writes.empty();
  auto isMovable = [&](Operation *op) {
    if (op->hasAttr(unconditionalAttr) || isMemoryEffectFree(op))
      return true;
    return storesLast && !isa<memref::AllocOp, memref::AllocaOp>(op) &&
           wouldOpBeTriviallyDead(op);
  };
  nest.walk([&](Operation *op) {
    if (isa<scf::IfOp>(op)) {
      for (Region &arm : op->getRegions())
        for (Block &block : arm)
          hoistIf(op, block, isPureLeaf);
    } else if (op->hasAttr(reductionAttr) &&
               !(op->getParentOp()->hasAttr(reductionAttr) &&
                 innerLoop(cast<scf::ForOp>(op->getParentOp())))) {
      hoistIf(op, *innermostLoop(cast<scf::ForOp>(op)).getBody(), isMovable);
    }
  });
  auto shareInvariants = [&](bool isLast) {
    hoistIf(nest, *nest.getBody(), [&](Operation *op) {
      // What can be folded stays until it is.
      auto isConstant = [](Value operand) {
        return constantBits(operand).has_value();
      };
      return isPureLeaf(op) && (isLast || op->getNumOperands() == 0 ||
                                !llvm::all_of(op->getOperands(), isConstant));
    });
    Representatives representatives;
    nest.walk([&](Operation *op) {
      for (OpOperand &operand : op->getOpOperands())
        if (!nest->isAncestor(operand.get().getParentBlock()->getParentOp()))
          operand.set(representatives.of(operand.get()));
    });
  };
  eraseDeadOps(nest);
  shareInvariants(/*isLast=*/false);
  simplify(nest, /*sharesReads=*/storesLast);
  // Simplifying leaves new constants between loops that belong together.
  nest.walk([&](arith::ConstantOp constant) { constant->moveBefore(nest); });
  shareInvariants(/*isLast=*/true);
}

SmallVector<unsigned> loopsIn(Counters loops) {
  SmallVector<unsigned> numbers;
  for (; loops; loops &= loops - 1)
    numbers.push_back(llvm::countr_zero(loops));
  return numbers;
}

} // namespace lanewise
