// Between cooperative matrices and lanes, through scratch memory. Subgroups
// take turns down the rows of a grid, so a window of whole turns holds the same
// registers of each, and as many windows pass as the memory demands.

#include "Analysis/View.h"
#include "Vectors/Cells.h"
#include "Vectors/Matrices.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// How a vector lies in the scratch memory.
struct Plan {
  Plan(Value value, const Layout &from, const Layout &to)
      : leaves(from.fragment.has_value()), matrices(leaves ? from : to),
        lanes(leaves ? to : from), fragment(*matrices.fragment),
        type(matrixType(fragment, getElementTypeOrSelf(value))),
        shape(shapeOf(value)), down(fragment.dimAlong(0)) {
    // A matrix cannot be stored without the elements that it repeats.
    for (int axis : {0, 1})
      if (leaves && fragment.dimAlong(axis) == noDim) {
        shape.push_back(fragment.extent(axis));
        fragment.axes.push_back(axis);
      }
    if (shape.empty())
      shape.push_back(1);
    if (down != noDim) {
      rows = shape[down];
      turn = rows / matrices.localShape()[down];
    }
  }

  Shape areaFor(int64_t window) const {
    Shape area = shape;
    if (down != noDim)
      area[down] = window;
    // Unit dimensions may follow the one that must be contiguous.
    int64_t &line =
        area[std::max({fragment.dimAlong(0), fragment.dimAlong(1), 0})];
    line = paddedRowLength(line, storageBytes(type.getElementType()));
    return area;
  }
  int64_t bytesFor(int64_t window) const {
    return llvm::product_of(areaFor(window)) *
           storageBytes(type.getElementType());
  }

  /// Whether the vector goes from matrices to lanes.
  bool leaves;
  const Layout &matrices, &lanes;
  Fragment fragment;
  MatrixType type;
  Shape shape;
  /// The dimension that runs down the matrices, its size, and the part of it
  /// that one matrix of each subgroup covers.
  int down;
  int64_t rows = 1, turn = 1;
};

MatrixAddress addressIn(Site &site, const Plan &plan, Value area) {
  Access access{.memory = area};
  access.dims =
      llvm::to_vector<4>(llvm::seq<int>(std::ssize(plan.fragment.axes)));
  return *MatrixAddress::of(site.index, access, plan.fragment);
}

/// The lanes' cells in the window from `start`.
SmallVector<Cell> cellsIn(Site &site, const Plan &plan, int64_t start,
                          int64_t window) {
  Predicate first =
      plan.leaves ? true : site.isFirstCopy(plan.lanes.threadMask());
  SmallVector<Cell> cells;
  for (Indices at : site.coordinates(plan.lanes)) {
    Predicate here = plan.down == noDim
                         ? true
                         : site.index.inRange(at[plan.down] - start, window);
    if (!here.isFalse())
      here = site.index.both(
          here, site.index.both(first, site.isInside(plan.lanes, at)));
    if (plan.down != noDim)
      at[plan.down] += -start;
    at.resize(plan.shape.size());
    cells.push_back({at, here});
  }
  return cells;
}

/// For a vector of one element, which no matrix load can repeat.
Registers spreadElement(Site &site, const Plan &plan, Value area,
                        const Registers &element) {
  site.reclaimScratch();
  storeCells(site, area, cellsIn(site, plan, 0, 1), element);
  site.barrier();
  Value scalar = loadCell(site.index, area, {Indices(plan.shape.size())}, {});
  return {{SplatMatrixOp::create(site.builder, site.loc, plan.type, scalar)}};
}

} // namespace

ScratchNeed scratchToExchange(Value value, const Layout &from,
                              const Layout &to) {
  Plan plan(value, from, to);
  return {plan.bytesFor(plan.turn), plan.bytesFor(plan.rows)};
}

Registers exchangeMatrices(Site &site, Value value, const Distributed &from,
                           const Layout &to) {
  Plan plan(value, from.layout, to);
  Type element = getElementTypeOrSelf(value),
       stored = plan.type.getElementType();
  int64_t window = plan.rows;
  while (plan.bytesFor(window) > site.scratchBytes() && window > plan.turn)
    window -= plan.turn;
  Value area = site.exchangeArea(plan.areaFor(window), stored);
  Registers sent = from.registers;
  if (!plan.leaves && element != stored)
    sent = site.packer.map(sent, [&](ValueRange piece) {
      return toCarrier(site.builder, piece[0], stored);
    });
  if (llvm::count(plan.fragment.axes, noDim) == std::ssize(plan.fragment.axes))
    return spreadElement(site, plan, area, sent);

  MatrixAddress address = addressIn(site, plan, area);
  SmallVector<Indices> grid = site.coordinates(plan.matrices);
  for (Indices &at : grid)
    at.resize(plan.fragment.axes.size());
  Registers result(to.numRegisters(), {site.zero(stored)});
  for (int64_t start = 0; start < plan.rows; start += window) {
    if (plan.down != noDim)
      address.origin[plan.down] = -start;
    SmallVector<Cell> cells = cellsIn(site, plan, start, window);
    auto inWindow = llvm::filter_to_vector(
        llvm::seq(plan.matrices.numRegisters()), [&](int64_t reg) {
          int64_t row = plan.down == noDim
                            ? 0
                            : plan.matrices.registerOffset(reg)[plan.down] *
                                  plan.fragment.rows;
          return row >= start && row < start + window;
        });
    site.reclaimScratch();
    if (plan.leaves) {
      inFirstCopy(site, plan.matrices, [&] {
        for (int64_t reg : inWindow)
          address.write(site, plan.fragment, sent[reg].value, grid[reg]);
      });
      site.barrier();
      result = loadCells(site, area, cells, result);
      continue;
    }
    storeCells(site, area, cells, sent);
    site.barrier();
    for (int64_t reg : inWindow)
      result[reg] = {address.read(site, plan.fragment, plan.type, grid[reg])};
  }
  if (!plan.leaves || element == stored)
    return result;
  return site.packer.map(result, [&](ValueRange piece) {
    return fromCarrier(site.builder, piece[0], element);
  });
}

} // namespace lanewise
