#include "Analysis/LoopSizes.h"

using namespace mlir;

namespace lanewise {

bool OperandDim::isDynamic() const {
  return cast<ShapedType>(operand->get().getType()).isDynamicDim(dim);
}

SmallVector<OperandDim> loopSizes(linalg::LinalgOp op) {
  SmallVector<OperandDim> sizes(op.getNumLoops());
  for (auto [operand, map] :
       llvm::zip_equal(op->getOpOperands(), op.getIndexingMapsArray()))
    for (auto [dim, index] : llvm::enumerate(map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        OperandDim here = {&operand, static_cast<unsigned>(dim)};
        OperandDim &best = sizes[loop.getPosition()];
        if (!best.operand || (best.isDynamic() && !here.isDynamic()))
          best = here;
      }
  return sizes;
}

} // namespace lanewise
