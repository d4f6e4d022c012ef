#include "Tile/Fusion/Digits.h"

#include "Tile/Nest.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A set of a nest's loops has to fit `Counters`, after more fusion too.
constexpr unsigned mostLoops = 32;

unsigned countLoops(scf::ParallelOp nest) {
  unsigned count = nest.getNumLoops();
  nest.walk([&](scf::ForOp) { ++count; });
  return count;
}

/// Whether no term can be negative.
bool isNatural(const Polynomial &reduction, FactCache &facts) {
  return llvm::all_of(reduction.terms(), [&](const Polynomial::Term &term) {
    return term.coefficient > 0 &&
           llvm::all_of(term.factors, [&](Value factor) {
             return facts.of(factor).min >= 0;
           });
  });
}

/// With every counter at its last step.
Polynomial atLastStep(scf::ParallelOp nest, const Polynomial &reduction) {
  Polynomial total;
  for (const Polynomial::Term &term : reduction.terms()) {
    Polynomial product = term.coefficient;
    for (Value factor : term.factors) {
      std::optional<Polynomial> steps = stepsOf(nest, factor);
      product = product * (steps ? *steps - 1 : Polynomial({1, {factor}}));
    }
    total = total + product;
  }
  return total;
}

Polynomial polynomialOf(Value value) { return Polynomial({1, {value}}); }

} // namespace

std::optional<Polynomial> stepsOf(scf::ParallelOp nest, Value value) {
  auto counter = dyn_cast<BlockArgument>(value);
  if (!counter)
    return std::nullopt;
  Operation *loop = counter.getOwner()->getParentOp();
  Value size;
  if (loop == nest)
    size = nest.getUpperBound()[counter.getArgNumber()];
  else if (loop->hasAttr(reductionAttr) && counter.getArgNumber() == 0 &&
           nest->isAncestor(loop))
    size = cast<scf::ForOp>(loop).getUpperBound();
  if (!size || nest->isAncestor(size.getParentBlock()->getParentOp()))
    return std::nullopt;
  return Polynomial::of(size);
}

void LoopSplit::apply(scf::ParallelOp nest) const {
  OpBuilder builder(nest);
  Location loc = nest.getLoc();
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  Value outerSize = index.emit(outer.emit(index));
  Value innerSize = index.emit(inner.emit(index));
  auto old = cast<BlockArgument>(counter);
  Value added;
  if (old.getOwner() == nest.getBody()) {
    unsigned place = old.getArgNumber() + 1;
    SmallVector<Value> sizes = nest.getUpperBound();
    sizes[place - 1] = outerSize;
    sizes.insert(sizes.begin() + place, innerSize);
    nest.getUpperBoundMutable().assign(sizes);
    nest.getLowerBoundMutable().append(index.emit(Index(0)));
    nest.getStepMutable().append(index.emit(Index(1)));
    added = nest.getBody()->insertArgument(place, old.getType(), loc);
  } else {
    auto loop = cast<scf::ForOp>(old.getOwner()->getParentOp());
    loop.setUpperBound(outerSize);
    builder.setInsertionPointToEnd(loop.getBody());
    scf::ForOp within =
        createReductionLoop(builder, loc, innerSize, loop.getRegionIterArgs());
    auto &ops = loop.getBody()->getOperations();
    within.getBody()->getOperations().splice(
        within.getBody()->end(), ops, ops.begin(), within->getIterator());
    for (auto [from, to] :
         llvm::zip_equal(loop.getRegionIterArgs(), within.getRegionIterArgs()))
      from.replaceAllUsesExcept(to, within);
    scf::YieldOp::create(builder, loc, within.getResults());
    added = within.getInductionVar();
  }

  // The loops of a reduction have nothing between them.
  Block *body = added.getParentBlock();
  while (body != nest.getBody() && body->front().hasAttr(reductionAttr) &&
         body->front().getNextNode() == body->getTerminator())
    body = cast<scf::ForOp>(body->front()).getBody();
  builder.setInsertionPointToStart(body);
  auto scaled = arith::MulIOp::create(builder, loc, old, innerSize);
  old.replaceAllUsesExcept(arith::AddIOp::create(builder, loc, scaled, added),
                           scaled);
}

std::optional<std::pair<Polynomial, Polynomial>>
Digits::divideExactly(const Polynomial &position, const Polynomial &size) {
  auto [quotient, rest] = position.divide(size);
  FactCache &facts = index.factCache;
  if (rest.isZero() || (isNatural(rest, facts) &&
                        isNatural(size - 1 - atLastStep(nest, rest), facts)))
    return std::pair(quotient, rest);

  for (const Polynomial::Term &term : rest.terms())
    for (Value counter : term.factors) {
      std::optional<Polynomial> steps = stepsOf(nest, counter);
      if (!steps || wanted)
        continue;
      Polynomial stride = Polynomial(term).divide(polynomialOf(counter)).first;
      auto [inner, uneven] = size.divide(stride);
      auto [outer, ragged] = steps->divide(inner);
      if (uneven.isZero() && ragged.isZero() && !outer.isZero() &&
          outer.constant() != 1 && inner.constant() != 1 &&
          countLoops(nest) < mostLoops)
        wanted = {counter, outer, inner};
    }
  return std::nullopt;
}

Polynomials Digits::delinearize(Polynomial position,
                                ArrayRef<Polynomial> sizes) {
  Polynomials digits(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0 && !wanted;) {
    const Polynomial &size = sizes[dim];
    if (llvm::all_of(sizes.take_front(dim),
                     [](const Polynomial &each) { return each == 1; })) {
      digits[dim] = size == 1 ? 0 : position;
      break;
    }
    if (auto exact = divideExactly(position, size)) {
      std::tie(position, digits[dim]) = *exact;
    } else if (!wanted) {
      dividesAtRunTime |= !size.constant();
      Index dividend = position.emit(index), divisor = size.emit(index);
      digits[dim] = Polynomial::of(index.mod(dividend, divisor));
      position = Polynomial::of(index.floorDiv(dividend, divisor));
    }
  }
  return digits;
}

std::optional<SmallVector<Value, 2>> digitsOf(scf::ParallelOp nest,
                                              Polynomial coord) {
  SmallVector<Value, 2> digits;
  for (Polynomial stride = 1; !coord.isZero();) {
    Polynomial lowest = coord.divide(stride).first;
    const auto *term = llvm::find_if(lowest.terms(), [&](const auto &each) {
      return each.coefficient == 1 && each.factors.size() == 1 &&
             stepsOf(nest, each.factors[0]) &&
             !llvm::is_contained(digits, each.factors[0]);
    });
    if (term == lowest.terms().end())
      return std::nullopt;
    Value counter = term->factors[0];
    digits.insert(digits.begin(), counter);
    coord = coord - polynomialOf(counter) * stride;
    stride = stride * *stepsOf(nest, counter);
  }
  return digits;
}

void removeDivisions(scf::ParallelOp nest) {
  SmallVector<Operation *> divisions;
  nest.walk([&](Operation *op) {
    if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp, arith::RemUIOp,
            arith::RemSIOp>(op) &&
        op->getResultTypes()[0].isIndex() &&
        getConstantIntValue(op->getOperand(1)).value_or(0) > 1)
      divisions.push_back(op);
  });
  bool changed = false;
  for (Operation *op : divisions)
    for (bool again = true; std::exchange(again, false);) {
      OpBuilder builder(op);
      FactCache facts;
      IndexBuilder index(builder, op->getLoc(), facts);
      // Then nothing in the dividend wraps.
      Polynomial dividend = Polynomial::of(op->getOperand(0));
      if (!isNatural(dividend, facts) ||
          !facts.of(op->getOperand(0)).within(0, INT32_MAX))
        continue;
      Digits digits(nest, index);
      if (auto exact = digits.divideExactly(
              dividend, Polynomial::of(op->getOperand(1)))) {
        bool isRest = isa<arith::RemUIOp, arith::RemSIOp>(op);
        op->getResult(0).replaceAllUsesWith(
            index.emit((isRest ? exact->second : exact->first).emit(index)));
        changed = true;
      } else if (digits.wanted) {
        digits.wanted->apply(nest);
        again = true;
      }
    }
  if (changed)
    tidy(nest);
}

} // namespace lanewise
