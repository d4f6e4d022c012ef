#include "Legalize/Threads/Lanes.h"

#include "Analysis/Fold.h"
#include "Vectors/LaneReduction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise {

Geometry::Geometry(gpu::GPUFuncOp kernel, const Target &target)
    : lanes(target.has(Feature::Subgroups) ? target.subgroupSize : 1),
      reducesLanes(lanewise::reducesLanes(target)) {
  if (std::optional<ArrayRef<int32_t>> known = kernel.getKnownBlockSize())
    llvm::copy(*known, block.begin());
  threads = block[0] * block[1] * block[2];
}

Value LaneBuilder::index(int64_t value) {
  return arith::ConstantIndexOp::create(*this, value);
}

Value LaneBuilder::word(int64_t value) {
  return arith::ConstantIntOp::create(*this, value, 32);
}

Value LaneBuilder::asWord(Value index) {
  return createFolded<arith::IndexCastOp>(*this, getI32Type(), index);
}

Value LaneBuilder::scaleAndAdd(Value a, int64_t factor, Value b) {
  return createFolded<arith::AddIOp>(
      *this, createFolded<arith::MulIOp>(*this, a, index(factor)), b);
}

Value LaneBuilder::isBelow(Value a, Value b) {
  return createFolded<arith::CmpIOp>(*this, arith::CmpIPredicate::ult, a, b);
}

Value LaneBuilder::laneId() {
  if (geometry.lanes == 1)
    return index(0);
  return gpu::LaneIdOp::create(*this, getIndexAttr(geometry.lanes));
}

Value LaneBuilder::subgroupId() {
  if (geometry.subgroups() == 1)
    return index(0);
  if (geometry.lanes == 1)
    return threadNumber();
  return gpu::SubgroupIdOp::create(*this, getIndexAttr(geometry.subgroups()));
}

Value LaneBuilder::threadNumber() {
  Value number = index(0);
  for (uint32_t axis : {2, 1, 0}) {
    if (geometry.block[axis] == 1)
      continue;
    Value id =
        gpu::ThreadIdOp::create(*this, static_cast<gpu::Dimension>(axis));
    number = scaleAndAdd(number, geometry.block[axis], id);
  }
  return number;
}

Value LaneBuilder::shuffleInteger(Value value, Value offset,
                                  gpu::ShuffleMode mode) {
  Type type = value.getType(), i32 = getI32Type();
  unsigned width = type.getIntOrFloatBitWidth();
  if (width == 32)
    return gpu::ShuffleOp::create(*this, value, offset, word(geometry.lanes),
                                  mode)
        .getShuffleResult();
  if (width < 32)
    return arith::TruncIOp::create(
        *this, type,
        shuffleInteger(arith::ExtUIOp::create(*this, i32, value), offset,
                       mode));
  auto moveLowWord = [&](Value wide) {
    return arith::ExtUIOp::create(
        *this, type,
        shuffleInteger(arith::TruncIOp::create(*this, i32, wide), offset,
                       mode));
  };
  Value half = arith::ConstantIntOp::create(*this, type, 32);
  Value low = moveLowWord(value);
  Value high = moveLowWord(arith::ShRUIOp::create(*this, value, half));
  return arith::OrIOp::create(*this, low,
                              arith::ShLIOp::create(*this, high, half));
}

Value LaneBuilder::shuffle(Value value, Value offset, gpu::ShuffleMode mode) {
  Type type = value.getType();
  if (geometry.lanes == 1)
    return value;
  if (isa<VectorType>(type)) {
    SmallVector<Value> elements;
    for (Value element :
         vector::ToElementsOp::create(*this, value).getElements())
      elements.push_back(shuffle(element, offset, mode));
    return vector::FromElementsOp::create(*this, type, elements);
  }
  if (type.isIndex())
    return arith::IndexCastOp::create(
        *this, type,
        shuffleInteger(arith::IndexCastOp::create(*this, getI64Type(), value),
                       offset, mode));
  if (type.isInteger())
    return shuffleInteger(value, offset, mode);
  Value bits = arith::BitcastOp::create(
      *this, getIntegerType(type.getIntOrFloatBitWidth()), value);
  return arith::BitcastOp::create(*this, type,
                                  shuffleInteger(bits, offset, mode));
}

Value LaneBuilder::isActive(Value activeLanes, Value lane) {
  Value bits = vector::ExtractOp::create(*this, activeLanes, 0);
  for (int64_t next = 1; 32 * next < geometry.lanes; ++next) {
    Value later = vector::ExtractOp::create(*this, activeLanes, next);
    bits = arith::SelectOp::create(*this, isBelow(lane, word(32 * next)), bits,
                                   later);
  }
  Value place = arith::AndIOp::create(*this, lane, word(31));
  return arith::TruncIOp::create(*this, getI1Type(),
                                 arith::ShRUIOp::create(*this, bits, place));
}

void LaneBuilder::when(Value condition, function_ref<void()> body) {
  auto branch = scf::IfOp::create(*this, condition);
  setInsertionPoint(branch.thenYield());
  body();
  setInsertionPointAfter(branch);
}

Value LaneBuilder::loop(Value end, int64_t step, Value first,
                        function_ref<Value(Value, Value)> body) {
  SmallVector<Value, 1> carried(first ? 1 : 0, first);
  Value start = index(0);
  auto op = scf::ForOp::create(*this, start, end, index(step), carried);
  setInsertionPointToStart(op.getBody());
  Value next =
      body(op.getInductionVar(), first ? op.getRegionIterArg(0) : Value());
  if (first)
    scf::YieldOp::create(*this, next);
  setInsertionPointAfter(op);
  return first ? op.getResult(0) : Value();
}

} // namespace lanewise
