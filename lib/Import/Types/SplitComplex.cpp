// An op that only moves numbers is done once for each part. One that has
// regions takes both parts wherever it took a number.

#include "Analysis/Effects.h"
#include "Import/Tensors.h"
#include "Import/Types/Complex.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

bool isComplex(Value value) { return holdsComplex(value.getType()); }

bool touchesComplex(Operation *op) {
  return llvm::any_of(op->getOperands(), isComplex) ||
         llvm::any_of(op->getResults(), isComplex);
}

bool isArithmetic(Operation *op) {
  return isa<complex::ComplexDialect>(op->getDialect());
}

Type partOf(Type type) {
  auto number = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  if (!number)
    return type;
  auto array = dyn_cast<ShapedType>(type);
  return array ? array.clone(number.getElementType()) : number.getElementType();
}

/// Whether each part of its outputs comes from the same part of its operands.
/// Two such ops fuse into more readers than one with two outputs.
bool onlyMoves(LinalgOp op) {
  return llvm::all_of(op.getDpsInits(), isComplex) &&
         !op.getBlock()
              ->walk([](Operation *inner) {
                return isArithmetic(inner) ||
                               !Effects::ownOf(inner).writes.empty()
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

/// Whether it adds the products of its two inputs to its output.
bool isProduct(LinalgOp op) {
  Block &body = *op.getBlock();
  if (op.getNumDpsInputs() != 2 || body.getNumArguments() != 3 ||
      op.getNumReductionLoops() == 0 || body.getOperations().size() != 3)
    return false;
  auto times = dyn_cast<complex::MulOp>(body.front());
  auto plus = body.back().getOperand(0).getDefiningOp<complex::AddOp>();
  return takesPair(times, body.getArgument(0), body.getArgument(1)) &&
         takesPair(plus, times, body.getArgument(2));
}

/// A region of an `scf.reduce` combines one value, and could not see the other
/// part. So such a loop runs in order.
void makeSequential(scf::ParallelOp loop) {
  IRRewriter rewriter(loop);
  auto reduce = cast<scf::ReduceOp>(loop.getBody()->getTerminator());
  scf::LoopNest nest = scf::buildLoopNest(
      rewriter, loop.getLoc(), loop.getLowerBound(), loop.getUpperBound(),
      loop.getStep(), loop.getInitVals(),
      [&](OpBuilder &builder, Location, ValueRange counters, ValueRange sums) {
        IRMapping values;
        auto copy = [&](Block &block, ValueRange arguments) {
          values.map(block.getArguments(), arguments);
          for (Operation &op : block.without_terminator())
            builder.clone(op, values);
        };
        copy(*loop.getBody(), counters);
        scf::ValueVector next;
        for (auto [region, term, sum] : llvm::zip_equal(
                 reduce.getReductions(), reduce.getOperands(), sums)) {
          copy(region.front(), {sum, values.lookupOrDefault(term)});
          next.push_back(
              values.lookupOrDefault(region.front().back().getOperand(0)));
        }
        return next;
      });
  rewriter.replaceOp(loop, nest.results);
}

class Splitter {
public:
  explicit Splitter(func::FuncOp entry) : builder(entry.front()) {}

  void visit(Block &block) {
    for (BlockArgument argument : llvm::to_vector(block.getArguments())) {
      if (!isComplex(argument))
        continue;
      for (unsigned part : {1, 2})
        parts[argument].push_back(block.insertArgument(
            argument.getArgNumber() + part, partOf(argument.getType()),
            argument.getLoc()));
      oldArguments.push_back(argument);
    }
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
      visit(op);
  }

  void finish() {
    for (Operation *op : oldOps)
      op->dropAllReferences();
    for (Operation *op : oldOps)
      op->erase();
    for (BlockArgument argument : oldArguments)
      argument.getOwner()->eraseArgument(argument.getArgNumber());
  }

private:
  SmallVector<Value> flatten(ValueRange values) {
    SmallVector<Value> flat;
    for (Value value : values)
      llvm::append_range(flat, isComplex(value) ? ValueRange(parts.at(value))
                                                : ValueRange(value));
    return flat;
  }

  /// `results` has two for each complex one.
  void replace(Operation *op, ValueRange results) {
    for (Value result : op->getResults()) {
      size_t count = isComplex(result) ? 2 : 1;
      if (isComplex(result))
        parts[result] = results.take_front(count);
      else
        result.replaceAllUsesWith(results.front());
      results = results.drop_front(count);
    }
    oldOps.push_back(op);
  }

  void visitRegions(Operation *op) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
  }

  void visit(Operation *op) {
    if (!touchesComplex(op))
      return visitRegions(op);
    builder.moveTo(op);
    auto structured = dyn_cast<LinalgOp>(op);
    if (isArithmetic(op))
      replace(op, numbers::valuesOf(computeComplex(
                      op, builder(ValueRange(flatten(op->getOperands()))))));
    else if (structured && isProduct(structured))
      multiply(structured);
    else if (structured && !onlyMoves(structured))
      widen(structured);
    else if (!structured &&
             (op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>()))
      widen(op);
    else
      duplicate(op);
  }

  void duplicate(Operation *op) {
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    AttrTypeReplacer toReal;
    toReal.addReplacement(
        [](ComplexType type) { return type.getElementType(); });
    std::array<Operation *, 2> copies{};
    for (auto [part, copy] : llvm::enumerate(copies)) {
      IRMapping values;
      for (Value value : llvm::make_filter_range(used, isComplex))
        values.map(value, parts.at(value)[part]);
      copy = builder.clone(*op, values);
      toReal.recursivelyReplaceElementsIn(copy, /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
    }
    SmallVector<Value> results;
    for (OpResult result : op->getResults())
      for (Operation *copy :
           ArrayRef(copies).take_front(isComplex(result) ? 2 : 1))
        results.push_back(copy->getResult(result.getResultNumber()));
    replace(op, results);
  }

  void widen(Operation *op) {
    OperationState state(op->getLoc(), op->getName(),
                         flatten(op->getOperands()), {}, op->getAttrs());
    for (Type type : op->getResultTypes())
      state.types.append(holdsComplex(type) ? 2 : 1, partOf(type));
    // Only the last group of operands can be complex.
    constexpr StringLiteral groups = "operandSegmentSizes";
    if (auto given = op->getAttrOfType<DenseI32ArrayAttr>(groups)) {
      SmallVector<int32_t> sizes(given.asArrayRef());
      sizes.back() +=
          static_cast<int32_t>(state.operands.size() - op->getNumOperands());
      state.attributes.set(groups, builder.getDenseI32ArrayAttr(sizes));
    }
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    Operation *wide = builder.create(state);
    replace(op, wide->getResults());
    visitRegions(wide);
  }

  void widen(LinalgOp op) {
    SmallVector<AffineMap> maps;
    for (auto [operand, map] :
         llvm::zip_equal(op->getOperands(), op.getIndexingMapsArray()))
      maps.append(isComplex(operand) ? 2 : 1, map);
    linalg::GenericOp wide =
        genericLike(builder, op, flatten(op.getDpsInputs()),
                    flatten(op.getDpsInits()), maps);
    wide.getRegion().takeBody(op->getRegion(0));
    replace(op, wide.getResults());
    visitRegions(wide);
  }

  /// Four real products, which can use matrices.
  void multiply(LinalgOp op) {
    SmallVector<Value> all = flatten(op->getOperands()), results;
    auto add = [&](Value a, Value b, Value sum, bool negates) {
      linalg::GenericOp real =
          genericLike(builder, op, {a, b}, sum, op.getIndexingMapsArray());
      OpBuilder::InsertionGuard guard(builder);
      numbers::Nums x = builder(ValueRange(
          builder
              .createBlock(&real.getRegion(), {},
                           SmallVector<Type>(3, getElementTypeOrSelf(sum)),
                           SmallVector<Location>(3, op.getLoc()))
              ->getArguments()));
      linalg::YieldOp::create(builder,
                              (x[2] + (negates ? -x[0] : x[0]) * x[1]).value());
      return real->getNumResults() > 0 ? real.getResult(0) : sum;
    };
    for (unsigned part : {0, 1}) {
      Value sum = add(all[0], all[2 + part], all[4 + part], false);
      results.push_back(add(all[1], all[3 - part], sum, part == 0));
    }
    replace(op, results);
  }

  numbers::NumBuilder builder;
  DenseMap<Value, SmallVector<Value, 2>> parts;
  SmallVector<Operation *> oldOps;
  SmallVector<BlockArgument> oldArguments;
};

} // namespace

void splitComplex(func::FuncOp entry) {
  entry.walk([](scf::ParallelOp loop) {
    if (touchesComplex(loop))
      makeSequential(loop);
  });
  Splitter splitter(entry);
  splitter.visit(entry.front());
  splitter.finish();
}

} // namespace lanewise
