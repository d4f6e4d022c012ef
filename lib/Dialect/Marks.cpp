// Which of our attributes may stand on which op, and with which value.

#include "Dialect/Dialect.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {
namespace {

template <typename Kind, typename... Ops>
bool is(Operation *op, Attribute value) {
  if constexpr (sizeof...(Ops) > 0)
    if (!isa<Ops...>(op))
      return false;
  return isa<Kind>(value);
}

bool fits(const Layout &layout, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.getRank() != std::ssize(layout.dims()))
    return false;
  for (auto [dim, size] : llvm::enumerate(vector.getShape())) {
    int axis = layout.fragment ? layout.fragment->axes[dim] : noDim;
    int64_t unit = axis == noDim ? 1 : layout.fragment->extent(axis);
    if (layout.dims()[dim].size != llvm::divideCeilSigned(size, unit))
      return false;
  }
  return true;
}

bool suitsVectors(Operation *op, Attribute value) {
  SmallVector<Type> types(op->getResultTypes());
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    llvm::append_range(types, loop.getBefore().getArgumentTypes());
  auto list = dyn_cast<ArrayAttr>(value);
  ArrayRef<Attribute> all = list ? list.getValue() : ArrayRef(value);
  return all.size() <= types.size() &&
         llvm::all_of(llvm::zip(all, types), [](auto pair) {
           auto [each, type] = pair;
           auto layout = dyn_cast<LayoutAttr>(each);
           return layout ? fits(layout.getValue(), type) : isa<UnitAttr>(each);
         });
}

bool suitsNest(Operation *op, Attribute value) {
  return is<NestAttr, scf::ParallelOp>(op, value) && op->getNumResults() == 0;
}

bool suitsFold(Operation *op, Attribute value) {
  return isa<BoolAttr>(value) && linalg::getCombinerOpKind(op);
}

bool suitsResult(Operation *op, Attribute value) {
  auto facts = dyn_cast<DenseI64ArrayAttr>(value);
  return facts && facts.size() == 3 && op->getNumResults() == 1;
}

struct Mark {
  StringLiteral name;
  bool (*suits)(Operation *, Attribute);
  StringLiteral wanted;
};

constexpr Mark marks[] = {
    {layoutAttr, suitsVectors,
     "a #lanewise.layout of the shape of each vector that its op makes"},
    {spaceAttr, is<LayoutAttr>, "a #lanewise.layout"},
    {provisionalAttr, is<BoolAttr>, "true or false"},
    {stagedReadAttr, is<UnitAttr>, "without a value"},
    {nestAttr, suitsNest, "a #lanewise.nest, on an 'scf.parallel'"},
    {reductionAttr, is<UnitAttr, scf::ForOp>, "a mark on an 'scf.for'"},
    {prologueAttr, is<UnitAttr, scf::ForOp>, "a mark on an 'scf.for'"},
    {foldAttr, suitsFold, "true or false, on an op that combines in any order"},
    {unconditionalAttr, is<UnitAttr>, "without a value"},
    {scheduleAttr, is<ScheduleAttr, scf::ForallOp, gpu::GPUFuncOp>,
     "a #lanewise.schedule, on a grid or a kernel"},
    {originAttr, is<OriginAttr, scf::ForallOp, gpu::GPUFuncOp>,
     "a #lanewise.origin, on a grid or a kernel"},
    {smallAttr, is<UnitAttr, scf::ForallOp>, "a mark on a grid"},
    {streamsAttr, is<UnitAttr, scf::ForallOp, scf::ParallelOp>,
     "a mark on a grid"},
    {tileProgramAttr, is<UnitAttr, gpu::GPUFuncOp>, "a mark on a kernel"},
    {assertedAtAttr, is<ArrayAttr, gpu::LaunchFuncOp>, "a list, on a launch"},
    {statusAttr, is<UnitAttr, memref::AllocOp>, "a mark on an allocation"},
    {disjointAttr, is<UnitAttr, scf::ForOp>, "a mark on a loop"},
    {workgroupOnlyAttr, is<UnitAttr, gpu::BarrierOp>, "a mark on a barrier"},
    {deviceFenceAttr, is<UnitAttr, gpu::BarrierOp>, "a mark on a barrier"},
    {factsAttr, suitsResult, "three numbers, on an op with one result"},
    {byValueAttr, is<UnitAttr>, "without a value"},
    {weightAttr, is<StringAttr, memref::GlobalOp>, "a name, on a global"},
    {safeUnderLoopLimitAttr, is<UnitAttr, ModuleOp>, "a mark on the module"},
};

} // namespace

LogicalResult LanewiseDialect::verifyOperationAttribute(Operation *op,
                                                        NamedAttribute given) {
  const Mark *mark = llvm::find_if(
      marks, [&](const Mark &each) { return each.name == given.getName(); });
  if (mark == std::end(marks))
    return op->emitError() << "Lanewise has no attribute " << given.getName()
                           << "; remove it";
  if (mark->suits(op, given.getValue()))
    return success();
  return op->emitOpError() << "has " << given.getName() << " = "
                           << given.getValue() << ", which must be "
                           << mark->wanted;
}

LogicalResult LanewiseDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                        unsigned argument,
                                                        NamedAttribute given) {
  auto function = dyn_cast<FunctionOpInterface>(op);
  if (!function || given.getName() != usualShapeAttr)
    return success();
  auto shape = dyn_cast<DenseI64ArrayAttr>(given.getValue());
  auto type = dyn_cast<ShapedType>(function.getArgumentTypes()[argument]);
  if (shape && type && type.hasRank() && shape.size() <= type.getRank())
    return success();
  return op->emitError() << given.getName() << " of argument " << argument
                         << " must give its sizes, as in array<i64: 512, 768>";
}

LogicalResult verifyAttributes(Operation *root) {
  auto *dialect = root->getContext()->getLoadedDialect<LanewiseDialect>();
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    for (NamedAttribute each : op->getRawDictionaryAttrs())
      if (each.getNameDialect() == dialect &&
          failed(dialect->verifyOperationAttribute(op, each)))
        return failure();
    return success();
  });
  return failure(result.wasInterrupted());
}

InFlightDiagnostic emitInternalError(Location loc, StringRef name) {
  return emitError(loc) << "internal error in '" << name
                        << "' (please report it, with the program): ";
}

} // namespace lanewise
