// A matrix as one vector a lane. With `n` lanes sharing it, element `i` of lane
// `l` is element `i * n + l` of the matrix in row-major order.

#include "Legalize/Threads/Matrices.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

Value convertFloat(LaneBuilder &builder, Value value, Type type) {
  unsigned from = getElementTypeOrSelf(value).getIntOrFloatBitWidth();
  unsigned to = getElementTypeOrSelf(type).getIntOrFloatBitWidth();
  if (from < to)
    return arith::ExtFOp::create(builder, type, value);
  return from > to ? arith::TruncFOp::create(builder, type, value) : value;
}

/// Elements of factor 0 or 1 as the accumulator's type.
Value widen(LaneBuilder &builder, Value value, MultiplyAddOp op,
            unsigned factor, Type to) {
  bool toInteger = getElementTypeOrSelf(to).isInteger();
  if (!getElementTypeOrSelf(value).isInteger())
    return toInteger ? arith::FPToSIOp::create(builder, to, value)
                     : convertFloat(builder, value, to);
  Type word = builder.getI32Type();
  if (auto vector = dyn_cast<VectorType>(to))
    word = vector.clone(word);
  value = (factor == 0 ? op.getUnsignedLeft() : op.getUnsignedRight())
              ? Value(arith::ExtUIOp::create(builder, word, value))
              : Value(arith::ExtSIOp::create(builder, word, value));
  return toInteger ? value : arith::SIToFPOp::create(builder, to, value);
}

/// Private memory, which unlike a vector is cheap to index in a loop.
Value spill(LaneBuilder &builder, Value vector) {
  auto type = cast<VectorType>(vector.getType());
  Value array = memref::AllocaOp::create(
      builder, MemRefType::get(type.getShape(), type.getElementType()));
  vector::StoreOp::create(builder, vector, array, builder.index(0));
  return array;
}

class EmulatedMatrices : public MatrixForm {
public:
  /// Where subgroups differ in size, each thread works alone.
  explicit EmulatedMatrices(const Geometry &geometry)
      : sharers(geometry.hasFullSubgroups() ? geometry.lanes
                : geometry.subgroups() == 1 ? geometry.threads
                                            : 1) {}

  SmallVector<Type> partsOf(MatrixType type) const override {
    return {shareOf(type)};
  }
  Parts rewrite(LaneBuilder &builder, Operation *op,
                ArrayRef<ValueRange> operands) const override;

private:
  using Visitor = function_ref<void(Value slot, Value row, Value column)>;

  VectorType shareOf(Type matrix) const;
  void forEachOwn(LaneBuilder &builder, MatrixType type, Visitor visit) const;
  Value load(LaneBuilder &builder, const MatrixAccess &access) const;
  void store(LaneBuilder &builder, const MatrixAccess &access,
             Value share) const;
  Value gatherWhole(LaneBuilder &builder, Value share, Type element,
                    function_ref<Value(Value)> convert) const;
  Value map(LaneBuilder &builder, MapMatrixOp op, ValueRange shares) const;
  Value reduce(LaneBuilder &builder, ReduceMatrixOp op, Value share) const;
  Value multiply(LaneBuilder &builder, MultiplyAddOp op,
                 ValueRange shares) const;
  Value multiplyColumns(LaneBuilder &builder, MultiplyAddOp op,
                        ValueRange shares) const;

  int64_t sharers;
};

} // namespace

VectorType EmulatedMatrices::shareOf(Type matrix) const {
  auto type = cast<MatrixType>(matrix);
  return VectorType::get(
      llvm::divideCeilSigned(type.getRows() * type.getColumns(), sharers),
      type.getElementType());
}

void EmulatedMatrices::forEachOwn(LaneBuilder &builder, MatrixType type,
                                  Visitor visit) const {
  int64_t columns = type.getColumns(), count = type.getRows() * columns;
  Value lane = sharers == 1 ? builder.index(0) : builder.laneId();
  builder.loop(
      builder.index(shareOf(type).getNumElements()), 1, {},
      [&](Value slot, Value) {
        Value place = builder.scaleAndAdd(slot, sharers, lane);
        auto body = [&] {
          Value width = builder.index(columns);
          Value row = arith::DivUIOp::create(builder, place, width);
          visit(slot, row, arith::RemUIOp::create(builder, place, width));
        };
        if (count % sharers == 0)
          body();
        else
          builder.when(builder.isBelow(place, builder.index(count)), body);
        return Value();
      });
}

Value EmulatedMatrices::load(LaneBuilder &builder,
                             const MatrixAccess &access) const {
  VectorType type = shareOf(access.type);
  Value own = spill(
      builder, arith::ConstantOp::create(builder, builder.getZeroAttr(type)));
  forEachOwn(builder, access.type, [&](Value slot, Value row, Value column) {
    Value element = memref::LoadOp::create(
        builder, access.memref, access.indicesOf(builder, row, column));
    memref::StoreOp::create(
        builder, recast(builder, element, type.getElementType()), own, slot);
  });
  return vector::LoadOp::create(builder, type, own, builder.index(0));
}

void EmulatedMatrices::store(LaneBuilder &builder, const MatrixAccess &access,
                             Value share) const {
  // The lanes act as one: none writes early, and none reads before all wrote.
  auto join = [&] {
    if (sharers > 1)
      SubgroupBarrierOp::create(builder);
  };
  Value own = spill(builder, share);
  join();
  forEachOwn(builder, access.type, [&](Value slot, Value row, Value column) {
    Value element = recast(builder, memref::LoadOp::create(builder, own, slot),
                           getElementTypeOrSelf(access.memref));
    memref::StoreOp::create(builder, element, access.memref,
                            access.indicesOf(builder, row, column));
  });
  join();
}

/// The whole matrix in each lane's private memory.
Value EmulatedMatrices::gatherWhole(LaneBuilder &builder, Value share,
                                    Type element,
                                    function_ref<Value(Value)> convert) const {
  int64_t slots = cast<VectorType>(share.getType()).getNumElements();
  Value own = spill(builder, share);
  Value whole = memref::AllocaOp::create(
      builder, MemRefType::get(slots * sharers, element));
  builder.loop(builder.index(slots * sharers), 1, {}, [&](Value place, Value) {
    Value count = builder.index(sharers);
    Value slot = arith::DivUIOp::create(builder, place, count);
    Value value = convert(memref::LoadOp::create(builder, own, slot));
    if (sharers > 1)
      value = builder.shuffle(
          value, builder.asWord(arith::RemUIOp::create(builder, place, count)),
          gpu::ShuffleMode::IDX);
    memref::StoreOp::create(builder, value, whole, place);
    return Value();
  });
  return whole;
}

/// When each lane holds whole columns of B and C, only A has to travel, and the
/// rest is a contraction in registers.
Value EmulatedMatrices::multiplyColumns(LaneBuilder &builder, MultiplyAddOp op,
                                        ValueRange shares) const {
  auto left = cast<MatrixType>(op.getLeft().getType());
  int64_t rows = left.getRows(), depth = left.getColumns();
  VectorType result = shareOf(op.getType());
  int64_t columns = result.getNumElements() / rows;
  auto input = [&](unsigned i) {
    Type matrix = op->getOperandTypes()[i];
    return widen(builder, shares[i], op, i,
                 shareOf(matrix).clone(result.getElementType()));
  };
  Value a = input(0), b = input(1);
  if (sharers > 1) {
    SmallVector<Value> all;
    for (int64_t i = 0; i < rows * depth; ++i) {
      Value own = vector::ExtractOp::create(builder, a, i / sharers);
      all.push_back(builder.shuffle(own, builder.word(i % sharers),
                                    gpu::ShuffleMode::IDX));
    }
    a = vector::FromElementsOp::create(
        builder, VectorType::get(rows * depth, result.getElementType()), all);
  }
  auto shaped = [&](Value flat, ArrayRef<int64_t> shape) -> Value {
    return vector::ShapeCastOp::create(
        builder, VectorType::get(shape, result.getElementType()), flat);
  };
  a = shaped(a, {rows, depth});
  b = shaped(b, {depth, columns});
  Value c = shaped(shares[2], {rows, columns});
  AffineExpr m, n, k;
  bindDims(builder.getContext(), m, n, k);
  using enum vector::IteratorType;
  return shaped(vector::ContractionOp::create(
                    builder, a, b, c,
                    ArrayRef<ArrayRef<AffineExpr>>{{m, k}, {k, n}, {m, n}},
                    ArrayRef{parallel, parallel, reduction}),
                result.getShape());
}

Value EmulatedMatrices::multiply(LaneBuilder &builder, MultiplyAddOp op,
                                 ValueRange shares) const {
  auto type = cast<MatrixType>(op.getType());
  Type element = type.getElementType();
  int64_t depth = cast<MatrixType>(op.getRight().getType()).getRows();
  constexpr int64_t maxShuffles = 1024;
  if (type.getColumns() % sharers == 0 &&
      (sharers == 1 || type.getRows() * depth <= maxShuffles))
    return multiplyColumns(builder, op, shares);

  int64_t unrolled = std::gcd(depth, 4);
  auto whole = [&](unsigned factor) {
    return gatherWhole(builder, shares[factor], element, [&](Value value) {
      return widen(builder, value, op, factor, element);
    });
  };
  Value a = whole(0), b = whole(1);
  Value sums = spill(builder, shares[2]);

  using enum gpu::MMAElementwiseOp;
  forEachOwn(builder, type, [&](Value slot, Value row, Value column) {
    auto addProducts = [&](Value start, Value sum) {
      for (int64_t step = 0; step < unrolled; ++step) {
        Value k = builder.scaleAndAdd(start, 1, builder.index(step));
        Value product = applyElementwise(
            builder, element.isInteger() ? MULI : MULF,
            {memref::LoadOp::create(builder, a,
                                    builder.scaleAndAdd(row, depth, k)),
             memref::LoadOp::create(
                 builder, b,
                 builder.scaleAndAdd(k, type.getColumns(), column))});
        sum = applyElementwise(builder, element.isInteger() ? ADDI : ADDF,
                               {sum, product});
      }
      return sum;
    };
    Value sum = memref::LoadOp::create(builder, sums, slot);
    sum = unrolled == depth
              ? addProducts(builder.index(0), sum)
              : builder.loop(builder.index(depth), unrolled, sum, addProducts);
    memref::StoreOp::create(builder, sum, sums, slot);
  });
  return vector::LoadOp::create(builder, shareOf(type), sums, builder.index(0));
}

Value EmulatedMatrices::map(LaneBuilder &builder, MapMatrixOp op,
                            ValueRange shares) const {
  auto arrays = llvm::map_to_vector(
      shares, [&](Value share) { return spill(builder, share); });
  forEachOwn(builder, op.getType(), [&](Value slot, Value row, Value column) {
    SmallVector<Value> arguments = {builder.asWord(row),
                                    builder.asWord(column)};
    for (Value array : arrays)
      arguments.push_back(memref::LoadOp::create(builder, array, slot));
    memref::StoreOp::create(builder, applyBody(builder, op, arguments),
                            arrays.front(), slot);
  });
  return vector::LoadOp::create(builder, shareOf(op.getType()), arrays.front(),
                                builder.index(0));
}

Value EmulatedMatrices::reduce(LaneBuilder &builder, ReduceMatrixOp op,
                               Value share) const {
  MatrixType type = op.getType();
  Value whole = gatherWhole(builder, share, type.getElementType(),
                            [](Value value) { return value; });
  Value totals = spill(builder, share);
  bool down = op.getDownColumns();
  forEachOwn(builder, type, [&](Value slot, Value row, Value column) {
    auto term = [&](Value i) -> Value {
      return memref::LoadOp::create(builder, whole,
                                    builder.scaleAndAdd(down ? i : row,
                                                        type.getColumns(),
                                                        down ? column : i));
    };
    Value count =
        builder.index((down ? type.getRows() : type.getColumns()) - 1);
    Value total =
        builder.loop(count, 1, term(count), [&](Value i, Value before) {
          return applyBody(builder, op, {before, term(i)});
        });
    memref::StoreOp::create(builder, total, totals, slot);
  });
  return vector::LoadOp::create(builder, shareOf(type), totals,
                                builder.index(0));
}

MatrixForm::Parts
EmulatedMatrices::rewrite(LaneBuilder &builder, Operation *op,
                          ArrayRef<ValueRange> operands) const {
  auto values = llvm::map_to_vector(
      operands, [](ValueRange parts) { return parts.front(); });
  if (std::optional<MatrixAccess> access = MatrixAccess::of(op)) {
    if (op->getNumResults())
      return {load(builder, *access)};
    store(builder, *access, values[0]);
    return {};
  }
  return {
      TypeSwitch<Operation *, Value>(op)
          .Case([&](MultiplyAddOp op) { return multiply(builder, op, values); })
          .Case([&](MapMatrixOp op) { return map(builder, op, values); })
          .Case(
              [&](ReduceMatrixOp op) { return reduce(builder, op, values[0]); })
          .Case([&](MatrixArithmeticOp op) {
            return applyElementwise(builder, kindOf(op), values);
          })
          .Case([&](ConvertMatrixOp op) {
            return convertFloat(builder, values[0], shareOf(op.getType()));
          })
          .Case([&](SplatMatrixOp op) {
            return vector::BroadcastOp::create(builder, shareOf(op.getType()),
                                               values[0]);
          })
          .Case([&](ExtractElementOp) {
            return vector::ExtractOp::create(builder, values[0],
                                             OpFoldResult(values[1]));
          })
          .Case([&](InsertElementOp) {
            return vector::InsertOp::create(builder, values[0], values[1],
                                            OpFoldResult(values[2]));
          })
          .Case([&](MatrixLengthOp op) {
            return builder.index(shareOf(op.getMatrix()).getNumElements());
          })};
}

Value recast(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().isSignlessIntOrFloat() && type.isSignlessIntOrFloat())
    return arith::BitcastOp::create(builder, type, value);
  return UnrealizedConversionCastOp::create(builder, type, value).getResult(0);
}

Value applyElementwise(LaneBuilder &builder, gpu::MMAElementwiseOp kind,
                       ValueRange operands) {
  using enum gpu::MMAElementwiseOp;
  Value a = operands.front(), b = operands.back();
  switch (kind) {
  case ADDF:
    return arith::AddFOp::create(builder, a, b);
  case MULF:
    return arith::MulFOp::create(builder, a, b);
  case SUBF:
    return arith::SubFOp::create(builder, a, b);
  case MAXF:
    return arith::MaximumFOp::create(builder, a, b);
  case MINF:
    return arith::MinimumFOp::create(builder, a, b);
  case DIVF:
    return arith::DivFOp::create(builder, a, b);
  case ADDI:
    return arith::AddIOp::create(builder, a, b);
  case MULI:
    return arith::MulIOp::create(builder, a, b);
  case SUBI:
    return arith::SubIOp::create(builder, a, b);
  case DIVS:
    return arith::DivSIOp::create(builder, a, b);
  case DIVU:
    return arith::DivUIOp::create(builder, a, b);
  case NEGATEF:
    return arith::NegFOp::create(builder, a);
  case NEGATES:
    return arith::SubIOp::create(
        builder,
        arith::ConstantOp::create(builder, builder.getZeroAttr(a.getType())),
        a);
  case EXTF:
    break;
  }
  return {};
}

std::unique_ptr<MatrixForm> emulatedMatrices(const Geometry &geometry) {
  return std::make_unique<EmulatedMatrices>(geometry);
}

} // namespace lanewise
