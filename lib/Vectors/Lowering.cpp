#include "Vectors/Lowering.h"

#include "Analysis/Edges.h"
#include "Vectors/Cells.h"
#include "Vectors/Combine.h"
#include "Vectors/Decompose.h"
#include "Vectors/Generators.h"
#include "Vectors/Matrices.h"
#include "Vectors/Spill.h"
#include "Vectors/Symbolic.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace lanewise {
namespace {

bool isVector(Type type) { return isa<VectorType>(type); }

/// New code goes just before the op that it stands for, whenever it is asked
/// for, so it sees the same memory and serves all that op's users. The old ops
/// stay until the end, as keys and as bookmarks.
class Lowering {
public:
  Lowering(Region &region, Team &team)
      : team(team), placement(region, team, facts) {}

  void lowerOpaque(Region &region) {
    for (Block &block : region)
      for (Value argument : block.getArguments())
        bookmarks[argument] = &block.front();
    lower(region);
  }

  void showLayouts(Region &region, const LayoutObserver &observe) {
    region.walk([&](Operation *op) {
      for (Value result : op->getResults())
        for (const Distributed &version : versions.lookup(result))
          observe(result, version.layout);
    });
  }

  void finish() {
    for (Operation *op : dead)
      op->dropAllReferences();
    for (Operation *op : dead)
      op->erase();
    for (Operation *op : carriers)
      flattenEdges(op);
  }

private:
  Site siteAt(Operation *op) { return {op, op->getLoc(), team, facts}; }

  Registers get(Value value, const Layout &layout) {
    if (!isVector(value.getType()))
      return {{value}};
    for (const Distributed &version : versions[value])
      if (version.layout == layout)
        return version.registers;
    Operation *bookmark = bookmarks.lookup_or(value, value.getDefiningOp());
    const Layout *home = placement.home(value);
    // Leaving matrices is costly, so only the branch that needs it does it.
    if (home && home->fragment && *home != layout &&
        asker->getBlock() != bookmark->getBlock() &&
        isa<scf::IfOp>(asker->getParentOp())) {
      Site site = siteAt(asker);
      return convert(site, value, *home, layout);
    }
    Site site(bookmark, value.getLoc(), team, facts);
    llvm::SaveAndRestore asking(asker, bookmark);
    Registers registers;
    if (home && *home != layout)
      registers = convert(site, value, *home, layout);
    else if (bookmarks.contains(value))
      registers = takeApart(site, value);
    else
      registers = compute(site, value, layout);
    versions[value].push_back({layout, registers});
    return registers;
  }

  Registers convert(Site &site, Value value, const Layout &from,
                    const Layout &to) {
    if (from.fragment && to.fragment)
      return convert(site, value, placement.preferred(value), to);
    Distributed source{from, get(value, from)};
    if (from.fragment || to.fragment)
      return convertMatrices(site, value, source, to);
    Rearrangement same{
        {value}, [&](IndexBuilder &index, ArrayRef<Index> coords) {
          return index.linearize(coords, asIndices(shapeOf(value)));
        }};
    return rearrange(site, same, source, to);
  }

  Registers compute(Site &site, Value value, const Layout &layout) {
    Operation *op = value.getDefiningOp();
    if (std::optional<Reduction> reduction = Reduction::of(op))
      return computeReduction(site, *reduction);
    if (layout.fragment)
      return computeMatrices(site, value, layout);
    if (isSplat(value))
      return Registers(layout.numRegisters(), {emitSplat(site.builder, value)});
    if (isGenerator(op))
      return Registers(llvm::map_range(site.coordinates(layout), [&](auto &at) {
        return Element{generate(site.index, op, at)};
      }));
    if (isElementwise(op))
      return computeElementwise(site, cast<OpResult>(value), layout);
    if (std::optional<Access> access = Access::of(op)) {
      Registers fill =
          access->fill ? get(access->fill, layout)
                       : Registers{{site.zero(getElementTypeOrSelf(value))}};
      fill.resize(layout.numRegisters(), Element(fill.front()));
      return loadCells(site, access->memory, cellsOf(site, *access, layout),
                       fill);
    }
    if (auto scanOp = dyn_cast<vector::ScanOp>(op)) {
      Distributed source{layout, get(scanOp.getSource(), layout)};
      DimMap rest = dimsExcept(layout.dims().size(), scanOp.getReductionDim());
      return scan(site, scanOp, source,
                  scanOp.getInclusive()
                      ? Registers()
                      : get(scanOp.getInitialValue(), layout.project(rest)));
    }
    return computeRearrangement(site, value, layout);
  }

  Registers computeElementwise(Site &site, OpResult value,
                               const Layout &layout) {
    Operation *op = value.getOwner();
    SmallVector<Registers> operands;
    for (Value operand : op->getOperands())
      operands.push_back(get(operand, layout));
    SmallVector<Registers> results(op->getNumResults());
    for (int64_t start = 0; start < layout.numRegisters();
         start += nativeWidth) {
      int64_t width =
          std::min<int64_t>(nativeWidth, layout.numRegisters() - start);
      SmallVector<Value> pieces;
      for (auto [operand, registers] : llvm::zip(op->getOperands(), operands))
        pieces.push_back(
            isVector(operand.getType())
                ? site.packer.pack(ArrayRef(registers).slice(start, width))
                : operand);
      Operation *piece = applyToPieces(site.builder, op, pieces, width);
      for (auto [result, registers] : llvm::zip(piece->getResults(), results))
        unpack(result, registers);
    }
    for (OpResult other : op->getResults())
      if (other != value)
        versions[other].push_back({layout, results[other.getResultNumber()]});
    return results[value.getResultNumber()];
  }

  Registers computeRearrangement(Site &site, Value value,
                                 const Layout &layout) {
    Operation *op = value.getDefiningOp();
    if (std::optional<DimMap> dims = followedDims(op))
      return select(get(op->getOperand(0), layout.project(*dims)),
                    layout.projectRegisters(*dims));
    if (isa<vector::ShapeCastOp>(op)) {
      Layout source = placement.preferred(op->getOperand(0));
      if (source.reshape(shapeOf(value)) == layout)
        return get(op->getOperand(0), source);
    }
    Rearrangement map = *Rearrangement::of(value);
    SmallVector<Distributed, 2> sources;
    for (Value source : map.sources) {
      // Many scalars come from one vector: share it out once for all of them.
      bool whole = isa<vector::ToElementsOp>(op);
      Layout from = whole ? Layout::replicated(shapeOf(source))
                          : placement.preferred(source);
      sources.push_back({from, get(source, from)});
    }
    return rearrange(site, map, sources, layout);
  }

  Registers computeReduction(Site &site, const Reduction &reduction) {
    Layout space = placement.space(reduction);
    SmallVector<Registers> factors;
    for (auto [i, factor] : llvm::enumerate(reduction.factors))
      factors.push_back(
          get(space.fragment ? beforeWidening(factor.value) : factor.value,
              operandLayout(space, reduction, i, team)));
    Registers sums = get(reduction.accumulator.value,
                         operandLayout(space, reduction, 2, team));
    if (space.fragment)
      return multiplyMatrices(site, space, factors[0], factors[1], sums);
    return reduce(site, reduction, space, factors, sums);
  }

  Registers computeMatrices(Site &site, Value value, const Layout &layout) {
    // MLIR has no constant 8-bit matrix.
    if (isSplat(value) && !getElementTypeOrSelf(value).isInteger(8) &&
        !getElementTypeOrSelf(value).isBF16())
      return splatMatrices(site, emitSplat(site.builder, value), layout);
    if (canLoadMatrices(value, *layout.fragment, placement, facts))
      return loadMatrices(value, layout, placement, team, facts);
    if (placement.matrices(value) != layout)
      return convert(site, value, placement.preferred(value), layout);
    MatrixExpression expression = matrixExpression(value, placement);
    SmallVector<Registers> leaves;
    for (Value leaf : expression.leaves)
      leaves.push_back(get(leaf, layout));
    return mapMatrices(site, expression, leaves, value);
  }

  SmallVector<Cell> cellsOf(Site &site, const Access &access,
                            const Layout &layout) {
    auto fetch = [&](Value value, const Layout &in) { return get(value, in); };
    Symbolic symbolic(site, placement, fetch);
    SmallVector<Predicate> mask(layout.numRegisters());
    Indices offsets(layout.numRegisters());
    if (access.mask)
      mask = symbolic.predicates(access.mask, layout);
    if (access.offsets)
      offsets = symbolic.indices(access.offsets, layout);
    IndexBuilder &index = site.index;
    AddressMap address(index, access);
    Predicate first =
        access.stored ? site.isFirstCopy(layout.threadMask()) : true;
    SmallVector<Cell> cells;
    for (auto [reg, coords] : llvm::enumerate(site.coordinates(layout))) {
      Cell cell = address.at(coords, offsets[reg]);
      cell.active = index.both(index.both(first, site.isInside(layout, coords)),
                               cell.active);
      cell.active = index.both(cell.active, mask[reg]);
      cells.push_back(cell);
    }
    return cells;
  }

  void lowerStore(Operation *op, const Access &access) {
    Site site = siteAt(op);
    if (std::optional<Layout> layout = placement.matrices(access.stored);
        layout && canStoreMatrices(op, *layout->fragment, facts))
      return storeMatrices(site, op, {*layout, get(access.stored, *layout)});
    Layout layout = placement.preferred(access.stored);
    Registers values = get(access.stored, layout);
    Value memory =
        storeCells(site, access.memory, cellsOf(site, access, layout), values);
    if (op->getNumResults() == 1)
      op->getResult(0).replaceAllUsesWith(memory);
  }

  /// Ops that are not ours keep whole vectors; these two cross that boundary.
  Registers takeApart(Site &site, Value value) {
    Registers registers;
    if (isNative(value.getType())) {
      unpack(value, registers);
      return registers;
    }
    Layout layout = Layout::replicated(shapeOf(value));
    for (int64_t reg = 0; reg < layout.numRegisters(); ++reg)
      registers.push_back({vector::ExtractOp::create(
          site.builder, site.loc, value, layout.registerOffset(reg))});
    return registers;
  }

  Value assemble(Site &site, Value value) {
    Layout layout = Layout::replicated(shapeOf(value));
    Registers registers = get(value, layout);
    if (isNative(value.getType()))
      return site.packer.pack(registers);
    Value whole = site.zero(value.getType());
    for (int64_t reg = 0; reg < layout.numRegisters(); ++reg)
      whole = vector::InsertOp::create(site.builder, site.loc,
                                       site.packer.pack(registers[reg]), whole,
                                       layout.registerOffset(reg));
    return whole;
  }

  void lowerOpaque(Operation *op) {
    Site site = siteAt(op);
    for (OpOperand &operand : op->getOpOperands())
      if (isVector(operand.get().getType()))
        operand.set(assemble(site, operand.get()));
    for (Value result : op->getResults())
      if (isVector(result.getType()))
        bookmarks[result] = op->getNextNode();
    if (team.threads == 1)
      for (Region &region : op->getRegions())
        lowerOpaque(region);
  }

  void lowerEdges(Operation *op) {
    SmallVector<Edge> edges = llvm::filter_to_vector(
        edgesOf(op), [](const Edge &edge) { return isVector(edge.type()); });
    for (const Edge &edge : edges)
      for (Value target : edge.targets)
        bookmarks[target] = isa<OpResult>(target)
                                ? op->getNextNode()
                                : &target.getParentBlock()->front();
    for (const Edge &edge : edges) {
      const Layout &layout = *placement.home(edge.targets.front());
      Type element = getElementTypeOrSelf(edge.type());
      SmallVector<Type> types =
          layout.fragment
              ? SmallVector<Type>(layout.numRegisters(),
                                  matrixType(*layout.fragment, element))
              : pieceTypes(element, layout.numRegisters());
      for (Value target : edge.targets) {
        Registers registers;
        for (Value piece : receive(target, types))
          unpack(piece, registers);
        versions[target].push_back({layout, registers});
      }
    }
    for (Region &region : op->getRegions())
      lower(region);
    for (const Edge &edge : edges) {
      const Layout &layout = *placement.home(edge.targets.front());
      for (OpOperand *source : edge.sources) {
        asker = source->getOwner();
        Registers registers = get(source->get(), layout);
        send(*source,
             layout.fragment
                 ? llvm::map_to_vector(registers,
                                       [](Element e) { return e.value; })
                 : siteAt(source->getOwner()).packer.pieces(registers));
      }
    }
    if (!edges.empty())
      carriers.push_back(op);
  }

  void lower(Operation *op) {
    asker = op;
    if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      return lowerEdges(op);
    if (op->hasTrait<OpTrait::IsTerminator>() &&
        isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op->getParentOp()))
      return;
    if (op->getNumRegions() == 0 &&
        llvm::none_of(op->getOperandTypes(), isVector) &&
        llvm::none_of(op->getResultTypes(), isVector))
      return;
    if (isOpaque(op))
      return lowerOpaque(op);
    dead.push_back(op);
    if (std::optional<Access> access = Access::of(op); access && access->stored)
      return lowerStore(op, *access);
    for (Value result : op->getResults()) {
      if (const Layout *home = placement.home(result)) {
        get(result, *home);
      } else if (!isVector(result.getType()) && !result.use_empty()) {
        Site site = siteAt(op);
        result.replaceAllUsesWith(site.packer.pack(compute(site, result, {})));
      }
    }
  }

  void lower(Region &region) {
    for (Operation *op : llvm::map_to_vector(
             region.getOps(), [](Operation &each) { return &each; }))
      if (!isEdgeMarker(op))
        lower(op);
  }

  Team &team;
  FactCache facts;
  Placement placement;
  DenseMap<Value, SmallVector<Distributed, 1>> versions;
  /// Where code goes for a vector that no op of ours computes.
  DenseMap<Value, Operation *> bookmarks;
  SmallVector<Operation *> dead, carriers;
  /// The op whose code is being emitted.
  Operation *asker = nullptr;
};

} // namespace

void lowerVectors(Region &region, Team &team, const LayoutObserver &observe) {
  Lowering lowering(region, team);
  lowering.lowerOpaque(region);
  if (observe)
    lowering.showLayouts(region, observe);
  lowering.finish();
}

bool isNative(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return !vector || (vector.getRank() == 1 && vector.getDimSize(0) >= 2 &&
                     vector.getDimSize(0) <= static_cast<int64_t>(nativeWidth));
}

bool hasOnlyNativeVectors(Operation *root) {
  auto isNativeOp = [](Operation *op) {
    if (!isa<vector::VectorDialect>(op->getDialect()))
      return true;
    if (auto broadcast = dyn_cast<vector::BroadcastOp>(op))
      return !isVector(broadcast.getSourceType());
    if (auto extract = dyn_cast<vector::ExtractOp>(op))
      return !extract.hasDynamicPosition() && !isVector(extract.getType());
    if (auto shuffle = dyn_cast<vector::ShuffleOp>(op))
      return !llvm::is_contained(shuffle.getMask(),
                                 vector::ShuffleOp::kPoisonIndex);
    return isa<vector::FromElementsOp, vector::FMAOp, vector::LoadOp,
               vector::StoreOp, vector::MaskedLoadOp, vector::MaskedStoreOp>(
        op);
  };
  return !root->walk([&](Operation *op) {
                return isNativeOp(op) &&
                               llvm::all_of(op->getResultTypes(), isNative)
                           ? WalkResult::advance()
                           : WalkResult::interrupt();
              })
              .wasInterrupted();
}

void legalizeVectors(Operation *function) {
  decomposeVectors(function);
  spillLargeVectors(function, /*threads=*/1);
  Team alone;
  lowerVectors(function->getRegion(0), alone);
}

} // namespace lanewise
