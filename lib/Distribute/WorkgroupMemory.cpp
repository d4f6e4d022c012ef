// All of a tile program's allocations are views of one array, and those that
// are never live together share its bytes. The less a workgroup takes, the more
// fit on a core.

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"
#include "Schedule/Policy.h"
#include "Vectors/Allocations.h"
#include "Vectors/Lowering.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Every allocation starts where the widest access can.
constexpr int64_t alignment = 16;
/// Outside a loop, an exchange takes several rounds rather than keep fewer than
/// this many workgroups from sharing a core.
constexpr int64_t wantedOccupancy = 4;

struct Allocation {
  Operation *op;
  /// An exchange can do with any size between these.
  int64_t least, most;
  bool isExchange = false;
  /// The numbers of the first and the last op that it is live in.
  int64_t first = INT64_MAX, last = 0;
  int64_t offset = -1, bytes = 0;

  bool overlapsInTime(const Allocation &other) const {
    return first <= other.last && other.first <= last;
  }
};

int64_t aligned(int64_t bytes) {
  return llvm::alignToPowerOf2(bytes, alignment);
}

MemRefType bytesType(OpBuilder &builder, int64_t bytes) {
  return MemRefType::get(bytes, builder.getI8Type());
}

Operation *lendScratch(Operation *op, int64_t bytes) {
  OpBuilder builder(op);
  auto scratch = memref::AllocaOp::create(builder, op->getLoc(),
                                          bytesType(builder, bytes));
  auto exchange =
      ExchangeOp::create(builder, op->getLoc(), op->getResultTypes(), scratch);
  op->replaceAllUsesWith(exchange);
  builder.createBlock(&exchange->getRegion(0));
  op->moveBefore(YieldOp::create(builder, op->getLoc(), op->getResults()));
  return scratch;
}

class Pool {
public:
  explicit Pool(TileProgram &program) : program(program) {}

  /// Gives the bytes that it used.
  int64_t run() {
    findAllocations();
    number();
    for (Allocation &allocation : allocations)
      findLifetime(allocation);
    for (Allocation &allocation : allocations)
      place(allocation);
    rewrite();
    return used;
  }

private:
  void findAllocations() {
    Layouts layouts;
    SmallVector<std::pair<Operation *, ScratchNeed>> exchanges;
    for (Operation *op : teamOps(program.body())) {
      if (ScratchNeed need = scratchFor(op, program.team, layouts);
          need.most > 0)
        exchanges.emplace_back(op, need);
      if (std::optional<int64_t> bytes = fixedSizeOf(op))
        allocations.push_back({op, *bytes, *bytes});
    }
    // These come last, and take what room the others leave.
    for (auto [op, need] : exchanges)
      allocations.push_back({lendScratch(op, aligned(need.least)),
                             aligned(need.least), aligned(need.most), true});
  }

  /// None for an op that allocates nothing that can be a view of bytes.
  std::optional<int64_t> fixedSizeOf(Operation *op) const {
    if (!isa<memref::AllocOp, memref::AllocaOp>(op) ||
        inWorkgroupMemory(op->getResult(0)))
      return std::nullopt;
    auto type = cast<MemRefType>(op->getResultTypes()[0]);
    if (!type.hasStaticShape() || !type.getLayout().isIdentity() ||
        type.getNumElements() > program.target().workgroupBytes)
      return std::nullopt;
    // An array that holds 64-bit atomics can hold nothing narrower.
    int64_t bytes = storageBytes(type.getElementType());
    if (bytes == 8 &&
        llvm::any_of(
            usersOf(op->getResult(0)),
            llvm::IsaPred<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>))
      return std::nullopt;
    return aligned(std::max<int64_t>(type.getNumElements(), 1) * bytes);
  }

  /// Also those of its views.
  static SmallVector<Operation *> usersOf(Value memory) {
    SmallVector<Operation *> users(memory.getUsers());
    for (size_t i = 0; i < users.size(); ++i)
      for (Value result : users[i]->getResults())
        if (isa<MemRefType>(result.getType()))
          llvm::append_range(users, result.getUsers());
    return users;
  }

  void number() {
    int64_t next = 0;
    program.body().getParentOp()->walk(
        [&](Operation *op, const WalkStage &stage) {
          if (stage.isBeforeAllRegions())
            spans[op].first = next++;
          if (stage.isAfterAllRegions())
            spans[op].second = next++;
        });
  }

  /// A use in a loop keeps an allocation from before the loop live through all
  /// of it.
  void findLifetime(Allocation &allocation) {
    for (Operation *user : usersOf(allocation.op->getResult(0))) {
      Operation *span = user;
      for (Operation *op = user; op->getBlock() != allocation.op->getBlock();)
        if (op = op->getParentOp(); !isa<scf::IfOp>(op))
          span = op;
      allocation.first = std::min(allocation.first, spans[span].first);
      allocation.last = std::max(allocation.last, spans[span].second);
    }
  }

  /// Takes the first gap below `limit` that holds all that is wanted, else the
  /// largest.
  bool placeBelow(Allocation &allocation, int64_t limit) {
    SmallVector<std::pair<int64_t, int64_t>> taken = {{limit, limit}};
    for (const Allocation &other : allocations)
      if (other.offset >= 0 && other.overlapsInTime(allocation))
        taken.emplace_back(std::min(other.offset, limit),
                           other.offset + other.bytes);
    llvm::sort(taken);
    int64_t start = 0;
    for (auto [begin, end] : taken) {
      int64_t bytes = std::min(begin - start, allocation.most);
      if (bytes >= allocation.least && bytes > allocation.bytes)
        std::tie(allocation.offset, allocation.bytes) = std::pair(start, bytes);
      start = std::max(start, end);
    }
    used = std::max(used, allocation.offset + allocation.bytes);
    return allocation.offset >= 0;
  }

  void place(Allocation &allocation) {
    const Target &target = program.target();
    int64_t limit = llvm::alignDown(target.workgroupBytes, alignment);
    if (!allocation.isExchange) {
      placeBelow(allocation, limit - exchangeReserve(program.team.threads));
      return;
    }
    int64_t modest = aligned(std::max(
        used, target.hardware.workgroupBytesPerCore / wantedOccupancy));
    if (!policyOf(target).sparesWorkgroupMemory ||
        allocation.op->getParentOfType<scf::ForOp>() ||
        !placeBelow(allocation, std::min(modest, limit)))
      placeBelow(allocation, limit);
  }

  void rewrite() {
    if (used == 0)
      return;
    auto builder = OpBuilder::atBlockBegin(&program.body());
    Value pool =
        memref::AllocaOp::create(builder, program.kernel.function.getLoc(),
                                 inWorkgroupMemory(bytesType(builder, used)));
    for (const Allocation &allocation : allocations) {
      if (allocation.offset < 0)
        continue;
      Operation *op = allocation.op;
      builder.setInsertionPoint(op);
      auto type = allocation.isExchange
                      ? bytesType(builder, allocation.bytes)
                      : cast<MemRefType>(op->getResultTypes()[0]);
      Value offset = arith::ConstantIndexOp::create(builder, op->getLoc(),
                                                    allocation.offset);
      Value view =
          memref::ViewOp::create(builder, op->getLoc(), inWorkgroupMemory(type),
                                 pool, offset, ValueRange());
      // Only a further view names the memory space in its own type.
      if (llvm::any_of(op->getUsers(), [](Operation *user) {
            return llvm::any_of(user->getResultTypes(),
                                llvm::IsaPred<MemRefType>);
          }))
        view = memref::MemorySpaceCastOp::create(builder, op->getLoc(), type,
                                                 view);
      op->getResult(0).replaceAllUsesWith(view);
      op->erase();
    }
  }

  TileProgram &program;
  SmallVector<Allocation> allocations;
  /// The numbers at which each op starts and ends.
  DenseMap<Operation *, std::pair<int64_t, int64_t>> spans;
  int64_t used = 0;
};

} // namespace

LogicalResult allocateWorkgroupMemory(TileProgram &program) {
  int64_t used = Pool(program).run();
  return placeAllocations(program.kernel, Owner::Workgroup,
                          program.target().workgroupBytes - used);
}

} // namespace lanewise
