// Everything that Lanewise refuses in a program, with the cause and a remedy.

#include "Analysis/Effects.h"
#include "Analysis/View.h"

#include "Import/Import.h"
#include "Vectors/SubgroupLimits.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/VectorInterfaces.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr StringLiteral acceptedDialects[] = {
    "func",   "arith",  "math",    "index",    "ub",  "vector",
    "memref", "tensor", "linalg",  "affine",   "scf", "bufferization",
    "gpu",    "cf",     "complex", "tm_tensor"};

constexpr StringLiteral threadOps[] = {
    "gpu.thread_id",   "gpu.block_id",        "gpu.block_dim",
    "gpu.grid_dim",    "gpu.global_id",       "gpu.lane_id",
    "gpu.subgroup_id", "gpu.subgroup_size",   "gpu.num_subgroups",
    "gpu.shuffle",     "gpu.rotate",          "gpu.all_reduce",
    "gpu.yield",       "gpu.subgroup_reduce", "gpu.subgroup_broadcast",
    "gpu.terminator"};

/// Empty for an accepted op.
StringRef whyRefused(StringRef name) {
  return StringSwitch<StringRef>(name)
      .Cases({"vector.print", "gpu.printf"},
             "a kernel has no output stream; return the value instead")
      .Cases({"func.constant", "func.call_indirect"},
             "a device has no function pointers; call the function by name")
      .Case("memref.extract_aligned_pointer_as_index",
            "not every device gives its buffers addresses; use indices")
      .StartsWith("linalg.winograd",
                  "MLIR defines it for static shapes alone; make them static, "
                  "or use the convolution itself")
      .Case("bufferization.dealloc",
            "Lanewise frees memory itself, and keeps no track of owners; pass "
            "the program from before buffer deallocation")
      .Case("gpu.warp_execute_on_lane_0",
            "Lanewise distributes vectors itself; write the region as a tile "
            "program, in an 'scf.forall'")
      .Case("gpu.dynamic_shared_memory",
            "its size must be a constant 'dynamic_shared_memory_size' of the "
            "launch")
      .Default("");
}

LogicalResult checkType(Type type, Location loc, const Target &target) {
  auto refuse = [&] { return emitError(loc) << "cannot use " << type << ": "; };
  if (isa<gpu::MMAMatrixType, gpu::AsyncTokenType>(type))
    return success();
  if (auto memref = dyn_cast<BaseMemRefType>(type);
      memref && memref.getMemorySpace() &&
      !isa<IntegerAttr, gpu::AddressSpaceAttr>(memref.getMemorySpace()))
    return refuse()
           << "its memory space is unknown; use '#gpu.address_space', or none";
  if (auto vector = dyn_cast<VectorType>(type)) {
    // Saturating, since the count may not fit 64 bits.
    uint64_t count = 1;
    for (int64_t size : vector.getShape())
      count = llvm::SaturatingMultiply<uint64_t>(count, size);
    if (count > static_cast<uint64_t>(target.maxBufferBytes) / 8)
      return refuse() << "a vector this large fits no buffer of the device ("
                      << target.maxBufferBytes
                      << " bytes); loop over smaller vectors, or use tensors";
  }
  if (auto shaped = dyn_cast<ShapedType>(type))
    return checkType(shaped.getElementType(), loc, target);
  auto complex = dyn_cast<ComplexType>(type);
  if (isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(
          complex ? complex.getElementType() : type))
    return success();
  bool integer = type.isInteger() && type.getIntOrFloatBitWidth() >= 1 &&
                 type.getIntOrFloatBitWidth() <= 64;
  if (!integer && !isa<IndexType, Float8E4M3FNType, Float8E5M2Type>(type))
    return refuse() << "elements must be f16, bf16, f32, f64, complex numbers "
                       "of those, f8E4M3FN, f8E5M2, index or integers of 1 to "
                       "64 bits; convert to one of these";
  return success();
}

SmallVector<Value> valuesMadeBy(Operation *op) {
  SmallVector<Value> values(op->getResults());
  for (Region &region : op->getRegions())
    for (Block &block : region)
      llvm::append_range(values, block.getArguments());
  return values;
}

LogicalResult checkEach(Operation *root,
                        function_ref<LogicalResult(Operation *)> check) {
  return failure(root->walk<WalkOrder::PreOrder>(
                         [&](Operation *op) -> WalkResult { return check(op); })
                     .wasInterrupted());
}

LogicalResult checkWorkgroupMemory(gpu::LaunchOp launch, const Target &target) {
  uint64_t bytes = 0;
  return checkEach(launch, [&](Operation *op) -> LogicalResult {
    if (!isa<memref::AllocOp, memref::AllocaOp>(op) ||
        !inWorkgroupMemory(op->getResult(0)))
      return success();
    auto type = cast<MemRefType>(op->getResultTypes()[0]);
    if (!type.hasStaticShape())
      return emitError(op->getLoc())
             << "workgroup memory is sized when a kernel is compiled; give it "
                "a static shape";
    bytes = llvm::SaturatingMultiplyAdd<uint64_t>(
        type.getNumElements(), storageBytes(type.getElementType()), bytes);
    if (std::cmp_less_equal(bytes, target.workgroupBytes))
      return success();
    return emitError(op->getLoc())
           << "the kernel needs " << bytes
           << " bytes of workgroup memory, but the target '" << target.name
           << "' has " << target.workgroupBytes << "; use smaller tiles";
  });
}

LogicalResult checkLaunch(gpu::LaunchOp launch, const Target &target) {
  auto refuse = [&] { return emitError(launch.getLoc()); };
  if (launch->getParentOfType<gpu::LaunchOp>() || launch.hasClusterSize())
    return refuse() << "a 'gpu.launch' must have no clusters, and lie "
                       "outside any other launch";
  auto [x, y, z] = launch.getBlockSizeOperandValues();
  std::optional<SmallVector<int64_t>> sizes = getConstantIntValues({x, y, z});
  if (!sizes)
    return refuse() << "the number of threads is compiled into a kernel; give "
                       "'threads' constant sizes";
  bool fits = true;
  for (auto [size, limit] : llvm::zip_equal(*sizes, target.maxWorkgroupSize))
    fits &= size >= 1 && size <= limit;
  if (!fits || llvm::product_of(*sizes) > target.maxThreads)
    return refuse() << "a workgroup of " << (*sizes)[0] << " x " << (*sizes)[1]
                    << " x " << (*sizes)[2]
                    << " threads does not fit the target '" << target.name
                    << "', which allows 1 to " << target.maxThreads
                    << " in all and " << target.maxWorkgroupSize[2]
                    << " along z; use fewer threads and more blocks";
  return checkWorkgroupMemory(launch, target);
}

LogicalResult checkOp(Operation *op, const Target &target) {
  StringRef name = op->getName().getStringRef();
  auto refuse = [&] {
    return emitError(op->getLoc()) << "cannot run '" << name << "': ";
  };
  if (StringRef why = whyRefused(name); !why.empty())
    return refuse() << why;
  for (Value value : valuesMadeBy(op)) {
    if (auto shaped = dyn_cast<ShapedType>(value.getType());
        shaped && !shaped.hasRank())
      return emitError(value.getLoc())
             << value.getType() << " has no rank, which is compiled into a "
             << "kernel; give it one, with '?' for sizes that vary";
  }
  if (auto constant = dyn_cast<arith::ConstantOp>(op);
      constant && isa<VectorType>(constant.getType()) &&
      !isa<DenseElementsAttr>(constant.getValue()))
    return refuse()
           << "the vector's values are not in this file; write them as 'dense'";
  if (auto transfer = dyn_cast<VectorTransferOpInterface>(op);
      transfer && transfer.getVectorType().getElementType() !=
                      transfer.getShapedType().getElementType())
    return refuse() << "the vector's elements are not the array's; transfer "
                       "those, and use 'vector.bitcast'";

  if (auto launch = dyn_cast<gpu::LaunchOp>(op))
    return checkLaunch(launch, target);
  if (!name.starts_with("gpu.") || isa<gpu::BarrierOp>(op))
    return success();
  if (!llvm::is_contained(threadOps, name) &&
      !name.starts_with("gpu.subgroup_mma"))
    return refuse() << "Vulkan has nothing like it; write it with 'linalg' or "
                       "'vector' ops";
  if (!op->getParentOfType<gpu::LaunchOp>())
    return refuse() << "only a thread has that; put it in a 'gpu.launch'";
  return success();
}

} // namespace

LogicalResult checkDialectsAndTypes(func::FuncOp entry, const Target &target) {
  return checkEach(entry, [&](Operation *op) -> LogicalResult {
    if (!llvm::is_contained(acceptedDialects,
                            op->getName().getDialectNamespace()))
      return emitError(op->getLoc())
             << "cannot run '" << op->getName() << "': lower it to "
             << llvm::join(ArrayRef(acceptedDialects), ", ") << " first";
    for (Value value : valuesMadeBy(op))
      if (failed(checkType(value.getType(), value.getLoc(), target)))
        return failure();
    return success();
  });
}

LogicalResult checkOps(func::FuncOp entry, const Target &target) {
  if (failed(
          checkEach(entry, [&](Operation *op) { return checkOp(op, target); })))
    return failure();
  return checkCollectives(entry, target);
}

} // namespace lanewise
