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

/// Of several failures, the one with the highest code is told. Codes fall in
/// the order of the program, from here for assertions and from twice this for
/// the test of the loop limit, since a loop cut short may be why another one
/// fails.
constexpr int64_t codesPerRank = int64_t{1} << 29;

struct CheckedKernel {
  LaunchedKernel *kernel;
  Value status;
  /// The test of the loop limit is the last one, if it `isProbed`.
  SmallVector<cf::AssertOp> assertions;
  bool isProbed = false;
  /// The number of its first check, for each value of `assertedAtAttr`.
  llvm::MapVector<Attribute, int64_t> firstChecks;

  int64_t code(int64_t first, size_t i) const {
    bool outranks = isProbed && i + 1 == assertions.size();
    return (outranks ? 2 : 1) * codesPerRank - first - static_cast<int64_t>(i);
  }
};

class StatusBuffer {
public:
  Value passTo(LaunchedKernel &kernel);
  /// Numbers the checks of one launch. Call it in the order of the program.
  void list(CheckedKernel &checked, gpu::LaunchFuncOp launch);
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

Location reportedPlace(cf::AssertOp assertion, ArrayAttr places) {
  if (places)
    for (auto pair : places.getAsRange<ArrayAttr>())
      if (pair[0] == LocationAttr(assertion.getLoc()))
        return cast<LocationAttr>(pair[1]);
  return assertion.getLoc();
}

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
  buffer.getDefiningOp()->setAttr(statusAttr, builder.getUnitAttr());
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

void StatusBuffer::list(CheckedKernel &checked, gpu::LaunchFuncOp launch) {
  auto places = launch->getAttrOfType<ArrayAttr>(assertedAtAttr);
  int64_t first = std::ssize(checks);
  if (checked.firstChecks.insert({places, first}).second)
    for (auto [i, assertion] : llvm::enumerate(checked.assertions))
      checks.push_back({reportedPlace(assertion, places),
                        assertion.getMsgAttr(), checked.code(first, i)});
}

/// Makes each assertion record its code. A kernel that stands for several is
/// told the number of its first check.
static void recordFailures(CheckedKernel &checked) {
  ImplicitLocOpBuilder builder(checked.kernel->function.getLoc(),
                               checked.kernel->function);
  Type word = builder.getI32Type();
  Value given;
  if (checked.firstChecks.size() > 1)
    given = checked.kernel->addArgument(word, [&](gpu::LaunchFuncOp launch) {
      builder.setInsertionPoint(launch);
      return constantWord(
          builder, checked.firstChecks.lookup(launch->getAttr(assertedAtAttr)));
    });
  int64_t first =
      checked.firstChecks.size() == 1 ? checked.firstChecks.begin()->second : 0;
  for (auto [i, assertion] : llvm::enumerate(checked.assertions)) {
    builder.setLoc(assertion.getLoc());
    builder.setInsertionPoint(assertion);
    Value broken =
        arith::XOrIOp::create(builder, assertion.getArg(),
                              arith::ConstantIntOp::create(builder, 1, 1));
    builder.setInsertionPoint(scf::IfOp::create(builder, broken).thenYield());
    Value code = constantWord(builder, checked.code(first, i));
    if (given)
      code = arith::SubIOp::create(builder, code, given);
    AtomicWordOp::create(builder, word, checked.status,
                         constantWord(builder, codeWord), word,
                         arith::AtomicRMWKind::maxu, code);
    assertion.erase();
  }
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
  llvm::MapVector<StringAttr, CheckedKernel> byName;
  bool safe = true;
  for (LaunchedKernel &kernel : kernels) {
    CheckedKernel checked{&kernel};
    kernel.function.walk(
        [&](cf::AssertOp op) { checked.assertions.push_back(op); });
    FactCache facts;
    bool mayBeCut = mostIterations(kernel.body(), facts) >= loopLimit;
    checked.isProbed = mayBeCut && target.has(Quirk::LoopLimit);
    safe &= !mayBeCut || checked.isProbed;
    if (checked.assertions.empty() && !checked.isProbed)
      continue;
    checked.status = buffer.passTo(kernel);
    if (checked.isProbed)
      checked.assertions.push_back(addLoopProbe(kernel, checked.status));
    byName[kernel.function.getNameAttr()] = std::move(checked);
  }
  if (byName.empty())
    return safe;
  kernels.front().function->getParentOfType<ModuleOp>().walk(
      [&](gpu::LaunchFuncOp launch) {
        if (auto *found = byName.find(launch.getKernelName());
            found != byName.end())
          buffer.list(found->second, launch);
      });
  for (CheckedKernel &checked : llvm::make_second_range(byName))
    recordFailures(checked);
  buffer.checkAtEnd();
  return safe;
}

} // namespace lanewise
