#include "Import/Import.h"

#include "Analysis/ShapeQueries.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {

void simplify(Operation *root) {
  // MLIR's folder would ask the wrong dimension of some subviews.
  resolveViewSizes(root);
  MLIRContext *context = root->getContext();
  auto isOurs = [](Dialect *dialect) {
    return isa<vector::VectorDialect>(dialect);
  };
  SmallVector<Operation *> ops;
  llvm::SetVector<RegisteredOperationName> names;
  root->walk([&](Operation *op) {
    if (op != root && !isOurs(op->getDialect())) {
      ops.push_back(op);
      names.insert(*op->getRegisteredInfo());
    }
  });
  RewritePatternSet patterns(context);
  for (RegisteredOperationName name : names)
    // MLIR's patterns for subviews can drop the wrong dimension.
    if (name.getStringRef() != "memref.subview")
      name.getCanonicalizationPatterns(patterns, context);
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig()
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
          .setScope(&root->getRegion(0)));
}

} // namespace lanewise
