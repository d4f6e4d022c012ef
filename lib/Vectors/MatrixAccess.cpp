// Cooperative matrices to and from memory.

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Vectors/Cells.h"
#include "Vectors/Matrices.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A 2-D vector's place in memory, as matrix loads and stores describe it.
struct MatrixAddress {
  Value memory;
  Indices origin;
  /// The memory dimension of the rows and of the columns, or `noDim`.
  DimMap dims;
  int64_t stride = 0;
  bool columnMajor = false;

  SmallVector<Value> indices(Site &site, const Fragment &fragment,
                             ArrayRef<Index> gridCoords) const {
    Indices at = origin;
    for (auto [dim, coord, size] : llvm::zip_equal(
             dims, gridCoords, Shape{fragment.rows, fragment.columns}))
      if (dim != noDim)
        at[dim] += coord * size;
    return site.index.emitAll(at);
  }
  Value load(Site &site, const Fragment &fragment, ArrayRef<Index> at) const {
    return ReadMatrixOp::create(
        site.builder, site.loc,
        matrixType(fragment, getElementTypeOrSelf(memory)), memory,
        indices(site, fragment, at), site.index.emit(Index(stride)),
        columnMajor);
  }
  void store(Site &site, Value matrix, const Fragment &fragment,
             ArrayRef<Index> at) const {
    WriteMatrixOp::create(site.builder, site.loc, matrix, memory,
                          indices(site, fragment, at),
                          site.index.emit(Index(stride)), columnMajor);
  }
};

/// `vectorDims` says which dimension of the access the rows and columns follow.
std::optional<MatrixAddress> addressOf(Operation *op, ArrayRef<int> vectorDims,
                                       const Fragment &fragment,
                                       FactCache &facts) {
  std::optional<Access> access = Access::of(op);
  if (!access || access->mask || llvm::is_contained(access->checked, true))
    return std::nullopt;
  auto type = dyn_cast<MemRefType>(access->memory.getType());
  if (!type || type.getRank() == 0 || !type.isLastDimUnitStride())
    return std::nullopt;
  OpBuilder builder(op);
  IndexBuilder index(builder, op->getLoc(), facts);
  View view = resolveView(index, access->memory);
  MatrixAddress address{access->memory, index.of(access->origin),
                        pick<int>(access->dims, vectorDims, noDim)};
  Indices strides = pick<Index>(view.strides, address.dims, 0);
  address.columnMajor = !strides[1].is(1);
  const Index &outer = strides[address.columnMajor];
  if (!strides[!address.columnMajor].is(1) || !outer.isConstant() ||
      outer.constant() < 0)
    return std::nullopt;
  address.stride = outer.constant();
  int64_t bytes = storageBytes(type.getElementType());
  int64_t alignment = std::min<int64_t>(
      16, bytes * (address.columnMajor ? fragment.rows : fragment.columns));
  Index start = view.byteShift + view.position(index, address.origin) * bytes;
  if (index.facts(start).multiple < alignment ||
      address.stride * bytes % alignment != 0)
    return std::nullopt;
  return address;
}

/// Looks through broadcasts and transposes to the op behind a 2-D value.
std::pair<Operation *, DimMap> traceRead(Value value,
                                         const Placement &placement) {
  DimMap dims = {0, 1};
  while (!placement.home(value) && value.getDefiningOp()) {
    Operation *op = value.getDefiningOp();
    std::optional<DimMap> followed = followedDims(op);
    if (!followed || !isa<VectorType>(op->getOperand(0).getType()))
      return {op, dims};
    for (int &dim : dims) {
      auto *found = llvm::find(*followed, dim);
      dim = dim == noDim || found == followed->end()
                ? noDim
                : static_cast<int>(found - followed->begin());
    }
    value = op->getOperand(0);
  }
  return {nullptr, dims};
}

/// Runs `body` in one of the subgroups that hold the same matrices.
void inFirstCopy(Site &site, const Layout &layout, function_ref<void()> body) {
  Predicate first =
      site.isFirstCopy(layout.threadMask() | (site.team.lanes - 1));
  if (first.isTrue())
    return body();
  auto branch = scf::IfOp::create(site.builder, site.loc, first.value());
  OpBuilder::InsertionGuard guard(site.builder);
  site.builder.setInsertionPointToStart(branch.thenBlock());
  body();
}

} // namespace

bool canLoadMatrices(Value value, const Fragment &fragment,
                     const Placement &placement, FactCache &facts) {
  auto [read, dims] = traceRead(value, placement);
  return read && addressOf(read, dims, fragment, facts);
}

Registers loadMatrices(Value value, const Layout &layout,
                       const Placement &placement, Team &team,
                       FactCache &facts) {
  auto [read, dims] = traceRead(value, placement);
  MatrixAddress address = *addressOf(read, dims, *layout.fragment, facts);
  Site site(read, read->getLoc(), team, facts);
  Registers matrices;
  for (const Indices &at : site.coordinates(layout))
    matrices.push_back({address.load(site, *layout.fragment, at)});
  return matrices;
}

bool canStoreMatrices(Operation *write, const Fragment &fragment,
                      FactCache &facts) {
  std::optional<MatrixAddress> address =
      addressOf(write, {0, 1}, fragment, facts);
  return address && address->stride > 0;
}

void storeMatrices(Site &site, Operation *write, const Distributed &value) {
  const Fragment &fragment = *value.layout.fragment;
  MatrixAddress address =
      *addressOf(write, {0, 1}, fragment, site.index.factCache);
  SmallVector<Indices> grid = site.coordinates(value.layout);
  inFirstCopy(site, value.layout, [&] {
    for (auto [matrix, at] : llvm::zip_equal(value.registers, grid))
      address.store(site, matrix.value, fragment, at);
  });
}

Registers convertMatrices(Site &site, Value value, const Distributed &from,
                          const Layout &to) {
  bool storing = from.layout.fragment.has_value();
  const Layout &matrices = storing ? from.layout : to;
  const Layout &lanes = storing ? to : from.layout;
  const Fragment &fragment = *matrices.fragment;
  Type element = getElementTypeOrSelf(value);
  int64_t rows = shapeOf(value)[0], columns = shapeOf(value)[1];

  // Subgroups take turns down the rows, so a window of whole turns holds the
  // same registers of each.
  int64_t turn = rows / matrices.localShape()[0];
  int64_t window = std::min<int64_t>(
      rows,
      llvm::alignDown(
          site.team.exchangeBytes / (columns * storageBytes(element)), turn));
  MatrixAddress address{
      site.exchangeArea({window, columns}, element), {0, 0}, {0, 1}, columns};
  SmallVector<Indices> grid = site.coordinates(matrices);
  SmallVector<Indices> coords = site.coordinates(lanes);
  Predicate first = storing ? true : site.isFirstCopy(lanes.threadMask());
  Registers result(to.numRegisters(), {site.zero(element)});
  for (int64_t start = 0; start < rows; start += window) {
    address.origin[0] = -start;
    SmallVector<Cell> cells;
    for (const Indices &at : coords) {
      Predicate here = site.index.inRange(at[0] - start, window);
      if (!here.isFalse())
        here = site.index.both(
            here, site.index.both(first, site.isInside(lanes, at)));
      cells.push_back({{at[0] - start, at[1]}, here});
    }
    auto inWindow = llvm::filter_to_vector(
        llvm::seq(matrices.numRegisters()), [&](int64_t reg) {
          int64_t row = matrices.registerOffset(reg)[0] * fragment.rows;
          return row >= start && row < start + window;
        });
    site.barrier();
    if (storing) {
      inFirstCopy(site, matrices, [&] {
        for (int64_t reg : inWindow)
          address.store(site, from.registers[reg].value, fragment, grid[reg]);
      });
      site.barrier();
      result = loadCells(site, address.memory, cells, result);
      continue;
    }
    storeCells(site, address.memory, cells, from.registers);
    site.barrier();
    for (int64_t reg : inWindow)
      result[reg] = {address.load(site, fragment, grid[reg])};
  }
  return result;
}

} // namespace lanewise
