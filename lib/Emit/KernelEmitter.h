// Prints one legal kernel as SPIR-V, op for op. Each group of members is
// defined in the file that its comment names.

#ifndef LANEWISE_EMIT_KERNELEMITTER_H
#define LANEWISE_EMIT_KERNELEMITTER_H

#include "Dialect/Dialect.h"
#include "Emit/SpirvModule.h"
#include "lanewise/Program.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace lanewise {

class KernelEmitter {
public:
  /// Adds the features and matrix shapes that the kernel needs to `program`.
  KernelEmitter(mlir::gpu::GPUFuncOp function, const Target &target,
                Program &program)
      : function(function), target(target), program(program) {}

  mlir::FailureOr<Kernel> emit();

private:
  // KernelEmitter.cpp. The `try` members say whether the op is one of theirs.
  void emitBlock(mlir::Block &block);
  void emitOp(mlir::Operation *op);
  void refuse(mlir::Operation *op, const llvm::Twine &cause);
  Id id(mlir::Value value) { return values.lookup(value); }
  Words ids(mlir::ValueRange range);
  void define(mlir::ValueRange range, llvm::ArrayRef<Id> given);
  /// Defines the op's first result by one instruction.
  Id define(mlir::Operation *op, spv::Op opcode,
            llvm::ArrayRef<uint32_t> operands);

  // Types.cpp. A type that SPIR-V or the target lacks has the id 0.
  Id type(mlir::Type type);
  Id declareType(mlir::Type type);
  Id declareInteger(unsigned width);
  Id declareFloat(mlir::FloatType type);
  Id declareMatrix(MatrixType type);
  bool use(Feature feature);
  Id uintType() { return module.intern(spv::Op::OpTypeInt, {32, 0}); }
  Id uint(uint32_t value);
  Id scalarConstant(mlir::Type scalar, const llvm::APInt &bits);
  Id splatConstant(mlir::Type shaped, uint64_t value);
  Id constant(mlir::TypedAttr value);

  // Arithmetic.cpp
  bool tryArithmetic(mlir::Operation *op);
  bool tryIrregularArithmetic(mlir::Operation *op);
  bool tryVector(mlir::Operation *op);
  void emitConversion(mlir::Operation *op, spv::Op opcode);
  void emitCompare(mlir::arith::CmpIOp op);
  void emitCompare(mlir::arith::CmpFOp op);
  void emitSelect(mlir::arith::SelectOp op);
  void emitDot(DotOp op);
  void emitWideProduct(mlir::arith::MulUIExtendedOp op);

  // ControlFlow.cpp
  struct Loop;
  bool tryControlFlow(mlir::Operation *op);
  void emitIf(mlir::scf::IfOp op);
  void emitFor(mlir::scf::ForOp op);
  void emitWhile(mlir::scf::WhileOp op);
  Loop openLoop(mlir::ValueRange variables, llvm::ArrayRef<Id> initial,
                spv::LoopControlMask control = spv::LoopControlMask::MaskNone);
  spv::LoopControlMask controlOf(mlir::scf::ForOp op) const;
  void leaveUnless(const Loop &loop, Id condition);
  void closeLoop(const Loop &loop, llvm::ArrayRef<Id> next);

  // Accesses.cpp
  bool tryAccess(mlir::Operation *op);
  void declareArguments();
  void declareArray(mlir::memref::AllocaOp op);
  Id bufferVariable(mlir::BlockArgument root, mlir::Type word);
  Id storedType(mlir::Type word);
  Id pointer(mlir::Operation *access, mlir::Value component = {});
  Words withMemoryOperands(mlir::Operation *access, Words operands);
  void emitLoad(LoadWordOp op);
  void emitStore(StoreWordOp op);
  void emitAtomic(mlir::Operation *op, spv::Op opcode, Words operands);
  void emitBarrier(spv::Scope waiting, spv::Scope seeing, bool ordersBuffers);
  spv::Scope deviceScope() const;

  // Threads.cpp
  bool tryThreads(mlir::Operation *op);
  Id loadBuiltIn(spv::BuiltIn builtIn, Id type);
  void emitCoordinate(mlir::Operation *op, spv::BuiltIn builtIn,
                      mlir::gpu::Dimension dimension);
  Id subgroupScope();
  void emitShuffle(mlir::gpu::ShuffleOp op);
  void emitReduction(ReduceLanesOp op);

  // Matrices.cpp
  bool tryMatrix(mlir::Operation *op);
  void emitMulAdd(MultiplyAddOp op);
  void emitArithmetic(MatrixArithmeticOp op);
  void emitConversion(ConvertMatrixOp op);
  void emitMap(MapMatrixOp op);
  void emitReduction(ReduceMatrixOp op);
  void useMatrices2(mlir::Operation *op, uint32_t capability);
  Id emitFunction(mlir::Region &region, llvm::ArrayRef<mlir::Value> captured);
  std::pair<Id, Id> spillMatrix(mlir::Value matrix, mlir::Value position);

  mlir::gpu::GPUFuncOp function;
  const Target &target;
  Program &program;
  Kernel kernel;
  SpirvModule module;
  bool refused = false;
  bool hasBarriers = false;
  /// Cooperative matrices bring the Vulkan memory model with them.
  bool hasMatrices = false;

  llvm::DenseMap<mlir::Value, Id> values;
  llvm::DenseMap<mlir::Type, Id> types, bufferTypes, matrixVariables;
  llvm::DenseMap<mlir::Value, uint32_t> bindings;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, Id> bufferVariables;
  std::map<spv::BuiltIn, Id> builtIns;
  /// By what their bodies compute.
  std::map<std::vector<const void *>, Id> functions;
};

} // namespace lanewise

#endif // LANEWISE_EMIT_KERNELEMITTER_H
