// Constants, poison and globals.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"

#include <cstring>

using namespace mlir;

namespace lanewise::reference {
namespace {

/// Cells of equal size, of which a splat has only one element's.
void unpack(ArrayRef<char> data, bool isSplat, Format format, const View &to) {
  int64_t cells = to.cells(), stored = isSplat ? to.width : cells;
  for (int64_t i = 0; i < cells; ++i) {
    if (i >= stored) {
      to.set(i, to.get(i - stored));
      continue;
    }
    uint64_t bits = 0;
    size_t bytes = data.size() / stored;
    std::memcpy(&bits, data.data() + (i * bytes), std::min(bytes, sizeof bits));
    to.set(i, format.decode(bits));
  }
}

void unpack(DenseElementsAttr dense, const View &to) {
  if (!dense.getElementType().isInteger(1))
    return unpack(dense.getRawData(), dense.isSplat(), Format(dense.getType()),
                  to);
  auto truths = dense.getValues<bool>();
  for (int64_t i = 0, count = to.count(); i < count; ++i)
    to.set(i, Scalar::ofTruth(truths[dense.isSplat() ? 0 : i]));
}

void unpack(SparseElementsAttr sparse, const View &to) {
  for (int64_t i = 0, cells = to.cells(); i < cells; ++i)
    to.set(i, Scalar::ofInteger(0));
  DenseIntElementsAttr indices = sparse.getIndices();
  int64_t count = indices.getType().getDimSize(0);
  View values = View::allocate(count, to.width);
  unpack(sparse.getValues(), values);
  auto coords = llvm::to_vector(indices.getValues<int64_t>());
  // Of several values for one place, the first counts.
  for (int64_t i = count; i-- > 0;)
    copyElement(values, i, to,
                to.address(Coords(coords).slice(i * to.rank(), to.rank())));
}

Scalar scalarIn(Attribute number, Format format) {
  auto real = dyn_cast<FloatAttr>(number);
  return format.decode((real ? real.getValue().bitcastToAPInt()
                             : cast<IntegerAttr>(number).getValue())
                           .getZExtValue());
}

/// False if there is no weight called `name` with enough bytes.
bool unpackWeight(Frame &frame, StringRef name, Type type, const View &to) {
  const Weights &weights = frame.call->options.weights;
  auto found = weights.find(name.str());
  if (found == weights.end() || found->second.data.size() < to.cells())
    return false;
  std::span<const uint8_t> bytes = found->second.data.view();
  unpack({reinterpret_cast<const char *>(bytes.data()), bytes.size()},
         /*isSplat=*/false, Format(type), to);
  return true;
}

/// `global` names the weight that stands in for a missing value.
View contentsOf(Frame &frame, Attribute value, Type type,
                StringRef global = "") {
  View view = frame.allocate(type);
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  bool isMissing = resource
                       ? resource.getData().empty()
                       : !value || isa<UnitAttr, ml_program::ExternAttr>(value);
  if (frame.halted ||
      (isMissing &&
       unpackWeight(frame, resource ? resource.getRawHandle().getKey() : global,
                    type, view)) ||
      isa_and_present<UnitAttr>(value))
    return view;
  if (isa_and_present<IntegerAttr, FloatAttr>(value))
    view.set(0, scalarIn(value, Format(type)));
  else if (auto parts = dyn_cast_if_present<ArrayAttr>(value))
    for (auto [i, part] : llvm::enumerate(parts))
      view.set(i, scalarIn(part, Format(type)));
  else if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value))
    unpack(dense, view);
  else if (auto sparse = dyn_cast_if_present<SparseElementsAttr>(value))
    unpack(sparse, view);
  else if (resource && std::ssize(resource.getData()) >= view.cells())
    unpack(resource.getData(), /*isSplat=*/false, Format(type), view);
  else
    frame.giveUp("has values that are not in this file");
  return view;
}

void translate(Translator &t, memref::GetGlobalOp op) {
  auto global =
      t.symbols.lookupNearestSymbolFrom<memref::GlobalOp>(op, op.getNameAttr());
  t.emit(op, [=](Frame &frame) mutable {
    View &stored = frame.call->globals[global];
    if (!stored.storage) {
      MemRefType type = global.getType();
      View values = contentsOf(
          frame, global.getInitialValueAttr(),
          RankedTensorType::get(type.getShape(), type.getElementType()),
          global.getSymName());
      if (frame.halted)
        return;
      stored = frame.allocate(type);
      copyElements(values, stored);
    }
    frame.set(op, stored);
  });
}

template <typename Load>
void translateLoad(Translator &t, Load op) {
  ml_program::GlobalOp global = op.getGlobalOp(t.symbols);
  t.emit(op, [=](Frame &frame) mutable {
    View &stored = frame.call->globals[global];
    if (!stored.storage) {
      auto typed = dyn_cast_if_present<TypedAttr>(global.getValueAttr());
      Type type = typed ? typed.getType() : global.getType();
      if (auto shaped = dyn_cast<ShapedType>(type);
          shaped && !shaped.hasStaticShape())
        return frame.giveUp("reads a global that has no value");
      View values = contentsOf(frame, typed, type, global.getSymName());
      if (frame.halted)
        return;
      stored = std::move(values);
    }
    frame.set(op.getResult(), stored);
  });
}

template <typename Store>
void translateStore(Translator &t, Store op) {
  Operation *global = op.getGlobalOp(t.symbols);
  t.emit(op, [=](Frame &frame) mutable {
    View value = frame.view(op.getValue());
    frame.call->globals[global] =
        value.namesBuffer || value.home ? value.copy() : value;
  });
}

void makePoison(Frame &frame, ub::PoisonOp op) {
  Sizes sizes = frame.shapeOf(op.getType());
  llvm::replace(sizes, ShapedType::kDynamic, int64_t{0});
  frame.set(op, frame.allocate(op.getType(), sizes));
}

} // namespace

void addConstantOps(OpTable &table) {
  table.addTranslated<arith::ConstantOp, complex::ConstantOp, index::ConstantOp,
                      index::BoolConstantOp>([](Translator &t, auto op) {
    t.defineConstant(op, [&](Frame &frame) {
      return contentsOf(frame, op.getValueAttr(), op.getType());
    });
  });
  table.addSteps<index::SizeOfOp>([](Frame &frame, index::SizeOfOp op) {
    frame.scalar(op) = Scalar::ofInteger(Format().bits());
  });
  table.addSteps<ub::PoisonOp>(makePoison);
  table.addTranslated<memref::GetGlobalOp>(translate);
  table.addTranslated<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp,
                      ml_program::GlobalLoadGraphOp>(
      [](Translator &t, auto op) { translateLoad(t, op); });
  table
      .addTranslated<ml_program::GlobalStoreOp, ml_program::GlobalStoreGraphOp>(
          [](Translator &t, auto op) { translateStore(t, op); });
  table.addIgnored<ml_program::TokenOp>();
}

} // namespace lanewise::reference
