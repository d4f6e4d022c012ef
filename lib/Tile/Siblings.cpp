// A dispatch costs microseconds whatever it does. So small grids that need
// nothing from each other, such as the Q, K and V products of one token, become
// one grid whose workgroups branch on their number.

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Analysis/Iterations.h"
#include "Tile/Tiling.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Drivers compile a kernel in more than linear time.
constexpr int64_t mostOpsInKernel = 1200;

struct Group {
  /// Its place among the ops of the block.
  int64_t time;
  SmallVector<scf::ForallOp> grids;
  KernelSchedule schedule;
  llvm::SmallSetVector<BufferId, 8> buffers;
  int64_t ops = 0;
  /// The tile of a product is made for its threads.
  bool multiplies = false;
  /// Of the largest grid, which reports and the tuner take the kernel for.
  int64_t mostWorkgroups = 1;
};

Group groupOf(scf::ForallOp grid, int64_t time, const Effects &effects) {
  Group group{time, {grid}, *KernelSchedule::of(grid), effects.reads};
  group.buffers.set_union(effects.writes);
  for (int64_t count : grid.getStaticUpperBound())
    group.mostWorkgroups *= count;
  grid.walk([&](Operation *op) {
    group.ops += !isa<arith::ConstantOp>(op);
    group.multiplies |= isa<vector::ContractionOp>(op);
  });
  return group;
}

/// The place of each op in the block. Asking the block would number all its ops
/// anew after every few moves.
using Times = DenseMap<Operation *, int64_t>;

/// Moves what computes `value` before the group, if that is only arithmetic.
bool hoist(Value value, const Group &group, Times &times) {
  Operation *source = value.getDefiningOp();
  if (times.lookup(source) <= group.time)
    return true;
  if (!isPureOrAllocates(source) ||
      !llvm::all_of(source->getOperands(),
                    [&](Value each) { return hoist(each, group, times); }))
    return false;
  source->moveBefore(group.grids.front());
  times[source] = group.time;
  return true;
}

/// Moves the grid of `one` up to the others, if they make a good kernel.
bool join(Group &group, const Group &one, const Target &target, Times &times) {
  // The plan may add a buffer for assertions, and one for scratch memory.
  constexpr int64_t spareBuffers = 2;
  auto buffers = group.buffers;
  buffers.set_union(one.buffers);
  const KernelSchedule &a = group.schedule, &b = one.schedule;
  if (a.matrices != b.matrices || a.staging != b.staging ||
      a.masksEveryTile != b.masksEveryTile ||
      ((group.multiplies || one.multiplies) && a.threads != b.threads) ||
      group.ops + one.ops > mostOpsInKernel ||
      std::ssize(buffers) + spareBuffers > target.maxBuffers)
    return false;

  scf::ForallOp grid = one.grids.front();
  llvm::SetVector<Value> inputs;
  getUsedValuesDefinedAbove(grid.getRegion(), inputs);
  if (!llvm::all_of(inputs,
                    [&](Value input) { return hoist(input, group, times); }))
    return false;
  grid->moveAfter(group.grids.back());
  group.grids.push_back(grid);
  group.buffers = buffers;
  group.ops += one.ops;
  group.multiplies |= one.multiplies;
  group.schedule.threads = std::max(a.threads, b.threads);
  if (one.mostWorkgroups > group.mostWorkgroups) {
    group.mostWorkgroups = one.mostWorkgroups;
    group.schedule.origin = b.origin;
  }
  return true;
}

void addNew(std::vector<std::string> &texts, ArrayAttr more) {
  for (StringRef text : more.getAsValueRange<StringAttr>())
    if (!llvm::is_contained(texts, text))
      texts.push_back(text.str());
}

void emit(const Group &group) {
  OpBuilder builder(group.grids.back());
  Location loc = builder.getFusedLoc(llvm::map_to_vector(
      group.grids, [](scf::ForallOp grid) { return grid.getLoc(); }));
  FactCache facts;
  IndexBuilder index(builder, loc, facts);
  builder.setInsertionPointAfter(group.grids.back());
  std::vector<Iterations> members;
  Index total = 0;
  KernelOrigin origin = fromAttribute(group.schedule.origin);
  origin.ops.clear();
  for (scf::ForallOp grid : group.grids) {
    total += members.emplace_back(index, grid).count();
    origin.shares.push_back(llvm::product_of(grid.getStaticUpperBound()));
    auto own = grid->getAttrOfType<OriginAttr>(originAttr);
    addNew(origin.ops, own.getOps());
    addNew(origin.notes, own.getNotes());
  }

  auto whole = scf::ForallOp::create(builder, loc, index.fold(total),
                                     ValueRange(), std::nullopt);
  KernelSchedule schedule = group.schedule;
  schedule.origin = toAttribute(origin, builder.getContext());
  schedule.record(whole);
  Index number(whole.getInductionVar(0));
  for (Iterations &member : members) {
    Index count = member.count();
    builder.setInsertionPoint(whole.getTerminator());
    auto branch = scf::IfOp::create(builder, loc,
                                    index.emit(index.inRange(number, count)));
    builder.setInsertionPointToStart(branch.thenBlock());
    member.inlineAs(index, index.max(index.min(number, count - 1), 0));
    number = number - count;
  }
}

} // namespace

void mergeSiblings(Block &block, const Target &target) {
  // Trying more would make long programs quadratic.
  constexpr size_t mostTried = 64;
  std::vector<Group> groups;
  DenseMap<BufferId, int64_t> lastRead, lastWritten;
  Times times;
  int64_t now = 0, lastCheck = 0;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    int64_t time = times[op] = ++now;
    if (isa<cf::AssertOp>(op))
      lastCheck = time;
    Effects effects = Effects::of(op);
    if (auto grid = dyn_cast<scf::ForallOp>(op);
        grid && op->removeAttr(smallAttr) && op->getNumOperands() == 0) {
      int64_t after = lastCheck;
      for (BufferId buffer : effects.reads)
        after = std::max(after, lastWritten.lookup(buffer));
      for (BufferId buffer : effects.writes)
        after = std::max(
            {after, lastWritten.lookup(buffer), lastRead.lookup(buffer)});
      Group one = groupOf(grid, time, effects);
      auto recent = MutableArrayRef(groups).take_back(mostTried);
      auto found = llvm::find_if(llvm::reverse(recent), [&](Group &group) {
        return group.time > after && join(group, one, target, times);
      });
      if (found == recent.rend())
        groups.push_back(one);
      else
        time = found->time;
    }
    for (BufferId buffer : effects.reads)
      lastRead[buffer] = std::max(lastRead[buffer], time);
    for (BufferId buffer : effects.writes)
      lastWritten[buffer] = std::max(lastWritten[buffer], time);
  }
  for (const Group &group : groups)
    if (group.grids.size() > 1)
      emit(group);
}

} // namespace lanewise
