#include "Legalize/Memory/Checks.h"

#include "Analysis/Facts.h"
#include "Dialect/Dialect.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr uint64_t loopLimit = 65535;
/// Bounds the loop that an exact remainder or an integer power turns into.
constexpr uint64_t arithmeticIterations = 256;

/// The status buffer's words: the code of the failed check, 0 if none has
/// failed, and a 0 that no compiler can foresee.
constexpr int64_t codeWord = 0, zeroWord = 1, statusWords = 2;

uint64_t mostTrips(Operation *loop, FactCache &facts) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  if (!counted)
    return loopLimit;
  Facts first = facts.of(counted.getLowerBound());
  Facts end = facts.of(counted.getUpperBound());
  if (counted.getUnsignedCmp() && (first.min < 0 || end.min < 0))
    return loopLimit;
  if (end.max <= first.min)
    return 0;
  uint64_t step = std::max<int64_t>(facts.of(counted.getStep()).min, 1);
  return std::min(
      llvm::divideCeil(static_cast<uint64_t>(end.max) - first.min, step),
      loopLimit);
}

/// As the driver counts: it runs both arms of a branch, and the pass that
/// leaves a loop runs the body with all lanes off.
uint64_t mostIterations(Block &block, FactCache &facts) {
  uint64_t total = 0;
  for (Operation &op : block) {
    uint64_t inner = isa<arith::RemFOp, math::IPowIOp, math::FPowIOp>(op)
                         ? arithmeticIterations
                         : 0;
    for (Region &region : op.getRegions())
      for (Block &nested : region)
        inner += mostIterations(nested, facts);
    total += isa<scf::ForOp, scf::WhileOp>(op)
                 ? (mostTrips(&op, facts) + 1) * (inner + 1)
                 : inner;
  }
  return std::min(total, loopLimit);
}

class StatusBuffer {
public:
  Value passTo(LaunchedKernel &kernel);
  /// Of several failures the first in the program is told, unless one outranks.
  void report(cf::AssertOp check, Value status, bool outranks);
  void checkAtEnd();

private:
  struct Check {
    Location loc;
    StringAttr message;
    int64_t code;
  };

  Value hostBuffer(gpu::LaunchFuncOp launch);

  Value buffer;
  SmallVector<Check> checks;
};

Value constantWord(ImplicitLocOpBuilder &builder, int64_t value) {
  return arith::ConstantIntOp::create(builder, value, 32);
}

MemRefType statusType(MLIRContext *context) {
  return MemRefType::get(statusWords, IntegerType::get(context, 32));
}

/// Once the budget is spent, a last loop of two trips makes only one.
cf::AssertOp addLoopProbe(LaunchedKernel &kernel, Value status) {
  ImplicitLocOpBuilder builder(kernel.function.getLoc(),
                               kernel.body().getTerminator());
  Type word = builder.getI32Type();
  Value zero = constantWord(builder, 0), one = constantWord(builder, 1);
  Value trips = arith::AddIOp::create(
      builder,
      LoadWordOp::create(builder, word, status, constantWord(builder, zeroWord),
                         word, Value()),
      constantWord(builder, 2));
  auto loop = scf::ForOp::create(
      builder, zero, trips, one, zero,
      [&](OpBuilder &body, Location loc, Value, ValueRange count) {
        scf::YieldOp::create(
            body, loc,
            Value(arith::AddIOp::create(body, loc, count.front(), one)));
      });
  return cf::AssertOp::create(
      builder,
      arith::CmpIOp::create(builder, arith::CmpIPredicate::eq,
                            loop.getResult(0), trips),
      "this driver ended the kernel's loops after 65,535 iterations in one "
      "thread; use a newer lavapipe or a GPU, or spread the work over more "
      "workgroups");
}

} // namespace

Value StatusBuffer::hostBuffer(gpu::LaunchFuncOp launch) {
  if (buffer)
    return buffer;
  auto host = launch->getParentOfType<FunctionOpInterface>();
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(host.getLoc(), &host.front());
  buffer = memref::AllocOp::create(builder, statusType(host.getContext()));
  Value zero = constantWord(builder, 0);
  for (int64_t word = 0; word < statusWords; ++word)
    memref::StoreOp::create(
        builder, zero, buffer,
        Value(arith::ConstantIndexOp::create(builder, word)));
  return buffer;
}

Value StatusBuffer::passTo(LaunchedKernel &kernel) {
  return kernel.addArgument(
      statusType(kernel.function.getContext()),
      [&](gpu::LaunchFuncOp launch) { return hostBuffer(launch); });
}

void StatusBuffer::report(cf::AssertOp check, Value status, bool outranks) {
  constexpr int64_t codesPerRank = int64_t{1} << 29;
  int64_t code = (outranks ? 2 : 1) * codesPerRank - std::ssize(checks);
  checks.push_back({check.getLoc(), check.getMsgAttr(), code});

  ImplicitLocOpBuilder builder(check.getLoc(), check);
  Value broken = arith::XOrIOp::create(
      builder, check.getArg(), arith::ConstantIntOp::create(builder, 1, 1));
  builder.setInsertionPoint(scf::IfOp::create(builder, broken).thenYield());
  Type word = builder.getI32Type();
  Value address = constantWord(builder, codeWord);
  AtomicWordOp::create(builder, word, status, address, word,
                       arith::AtomicRMWKind::maxu, constantWord(builder, code));
  check.erase();
}

void StatusBuffer::checkAtEnd() {
  if (!buffer)
    return;
  ImplicitLocOpBuilder builder(buffer.getLoc(),
                               buffer.getParentBlock()->getTerminator());
  Value code = memref::LoadOp::create(
      builder, buffer,
      Value(arith::ConstantIndexOp::create(builder, codeWord)));
  for (const Check &check : checks) {
    Value passed =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, code,
                              constantWord(builder, check.code));
    cf::AssertOp::create(builder, check.loc, passed, check.message);
  }
}

bool lowerChecks(MutableArrayRef<LaunchedKernel> kernels,
                 const Target &target) {
  StatusBuffer buffer;
  bool safe = true;
  for (LaunchedKernel &kernel : kernels) {
    SmallVector<cf::AssertOp> checks;
    kernel.function.walk([&](cf::AssertOp check) { checks.push_back(check); });
    FactCache facts;
    bool mayBeCut = mostIterations(kernel.body(), facts) >= loopLimit;
    bool probed = mayBeCut && target.has(Quirk::LoopLimit);
    safe &= !mayBeCut || probed;
    if (checks.empty() && !probed)
      continue;
    Value status = buffer.passTo(kernel);
    for (cf::AssertOp check : checks)
      buffer.report(check, status, /*outranks=*/false);
    // A loop cut short may be why another check fails.
    if (probed)
      buffer.report(addLoopProbe(kernel, status), status, /*outranks=*/true);
  }
  buffer.checkAtEnd();
  return safe;
}

} // namespace lanewise
