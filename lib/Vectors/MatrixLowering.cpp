#include "Vectors/MatrixLowering.h"

#include "Analysis/View.h"
#include "Vectors/Generators.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Bounds how many ops one function takes in a row, and the recursion over
/// them.
constexpr unsigned maxFusedDepth = 64;

/// Gives `op` a body that takes `arguments`, and returns its terminator.
Operation *addBody(Operation *op, TypeRange arguments) {
  OpBuilder builder(op->getContext());
  builder.createBlock(&op->getRegion(0), {}, arguments,
                      SmallVector<Location>(arguments.size(), op->getLoc()));
  return YieldOp::create(builder, op->getLoc(), ValueRange());
}

Operation *createMap(Site &site, MatrixType type) {
  OperationState state(site.loc, MapMatrixOp::getOperationName(), {}, type);
  state.addRegion();
  return site.builder.create(state);
}

Value combineMatrices(Site &site, vector::CombiningKind kind,
                      ArrayRef<Value> matrices) {
  if (matrices.size() == 1)
    return matrices.front();
  auto type = cast<MatrixType>(matrices.front().getType());
  Operation *map = createMap(site, type);
  map->setOperands(matrices);
  SmallVector<Type> arguments(2, site.builder.getI32Type());
  arguments.append(matrices.size(), type.getElementType());
  Operation *yield = addBody(map, arguments);
  OpBuilder builder(yield);
  Value total;
  for (Value term : yield->getBlock()->getArguments().drop_front(2))
    total = total ? combine(builder, site.loc, kind, total, term) : term;
  yield->setOperands(total);
  return map->getResult(0);
}

bool repeatsElements(Operation *op) {
  return numElements(op->getResult(0)) > numElements(op->getOperand(0));
}

} // namespace

/// The per-element function of one matrix of a grid.
class MatrixLowering::Function {
public:
  Function(MatrixLowering &owner, Site &outside, const Layout &layout,
           int64_t reg, ArrayRef<Index> gridCoords)
      : owner(owner),
        type(matrixType(*layout.fragment, outside.builder.getF32Type())),
        op(createMap(outside, type)),
        yield(addBody(
            op, {outside.builder.getI32Type(), outside.builder.getI32Type()})),
        site(yield, outside.loc, outside.team, owner.facts), own{reg} {
    const Fragment &fragment = *layout.fragment;
    for (int axis : {0, 1}) {
      auto cast = arith::IndexCastOp::create(
          site.builder, site.loc, site.builder.getIndexType(),
          yield->getBlock()->getArgument(axis));
      assumeFacts(cast, {0, fragment.extent(axis) - 1});
      within[axis] = Index(cast);
    }
    for (auto [axis, at] : llvm::zip_equal(fragment.axes, gridCoords))
      own.coords.push_back(
          axis == noDim ? 0 : at * fragment.extent(axis) + within[axis]);
  }

  /// Computes the element of `value` even if it is held, which is how it comes
  /// to be.
  Value define(Value value) {
    return toCarrier(site.builder, compute(value, own), type.getElementType());
  }

  void store(const Access &access, const Fragment &fragment) {
    Cell cell = cellOf(access, own);
    for (int axis : {0, 1})
      if (fragment.dimAlong(axis) == noDim)
        cell.active =
            site.index.both(cell.active, site.index.equal(within[axis], 0));
    storeCell(site.index, access.memory, cell, element(access.stored, own));
  }

  /// A function that only stores has no result, and gives back what it got.
  Value finish(Value result) {
    if (op->getNumOperands() == 0) {
      OpBuilder before(op);
      Value zero = arith::ConstantOp::create(
          before, site.loc, before.getZeroAttr(type.getElementType()));
      take(SplatMatrixOp::create(before, site.loc, type, zero));
    }
    yield->setOperands(result ? result : yield->getBlock()->getArgument(2));
    return op->getResult(0);
  }

private:
  /// An element of a vector: its matrix among the registers, and its
  /// coordinates.
  struct Place {
    int64_t reg;
    Indices coords;
  };

  Value take(Value matrix) {
    op->insertOperands(op->getNumOperands(), matrix);
    return yield->getBlock()->addArgument(type.getElementType(), site.loc);
  }

  Cell cellOf(const Access &access, const Place &place) {
    Index offset =
        access.offsets
            ? site.index.of(OpFoldResult(element(access.offsets, place)))
            : 0;
    Cell cell = AddressMap(site.index, access).at(place.coords, offset);
    if (access.mask)
      cell.active =
          site.index.both(cell.active, Predicate(element(access.mask, place)));
    return cell;
  }

  Value element(Value value, const Place &place) {
    if (!isVector(value))
      return value;
    if (Value found = known.lookup(value))
      return found;
    Value scalar = owner.held.contains(value)
                       ? fromCarrier(site.builder,
                                     take(owner.fetch(value)[place.reg].value),
                                     getElementTypeOrSelf(value))
                       : compute(value, place);
    return known[value] = scalar;
  }

  Value compute(Value value, const Place &place) {
    Operation *source = value.getDefiningOp();
    if (isGenerator(source))
      return generate(site.index, source, place.coords);
    if (std::optional<DimMap> dims = followedDims(source))
      return element(
          source->getOperand(0),
          {owner.layouts.of(value).projectRegisters(*dims)[place.reg],
           pick<Index>(place.coords, *dims, 0)});
    if (std::optional<Access> access = Access::of(source)) {
      Cell cell = cellOf(*access, place);
      return loadCell(site.index, access->memory, cell,
                      access->fill ? element(access->fill, place) : Value());
    }
    // A carrier holds a narrow float widened already.
    if (isa<arith::ExtFOp>(source) && getElementTypeOrSelf(value).isF32() &&
        owner.held.contains(source->getOperand(0)))
      return fromCarrier(
          site.builder,
          take(owner.fetch(source->getOperand(0))[place.reg].value),
          site.builder.getF32Type());
    auto operands =
        llvm::map_to_vector(source->getOperands(), [&](Value operand) {
          return element(operand, place);
        });
    return applyToPieces(site.builder, source, operands)->getResult(0);
  }

  MatrixLowering &owner;
  MatrixType type;
  Operation *op, *yield;
  Site site;
  Place own;
  std::array<Index, 2> within;
  DenseMap<Value, Value> known;
};

MatrixLowering::MatrixLowering(Region &region, const Team &team,
                               Layouts &layouts, FactCache &facts, Fetch fetch)
    : team(team), layouts(layouts), facts(facts), fetch(std::move(fetch)) {
  if (team.threads > 1 && !team.target.matrices.empty())
    findHeldValues(region);
}

/// An op joins the function of its users if they all have the same one, or if
/// it takes no matrix and so can be repeated anywhere.
void MatrixLowering::findHeldValues(Region &region) {
  effects = Effects::of(region.getParentOp());
  SmallVector<Operation *> fusable;
  DenseMap<Value, unsigned> depths;
  DenseSet<Value> takesMatrices;
  auto consider = [&](Value value) {
    if (!isVector(value) || !inAccumulators(layouts.of(value)))
      return;
    Operation *op = value.getDefiningOp();
    std::optional<Access> read = op ? Access::of(op) : std::nullopt;
    // A load that waited for its user could see a later store.
    bool mayWait =
        read ? !typeToAccess(op) &&
                   !effects.writes.contains(bufferOf(read->memory))
             : op && (isElementwise(op) || isGenerator(op) || followedDims(op));
    unsigned depth = 0;
    for (Value operand : mayWait ? op->getOperands() : ValueRange()) {
      depth = std::max(depth, depths.lookup(operand) + 1);
      if (held.contains(operand) || takesMatrices.contains(operand))
        takesMatrices.insert(value);
    }
    if (!mayWait || (depth > maxFusedDepth && fitsCarrier(value))) {
      held.insert(value);
      return;
    }
    depths[value] = depth;
    fusable.push_back(op);
  };
  region.walk<WalkOrder::PreOrder>([&](Operation *op) {
    for (Region &inner : op->getRegions())
      llvm::for_each(inner.getArguments(), consider);
    llvm::for_each(op->getResults(), consider);
  });

  // The op whose function each op runs in, or null for several.
  DenseMap<Operation *, Operation *> hosts;
  auto hostOf = [&](Operation *user) -> Operation * {
    if (hosts.contains(user))
      return followedDims(user) && repeatsElements(user) ? nullptr
                                                         : hosts[user];
    return Access::of(user) && !typeToAccess(user) ? user : nullptr;
  };
  for (Operation *op : llvm::reverse(fusable)) {
    Value value = op->getResult(0);
    Operation *host = value.use_empty() ? nullptr : hostOf(*value.user_begin());
    if (!llvm::all_of(value.getUsers(),
                      [&](Operation *user) { return hostOf(user) == host; }) ||
        (host && host->getBlock() != op->getBlock()))
      host = nullptr;
    if (!host && takesMatrices.contains(value) && fitsCarrier(value) &&
        !followedDims(op)) {
      held.insert(value);
      host = op;
    }
    hosts[op] = host;
  }
}

MatrixType MatrixLowering::typeToAccess(Operation *op) {
  Access access = *Access::of(op);
  const Fragment &fragment =
      *(access.stored ? layouts.spaceOf(op) : layouts.of(op->getResult(0)))
           .fragment;
  Type element = access.type.getElementType();
  MatrixType type = matrixType(fragment, element);
  if (fragment.use != Fragment::Use::Accumulator)
    return type;
  if (!suitsMatrices(op, fragment, facts))
    return {};
  if (element.isF32() || element.isInteger(32))
    return type;
  // No device sums in `bf16`, but an accumulator can become a factor to be
  // stored.
  for (MatrixUse use : {MatrixUse::Accumulator, MatrixUse::Left}) {
    type = MatrixType::get(op->getContext(), fragment.rows, fragment.columns,
                           element, use);
    if (isa<FloatType>(element) && !fragment.holdsIntegers &&
        isListed(type, team.target) &&
        (use == MatrixUse::Accumulator ||
         (access.stored && team.target.has(Feature::CooperativeMatrix2))))
      return type;
  }
  return {};
}

Registers MatrixLowering::map(Site &site, const Layout &layout,
                              function_ref<Value(Function &)> body) {
  Registers matrices;
  for (auto [reg, at] : llvm::enumerate(site.coordinates(layout))) {
    Function function(*this, site, layout, static_cast<int64_t>(reg), at);
    matrices.push_back({function.finish(body(function))});
  }
  return matrices;
}

Registers MatrixLowering::multiply(Site &site, Operation *op) {
  Value factors[] = {op->getOperand(0), op->getOperand(1)};
  Registers left = fetch(beforeWidening(factors[0])),
            right = fetch(beforeWidening(factors[1]));
  Registers sums = fetch(op->getOperand(2));
  bool isUnsigned = factors[0].getDefiningOp<arith::ExtUIOp>() != nullptr;
  Shape local = layouts.of(op->getResult(0)).localShape();
  int64_t rows = local[0], columns = local[1], steps = std::ssize(left) / rows;
  // Each factor of the shorter side stays live while the longer side passes.
  for (int64_t k = 0; k < steps; ++k)
    for (int64_t i = 0; i < rows * columns; ++i) {
      int64_t m = rows <= columns ? i % rows : i / columns;
      int64_t n = rows <= columns ? i / rows : i % columns;
      Value &sum = sums[m * columns + n].value;
      sum = MultiplyAddOp::create(
          site.builder, site.loc, sum.getType(), left[m * steps + k].value,
          right[k * columns + n].value, sum, isUnsigned, isUnsigned);
    }
  return sums;
}

/// The matrices of a line are combined element by element first, which takes no
/// shuffles.
Registers MatrixLowering::reduce(Site &site, Operation *op) {
  Reduction reduction = *Reduction::of(op);
  Value source = reduction.factors[0].value;
  const Layout &layout = layouts.of(source);
  Registers totals = fetch(reduction.accumulator.value);
  SmallVector<SmallVector<Value>> lines(totals.size());
  for (auto [line, matrix] : llvm::zip_equal(
           layout.projectRegisters(reduction.accumulator.dims), fetch(source)))
    lines[line].push_back(matrix.value);
  bool down =
      llvm::is_contained(reduction.reducedDims(), layout.fragment->dimAlong(0));
  for (auto [line, total] : llvm::zip_equal(lines, totals)) {
    Value terms = combineMatrices(site, reduction.kind, line);
    auto across = ReduceMatrixOp::create(site.builder, site.loc, terms, down);
    Type element = across.getType().getElementType();
    Operation *yield = addBody(across, {element, element});
    OpBuilder builder(yield);
    ValueRange pair = yield->getBlock()->getArguments();
    yield->setOperands(
        combine(builder, site.loc, reduction.kind, pair[0], pair[1]));
    total.value = combineMatrices(site, reduction.kind, {total.value, across});
  }
  return totals;
}

Registers MatrixLowering::read(Site &site, Value value, MatrixType type) {
  const Layout &layout = layouts.of(value);
  const Fragment &fragment = *layout.fragment;
  MatrixAddress address = *MatrixAddress::of(
      site.index, *Access::of(value.getDefiningOp()), fragment);
  MatrixType wanted = matrixType(fragment, getElementTypeOrSelf(value));
  Registers matrices;
  for (const Indices &at : site.coordinates(layout)) {
    Value matrix = address.read(site, fragment, type, at);
    matrices.push_back({type == wanted
                            ? matrix
                            : ConvertMatrixOp::create(site.builder, site.loc,
                                                      wanted, matrix)});
  }
  return matrices;
}

Registers MatrixLowering::fetchAs(Site &site, Value value, MatrixType type) {
  // The conversion itself can do the rounding.
  if (auto rounding = value.getDefiningOp<arith::TruncFOp>();
      rounding && !rounding.getRoundingmode() &&
      type.getElementType().isF16() &&
      getElementTypeOrSelf(rounding.getIn()).isF32() &&
      team.target.has(Feature::RoundFloat16))
    value = rounding.getIn();
  Registers matrices = fetch(value);
  for (Element &matrix : matrices)
    if (matrix.value.getType() != type)
      matrix.value =
          ConvertMatrixOp::create(site.builder, site.loc, type, matrix.value);
  return matrices;
}

Registers MatrixLowering::compute(Site &site, Value value) {
  Operation *op = value.getDefiningOp();
  const Layout &layout = layouts.of(value);
  Type element = getElementTypeOrSelf(value);
  MatrixType type = matrixType(*layout.fragment, element);
  if (isa<vector::ContractionOp>(op))
    return multiply(site, op);
  if (isa<vector::MultiDimReductionOp>(op))
    return reduce(site, op);
  if (auto convert = dyn_cast<ConvertOp>(op))
    return fetchAs(site, convert.getSource(), type);
  if (Value scalar = emitSplat(site.builder, value)) {
    if (inAccumulators(layout))
      scalar = toCarrier(site.builder, scalar, type.getElementType());
    return Registers(
        layout.numRegisters(),
        {SplatMatrixOp::create(site.builder, site.loc, type, scalar)});
  }
  if (std::optional<DimMap> dims = followedDims(op))
    return select(fetch(op->getOperand(0)), layout.projectRegisters(*dims));
  if (MatrixType inMemory = Access::of(op) ? typeToAccess(op) : MatrixType())
    return read(site, value, inMemory);
  if (isa<arith::ExtFOp>(op) && held.contains(op->getOperand(0)))
    return fetch(op->getOperand(0));
  return map(site, layout,
             [&](Function &function) { return function.define(value); });
}

void MatrixLowering::store(Site &site, Operation *op) {
  Access access = *Access::of(op);
  const Layout &layout = layouts.spaceOf(op);
  const Fragment &fragment = *layout.fragment;
  MatrixType type = typeToAccess(op);
  if (!type)
    return inFirstCopy(site, layout, [&] {
      map(site, layout, [&](Function &function) {
        function.store(access, fragment);
        return Value();
      });
    });
  Registers matrices = fetchAs(site, access.stored, type);
  MatrixAddress address = *MatrixAddress::of(site.index, access, fragment);
  SmallVector<Indices> grid = site.coordinates(layout);
  inFirstCopy(site, layout, [&] {
    for (auto [matrix, at] : llvm::zip_equal(matrices, grid))
      address.write(site, fragment, matrix.value, at);
  });
}

} // namespace lanewise
