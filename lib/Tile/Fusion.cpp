#include "Tile/Fusion.h"

#include "Analysis/Effects.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"

using namespace mlir;
using linalg::LinalgOp;

namespace lanewise {
namespace {

bool isVectorizable(LinalgOp op) {
  if (levelOf(op) == Level::Thread || op.getNumDpsInits() == 0)
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return false;
    if (!op.isDpsInit(&operand))
      continue;
    for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray()))
      if (map.isFunctionOfDim(loop) != (kind == utils::IteratorType::parallel))
        return false;
  }
  for (Operation &inner : op.getBlock()->without_terminator())
    if (llvm::any_of(inner.getResultTypes(), llvm::IsaPred<ShapedType>) ||
        (!isa<arith::ConstantOp, linalg::IndexOp>(inner) &&
         !OpTrait::hasElementwiseMappableTraits(&inner)))
      return false;
  return op.getNumReductionLoops() == 0 || combinerOf(op);
}

/// `dims` gives the group dimension of each index of `link`.
Group::Member memberThrough(LinalgOp op, OpOperand &link, ArrayRef<int> dims) {
  Group::Member member{op, DimMap(op.getNumLoops(), noDim)};
  for (auto [result, dim] : llvm::enumerate(dims))
    if (dim != noDim)
      member.loops[op.getMatchingIndexingMap(&link).getDimPosition(result)] =
          dim;
  int next = static_cast<int>(op.getNumParallelLoops());
  for (int &loop : member.loops)
    if (loop == noDim)
      loop = next++;
  return member;
}

/// Whether each tile of `next` needs only the same tile of what came before.
bool keepsOrder(const Group &group, const Group::Member &next) {
  for (const Group::Member &member : group.members) {
    LinalgOp first = member.op, second = next.op;
    for (OpOperand &a : first->getOpOperands())
      for (OpOperand &b : second->getOpOperands())
        if (isa<MemRefType>(a.get().getType()) &&
            isa<MemRefType>(b.get().getType()) &&
            (first.isDpsInit(&a) || second.isDpsInit(&b)) &&
            bufferOf(a.get()) == bufferOf(b.get()) &&
            (a.get() != b.get() || member.dimsOf(a) != next.dimsOf(b)))
          return false;
  }
  return true;
}

/// An op joins through a buffer that the group writes and it covers whole.
bool tryJoin(Group &group, LinalgOp op) {
  if (static_cast<int>(op.getNumParallelLoops()) != group.parallelRank ||
      (op.getNumReductionLoops() > 0 && group.reducer()))
    return false;
  auto covers = [&](OpOperand &link, ArrayRef<int> dims) {
    SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
    return llvm::all_of(
        llvm::zip_equal(op.getMatchingIndexingMap(&link).getResults(), dims),
        [&](auto pair) {
          auto loop = dyn_cast<AffineDimExpr>(std::get<0>(pair));
          return std::get<1>(pair) == noDim
                     ? !loop
                     : loop && kinds[loop.getPosition()] ==
                                   utils::IteratorType::parallel;
        });
  };
  for (const Group::Member &member : group.members)
    for (OpOperand &written : LinalgOp(member.op).getDpsInitsMutable())
      for (OpOperand &link : op->getOpOperands()) {
        if (link.get() != written.get() ||
            !covers(link, member.dimsOf(written)))
          continue;
        Group::Member next = memberThrough(op, link, member.dimsOf(written));
        if (!keepsOrder(group, next))
          return false;
        group.members.push_back(next);
        return true;
      }
  return false;
}

} // namespace

DimMap Group::Member::dimsOf(OpOperand &operand) const {
  DimMap dims;
  for (AffineExpr index :
       LinalgOp(op).getMatchingIndexingMap(&operand).getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    dims.push_back(loop ? loops[loop.getPosition()] : noDim);
  }
  return dims;
}

const Group::Member *Group::reducer() const {
  const auto *found = llvm::find_if(members, [&](const Member &member) {
    return std::ssize(member.loops) > parallelRank;
  });
  return found == members.end() ? nullptr : found;
}

std::optional<Combiner> combinerOf(LinalgOp op) {
  if (op.getNumDpsInits() != 1)
    return std::nullopt;
  Value sum = op.getRegionOutputArgs().front();
  Operation *last =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!last || !sum.hasOneUse() || *sum.user_begin() != last ||
      !last->hasOneUse() || !linalg::getCombinerOpKind(last))
    return std::nullopt;
  return Combiner{last, last->getOperand(last->getOperand(0) == sum)};
}

SmallVector<Group> findGroups(Block &block) {
  SmallVector<Group> groups;
  bool open = false;
  for (Operation &each : block) {
    auto op = dyn_cast<LinalgOp>(each);
    if (!op || !isVectorizable(op)) {
      open &= isMemoryEffectFree(&each) ||
              isa<memref::AllocOp, memref::AllocaOp>(each);
      continue;
    }
    if (open && tryJoin(groups.back(), op))
      continue;
    OpOperand &output = *op.getDpsInitOperand(0);
    int rank = 0;
    DimMap dims;
    for (AffineExpr index : op.getMatchingIndexingMap(&output).getResults())
      dims.push_back(isa<AffineDimExpr>(index) ? rank++ : noDim);
    groups.push_back({rank, {memberThrough(op, output, dims)}});
    open = true;
  }
  return groups;
}

} // namespace lanewise
