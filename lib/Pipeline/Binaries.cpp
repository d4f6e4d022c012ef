// The last two stages, which make a program, and its kernels as IR for tools
// that print a module.

#include "Emit/Emit.h"
#include "Pipeline/Pipeline.h"
#include "Plan/Plan.h"
#include "Program/Rebind.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVAttributes.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/SPIRV/IR/TargetAndABI.h"

using namespace mlir;

FailureOr<lanewise::Program> lanewise::buildProgram(ModuleOp module,
                                                    const Options &options) {
  options.progress("plan", 0, 1);
  FailureOr<Program> program = planProgram(module, options);
  options.progress("emit", 0, 1);
  if (failed(program) ||
      failed(emitKernels(module, options.machine(), *program)))
    return failure();
  passLargeArraysByAddress(*program, options.machine());
  return program;
}

LogicalResult lanewise::emitBinaries(ModuleOp module, const Options &options) {
  FailureOr<Program> program = buildProgram(module, options);
  if (failed(program))
    return failure();
  MLIRContext *context = module.getContext();
  context->getOrLoadDialect<spirv::SPIRVDialect>();
  auto triple = spirv::VerCapExtAttr::get(
      spirv::Version::V_1_3, spirv::Capability::Shader,
      ArrayRef<spirv::Extension>(), context);
  auto target = spirv::TargetEnvAttr::get(
      triple, spirv::getDefaultResourceLimits(context),
      spirv::ClientAPI::Vulkan);
  module.getBody()->clear();
  auto builder = OpBuilder::atBlockBegin(module.getBody());
  for (const Kernel &kernel : program->kernels) {
    StringRef bytes(reinterpret_cast<const char *>(kernel.spirv.data()),
                    kernel.spirv.size() * sizeof(uint32_t));
    Attribute object = gpu::ObjectAttr::get(
        target, gpu::CompilationTarget::Binary, builder.getStringAttr(bytes));
    gpu::BinaryOp::create(builder, module.getLoc(), kernel.name, nullptr,
                          object);
  }
  return success();
}
