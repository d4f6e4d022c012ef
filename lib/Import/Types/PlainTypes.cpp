#include "Import/Types/PlainTypes.h"

#include "Analysis/Effects.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {

constexpr StringLiteral sharedAttr = "lanewise.shared";

void exposeThreadMemory(gpu::LaunchOp launch) {
  Block &body = launch.getBody().front();
  auto builder = OpBuilder::atBlockBegin(&body);
  auto allocate = [&](Type type, Location loc, bool shared) -> Value {
    auto memory =
        memref::AllocaOp::create(builder, loc, cast<MemRefType>(type));
    if (shared)
      memory->setAttr(sharedAttr, builder.getUnitAttr());
    return memory;
  };
  DenseMap<Attribute, Value> globals;
  Value dynamic;
  launch.walk([&](Operation *op) {
    if (isa<memref::AllocOp, memref::AllocaOp>(op) &&
        inWorkgroupMemory(op->getResult(0)))
      op->setAttr(sharedAttr, builder.getUnitAttr());
    Value replacement;
    if (auto use = dyn_cast<memref::GetGlobalOp>(op);
        use && inWorkgroupMemory(use)) {
      Value &memory = globals[use.getNameAttr()];
      replacement = memory =
          memory ? memory : allocate(use.getType(), use.getLoc(), true);
    } else if (Value size = launch.getDynamicSharedMemorySize();
               isa<gpu::DynamicSharedMemoryOp>(op) && size &&
               getConstantIntValue(size)) {
      auto type = cast<MemRefType>(op->getResultTypes()[0]);
      if (!dynamic)
        dynamic = memref::CastOp::create(
            builder, op->getLoc(), type,
            allocate(type.clone(ArrayRef<int64_t>(*getConstantIntValue(size))),
                     op->getLoc(), true));
      replacement = dynamic;
    }
    if (replacement) {
      op->replaceAllUsesWith(ValueRange(replacement));
      op->erase();
    }
  });
  for (BlockArgument memory : launch.getWorkgroupAttributions())
    memory.replaceAllUsesWith(
        allocate(memory.getType(), memory.getLoc(), true));
  for (BlockArgument memory : launch.getPrivateAttributions())
    memory.replaceAllUsesWith(
        allocate(memory.getType(), memory.getLoc(), false));
  body.eraseArguments(gpu::LaunchOp::kNumConfigRegionAttributes,
                      launch.getNumWorkgroupAttributions() +
                          launch.getNumPrivateAttributions());
  launch->removeAttr(gpu::LaunchOp::getNumWorkgroupAttributionsAttrName());
}

void simplifyTypes(ModuleOp module) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  replacer.addReplacement([](gpu::MMAMatrixType type) {
    return std::pair<Type, WalkResult>(type, WalkResult::skip());
  });
  replacer.addReplacement([](MemRefType type) -> Type {
    MemRefType::Builder plain(type);
    if (!type.isStrided())
      plain.setLayout({});
    return MemRefType(plain.setMemorySpace({}));
  });
  replacer.addReplacement([](RankedTensorType type) {
    return RankedTensorType::get(type.getShape(), type.getElementType());
  });
  replacer.addReplacement([](UnrankedMemRefType type) {
    return UnrankedMemRefType::get(type.getElementType(), Attribute());
  });
  replacer.addReplacement([](DenseIntElementsAttr values) -> Attribute {
    auto element = dyn_cast<IntegerType>(values.getElementType());
    return element ? values.bitcast(IntegerType::get(element.getContext(),
                                                     element.getWidth()))
                   : values;
  });
  replacer.addReplacement(
      [&](DenseElementsAttr values) -> std::optional<Attribute> {
        auto type = dyn_cast<RankedTensorType>(values.getType());
        if (!type || !type.getEncoding())
          return std::nullopt;
        return replacer.replace(values.reshape(
            RankedTensorType::get(type.getShape(), type.getElementType())));
      });
  module.walk([](Operation *op) {
    TypeSwitch<Operation *>(op).Case<memref::AllocOp, memref::AllocaOp>(
        [](auto alloc) {
          if (!alloc.getType().isStrided())
            alloc.getSymbolOperandsMutable().clear();
        });
  });
  replacer.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}

void restoreWorkgroupMemory(RewriterBase &rewriter, Operation *op) {
  if (!op->removeAttr(sharedAttr))
    return;
  Value memory = op->getResult(0);
  rewriter.setInsertionPointAfter(op);
  auto generic = memref::MemorySpaceCastOp::create(rewriter, op->getLoc(),
                                                   memory.getType(), memory);
  memory.replaceAllUsesExcept(generic, generic);
  memory.setType(inWorkgroupMemory(cast<MemRefType>(memory.getType())));
}

} // namespace lanewise
