#include "Analysis/Iterations.h"

using namespace mlir;

namespace lanewise {

Iterations::Iterations(IndexBuilder &index, LoopLikeOpInterface loop)
    : loop(loop) {
  for (auto [first, end, step] :
       llvm::zip_equal(*loop.getLoopLowerBounds(), *loop.getLoopUpperBounds(),
                       *loop.getLoopSteps())) {
    firsts.push_back(index.of(first));
    steps.push_back(index.of(step));
    counts.push_back(index.ceilDiv(index.max(index.of(end) - firsts.back(), 0),
                                   steps.back()));
    total = index.mul(total, counts.back());
  }
}

void Iterations::inlineAs(IndexBuilder &index, const Index &number) {
  Block &body = loop->getRegion(0).front();
  for (auto [dim, coord] :
       llvm::enumerate(boundedCoordinates(index, number, counts)))
    body.getArgument(dim).replaceAllUsesWith(
        index.emit(firsts[dim] + index.mul(coord, steps[dim])));
  body.getTerminator()->erase();
  index.builder.getInsertionBlock()->getOperations().splice(
      index.builder.getInsertionPoint(), body.getOperations());
  loop->erase();
}

Indices boundedCoordinates(IndexBuilder &index, const Index &number,
                           ArrayRef<Index> counts) {
  // An empty grid runs nothing, but its coordinates may be computed first.
  Indices divisors = llvm::map_to_vector<4>(
      counts, [&](const Index &count) { return index.max(count, 1); });
  Indices coords = index.delinearize(number, divisors);
  if (!coords.empty())
    coords[0] = index.min(coords[0], divisors[0] - 1);
  return coords;
}

} // namespace lanewise
