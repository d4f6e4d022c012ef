#include "Emit/KernelEmitter.h"

using namespace mlir;

namespace lanewise {

FailureOr<Kernel> KernelEmitter::emit() {
  std::optional<ArrayRef<int32_t>> size = function.getKnownBlockSize();
  if (!size)
    return function.emitError("this kernel's workgroup size is not known");
  llvm::copy(*size, kernel.workgroupSize.begin());

  function.walk([&](Operation *op) {
    hasBarriers |= isa<gpu::BarrierOp, SubgroupBarrierOp>(op);
    hasMatrices |=
        isa<MatrixLengthOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<MatrixType>);
  });
  declareArguments();
  emitBlock(function.getBody().front());
  if (refused)
    return failure();

  if (module.features().contains(Feature::Subgroups))
    kernel.subgroupSize = target.subgroupSize;
  program.features.insert(module.features().begin(), module.features().end());
  kernel.spirv = module.finish(kernel.workgroupSize);
  return std::move(kernel);
}

void KernelEmitter::emitBlock(Block &block) {
  for (Operation &op : block.without_terminator())
    if (!refused)
      emitOp(&op);
}

void KernelEmitter::emitOp(Operation *op) {
  for (Type result : op->getResultTypes()) {
    if (!isa<MemRefType>(result) && !type(result)) {
      std::string text;
      llvm::raw_string_ostream(text) << result;
      return refuse(op, "the target has no type " + text);
    }
  }
  if (!tryArithmetic(op) && !tryVector(op) && !tryAccess(op) &&
      !tryControlFlow(op) && !tryThreads(op) && !tryMatrix(op))
    refuse(op, "no instruction stands for it");
}

void KernelEmitter::refuse(Operation *op, const Twine &cause) {
  if (!std::exchange(refused, true))
    op->emitError() << "cannot write '" << op->getName()
                    << "' as SPIR-V for target '" << target.name
                    << "': " << cause;
}

Words KernelEmitter::ids(ValueRange range) {
  Words result;
  for (Value value : range)
    result.push_back(id(value));
  return result;
}

void KernelEmitter::define(ValueRange range, ArrayRef<Id> given) {
  for (auto [value, id] : llvm::zip(range, given))
    values[value] = id;
}

Id KernelEmitter::define(Operation *op, spv::Op opcode,
                         ArrayRef<uint32_t> operands) {
  Value result = op->getResult(0);
  Id id = module.compute(opcode, type(result.getType()), operands);
  values[result] = id;
  return id;
}

} // namespace lanewise
