#include "Vectors/Lowering.h"

#include "Analysis/Phis.h"
#include "Analysis/View.h"
#include "Schedule/Policy.h"
#include "Vectors/Cells.h"
#include "Vectors/Combine.h"
#include "Vectors/Generators.h"
#include "Vectors/MatrixLowering.h"
#include "Vectors/Symbolic.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds the recursion over vectors that are computed when they are asked for.
constexpr unsigned maxDepthOnDemand = 32;

/// Whether a loop or a branch should carry the phi as the words that were
/// loaded, which take fewer registers than their narrow elements, and no work
/// to store.
bool travelsPacked(const Phi &phi, const Layout &layout, const Team &team) {
  Type element = getElementTypeOrSelf(phi.type());
  return team.threads > 1 && policyOf(team.target).packsCarriedValues &&
         !layout.fragment && element.isIntOrFloat() &&
         llvm::is_contained({8U, 16U}, element.getIntOrFloatBitWidth()) &&
         layout.numRegisters() % nativeWidth == 0 &&
         llvm::any_of(phi.sources, [](OpOperand *source) {
           Operation *op = source->get().getDefiningOp();
           return op && (Access::of(op) || isa<scf::IfOp>(op));
         });
}

bool onlyReshapes(Operation *op, Layouts &layouts) {
  return isa<vector::ShapeCastOp>(op) &&
         layouts.of(op->getOperand(0)).reshape(shapeOf(op->getResult(0))) ==
             layouts.of(op->getResult(0));
}

/// New code goes just before the op that it stands for, whenever it is asked
/// for, so it sees the same memory and serves all that op's users. What nobody
/// asks for is never emitted, such as the offsets of a gather. The old ops stay
/// until the end, as keys and as bookmarks.
class Lowering {
public:
  Lowering(Region &region, const Team &team,
           DenseMap<Operation *, Value> scratch)
      : team(team), scratch(std::move(scratch)),
        matrices(region, team, layouts, facts,
                 [this](Value value) { return get(value); }) {}

  void lowerOpaque(Region &region) {
    for (Block &block : region)
      for (Value argument : block.getArguments())
        bookmarks[argument] = &block.front();
    lower(region);
  }

  void finish() {
    for (Operation *op : dead)
      op->dropAllReferences();
    for (Operation *op : dead)
      op->erase();
    for (Operation *op : carriers)
      dropLayouts(flattenPhis(op));
  }

private:
  Site siteAt(Operation *op) { return {op, op->getLoc(), team, facts}; }

  Registers get(Value value) {
    if (!isVector(value))
      return {{value}};
    if (auto found = lowered.find(value); found != lowered.end())
      return found->second;
    Operation *bookmark = bookmarks.lookup_or(value, value.getDefiningOp());
    Site site(bookmark, value.getLoc(), team, facts);
    Registers registers = bookmarks.contains(value) ? takeApart(site, value)
                                                    : compute(site, value);
    return lowered[value] = registers;
  }

  Distributed distributed(Value value) {
    return {layouts.of(value), get(value)};
  }

  Registers compute(Site &site, Value value) {
    Operation *op = value.getDefiningOp();
    const Layout &layout = layouts.of(value);
    site.scratch = scratch.lookup(op);
    if (isa<ConvertOp>(op) &&
        layout.fragment.has_value() !=
            layouts.of(op->getOperand(0)).fragment.has_value())
      return exchangeMatrices(site, value, distributed(op->getOperand(0)),
                              layout);
    if (layout.fragment)
      return matrices.compute(site, value);
    if (std::optional<Reduction> reduction = Reduction::of(op))
      return computeReduction(site, *reduction, layouts.spaceOf(op));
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
          access->fill ? get(access->fill)
                       : Registers{{site.zero(getElementTypeOrSelf(value))}};
      fill.resize(layout.numRegisters(), Element(fill.front()));
      return loadCells(site, access->memory, cellsOf(site, *access, layout),
                       fill);
    }
    if (auto scanOp = dyn_cast<vector::ScanOp>(op))
      return scan(site, scanOp, distributed(scanOp.getSource()),
                  scanOp.getInclusive() ? Registers()
                                        : get(scanOp.getInitialValue()));
    return computeRearrangement(site, value, layout);
  }

  Registers computeElementwise(Site &site, OpResult value,
                               const Layout &layout) {
    Operation *op = value.getOwner();
    SmallVector<Registers> operands;
    for (Value operand : op->getOperands())
      operands.push_back(get(operand));
    SmallVector<Registers> results(op->getNumResults());
    for (int64_t start = 0; start < layout.numRegisters();
         start += nativeWidth) {
      int64_t width =
          std::min<int64_t>(nativeWidth, layout.numRegisters() - start);
      SmallVector<Value> pieces;
      for (auto [operand, registers] : llvm::zip(op->getOperands(), operands))
        pieces.push_back(
            isVector(operand)
                ? site.packer.pack(ArrayRef(registers).slice(start, width))
                : operand);
      Operation *piece = applyToPieces(site.builder, op, pieces, width);
      for (auto [result, registers] : llvm::zip(piece->getResults(), results))
        unpack(result, registers);
    }
    for (OpResult other : op->getResults())
      lowered[other] = results[other.getResultNumber()];
    return results[value.getResultNumber()];
  }

  Registers computeRearrangement(Site &site, Value value,
                                 const Layout &layout) {
    Operation *op = value.getDefiningOp();
    if (std::optional<DimMap> dims = followedDims(op))
      return select(get(op->getOperand(0)), layout.projectRegisters(*dims));
    if (onlyReshapes(op, layouts))
      return get(op->getOperand(0));
    Rearrangement map = *Rearrangement::of(value);
    auto sources = llvm::map_to_vector<2>(
        map.sources, [&](Value source) { return distributed(source); });
    return rearrange(site, map, sources, layout);
  }

  Registers computeReduction(Site &site, const Reduction &reduction,
                             const Layout &space) {
    bool isNarrow = usesDotProducts(reduction, space, team.target);
    SmallVector<Registers> factors;
    for (const Reduction::Operand &factor : reduction.factors)
      factors.push_back(
          get(isNarrow ? beforeWidening(factor.value) : factor.value));
    return reduce(site, reduction, space, factors,
                  get(reduction.accumulator.value));
  }

  SmallVector<Cell> cellsOf(Site &site, const Access &access,
                            const Layout &layout) {
    auto fetch = [&](Value value) { return get(value); };
    Symbolic symbolic(site, layouts, fetch);
    SmallVector<Predicate> mask(layout.numRegisters());
    Indices offsets(layout.numRegisters());
    if (access.mask)
      mask = symbolic.predicates(access.mask);
    if (access.offsets)
      offsets = symbolic.indices(access.offsets);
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
    const Layout &layout = layouts.spaceOf(op);
    if (layout.fragment)
      return matrices.store(site, op);
    Registers values = get(access.stored);
    Value memory =
        storeCells(site, access.memory, cellsOf(site, access, layout), values);
    if (op->getNumResults() == 1)
      op->getResult(0).replaceAllUsesWith(memory);
  }

  void lowerAssertion(AssertAllOp op) {
    Site site = siteAt(op);
    IndexBuilder &index = site.index;
    const Layout &layout = layouts.of(op.getConditions());
    Predicate all;
    for (auto [element, coords] :
         llvm::zip_equal(get(op.getConditions()), site.coordinates(layout))) {
      Value holds = site.packer.pack(element);
      if (Predicate inside = site.isInside(layout, coords); !inside.isTrue())
        holds =
            arith::SelectOp::create(site.builder, site.loc, index.emit(inside),
                                    holds, index.emit(Predicate(true)));
      all = index.both(all, Predicate(holds));
    }
    cf::AssertOp::create(site.builder, site.loc, index.emit(all),
                         op.getMessage());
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
    Registers registers = get(value);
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
      if (isVector(operand.get()))
        operand.set(assemble(site, operand.get()));
    for (Value result : op->getResults())
      if (isVector(result))
        bookmarks[result] = op->getNextNode();
    if (team.threads == 1)
      for (Region &region : op->getRegions())
        lowerOpaque(region);
  }

  /// The type of the words that hold a native vector of narrow elements.
  static Type packedType(Type piece) {
    Type word = IntegerType::get(piece.getContext(), 32);
    return getElementTypeOrSelf(piece).getIntOrFloatBitWidth() == 8
               ? word
               : VectorType::get(2, word);
  }

  void receivePhi(const Phi &phi, bool isPacked) {
    const Layout &layout = layouts.of(phi.targets.front());
    Type element = getElementTypeOrSelf(phi.type());
    SmallVector<Type> types =
        layout.fragment
            ? SmallVector<Type>(layout.numRegisters(),
                                matrixType(*layout.fragment, element))
            : pieceTypes(element, layout.numRegisters());
    for (Value target : phi.targets) {
      ValueRange parts = receive(
          target, isPacked ? llvm::map_to_vector(types, packedType) : types);
      OpBuilder builder(parts.front().getDefiningOp()->getNextNode());
      Registers registers;
      for (auto [part, type] : llvm::zip_equal(parts, types))
        unpack(isPacked ? UnpackOp::create(builder, target.getLoc(), type, part)
                        : part,
               registers);
      lowered[target] = registers;
    }
  }

  void sendPhi(const Phi &phi, bool isPacked) {
    for (OpOperand *source : phi.sources) {
      Registers registers = get(source->get());
      Site site = siteAt(source->getOwner());
      SmallVector<Value> parts =
          layouts.of(source->get()).fragment
              ? llvm::map_to_vector(registers,
                                    [](Element each) { return each.value; })
              : site.packer.pieces(registers);
      if (isPacked)
        for (Value &part : parts)
          part = PackOp::create(site.builder, site.loc,
                                packedType(part.getType()), part);
      send(*source, parts);
    }
  }

  void lowerPhis(Operation *op) {
    SmallVector<Phi> phis =
        llvm::filter_to_vector(phisOf(op), [](const Phi &phi) {
          return isVector(phi.targets.front());
        });
    // Listed first, since receiving adds ops.
    SmallVector<Operation *> inner;
    for (Region &region : op->getRegions())
      llvm::append_range(inner, llvm::make_pointer_range(region.getOps()));
    auto packed = llvm::map_to_vector(phis, [&](const Phi &phi) {
      return travelsPacked(phi, layouts.of(phi.targets.front()), team);
    });
    for (auto [phi, isPacked] : llvm::zip_equal(phis, packed))
      receivePhi(phi, isPacked);
    for (Operation *each : inner)
      lower(each);
    for (auto [phi, isPacked] : llvm::zip_equal(phis, packed))
      sendPhi(phi, isPacked);
    if (!phis.empty())
      carriers.push_back(op);
  }

  /// Whether the op's result can wait until it is asked for.
  bool canWait(Operation *op) {
    if (scratch.contains(op))
      return false;
    unsigned depth = 0;
    for (Value operand : op->getOperands())
      if (isVector(operand) && !lowered.contains(operand))
        depth = std::max(depth, depths.lookup(operand.getDefiningOp()) + 1);
    depths[op] = depth;
    Value result = op->getResult(0);
    const Layout &layout = layouts.of(result);
    return depth <= maxDepthOnDemand ||
           (layout.fragment &&
            !(inAccumulators(layout) && fitsCarrier(result)));
  }

  void lower(Operation *op) {
    if (isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op))
      return lowerPhis(op);
    if (op->hasTrait<OpTrait::IsTerminator>() &&
        isa<scf::ForOp, scf::IfOp, scf::WhileOp>(op->getParentOp()))
      return;
    if (op->getNumRegions() == 0 &&
        llvm::none_of(op->getOperands(), isVector) &&
        llvm::none_of(op->getResults(), isVector))
      return;
    if (isOpaque(op))
      return lowerOpaque(op);
    dead.push_back(op);
    if (std::optional<Access> access = Access::of(op); access && access->stored)
      return lowerStore(op, *access);
    if (auto assertion = dyn_cast<AssertAllOp>(op))
      return lowerAssertion(assertion);
    if (isVector(op->getResult(0)) && canWait(op))
      return;
    // The results of one op take turns with its scratch memory.
    Site site = siteAt(op);
    for (Value result : op->getResults()) {
      if (result.use_empty() || lowered.contains(result))
        continue;
      Registers registers = compute(site, result);
      if (isVector(result))
        lowered[result] = registers;
      else
        result.replaceAllUsesWith(site.packer.pack(registers));
    }
  }

  void lower(Region &region) {
    for (Operation *op : llvm::map_to_vector(
             region.getOps(), [](Operation &each) { return &each; }))
      if (!isPhiMarker(op))
        lower(op);
  }

  const Team &team;
  /// The scratch memory that each op was lent.
  DenseMap<Operation *, Value> scratch;
  FactCache facts;
  Layouts layouts;
  MatrixLowering matrices;
  DenseMap<Value, Registers> lowered;
  /// Where code goes for a vector that no op of ours computes.
  DenseMap<Value, Operation *> bookmarks;
  /// How many ops that still wait lie behind each.
  DenseMap<Operation *, unsigned> depths;
  SmallVector<Operation *> dead, carriers;
};

} // namespace

void lowerVectors(Region &region, const Team &team) {
  DenseMap<Operation *, Value> scratch;
  region.walk([&](ExchangeOp exchange) {
    Operation *op = &exchange->getRegion(0).front().front();
    scratch[op] = exchange.getScratch();
    op->moveBefore(exchange);
    exchange->replaceAllUsesWith(op);
    exchange.erase();
  });
  Lowering lowering(region, team, std::move(scratch));
  lowering.lowerOpaque(region);
  lowering.finish();
}

ScratchNeed scratchFor(Operation *op, const Team &team, Layouts &layouts) {
  if (team.threads == 1 || op->getNumResults() == 0 || followedDims(op) ||
      onlyReshapes(op, layouts))
    return {};
  Value result = op->getResult(0);
  const Layout &layout = layouts.of(result);
  if (isa<ConvertOp>(op))
    if (const Layout &from = layouts.of(op->getOperand(0));
        from.fragment.has_value() != layout.fragment.has_value())
      return scratchToExchange(result, from, layout);
  if (layout.fragment)
    return {};
  Type element = getElementTypeOrSelf(result);
  if (std::optional<Reduction> reduction = Reduction::of(op))
    return scratchToGather(
        team, layouts.spaceOf(op).project(reduction->reducedDims()),
        layout.numRegisters(), element);
  if (auto scan = dyn_cast<vector::ScanOp>(op))
    return scratchToGather(
        team, layout.project(static_cast<int>(scan.getReductionDim())),
        layout.numRegisters(), element);
  FactCache facts;
  Site site(op, op->getLoc(), team, facts);
  ScratchNeed need;
  for (Value each : op->getResults()) {
    std::optional<Rearrangement> map =
        each.use_empty() ? std::nullopt : Rearrangement::of(each);
    if (!map || need.most > 0)
      continue;
    auto sources = llvm::map_to_vector<2>(map->sources, [&](Value source) {
      return Distributed{layouts.of(source), {}};
    });
    need = scratchToRearrange(site, *map, sources, layouts.of(each));
  }
  return need;
}

} // namespace lanewise
