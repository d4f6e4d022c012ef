#include "Explain/Advice.h"

#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Schedule/Policy.h"
#include "Vectors/Matrices.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace lanewise {

/// The bytes of the widest load or store.
constexpr int64_t widestAccess = 16;

/// None if the factors differ in type.
static std::optional<MatrixShape> shapeOf(gpu::SubgroupMmaComputeOp op) {
  auto left = op.getOpA().getType(), sum = op.getOpC().getType();
  if (left.getElementType() != op.getOpB().getType().getElementType())
    return std::nullopt;
  return MatrixShape{
      sum.getShape()[0], sum.getShape()[1], left.getShape()[1],
      StringRef(elementName(left.getElementType())).ltrim('s').str(),
      elementName(sum.getElementType())};
}

static std::string listTypes(const Target &target) {
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> types;
  for (const MatrixShape &shape : target.matrices)
    types.insert(shape.input + " into " + shape.accumulator);
  return llvm::join(types, ", ");
}

/// Why none of the target's shapes divides `product`, if that is so.
static std::string whyNoShape(const MatrixShape &product,
                              const Target &target) {
  auto shapes = llvm::filter_to_vector(target.matrices, [&](const auto &shape) {
    return shape.input == product.input &&
           shape.accumulator == product.accumulator;
  });
  if (shapes.empty())
    return formatv(
        "it accumulates {0} into {1}; this device's matrices take {2}",
        product.input, product.accumulator, listTypes(target));
  const MatrixShape &smallest =
      *std::ranges::min_element(shapes, {}, [](const MatrixShape &shape) {
        return shape.m * shape.n * shape.k;
      });
  for (auto [name, size, step] : {std::tuple('M', product.m, smallest.m),
                                  {'N', product.n, smallest.n},
                                  {'K', product.k, smallest.k}})
    if (size % step != 0)
      return formatv("{0} is {1}; this device's matrices need a multiple of "
                     "{2}, so make it {3}",
                     name, size, step, llvm::alignTo(size, step));
  return {};
}

std::string whyNoMatrices(const Reduction &product,
                          const KernelSchedule &schedule,
                          const Target &target) {
  if (target.matrices.empty() ||
      (schedule.matrices && findMatrixShape(product, target)))
    return {};
  std::string start = "No cooperative matrices (tensor cores): ";
  if (!product.isMatrixProduct())
    return start +
           "the contraction is not a plain GEMM of (m, k) by (k, n) into "
           "(m, n); loop over the other dimensions";
  std::string input = matrixElementName(product.factors[0].value);
  if (std::string other = matrixElementName(product.factors[1].value);
      other != input)
    input += " by " + other;
  MatrixShape shape{
      product.space[0], product.space[1], product.space[2], input,
      formatv("{0}", getElementTypeOrSelf(product.accumulator.value))};
  if (std::string why = whyNoShape(shape, target); !why.empty())
    return start + why;
  return start +
         (target.has(Quirk::SlowMatrices)
              ? "on this device they are slower than multiply-adds"
              : "the schedule turns them off") +
         "; --schedule matrices=on uses them";
}

std::string whyNotStaged(const Reduction &product,
                         const KernelSchedule &schedule, const Target &target) {
  auto comesFromBuffer = [](const Reduction::Operand &factor) {
    Value value = beforeWidening(factor.value);
    if (auto transpose = value.getDefiningOp<vector::TransposeOp>())
      value = transpose.getVector();
    auto read = value.getDefiningOp<vector::TransferReadOp>();
    // Matrices hold a factor that their loop does not change.
    return read && read->getBlock() == Value(factor.value).getParentBlock() &&
           factor.dims.size() > 1 && isa<BlockArgument>(rootOf(read.getBase()));
  };
  if (llvm::none_of(product.factors, comesFromBuffer))
    return {};
  if (schedule.staging)
    return formatv("An operand is not staged in workgroup (shared) memory, "
                   "whose {0} KiB it does not fit; take smaller steps along K",
                   target.workgroupBytes / 1024);
  return formatv("No staging: {0}; --schedule staging=on copies the operands "
                 "to workgroup (shared) memory",
                 !target.hardware.stagingPays()
                     ? "on this device workgroup memory is no faster than a "
                       "buffer"
                     : "the schedule turns it off");
}

std::string whyEmulated(gpu::SubgroupMmaComputeOp product,
                        const Target &target) {
  std::string start =
      "The cooperative matrices are emulated, which is far slower: ";
  std::optional<MatrixShape> shape = shapeOf(product);
  if (target.matrices.empty())
    return start + "this device has none; write a tile program with "
                   "'vector.contract'";
  if (!shape)
    return start + "the operands differ in type; give both the same";
  if (std::string why = whyNoShape(*shape, target); !why.empty())
    return start + why;
  return start + formatv("native ones need a multiple of {0} threads, and a "
                         "start and 'leadDimension' that are known multiples "
                         "of 16 bytes, in a buffer or workgroup memory",
                         target.subgroupSize)
                     .str();
}

std::string whyNarrow(const MemoryUse &use, MemRefType buffer, bool handWritten,
                      const Target &target) {
  constexpr int64_t fewElements = 64;
  int64_t bits = use.widths.rbegin()->first;
  if ((use.kind != "load" && use.kind != "store") || bits == 8 * widestAccess ||
      (buffer.hasStaticShape() && buffer.getNumElements() < fewElements))
    return {};
  std::string start = formatv(
      "A {0} of {1} moves {2} bits, not 128: ", use.kind, use.memory, bits);
  int64_t row = buffer.getShape().back();
  int64_t run = widestAccess / storageBytes(buffer.getElementType());
  if (ShapedType::isDynamic(row))
    return formatv("{0}the length of its rows is not known when compiling; "
                   "make it a static multiple of {1}",
                   start, run);
  if (row % run != 0 && row > run)
    return formatv(
        "{0}its rows of {1} elements are not a multiple of 16 bytes; "
        "pad them to {2}",
        start, row, llvm::alignTo(row, run));
  if (!handWritten || (use.kind == "load" && !policyOf(target).coalesces))
    return {};
  return formatv(
      "{0}no thread accesses {1} adjacent elements from a multiple of "
      "{1}; use longer vectors along its last dimension",
      start, run);
}

} // namespace lanewise
