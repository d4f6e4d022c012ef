// What the lowerings of `tm_tensor` ops write with: loops, grids and buffers.

#ifndef LANEWISE_IMPORT_TMTENSOR_KERNELWRITER_H
#define LANEWISE_IMPORT_TMTENSOR_KERNELWRITER_H

#include "Analysis/Index.h"
#include "Analysis/Num.h"
#include "Dialect/TMTensor/TMTensor.h"
#include "Schedule/Options.h"

namespace lanewise {

using numbers::Num;
using numbers::Nums;

/// Writes before `op`. A body is called once, with the builder inside its op.
class KernelWriter {
public:
  using Body = llvm::function_ref<void(const Indices &)>;

  KernelWriter(mlir::Operation *op, const Options &options);

  /// A tile program: each iteration is a workgroup of so many threads.
  void forWorkgroups(llvm::ArrayRef<Index> counts, int64_t threads, Body body);
  /// Each iteration is a thread: of the workgroup around it, or of a new grid.
  void forThreads(llvm::ArrayRef<Index> counts, Body body);
  Nums forSteps(const Index &count, const Nums &start,
                llvm::function_ref<Nums(const Index &, const Nums &)> step);
  Nums repeatWhile(const Nums &start,
                   llvm::function_ref<Num(const Nums &)> goesOn,
                   llvm::function_ref<Nums(const Nums &)> step);
  void when(Predicate condition, llvm::function_ref<void()> body);
  Num either(Predicate condition, llvm::function_ref<Num()> then,
             llvm::function_ref<Num()> otherwise);

  /// An operand as a tensor, which it may be already.
  mlir::Value tensorOf(mlir::Value array);
  /// The elements of a tensor in row-major order, for reading.
  mlir::Value bufferOf(mlir::Value tensor);
  mlir::Value allocate(mlir::Type element, llvm::ArrayRef<Index> sizes);
  /// A row-major buffer with other sizes, of the same product.
  mlir::Value reshaped(mlir::Value buffer, llvm::ArrayRef<Index> sizes);
  /// A `linalg` op that computes each element from its coordinates.
  mlir::Value generate(mlir::Type element, llvm::ArrayRef<Index> sizes,
                       llvm::function_ref<Num(const Indices &)> at);

  /// From a tensor or a memref.
  Num load(mlir::Value array, llvm::ArrayRef<Index> coords);
  void store(Num element, mlir::Value memref, llvm::ArrayRef<Index> coords);

  Index product(llvm::ArrayRef<Index> sizes);
  int64_t most(const Index &size) { return index.facts(size).max; }
  /// Between indices and the `i32` in which inner loops count.
  Num word(const Index &value);
  Index indexOf(Num word);

  mlir::Operation *op;
  const Options &options;
  const Target &target = options.target;
  numbers::NumBuilder builder;
  FactCache facts;
  IndexBuilder index;
};

/// The shape of a type with these sizes.
llvm::SmallVector<int64_t> staticShape(llvm::ArrayRef<Index> sizes);

/// Each gives the op's outputs as tensors, or null for one that it has dealt
/// with itself.
using Arrays = llvm::SmallVector<mlir::Value, 2>;
Arrays lower(KernelWriter &writer, tm_tensor::AttentionOp op);
Arrays lower(KernelWriter &writer, tm_tensor::ScanOp op);
Arrays lower(KernelWriter &writer, tm_tensor::ScatterOp op);
Arrays lower(KernelWriter &writer, tm_tensor::SortOp op);
Arrays lower(KernelWriter &writer, tm_tensor::TopkOp op);

} // namespace lanewise

#endif // LANEWISE_IMPORT_TMTENSOR_KERNELWRITER_H
