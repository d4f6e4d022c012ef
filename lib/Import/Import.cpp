#include "Import/Import.h"

#include "Analysis/ShapeQueries.h"
#include "Dialect/Dialect.h"
#include "Import/Limits.h"
#include "Import/Types/ExpandVectorMemrefs.h"
#include "Import/Types/FixVscale.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Later stages turn the signature into buffers; the manifest shows this one.
void recordSignature(func::FuncOp entry, FunctionType declared) {
  entry.removeArgAttrsAttr();
  entry.removeResAttrsAttr();
  for (auto [i, type] : llvm::enumerate(declared.getInputs()))
    entry.setArgAttr(i, declaredTypeAttr, TypeAttr::get(type));
  for (auto [i, type] : llvm::enumerate(declared.getResults()))
    entry.setResultAttr(i, declaredTypeAttr, TypeAttr::get(type));
}

} // namespace

func::FuncOp entryOf(ModuleOp module) {
  auto functions = module.getOps<func::FuncOp>();
  return functions.empty() ? nullptr : *functions.begin();
}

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

LogicalResult runImport(ModuleOp module, const Options &options) {
  if (failed(checkLimits(module)))
    return failure();
  FailureOr<func::FuncOp> entry = inlineIntoEntry(module, options.entry);
  if (failed(entry))
    return failure();
  fixVscale(module, options.vscale);
  if (failed(checkDialectsAndTypes(*entry, options.target)))
    return failure();
  FunctionType declared = entry->getFunctionType();
  if (failed(expandVectorMemrefs(module, /*changeSignatures=*/true)))
    return failure();
  normalize(module);
  recordSignature(*entry, declared);
  return checkOps(*entry, options.target);
}

} // namespace lanewise
