// The steps of Prepare.h that change types or names throughout a module.

#include "Reference/Prepare.h"
#include "Reference/Speller.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

void apply(AttrTypeReplacer &replacer, ModuleOp module) {
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

/// The elements of a constant, wherever they are kept. Null if they are absent.
DenseElementsAttr asDense(ElementsAttr value) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(value);
  if (!resource)
    return dyn_cast<DenseElementsAttr>(value);
  bool isSplat = false;
  if (!DenseElementsAttr::isValidRawBuffer(resource.getType(),
                                           resource.getData(), isSplat))
    return {};
  return DenseElementsAttr::getFromRawBuffer(resource.getType(),
                                             resource.getData());
}

/// Moves a part of a 1-D vector, which is still scalable, by shuffles.
void spellScalablePart(Operation *op, int64_t vscale) {
  auto lanes = [&](Value vector) {
    auto type = cast<VectorType>(vector.getType());
    return type.getNumElements() * (type.isScalable() ? vscale : 1);
  };
  auto insert = dyn_cast<vector::ScalableInsertOp>(op);
  Value part = insert ? op->getOperand(0) : op->getResult(0);
  Value whole = op->getOperands().back();
  int64_t start = op->getAttrOfType<IntegerAttr>("pos").getInt();
  if (cast<VectorType>(part.getType()).isScalable())
    start *= vscale;
  SmallVector<int64_t> picks;
  for (int64_t i = 0; i < lanes(op->getResult(0)); ++i) {
    if (!insert)
      picks.push_back((start + i) % lanes(whole));
    else if (i >= start && i < start + lanes(part))
      picks.push_back(lanes(whole) + i - start);
    else
      picks.push_back(i);
  }
  Speller b(op);
  b.replace(op, {vector::ShuffleOp::create(b, op->getResult(0).getType(), whole,
                                           op->getOperand(0), picks)});
}

/// Keeps a cast of bits working on the types that it was written for.
void keepNarrow(Operation *cast, Type from, Type to) {
  Speller b(cast);
  cast->setOperand(0,
                   b.convert(cast->getOperand(0), getElementTypeOrSelf(from)));
  Value result = cast->getResult(0);
  Type wide = getElementTypeOrSelf(result);
  result.setType(to);
  b.setInsertionPointAfter(cast);
  if (Value widened = b.convert(result, wide); widened != result)
    result.replaceAllUsesExcept(widened, widened.getDefiningOp());
}

} // namespace

void sizeScalableVectors(ModuleOp module, int64_t vscale) {
  auto grow = [&](VectorType type, SmallVector<int64_t> sizes) {
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      if (type.getScalableDims()[dim])
        sizes[dim] *= vscale;
    return sizes;
  };
  module.walk([&](Operation *op) {
    Speller b(op);
    if (isa<vector::VectorScaleOp>(op))
      b.replace(op, b.number(vscale));
    else if (isa<vector::ScalableInsertOp, vector::ScalableExtractOp>(op))
      spellScalablePart(op, vscale);
    else if (auto mask = dyn_cast<vector::ConstantMaskOp>(op))
      mask.setMaskDimSizes(
          grow(mask.getVectorType(), llvm::to_vector(mask.getMaskDimSizes())));
    else if (auto slice = dyn_cast<vector::ExtractStridedSliceOp>(op))
      slice.setSizesAttr(b.getI64ArrayAttr(
          grow(slice.getType(),
               extractFromIntegerArrayAttr<int64_t>(slice.getSizes()))));
  });
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](VectorType type) -> Type {
    return VectorType::get(grow(type, llvm::to_vector(type.getShape())),
                           type.getElementType());
  });
  replacer.addReplacement([&](SplatElementsAttr splat) -> Attribute {
    return splat.resizeSplat(
        cast<ShapedType>(replacer.replace(splat.getType())));
  });
  apply(replacer, module);
}

void renameSymbols(ModuleOp module) {
  AttrTypeReplacer renamer;
  renamer.addReplacement([](FlatSymbolRefAttr symbol) {
    return std::pair<Attribute, WalkResult>(
        FlatSymbolRefAttr::get(symbol.getContext(),
                               ("user." + symbol.getValue()).str()),
        WalkResult::skip());
  });
  renamer.recursivelyReplaceElementsIn(module);
  for (auto symbol : module.getOps<SymbolOpInterface>()) {
    symbol.setName(
        StringAttr::get(module.getContext(), "user." + symbol.getName()));
    symbol.setPrivate();
  }
}

void simplifyTypes(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) -> Type {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  replacer.addReplacement([](MemRefType type) -> Type {
    return MemRefType::Builder(type).setMemorySpace({});
  });
  replacer.addReplacement([](UnrankedMemRefType type) -> Type {
    return UnrankedMemRefType::get(type.getElementType(), Attribute());
  });
  replacer.addReplacement([&](ElementsAttr value) -> Attribute {
    Type signless = replacer.replace(value.getElementType());
    if (signless == value.getElementType() || !asDense(value))
      return value;
    return asDense(value).bitcast(signless);
  });
  apply(replacer, module);
  for (Operation *cast : collect<memref::MemorySpaceCastOp>(module))
    Speller(cast).replace(cast, cast->getOperand(0));
}

LogicalResult widenFloats(ModuleOp module) {
  if (!collect<memref::ViewOp>(module).empty())
    return failure();
  auto casts = llvm::map_to_vector(
      collect<arith::BitcastOp, vector::BitCastOp>(module), [](Operation *op) {
        return std::tuple(op, op->getOperand(0).getType(),
                          op->getResult(0).getType());
      });
  Type wide = Float64Type::get(module.getContext());
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FloatType) { return wide; });
  replacer.addReplacement([&](FloatAttr value) -> Attribute {
    return FloatAttr::get(wide, value.getValueAsDouble());
  });
  replacer.addReplacement([&](ElementsAttr value) -> Attribute {
    if (!isa<FloatType>(value.getElementType()) || !asDense(value))
      return value;
    return asDense(value).mapValues(wide, [](const APFloat &element) {
      return APFloat(element.convertToDouble()).bitcastToAPInt();
    });
  });
  apply(replacer, module);
  for (Operation *op : collect<arith::ExtFOp, arith::TruncFOp>(module))
    Speller(op).replace(op, op->getOperand(0));
  for (auto [op, from, to] : casts)
    keepNarrow(op, from, to);
  return success();
}

} // namespace lanewise::reference
