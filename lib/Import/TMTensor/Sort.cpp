// Only the operands that the body compares go through the sort. The others are
// gathered afterwards by `linalg` ops, which fuse with their neighbours.

#include "Analysis/View.h"
#include "Import/TMTensor/Bodies.h"
#include "Import/TMTensor/MergeSort.h"
#include "Import/Tensors.h"
#include "lanewise/Program.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The sort works along the last dimension, and the op along any.
class Lines {
public:
  Lines(KernelWriter &writer, size_t along) : writer(writer), along(along) {}

  Indices toLast(Indices coords) const {
    std::rotate(coords.begin() + along, coords.begin() + along + 1,
                coords.end());
    return coords;
  }

  Indices fromLast(Indices coords) const {
    std::rotate(coords.begin() + along, coords.end() - 1, coords.end());
    return coords;
  }

  Value turned(Value tensor) const {
    Indices sizes = sizesOf(writer.index, tensor);
    if (along + 1 == sizes.size())
      return tensor;
    return writer.generate(
        getElementTypeOrSelf(tensor), toLast(sizes),
        [&](const Indices &at) { return writer.load(tensor, fromLast(at)); });
  }

  /// The start of each line of `sorted`, as a tensor of these sizes.
  Value turnedBack(Value sorted, const Indices &sizes) const {
    Index columns = sizeOf(writer.index, sorted, sizes.size() - 1);
    if (along + 1 == sizes.size() && columns == sizes.back())
      return sorted;
    return writer.generate(
        getElementTypeOrSelf(sorted), sizes,
        [&](const Indices &at) { return writer.load(sorted, toLast(at)); });
  }

private:
  KernelWriter &writer;
  size_t along;
};

std::optional<int64_t> ifBounded(int64_t count) {
  return count < maxDimension ? std::optional(count) : std::nullopt;
}

/// How far the op's users read along its dimension, if they all take slices.
/// torch-mlir spells a top-k so.
std::optional<int64_t> prefixInUse(KernelWriter &writer, tm_tensor::SortOp op) {
  if (!op.hasPureTensorSemantics())
    return std::nullopt;
  auto factsOf = [&](OpFoldResult number) {
    auto value = dyn_cast<Value>(number);
    return value ? writer.facts.of(value)
                 : Facts::exactly(*getConstantIntValue(number));
  };
  size_t dim = op.getDimension();
  int64_t reach = 0;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (!slice)
      return std::nullopt;
    Facts count = factsOf(slice.getMixedSizes()[dim]);
    count.min = 1;
    Facts last =
        factsOf(slice.getMixedOffsets()[dim]) +
        (count + Facts::exactly(-1)) * factsOf(slice.getMixedStrides()[dim]);
    reach = std::max(reach, std::min<int64_t>(last.max, maxDimension) + 1);
  }
  return ifBounded(reach);
}

} // namespace

Arrays lower(KernelWriter &writer, tm_tensor::SortOp op) {
  for (OpResult result : op->getResults())
    result.replaceUsesWithIf(
        op.getTiedOpOperand(result)->get(),
        [](OpOperand &use) { return isa<tensor::DimOp>(use.getOwner()); });
  auto isUsed = [&](unsigned operand) {
    return !op.hasPureTensorSemantics() || !op->getResult(operand).use_empty();
  };
  auto operands = llvm::map_to_vector(
      op.getOutputs(), [&](Value array) { return writer.tensorOf(array); });
  size_t along = op.getDimension();
  Lines lines(writer, along);
  Order order(writer.builder, *op.getBody());
  auto precedes = [&](const Nums &a, const Nums &b) {
    return order.precedes(a, b);
  };
  SortRequest request = {.precedes = precedes,
                         .isCheap = order.isOneComparison(),
                         .wanted = prefixInUse(writer, op)};
  for (auto [i, operand] : llvm::enumerate(operands))
    if (llvm::is_contained(order.keys, i))
      request.keys.push_back(lines.turned(operand));
    else
      request.needsPositions |= isUsed(i);
  Arrays sorted = mergeSort(writer, request), results(operands.size());

  Indices sizes = sizesOf(writer.index, operands.front());
  if (request.wanted)
    sizes[along] = writer.index.min(sizes[along], *request.wanted);
  for (auto [i, operand, result] : llvm::enumerate(operands, results)) {
    if (!isUsed(i))
      continue;
    if (const unsigned *key = llvm::find(order.keys, i);
        key != order.keys.end())
      result = lines.turnedBack(sorted[key - order.keys.begin()], sizes);
    else
      result = writer.generate(
          getElementTypeOrSelf(operand), sizes, [&](Indices at) {
            at[along] =
                writer.indexOf(writer.load(sorted.back(), lines.toLast(at)));
            return writer.load(operand, at);
          });
    // The slices stay, and take from the shorter tensor.
    if (request.wanted)
      op->getResult(i).replaceAllUsesWith(std::exchange(result, {}));
  }
  return results;
}

/// What the outputs hold competes with the input. Of equal values, the one with
/// the lower index comes first.
Arrays lower(KernelWriter &writer, tm_tensor::TopkOp op) {
  IndexBuilder &index = writer.index;
  size_t along = op.getDimension();
  Lines lines(writer, along);
  auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value array) { return writer.tensorOf(array); });
  ArrayRef<Value> inputs = ArrayRef(operands).drop_back(2),
                  outputs = ArrayRef(operands).take_back(2);
  Indices sizes = sizesOf(index, outputs[0]), all = sizes;
  Index given = sizeOf(index, inputs[0], along);
  all[along] += given;

  Order order(writer.builder, *op.getBody());
  auto precedes = [&](const Nums &a, const Nums &b) {
    Num wins = order.precedes(a, b);
    return wins | (~order.precedes(b, a) & (a[1] < b[1]));
  };
  SortRequest request = {.precedes = precedes,
                         .wanted = ifBounded(writer.most(sizes[along]))};
  for (auto [which, output] : llvm::enumerate(outputs)) {
    Type element = getElementTypeOrSelf(output);
    auto fromInput = [&](const Indices &at) {
      if (which < inputs.size())
        return writer.load(inputs[which], at);
      return element.isIndex() ? writer.builder(index.emit(at[along]))
                               : convert(writer.word(at[along]), element);
    };
    request.keys.push_back(
        writer.generate(element, lines.toLast(all), [&](const Indices &turned) {
          Indices at = lines.fromLast(turned), past = at;
          past[along] = at[along] - given;
          return writer.either(
              index.less(at[along], given), [&] { return fromInput(at); },
              [&] { return writer.load(output, past); });
        }));
  }
  return llvm::map_to_vector(mergeSort(writer, request), [&](Value sorted) {
    return lines.turnedBack(sorted, sizes);
  });
}

} // namespace lanewise
