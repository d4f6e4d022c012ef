#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Import/Tensors.h"
#include "Import/Types/Complex.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

namespace lanewise {
namespace {

ComplexType numberIn(Type type) {
  return cast<ComplexType>(getElementTypeOrSelf(type));
}

RankedTensorType pairsOf(Type type) {
  SmallVector<int64_t> shape;
  if (auto array = dyn_cast<ShapedType>(type))
    shape.assign(array.getShape().begin(), array.getShape().end());
  shape.push_back(2);
  return RankedTensorType::get(shape, numberIn(type).getElementType());
}

MemRefType bufferFor(ShapedType type) {
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// The same bytes.
Attribute asPairs(ElementsAttr values) {
  RankedTensorType type = pairsOf(values.getType());
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(values))
    return DenseResourceElementsAttr::get(type, resource.getRawHandle());
  auto dense = cast<DenseElementsAttr>(values);
  SmallVector<char> bytes;
  for (int64_t i = 0; i < (dense.isSplat() ? dense.size() : 1); ++i)
    llvm::append_range(bytes, dense.getRawData());
  return DenseElementsAttr::getFromRawBuffer(type, bytes);
}

class Converter {
public:
  explicit Converter(Operation *before, Location loc)
      : builder(loc, before), index(builder, loc, facts) {}

  /// `pairs` is a tensor or a memref, and `type` any that holds such numbers.
  Value fromPairs(Value pairs, Type type) {
    pairs = asTensor(pairs);
    auto numberAt = [&](Indices at) -> Value {
      at.push_back(0);
      Value real = extract(index, pairs, at);
      at.back() = 1;
      return complex::CreateOp::create(builder, numberIn(type), real,
                                       extract(index, pairs, at));
    };
    auto array = dyn_cast<ShapedType>(type);
    if (!array)
      return numberAt({});
    Indices sizes = sizesOf(index, pairs);
    sizes.pop_back();
    Value tensor =
        tabulate(RankedTensorType::get(array.getShape(), numberIn(type)), sizes,
                 numberAt);
    if (isa<TensorType>(type))
      return castTo(index, type, tensor);
    return bufferization::ToBufferOp::create(builder, type, tensor);
  }

  Value toPairs(Value value) {
    value = asTensor(value);
    bool isArray = isa<TensorType>(value.getType());
    Indices sizes = isArray ? sizesOf(index, value) : Indices();
    sizes.push_back(2);
    return tabulate(pairsOf(value.getType()), sizes, [&](Indices at) -> Value {
      Value isReal = index.emit(index.equal(at.pop_back_val(), 0));
      Value number = isArray ? extract(index, value, at) : value;
      Value real = complex::ReOp::create(builder, number);
      return arith::SelectOp::create(builder, isReal, real,
                                     complex::ImOp::create(builder, number));
    });
  }

  void writeBack(Value memref, Value pairs) {
    bufferization::MaterializeInDestinationOp::create(
        builder, Type(), toPairs(memref), pairs, /*restrict=*/false,
        /*writable=*/true);
  }

  Value number(ComplexType type, Attribute real, Attribute imaginary) {
    Value first = arith::ConstantOp::create(builder, cast<TypedAttr>(real));
    return complex::CreateOp::create(
        builder, type, first,
        arith::ConstantOp::create(builder, cast<TypedAttr>(imaginary)));
  }

  Value constant(ElementsAttr values) {
    auto type = cast<RankedTensorType>(values.getType());
    auto dense = dyn_cast<DenseElementsAttr>(values);
    if (!dense || !dense.isSplat())
      return fromPairs(
          arith::ConstantOp::create(builder, cast<TypedAttr>(asPairs(values))),
          type);
    auto parts = cast<ArrayAttr>(dense.getSplatValue<Attribute>());
    Value each = number(numberIn(type), parts[0], parts[1]);
    return fill(index, each, empty(index, type, asIndices(type.getShape())));
  }

  ImplicitLocOpBuilder builder;

private:
  Value asTensor(Value value) {
    if (!isa<MemRefType>(value.getType()))
      return value;
    return bufferization::ToTensorOp::create(
        builder, memref::getTensorTypeFromMemRefType(value.getType()), value);
  }

  Value tabulate(RankedTensorType type, ArrayRef<Index> sizes,
                 function_ref<Value(Indices)> element) {
    return generate(index, type, sizes, [&](IndexBuilder &, const Indices &at) {
      return element(at);
    });
  }

  FactCache facts;
  IndexBuilder index;
};

LogicalResult checkSplittable(Operation *op) {
  auto refuse = [&] { return emitError(op->getLoc()); };
  if (isa<memref::ViewOp>(op) && holdsComplex(op->getResultTypes()[0]))
    return refuse() << "cannot view bytes as complex numbers, whose parts are "
                       "kept apart; view them as floats";
  for (StringRef name : {"value", "initial_value"})
    if (auto sparse = op->getAttrOfType<SparseElementsAttr>(name);
        sparse && holdsComplex(sparse.getType()))
      return refuse()
             << "cannot read sparse complex numbers; write them as 'dense'";
  auto hasNoRank = [](Type type) {
    return isa<UnrankedTensorType, UnrankedMemRefType>(type) &&
           holdsComplex(type);
  };
  auto function = dyn_cast<func::FuncOp>(op);
  if (function && (llvm::any_of(function.getArgumentTypes(), hasNoRank) ||
                   llvm::any_of(function.getResultTypes(), hasNoRank)))
    return refuse() << "an array of complex numbers has no rank, which is "
                       "compiled into a kernel; give it one, with '?' for "
                       "sizes that vary";
  return success();
}

void convertConstant(Operation *op) {
  if (!isa<complex::ConstantOp, arith::ConstantOp>(op) ||
      !holdsComplex(op->getResultTypes()[0]))
    return;
  Converter converter(op, op->getLoc());
  auto scalar = dyn_cast<complex::ConstantOp>(op);
  op->getResult(0).replaceAllUsesWith(
      scalar ? converter.number(scalar.getType(), scalar.getValue()[0],
                                scalar.getValue()[1])
             : converter.constant(op->getAttrOfType<ElementsAttr>("value")));
  op->erase();
}

/// The function works on a copy, which it stores at its end.
void convertGlobal(memref::GlobalOp global, func::FuncOp entry) {
  MemRefType type = global.getType();
  SmallVector<memref::GetGlobalOp> uses;
  entry.walk([&](memref::GetGlobalOp use) {
    if (use.getName() == global.getName() && !inWorkgroupMemory(use))
      uses.push_back(use);
  });
  if (uses.empty())
    return;
  global->setAttr(declaredTypeAttr, TypeAttr::get(type));
  global.setType(bufferFor(pairsOf(type)));
  if (auto values =
          dyn_cast_or_null<ElementsAttr>(global.getInitialValueAttr()))
    global.setInitialValueAttr(asPairs(values));
  Converter atStart(&entry.front().front(), global.getLoc());
  Value pairs = memref::GetGlobalOp::create(atStart.builder, global.getType(),
                                            global.getName());
  Value copy = atStart.fromPairs(pairs, type);
  for (memref::GetGlobalOp use : uses) {
    use.replaceAllUsesWith(copy);
    use.erase();
  }
  if (!global.getConstant())
    Converter(entry.front().getTerminator(), global.getLoc())
        .writeBack(copy, pairs);
}

void convertSignature(func::FuncOp entry) {
  Operation *end = entry.front().getTerminator();
  for (OpOperand &result : end->getOpOperands())
    if (holdsComplex(result.get().getType()))
      result.set(Converter(end, end->getLoc()).toPairs(result.get()));
  for (BlockArgument argument : entry.getArguments()) {
    Type type = argument.getType();
    if (!holdsComplex(type))
      continue;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    bool isMemref = isa<MemRefType>(type);
    argument.setType(isMemref ? Type(bufferFor(pairsOf(type))) : pairsOf(type));
    Value numbers = Converter(&entry.front().front(), argument.getLoc())
                        .fromPairs(argument, type);
    for (OpOperand *use : uses)
      use->set(numbers);
    if (isMemref)
      Converter(end, argument.getLoc()).writeBack(numbers, argument);
  }
  entry.setFunctionType(FunctionType::get(entry.getContext(),
                                          entry.front().getArgumentTypes(),
                                          end->getOperandTypes()));
}

} // namespace

LogicalResult storeComplexAsPairs(ModuleOp module, func::FuncOp entry) {
  if (module
          .walk([](Operation *op) -> WalkResult { return checkSplittable(op); })
          .wasInterrupted())
    return failure();
  entry.walk(convertConstant);
  for (auto global : module.getOps<memref::GlobalOp>())
    if (holdsComplex(global.getType()))
      convertGlobal(global, entry);
  convertSignature(entry);
  return success();
}

} // namespace lanewise
