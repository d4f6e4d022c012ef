// A group of fused ops as a tile program. An indexing map is an address map,
// transfers pad and clip at the edges, and a product becomes `vector.contract`.

#include "Analysis/View.h"
#include "Tile/Tile.h"
#include "Tile/Tiling.h"
#include "Vectors/Decompose.h"
#include "Vectors/Rearrangement.h"
#include "Vectors/Reduction.h"
#include "lanewise/Program.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

/// A vector's dimensions are named by the group dimensions that they run along.
class Vectorizer {
public:
  Vectorizer(const Group &group)
      : group(group), builder(group.members.back().op),
        loc(group.members.back().op->getLoc()), index(builder, loc, facts) {}

  LogicalResult run(const Options &options) {
    measure();
    FailureOr<Tiling> tiling = chooseTiling(
        group,
        Shape(llvm::map_range(sizes,
                              [&](auto &size) {
                                return std::clamp<int64_t>(
                                    index.facts(size).max, 0, maxDimension);
                              })),
        options);
    if (failed(tiling))
      return failure();
    tile = tiling->sizes;
    offsets.resize(sizes.size());
    enterTile(tiling->schedule);
    parallel = tiled(llvm::to_vector(llvm::seq(group.parallelRank)));
    for (const Group::Member &member : group.members)
      &member == group.reducer() ? emitReducer(member)
                                 : emitElementwise(member);
    for (const auto &[memref, output] : outputs)
      if (isObserved(memref))
        write(output.value, memref, output.dims);
    for (const Group::Member &member : group.members)
      member.op->erase();
    return success();
  }

private:
  struct Output {
    Value value;
    DimMap dims;
  };

  void measure() {
    SmallVector<std::optional<Index>> found;
    for (const Group::Member &member : group.members) {
      found.resize(std::max(found.size(), member.loops.size()));
      for (OpOperand &operand : member.op->getOpOperands())
        for (auto [i, dim] : llvm::enumerate(member.dimsOf(operand)))
          if (dim != noDim &&
              (!found[dim] ||
               !cast<ShapedType>(operand.get().getType()).isDynamicDim(i)))
            found[dim] = sizeOf(index, operand.get(), i);
    }
    for (const std::optional<Index> &size : found)
      sizes.push_back(size.value_or(1));
  }

  bool isOneTile(int dim) {
    return index.facts(sizes[dim]).within(tile[dim] == 1 ? 1 : 0, tile[dim]);
  }

  scf::ForOp enterLoop(int dim, ValueRange carried) {
    SmallVector<Value> bounds = index.emitAll({0, sizes[dim], tile[dim]});
    auto loop = scf::ForOp::create(builder, loc, bounds[0], bounds[1],
                                   bounds[2], carried);
    builder.setInsertionPointToStart(loop.getBody());
    offsets[dim] = Index(loop.getInductionVar());
    return loop;
  }

  void enterTile(const std::optional<KernelSchedule> &schedule) {
    if (levelOf(group.members.front().op) == Level::Workgroup) {
      for (int dim = 0; dim < group.parallelRank; ++dim)
        if (!isOneTile(dim))
          enterLoop(dim, {});
      return;
    }
    SmallVector<OpFoldResult> counts;
    for (int dim = 0; dim < group.parallelRank; ++dim)
      counts.push_back(index.fold(index.ceilDiv(sizes[dim], tile[dim])));
    if (counts.empty())
      counts.push_back(index.fold(1));
    auto grid =
        scf::ForallOp::create(builder, loc, counts, ValueRange(), std::nullopt);
    if (schedule)
      schedule->record(grid);
    builder.setInsertionPointToStart(grid.getBody());
    for (int dim = 0; dim < group.parallelRank; ++dim)
      offsets[dim] =
          index.of(OpFoldResult(grid.getInductionVar(dim))) * tile[dim];
  }

  DimMap tiled(ArrayRef<int> dims) const {
    return DimMap(llvm::make_filter_range(
        dims, [&](int dim) { return dim != noDim && tile[dim] > 1; }));
  }

  VectorType typeOf(ArrayRef<int> dims, Type element) const {
    return VectorType::get(pick<int64_t>(tile, dims, 1), element);
  }

  static DimMap positionsIn(ArrayRef<int> dims, ArrayRef<int> all) {
    return DimMap(llvm::map_range(dims, [&](int dim) {
      return static_cast<int>(llvm::find(all, dim) - all.begin());
    }));
  }

  Value rearranged(Value value, ArrayRef<int> from, ArrayRef<int> to) {
    return spread(builder, value, positionsIn(from, to),
                  pick<int64_t>(tile, to, 1));
  }

  AffineMap mapOf(ArrayRef<int> dims, ArrayRef<int> all) {
    DimMap positions = positionsIn(dims, all);
    return AffineMap::getMultiDimMapWithTargets(
        all.size(), SmallVector<unsigned>(positions.begin(), positions.end()),
        builder.getContext());
  }

  SmallVector<bool> inBounds(ArrayRef<int> dims) {
    return llvm::map_to_vector(tiled(dims), [&](int dim) {
      return sizes[dim].isConstant() && sizes[dim].constant() > 0 &&
             sizes[dim].constant() % tile[dim] == 0;
    });
  }

  /// In the memref's own order of dimensions.
  Value read(Value memref, ArrayRef<int> dims) {
    Type element = getElementTypeOrSelf(memref);
    readFromMemory.insert(memref);
    SmallVector<Value> at = index.emitAll(pick<Index>(offsets, dims, 0));
    return vector::TransferReadOp::create(
        builder, loc, typeOf(tiled(dims), element), memref, at,
        arith::ConstantOp::create(builder, loc, builder.getZeroAttr(element)),
        mapOf(tiled(dims), dims), inBounds(dims));
  }

  void write(Value value, Value memref, ArrayRef<int> dims) {
    SmallVector<Value> at = index.emitAll(pick<Index>(offsets, dims, 0));
    vector::TransferWriteOp::create(
        builder, loc, rearranged(value, parallel, tiled(dims)), memref, at,
        mapOf(tiled(dims), dims), inBounds(dims));
  }

  /// A temporary that only this group uses never reaches memory.
  bool isObserved(Value memref) const {
    return !memref.getDefiningOp<memref::AllocOp>() ||
           readFromMemory.contains(memref) ||
           llvm::any_of(memref.getUsers(), [&](Operation *user) {
             return llvm::none_of(group.members, [&](auto &member) {
               return member.op == user;
             });
           });
  }

  Value fetch(const Group::Member &member, OpOperand &operand,
              ArrayRef<int> space) {
    if (!isa<MemRefType>(operand.get().getType()))
      return splat(operand.get(), space);
    if (const auto *known = outputs.find(operand.get()); known != outputs.end())
      return rearranged(known->second.value, parallel, space);
    DimMap dims = member.dimsOf(operand);
    return rearranged(read(operand.get(), dims), tiled(dims), space);
  }

  Value splat(Value scalar, ArrayRef<int> space) {
    return vector::BroadcastOp::create(builder, loc,
                                       typeOf(space, scalar.getType()), scalar);
  }

  Value counter(int dim, ArrayRef<int> space) {
    Value first = splat(index.emit(offsets[dim]), space);
    if (tile[dim] == 1)
      return first;
    Value steps = vector::StepOp::create(builder, loc,
                                         typeOf(dim, builder.getIndexType()));
    return arith::AddIOp::create(builder, loc, first,
                                 rearranged(steps, dim, space));
  }

  /// A value of the member's body, for all of a tile over `space`.
  Value evaluate(const Group::Member &member, Value scalar, ArrayRef<int> space,
                 IRMapping &vectors) {
    if (Value known = vectors.lookupOrNull(scalar))
      return known;
    LinalgOp op = member.op;
    Operation *inner = scalar.getDefiningOp();
    if (scalar.getParentBlock() != op.getBlock()) {
      vectors.map(scalar, splat(scalar, space));
    } else if (!inner) {
      vectors.map(scalar,
                  fetch(member,
                        *op.getMatchingOpOperand(cast<BlockArgument>(scalar)),
                        space));
    } else if (auto loop = dyn_cast<linalg::IndexOp>(inner)) {
      vectors.map(scalar, counter(member.loops[loop.getDim()], space));
    } else if (isa<arith::ConstantOp>(inner)) {
      vectors.map(scalar, splat(builder.clone(*inner)->getResult(0), space));
    } else {
      for (Value operand : inner->getOperands())
        evaluate(member, operand, space, vectors);
      for (Value result : builder.clone(*inner, vectors)->getResults())
        result.setType(typeOf(space, result.getType()));
    }
    return vectors.lookup(scalar);
  }

  void emitElementwise(const Group::Member &member) {
    LinalgOp op = member.op;
    IRMapping vectors;
    SmallVector<Value> results;
    for (Value yielded : op.getBlock()->getTerminator()->getOperands())
      results.push_back(evaluate(member, yielded, parallel, vectors));
    for (auto [output, result] :
         llvm::zip_equal(op.getDpsInitsMutable(), results))
      outputs[output.get()] = {result, member.dimsOf(output)};
  }

  /// Nests a loop over each reduced dimension from `dim` on around `step`.
  Value overReduction(int dim, Value sum, function_ref<Value(Value)> step) {
    if (dim == std::ssize(sizes))
      return step(sum);
    if (isOneTile(dim))
      return overReduction(dim + 1, sum, step);
    scf::ForOp loop = enterLoop(dim, sum);
    scf::YieldOp::create(
        builder, loc, overReduction(dim + 1, loop.getRegionIterArg(0), step));
    builder.setInsertionPointAfter(loop);
    return loop.getResult(0);
  }

  Value emitProduct(const Group::Member &member, const Factors &factors,
                    ArrayRef<int> space, Value sum) {
    SmallVector<Value> values;
    SmallVector<AffineMap> maps;
    for (auto [value, operand] :
         llvm::zip_equal(factors.values, factors.operands)) {
      DimMap dims = tiled(member.dimsOf(*operand));
      IRMapping vectors;
      values.push_back(evaluate(member, value, dims, vectors));
      maps.push_back(mapOf(dims, space));
    }
    maps.push_back(mapOf(parallel, space));
    SmallVector<Attribute> kinds;
    for (int dim : space)
      kinds.push_back(vector::IteratorTypeAttr::get(
          builder.getContext(), dim < group.parallelRank
                                    ? vector::IteratorType::parallel
                                    : vector::IteratorType::reduction));
    return vector::ContractionOp::create(
        builder, loc, values[0], values[1], sum,
        builder.getAffineMapArrayAttr(maps), builder.getArrayAttr(kinds));
  }

  /// Each element of a tile keeps a sum of its own until the loops end.
  Value emitReduction(const Group::Member &member, ArrayRef<int> space,
                      Value start) {
    Combiner combiner = *combinerOf(member.op);
    vector::CombiningKind kind = *linalg::getCombinerOpKind(combiner.op);
    Value none = emitIdentity(builder, loc, kind,
                              typeOf(space, combiner.term.getType()));
    Value sums = overReduction(group.parallelRank, none, [&](Value sum) {
      IRMapping vectors;
      Value term = evaluate(member, combiner.term, space, vectors);
      Indices live;
      for (int dim : space)
        live.push_back(dim < group.parallelRank || inBounds(dim).front()
                           ? tile[dim]
                           : sizes[dim] - offsets[dim]);
      if (live != asIndices(shapeOf(term))) {
        Value mask = vector::CreateMaskOp::create(
            builder, loc, typeOf(space, builder.getI1Type()),
            index.emitAll(live));
        term = arith::SelectOp::create(builder, loc, mask, term, none);
      }
      return combine(builder, loc, kind, sum, term);
    });
    DimMap kept, reduced;
    for (int dim : space)
      (dim < group.parallelRank ? kept : reduced).push_back(dim);
    if (reduced.empty())
      return combine(builder, loc, kind, start,
                     rearranged(sums, kept, parallel));
    DimMap positions = positionsIn(reduced, space);
    Value total = vector::MultiDimReductionOp::create(
        builder, loc, kind, sums,
        scalarIfEmpty(rearranged(start, parallel, kept)),
        Shape(positions.begin(), positions.end()));
    return kept.empty() ? splat(total, {}) : rearranged(total, kept, parallel);
  }

  /// Reductions to no dimensions take a scalar.
  Value scalarIfEmpty(Value value) {
    return shapeOf(value).empty()
               ? vector::ExtractOp::create(builder, loc, value)
               : value;
  }

  void emitReducer(const Group::Member &member) {
    LinalgOp op = member.op;
    OpOperand &output = *op.getDpsInitOperand(0);
    Value sum = fetch(member, output, parallel);
    DimMap space = tiled(llvm::to_vector(llvm::seq<int>(std::ssize(sizes))));
    std::optional<Factors> factors = factorsOf(member);
    if (factors && space.size() > parallel.size()) {
      sum = overReduction(
          group.parallelRank, scalarIfEmpty(sum), [&](Value partial) {
            return emitProduct(member, *factors, space, partial);
          });
      sum = parallel.empty() ? splat(sum, {}) : sum;
    } else {
      // Keep the order of an input that has every dimension.
      for (OpOperand *input : op.getDpsInputOperands())
        if (DimMap dims = tiled(member.dimsOf(*input));
            dims.size() == space.size())
          space = dims;
      sum = emitReduction(member, space, sum);
    }
    outputs[output.get()] = {sum, member.dimsOf(output)};
  }

  const Group &group;
  OpBuilder builder;
  Location loc;
  FactCache facts;
  IndexBuilder index;
  Indices sizes, offsets;
  Shape tile;
  /// The dimensions of the values that members pass on.
  DimMap parallel;
  llvm::MapVector<Value, Output> outputs;
  DenseSet<Value> readFromMemory;
};

} // namespace

LogicalResult vectorize(const Group &group, const Options &options) {
  return Vectorizer(group).run(options);
}

} // namespace lanewise
