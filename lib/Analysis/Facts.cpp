#include "Analysis/Facts.h"

#include "Dialect/Attributes.h"
#include "Dialect/Dialect.h"
#include "lanewise/Program.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr int64_t largestMultiple = int64_t{1} << 30;
/// Bounds the recursion on long chains of arithmetic.
constexpr unsigned maxDepth = 96;

using Wide = __int128;

/// A range that leaves 64 bits wraps, so only its alignment survives.
Facts range(Wide low, Wide high, int64_t multiple = 1) {
  Facts facts{.multiple = std::min(multiple, largestMultiple)};
  if (low >= facts.min && high <= facts.max) {
    facts.min = static_cast<int64_t>(low);
    facts.max = static_cast<int64_t>(high);
  }
  return facts;
}

unsigned widthOf(Value value) {
  Type type = getElementTypeOrSelf(value);
  return type.isInteger() ? std::min(type.getIntOrFloatBitWidth(), 64U) : 64;
}

Facts wrapTo(const Facts &facts, unsigned width) {
  if (facts.within(llvm::minIntN(width), llvm::maxIntN(width)))
    return facts;
  return {llvm::minIntN(width), llvm::maxIntN(width), facts.multiple};
}

Facts zeroExtended(const Facts &facts, unsigned width) {
  if (facts.min >= 0)
    return facts;
  return range(0, (Wide{1} << width) - 1, facts.multiple);
}

Facts below(std::optional<APInt> bound) {
  return {0, bound ? bound->getSExtValue() - 1 : INT32_MAX - 1};
}

/// Covers every way of rounding.
Facts quotient(const Facts &a, const Facts &b) {
  if (b.min <= 0)
    return a.min >= 0 && b.min == 0 ? Facts{0, a.max} : Facts{};
  if (b.min == b.max && a.multiple % b.min == 0)
    return {a.min / b.min, a.max / b.min, a.multiple / b.min};
  return {llvm::divideFloorSigned(a.min, a.min < 0 ? b.min : b.max),
          llvm::divideCeilSigned(a.max, a.max < 0 ? b.max : b.min)};
}

Facts flooredQuotient(const Facts &a, const Facts &b) {
  Facts result = quotient(a, b);
  if (a.max >= 0 && b.min > 0)
    result.max = a.max / b.min;
  return result;
}

Facts remainder(const Facts &a, const Facts &b) {
  if (b.min < 0 || b.max == 0)
    return {};
  int64_t multiple = std::min(a.multiple, b.multiple);
  if (a.min >= 0)
    return {0, std::min(a.max, b.max - 1), multiple};
  return {1 - b.max, b.max - 1, multiple};
}

Facts powerOfTwo(const Facts &exponent) {
  if (!exponent.within(0, 62))
    return {};
  int64_t least = int64_t{1} << exponent.min;
  return range(least, int64_t{1} << exponent.max, least);
}

Facts counter(const Facts &lower, const Facts &upper, const Facts &step) {
  Facts facts{lower.min, upper.max > lower.min ? upper.max - 1 : lower.min,
              std::min(lower.multiple, step.multiple)};
  if (lower.min == lower.max && step.min == step.max && step.min > 0)
    facts.max -= static_cast<int64_t>((Wide{facts.max} - lower.min) % step.min);
  return facts;
}

Facts ofConstant(Attribute attribute) {
  if (auto scalar = dyn_cast<IntegerAttr>(attribute))
    return Facts::exactly(scalar.getValue().getSExtValue());
  auto dense = dyn_cast<DenseIntElementsAttr>(attribute);
  if (!dense || dense.empty())
    return {};
  Facts facts = Facts::exactly((*dense.begin()).getSExtValue());
  if (!dense.isSplat())
    for (const APInt &element : dense)
      facts = facts | Facts::exactly(element.getSExtValue());
  return facts;
}

} // namespace

Facts Facts::exactly(int64_t value) {
  int bits = std::min(llvm::countr_zero(static_cast<uint64_t>(value)), 30);
  return {value, value, int64_t{1} << bits};
}

Facts Facts::operator+(const Facts &other) const {
  return range(Wide{min} + other.min, Wide{max} + other.max,
               std::min(multiple, other.multiple));
}

Facts Facts::operator*(const Facts &other) const {
  auto [low, high] =
      std::minmax({Wide{min} * other.min, Wide{min} * other.max,
                   Wide{max} * other.min, Wide{max} * other.max});
  return range(low, high, multiple * other.multiple);
}

Facts Facts::operator|(const Facts &other) const {
  return {std::min(min, other.min), std::max(max, other.max),
          std::min(multiple, other.multiple)};
}

void assumeFacts(Operation *op, const Facts &facts) {
  op->setAttr(factsAttr,
              DenseI64ArrayAttr::get(op->getContext(),
                                     {facts.min, facts.max, facts.multiple}));
}

Facts FactCache::of(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (depth == maxDepth)
    return wrapTo({}, widthOf(value));
  ++depth;
  Facts facts = wrapTo(derive(value), widthOf(value));
  --depth;
  if (facts.min == facts.max)
    facts = Facts::exactly(facts.min);
  else if (facts.min >= 0)
    facts.max = std::max(facts.min, facts.max - facts.max % facts.multiple);
  known[value] = facts;
  return facts;
}

Facts FactCache::derive(Value value) {
  if (Operation *op = value.getDefiningOp()) {
    if (auto assumed = op->getAttrOfType<DenseI64ArrayAttr>(factsAttr))
      return {assumed[0], assumed[1], assumed[2]};
    return op->getNumResults() == 1 ? deriveResult(op) : Facts{};
  }
  Operation *parent = value.getParentBlock()->getParentOp();
  if (!isa_and_nonnull<scf::ForOp, scf::ForallOp, scf::ParallelOp>(parent))
    return {};
  auto loop = cast<LoopLikeOpInterface>(parent);
  SmallVector<OpFoldResult> lower = *loop.getLoopLowerBounds();
  unsigned dim = cast<BlockArgument>(value).getArgNumber();
  if (dim >= lower.size())
    return {};
  auto ofBound = [&](OpFoldResult bound) {
    auto dynamic = dyn_cast<Value>(bound);
    return dynamic ? of(dynamic) : ofConstant(cast<Attribute>(bound));
  };
  Facts first = ofBound(lower[dim]);
  Facts end = ofBound((*loop.getLoopUpperBounds())[dim]);
  auto sequential = dyn_cast<scf::ForOp>(parent);
  if (sequential && sequential.getUnsignedCmp() &&
      (first.min < 0 || end.min < 0))
    return {};
  Facts facts = counter(first, end, ofBound((*loop.getLoopSteps())[dim]));
  // As a constant, the counter of a nest's loop that may be empty would let
  // loads from an empty array move out of that loop.
  if (isa<scf::ParallelOp>(parent) && end.min <= first.max && facts.max == 0)
    return facts | Facts::exactly(1);
  return facts;
}

Facts FactCache::deriveResult(Operation *op) {
  auto a = [&] { return of(op->getOperand(0)); };
  auto b = [&] { return of(op->getOperand(1)); };
  auto natural = [&] { return a().min >= 0 && b().min >= 0; };
  auto smaller = [&]() -> Facts {
    return {std::min(a().min, b().min), std::min(a().max, b().max),
            (a() | b()).multiple};
  };
  return TypeSwitch<Operation *, Facts>(op)
      .Case([](arith::ConstantOp c) { return ofConstant(c.getValue()); })
      .Case([&](arith::AddIOp) { return a() + b(); })
      .Case([&](arith::SubIOp) { return a() + b() * Facts::exactly(-1); })
      .Case([&](arith::MulIOp) { return a() * b(); })
      .Case([&](arith::ShLIOp) { return a() * powerOfTwo(b()); })
      .Case([&](arith::CeilDivSIOp) { return quotient(a(), b()); })
      .Case([&](arith::CeilDivUIOp) {
        return natural() ? quotient(a(), b()) : Facts{};
      })
      .Case<arith::DivSIOp, arith::FloorDivSIOp>([&](auto) {
        return a().max < 0 ? quotient(a(), b()) : flooredQuotient(a(), b());
      })
      .Case([&](arith::DivUIOp) {
        return natural() ? flooredQuotient(a(), b()) : Facts{};
      })
      .Case(
          [&](arith::ShRSIOp) { return flooredQuotient(a(), powerOfTwo(b())); })
      .Case([&](arith::ShRUIOp) {
        return natural() ? flooredQuotient(a(), powerOfTwo(b())) : Facts{};
      })
      .Case([&](arith::RemSIOp) { return remainder(a(), b()); })
      .Case([&](arith::RemUIOp) {
        return remainder(a().min >= 0 ? a() : Facts{0, INT64_MAX, a().multiple},
                         b());
      })
      .Case([&](arith::MinSIOp) { return smaller(); })
      .Case([&](arith::MinUIOp) {
        if (natural())
          return smaller();
        Facts bound = a().min >= 0 ? a() : b();
        return bound.min >= 0 ? Facts{0, bound.max} : Facts{};
      })
      .Case([&](arith::MaxSIOp) {
        return Facts{std::max(a().min, b().min), std::max(a().max, b().max),
                     (a() | b()).multiple};
      })
      .Case([&](arith::MaxUIOp) { return a() | b(); })
      .Case([&](arith::AndIOp) {
        Facts facts{.multiple = std::max(a().multiple, b().multiple)};
        for (const Facts &side : {a(), b()})
          if (side.min >= 0)
            facts = {0, std::min(facts.max, side.max), facts.multiple};
        return facts;
      })
      .Case<arith::OrIOp, arith::XOrIOp>([&](auto) {
        Facts either = a() | b();
        if (!natural())
          return Facts{.multiple = either.multiple};
        return range(0, llvm::NextPowerOf2(either.max) - 1, either.multiple);
      })
      .Case([&](arith::SelectOp) { return b() | of(op->getOperand(2)); })
      .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp,
            vector::BroadcastOp, vector::ExtractOp>([&](auto) { return a(); })
      .Case<arith::IndexCastUIOp, arith::ExtUIOp>(
          [&](auto) { return zeroExtended(a(), widthOf(op->getOperand(0))); })
      .Case<vector::ShuffleOp, vector::InsertOp>(
          [&](auto) { return a() | b(); })
      .Case([&](vector::FromElementsOp) {
        Facts facts = a();
        for (Value element : op->getOperands())
          facts = facts | of(element);
        return facts;
      })
      .Case<memref::DimOp, tensor::DimOp>([&](auto) {
        // A view may merge dimensions, each of which has the limit.
        Operation *source = op->getOperand(0).getDefiningOp();
        bool whole = !source || isa<memref::AllocOp>(source);
        return Facts{0, whole ? maxDimension : INT32_MAX};
      })
      .Case([](gpu::ThreadIdOp id) {
        auto kernel = id->getParentOfType<gpu::GPUFuncOp>();
        if (!kernel || !kernel.getKnownBlockSize())
          return below(id.getUpperBound());
        auto axis = static_cast<unsigned>(id.getDimension());
        return Facts{0, (*kernel.getKnownBlockSize())[axis] - 1};
      })
      .Case<gpu::BlockIdOp, gpu::LaneIdOp, gpu::SubgroupIdOp>(
          [](auto id) { return below(id.getUpperBound()); })
      .Case([](MatrixLengthOp) { return Facts{1, 1 << 16}; })
      .Default(Facts{});
}

} // namespace lanewise
