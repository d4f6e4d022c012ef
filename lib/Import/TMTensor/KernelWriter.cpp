#include "Import/TMTensor/KernelWriter.h"

#include "Analysis/View.h"
#include "Import/Tensors.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using lanewise::numbers::valuesOf;

namespace lanewise {

SmallVector<int64_t> staticShape(ArrayRef<Index> sizes) {
  return llvm::map_to_vector(sizes, [](const Index &size) {
    return size.isConstant() ? size.constant() : ShapedType::kDynamic;
  });
}

KernelWriter::KernelWriter(Operation *op, const Options &options)
    : op(op), options(options),
      builder(op->getParentOfType<func::FuncOp>().front()),
      index(builder, op->getLoc(), facts) {
  builder.moveTo(op);
}

void KernelWriter::forWorkgroups(ArrayRef<Index> counts, int64_t threads,
                                 Body body) {
  auto grid = scf::ForallOp::create(builder, index.fold(product(counts)),
                                    ValueRange(), std::nullopt);
  KernelSchedule schedule = KernelSchedule::defaults(target, options.schedule);
  schedule.threads = options.schedule.threads.value_or(threads);
  schedule.origin = toAttribute({.ops = {op->getName().getStringRef().str()}},
                                op->getContext());
  schedule.record(grid);
  grid->setAttr(streamsAttr, builder.getUnitAttr());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(grid.getBody());
  Indices group = index.delinearize(Index(grid.getInductionVar(0)), counts);
  // The first is not wrapped, and so would have no bound.
  if (group.size() > 1)
    group.front() = index.min(group.front(), counts.front() - 1);
  body(group);
}

void KernelWriter::forThreads(ArrayRef<Index> counts, Body body) {
  SmallVector<Value> zeros(counts.size(), index.emit(Index(0))),
      ones(counts.size(), index.emit(Index(1)));
  auto loop =
      scf::ParallelOp::create(builder, zeros, index.emitAll(counts), ones);
  loop->setAttr(streamsAttr, builder.getUnitAttr());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(loop.getBody());
  body(index.of(ValueRange(loop.getInductionVars())));
}

Nums KernelWriter::forSteps(
    const Index &count, const Nums &start,
    function_ref<Nums(const Index &, const Nums &)> step) {
  if (count.isConstant() && count.constant() <= 1)
    return count.is(1) ? step(0, start) : start;
  SmallVector<Value> bounds = index.emitAll({0, count, 1});
  return builder(ValueRange(
      scf::ForOp::create(
          builder, bounds[0], bounds[1], bounds[2], valuesOf(start),
          [&](OpBuilder &, Location, Value counter, ValueRange carried) {
            scf::YieldOp::create(
                builder, valuesOf(step(Index(counter), builder(carried))));
          })
          .getResults()));
}

Nums KernelWriter::repeatWhile(const Nums &start,
                               function_ref<Num(const Nums &)> goesOn,
                               function_ref<Nums(const Nums &)> step) {
  return numbers::whileAny(
      start, goesOn, [&](Nums &state) { state = step(state); }, /*unroll=*/1);
}

void KernelWriter::when(Predicate condition, function_ref<void()> body) {
  if (condition.isFalse())
    return;
  if (condition.isTrue())
    return body();
  auto branch = scf::IfOp::create(builder, condition.value());
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  body();
}

Num KernelWriter::either(Predicate condition, function_ref<Num()> then,
                         function_ref<Num()> otherwise) {
  if (!condition.value())
    return condition.isTrue() ? then() : otherwise();
  auto arm = [&](function_ref<Num()> value) {
    return [this, value](OpBuilder &, Location) {
      scf::YieldOp::create(builder, value().value());
    };
  };
  return builder(
      scf::IfOp::create(builder, condition.value(), arm(then), arm(otherwise))
          .getResult(0));
}

Value KernelWriter::tensorOf(Value array) {
  if (isa<TensorType>(array.getType()))
    return array;
  return bufferization::ToTensorOp::create(
      builder, memref::getTensorTypeFromMemRefType(array.getType()), array);
}

Value KernelWriter::bufferOf(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  return bufferization::ToBufferOp::create(
      builder, MemRefType::get(type.getShape(), type.getElementType()), tensor,
      /*read_only=*/true);
}

Value KernelWriter::allocate(Type element, ArrayRef<Index> sizes) {
  auto type = MemRefType::get(staticShape(sizes), element);
  return memref::AllocOp::create(builder, type,
                                 dynamicSizes(index, type, sizes));
}

Value KernelWriter::reshaped(Value buffer, ArrayRef<Index> sizes) {
  return viewAs(
      index, MemRefType::get(staticShape(sizes), getElementTypeOrSelf(buffer)),
      buffer,
      {.sizes = Indices(sizes), .strides = rowMajorStrides(index, sizes)});
}

Value KernelWriter::generate(Type element, ArrayRef<Index> sizes,
                             function_ref<Num(const Indices &)> at) {
  return lanewise::generate(index,
                            RankedTensorType::get(staticShape(sizes), element),
                            sizes, [&](IndexBuilder &, const Indices &coords) {
                              return at(coords).value();
                            });
}

Num KernelWriter::load(Value array, ArrayRef<Index> coords) {
  if (isa<TensorType>(array.getType()))
    return builder(extract(index, array, coords));
  return builder(
      Value(memref::LoadOp::create(builder, array, index.emitAll(coords))));
}

void KernelWriter::store(Num element, Value memref, ArrayRef<Index> coords) {
  memref::StoreOp::create(builder, element.value(), memref,
                          index.emitAll(coords));
}

Index KernelWriter::product(ArrayRef<Index> sizes) {
  Index count = 1;
  for (const Index &size : sizes)
    count = index.mul(count, size);
  return count;
}

Num KernelWriter::word(const Index &value) {
  if (value.isConstant())
    return builder.integer(builder.getI32Type(), value.constant());
  return builder(Value(arith::IndexCastOp::create(builder, builder.getI32Type(),
                                                  index.emit(value))));
}

Index KernelWriter::indexOf(Num word) {
  return index.of(OpFoldResult(word.value()));
}

} // namespace lanewise
