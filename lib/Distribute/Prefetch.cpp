// A staged loop would wait for its factors in every step. Read a step ahead
// into registers, they arrive while the step before multiplies. All copies then
// stand together at the top of the loop, where they share one pair of barriers.

#include "Analysis/CleanUp.h"
#include "Analysis/Effects.h"
#include "Dialect/Dialect.h"
#include "Distribute/Steps.h"
#include "Vectors/Access.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Ops of a loop's body, operands first.
using Slice = llvm::SetVector<Operation *>;

/// Adds the ops of the loop's body that compute `value`. Fails unless any step
/// could run them.
LogicalResult collect(Value value, scf::ForOp loop, const Effects &effects,
                      Slice &slice) {
  Operation *op = value.getDefiningOp();
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() ||
      slice.contains(op))
    return success();
  if (!op || op->getNumRegions() > 0 || Reduction::of(op) ||
      !(isMemoryEffectFree(op) || hasSingleEffect<MemoryEffects::Read>(op)) ||
      Effects::of(op).conflictsWith(effects))
    return failure();
  for (Value operand : op->getOperands())
    if (failed(collect(operand, loop, effects, slice)))
      return failure();
  slice.insert(op);
  return success();
}

class Prefetcher {
public:
  explicit Prefetcher(scf::ForOp loop)
      : loop(loop), rewriter(loop), loc(loop.getLoc()) {
    Effects effects = Effects::of(loop);
    for (StageOp copy : loop.getOps<StageOp>()) {
      Slice longer = copies;
      if (failed(collect(copy.getValue(), loop, effects, longer)))
        continue;
      copies = std::move(longer);
      copies.insert(copy.getBuffer().getDefiningOp());
      copies.insert(copy);
    }
    // What is computed from a read would have to wait for it, so only reads go
    // ahead.
    for (Operation *op : copies)
      if (op->hasAttr(stagedReadAttr)) {
        reads.push_back(op->getResult(0));
        (void)collect(reads.back(), loop, effects, ahead);
      }
  }

  void run(bool hasSteps) {
    if (reads.empty())
      return;
    Block *body = loop.getBody();
    for (Operation *op : llvm::reverse(copies))
      op->moveBefore(body, body->begin());
    SmallVector<Value> first =
        hasSteps ? readAt(loop.getLowerBound()) : readFirstIfAny();

    // The last step reads its own factors again, which needs no branch.
    rewriter.setInsertionPoint(firstProduct());
    Value counter = loop.getInductionVar();
    Value following =
        arith::AddIOp::create(rewriter, loc, counter, loop.getStep());
    Value more = arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::slt,
                                       following, loop.getUpperBound());
    auto later =
        arith::SelectOp::create(rewriter, loc, more, following, counter);
    assumeFacts(later, FactCache().of(counter));
    SmallVector<Value> next = readAt(later);

    SmallVector<Layout, 0> carried;
    for (Value value :
         llvm::concat<Value>(SmallVector<Value>(loop.getResults()), reads))
      carried.push_back(layouts.of(value));
    auto longer = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        rewriter, first, /*replaceInitOperandUsesInLoop=*/false,
        [&](OpBuilder &, Location, ArrayRef<BlockArgument> arguments) {
          for (auto [read, argument] : llvm::zip_equal(reads, arguments))
            read.replaceAllUsesWith(argument);
          return next;
        }));
    for (auto [result, layout] : llvm::zip_equal(longer.getResults(), carried))
      if (isVector(result))
        setLayout(result, layout);
  }

private:
  SmallVector<Value> readAt(Value counter) {
    IRMapping copied;
    copied.map(loop.getInductionVar(), counter);
    for (Operation *op : ahead)
      rewriter.clone(*op, copied);
    return llvm::map_to_vector(reads,
                               [&](Value read) { return copied.lookup(read); });
  }

  /// A loop without a step may have nothing in range to read.
  SmallVector<Value> readFirstIfAny() {
    Value any =
        arith::CmpIOp::create(rewriter, loc, arith::CmpIPredicate::slt,
                              loop.getLowerBound(), loop.getUpperBound());
    auto branch = scf::IfOp::create(rewriter, loc, ValueRange(reads).getTypes(),
                                    any, /*withElseRegion=*/true);
    rewriter.setInsertionPointToStart(branch.thenBlock());
    scf::YieldOp::create(rewriter, loc, readAt(loop.getLowerBound()));
    rewriter.setInsertionPointToStart(branch.elseBlock());
    SmallVector<Value> zeros;
    for (auto [read, result] : llvm::zip_equal(reads, branch.getResults())) {
      zeros.push_back(arith::ConstantOp::create(
          rewriter, loc, rewriter.getZeroAttr(read.getType())));
      setLayout(zeros.back(), layouts.of(read));
      setLayout(result, layouts.of(read));
    }
    scf::YieldOp::create(rewriter, loc, zeros);
    return branch.getResults();
  }

  /// The barrier after the copies comes before this.
  Operation *firstProduct() {
    return &*llvm::find_if(*loop.getBody(), [](Operation &op) {
      return op.hasTrait<OpTrait::IsTerminator>() ||
             op.walk([](vector::ContractionOp) {
                 return WalkResult::interrupt();
               }).wasInterrupted();
    });
  }

  scf::ForOp loop;
  IRRewriter rewriter;
  Location loc;
  Layouts layouts;
  /// The staged copies with all that they need, and the reads with all that
  /// they need.
  Slice copies, ahead;
  SmallVector<Value> reads;
};

} // namespace

void prefetch(TileProgram &program) {
  if (!program.schedule.prefetch)
    return;
  SmallVector<scf::ForOp> loops;
  // No read may pass a fence.
  program.body().walk([&](scf::ForOp loop) {
    if (!loop.walk([](gpu::BarrierOp barrier) {
               return WalkResult(failure(barrier->hasAttr(deviceFenceAttr)));
             })
             .wasInterrupted())
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    FactCache facts;
    if (!loop.getUnsignedCmp() && facts.of(loop.getInductionVar()).fitsInt32())
      Prefetcher(loop).run(facts.of(loop.getLowerBound()).max <
                           facts.of(loop.getUpperBound()).min);
  }
  eraseDeadOps(program.kernel.function);
}

} // namespace lanewise
