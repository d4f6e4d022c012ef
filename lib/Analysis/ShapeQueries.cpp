#include "Analysis/ShapeQueries.h"
#include "Analysis/CleanUp.h"
#include "Analysis/View.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;

namespace lanewise {
namespace {

void resolve(IndexBuilder &index, memref::DimOp op) {
  Index dim = index.of(OpFoldResult(op.getIndex())), size;
  for (auto [i, each] :
       llvm::enumerate(resolveView(index, op.getSource()).sizes))
    size = index.select(index.equal(dim, static_cast<int64_t>(i)), each, size);
  op.replaceAllUsesWith(index.emit(size));
}

void resolve(IndexBuilder &index, memref::ExtractStridedMetadataOp op) {
  View view = resolveView(index, op.getSource());
  Indices answers = {view.offset};
  answers.append(view.sizes);
  answers.append(view.strides);
  op.getResults().drop_front().replaceAllUsesWith(index.emitAll(answers));
}

template <typename Op>
void resolveAll(Block &function) {
  SmallVector<Op> queries;
  function.walk([&](Op op) { queries.push_back(op); });
  FactCache facts;
  for (Op op : queries) {
    OpBuilder builder(op);
    IndexBuilder index(builder, op.getLoc(), facts);
    resolve(index, op);
  }
}

} // namespace

void resolveShapeQueries(Block &function) {
  resolveAll<memref::ExtractStridedMetadataOp>(function);
  resolveAll<memref::DimOp>(function);
  eraseDeadOps(function.getParentOp());
  SmallVector<memref::DimOp> queries;
  function.walk([&](memref::DimOp op) { queries.push_back(op); });
  OpBuilder builder(function.getParentOp());
  DenseMap<std::pair<Value, int64_t>, Value> sizes;
  for (memref::DimOp op : queries) {
    Value &size = sizes[{op.getSource(), *op.getConstantIndex()}];
    builder.setInsertionPointAfterValue(op.getSource());
    if (!size)
      size = memref::DimOp::create(builder, op.getLoc(), op.getSource(),
                                   *op.getConstantIndex());
    op.replaceAllUsesWith(size);
  }
  for (memref::DimOp op : queries)
    op.erase();
}

} // namespace lanewise
