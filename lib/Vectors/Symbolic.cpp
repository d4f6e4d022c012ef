#include "Vectors/Symbolic.h"

#include "Vectors/Generators.h"
#include "Vectors/Rearrangement.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds the recursion on long chains of arithmetic.
constexpr unsigned maxDepth = 48;

/// What a broadcast or a transpose makes of its operand's registers.
template <typename List>
List follow(const List &operand, const Layout &layout, ArrayRef<int> dims) {
  return List(llvm::map_range(layout.projectRegisters(dims),
                              [&](int64_t reg) { return operand[reg]; }));
}

bool isIndex(Value value) { return getElementTypeOrSelf(value).isIndex(); }

/// The first element and the step of a constant like `[3, 5, 7, 9]`.
std::optional<std::pair<int64_t, int64_t>> progressionOf(Value vector) {
  DenseIntElementsAttr table;
  if (shapeOf(vector).size() != 1 ||
      !matchPattern(vector, m_Constant(&table)) || table.size() < 2)
    return std::nullopt;
  auto numbers = llvm::map_to_vector(
      table, [](const APInt &each) { return each.getSExtValue(); });
  if (!llvm::all_of(numbers, llvm::isInt<32>))
    return std::nullopt;
  int64_t step = numbers[1] - numbers[0];
  for (auto [a, b] : llvm::zip(numbers, llvm::drop_begin(numbers)))
    if (b - a != step)
      return std::nullopt;
  return std::pair(numbers[0], step);
}

std::optional<Index> applyToIndices(IndexBuilder &index, Operation *op,
                                    const Index &a, const Index &b) {
  if (isa<arith::AddIOp>(op))
    return a + b;
  if (isa<arith::SubIOp>(op))
    return a - b;
  if (isa<arith::MulIOp>(op))
    return index.mul(a, b);
  if (index.facts(a).min < 0 || index.facts(b).min <= 0)
    return std::nullopt;
  return isa<arith::RemUIOp, arith::RemSIOp>(op) ? index.mod(a, b)
                                                 : index.floorDiv(a, b);
}

std::optional<Predicate>
compare(IndexBuilder &index, arith::CmpIPredicate predicate, Index a, Index b) {
  using enum arith::CmpIPredicate;
  if (predicate == ult && index.facts(b).min >= 0)
    return index.inRange(a, b);
  if (predicate == sgt || predicate == sge)
    std::swap(a, b);
  if (predicate == slt || predicate == sgt)
    return index.less(a, b);
  if ((predicate == sle || predicate == sge) && index.facts(b).max < INT64_MAX)
    return index.less(a, b + 1);
  return std::nullopt;
}

} // namespace

bool isIndexArithmetic(Value vector) {
  llvm::SmallSetVector<Value, 16> sources;
  sources.insert(vector);
  for (size_t i = 0; i < sources.size(); ++i) {
    Operation *op = sources[i].getDefiningOp();
    if (!isVector(sources[i]) || (op && isGenerator(op)))
      continue;
    if (!op || (!isElementwise(op) && !followedDims(op)))
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

Operation *Symbolic::sourceOf(Value vector) const {
  return isVector(vector) && depth < maxDepth ? vector.getDefiningOp()
                                              : nullptr;
}

SmallVector<Value> Symbolic::scalars(Value vector) {
  Operation *op = sourceOf(vector);
  auto isSymbolic = [](Value value) {
    return isVector(value) &&
           (isIndex(value) || getElementTypeOrSelf(value).isInteger(1));
  };
  if (!op || !isElementwise(op) || op->getNumResults() != 1 ||
      !llvm::all_of(op->getOperands(), isSymbolic) ||
      !isIndexArithmetic(vector))
    return llvm::map_to_vector(
        fetch(vector), [&](Element each) { return site.packer.pack(each); });
  SmallVector<SmallVector<Value, 3>> operands(
      layouts.of(vector).numRegisters());
  for (Value operand : op->getOperands()) {
    SmallVector<Value> own =
        isIndex(operand)
            ? site.index.emitAll(indices(operand))
            : llvm::map_to_vector(predicates(operand), [&](Predicate each) {
                return site.index.emit(each);
              });
    for (auto [list, scalar] : llvm::zip_equal(operands, own))
      list.push_back(scalar);
  }
  DenseMap<ArrayRef<Value>, Value> made;
  return llvm::map_to_vector(operands, [&](ArrayRef<Value> list) {
    Value &result = made[list];
    return result
               ? result
               : result = applyToPieces(site.builder, op, list)->getResult(0);
  });
}

Indices Symbolic::indices(Value vector) {
  if (auto found = knownIndices.find(vector); found != knownIndices.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<Indices> derived = deriveIndices(vector);
  Indices found = derived ? *derived : site.index.of(scalars(vector));
  return knownIndices[vector] = found;
}

std::optional<Indices> Symbolic::deriveIndices(Value vector) {
  Operation *op = sourceOf(vector);
  if (!op)
    return std::nullopt;
  const Layout &layout = layouts.of(vector);
  if (std::optional<DimMap> dims = followedDims(op))
    return follow(indices(op->getOperand(0)), layout, *dims);
  if (auto line = isa<vector::StepOp>(op) ? std::pair<int64_t, int64_t>(0, 1)
                                          : progressionOf(vector))
    return Indices(llvm::map_range(site.coordinates(layout), [&](auto &at) {
      return at.front() * line->second + line->first;
    }));
  Indices results;
  if (isa<arith::IndexCastOp>(op)) {
    results = indices(op->getOperand(0));
  } else if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp,
                 arith::RemUIOp, arith::DivSIOp, arith::RemSIOp,
                 arith::FloorDivSIOp>(op)) {
    Indices left = indices(op->getOperand(0));
    for (auto [a, b] : llvm::zip_equal(left, indices(op->getOperand(1))))
      if (std::optional<Index> result = applyToIndices(site.index, op, a, b))
        results.push_back(*result);
  }
  // A narrower integer would wrap where an index does not.
  auto fits = [&](const Index &each) {
    unsigned width = isIndex(vector)
                         ? 64
                         : getElementTypeOrSelf(vector).getIntOrFloatBitWidth();
    return width == 64 || site.index.facts(each).within(llvm::minIntN(width),
                                                        llvm::maxIntN(width));
  };
  if (std::ssize(results) == layout.numRegisters() &&
      llvm::all_of(results, fits))
    return results;
  return std::nullopt;
}

SmallVector<Predicate> Symbolic::predicates(Value mask) {
  if (auto found = knownPredicates.find(mask); found != knownPredicates.end())
    return found->second;
  llvm::SaveAndRestore deeper(depth, depth + 1);
  std::optional<SmallVector<Predicate>> derived = derivePredicates(mask);
  SmallVector<Predicate> found =
      derived ? *derived : llvm::map_to_vector(scalars(mask), [](Value bit) {
        return Predicate(bit);
      });
  return knownPredicates[mask] = found;
}

std::optional<SmallVector<Predicate>> Symbolic::derivePredicates(Value mask) {
  Operation *op = sourceOf(mask);
  if (!op)
    return std::nullopt;
  if (std::optional<DimMap> dims = followedDims(op))
    return follow(predicates(op->getOperand(0)), layouts.of(mask), *dims);
  SmallVector<Predicate> results;
  if (isa<arith::AndIOp>(op)) {
    SmallVector<Predicate> left = predicates(op->getOperand(0));
    for (auto [a, b] : llvm::zip_equal(left, predicates(op->getOperand(1))))
      results.push_back(site.index.both(a, b));
  } else if (auto test = dyn_cast<arith::CmpIOp>(op);
             test && isIndex(test.getLhs())) {
    Indices left = indices(test.getLhs());
    for (auto [a, b] : llvm::zip_equal(left, indices(test.getRhs())))
      if (std::optional<Predicate> result =
              compare(site.index, test.getPredicate(), a, b))
        results.push_back(*result);
  }
  if (std::ssize(results) == layouts.of(mask).numRegisters())
    return results;
  return std::nullopt;
}

} // namespace lanewise
