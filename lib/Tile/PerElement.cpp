// The general path for `linalg`: any indexing maps and any body.

#include "Analysis/View.h"
#include "Import/Import.h"
#include "Tile/Tile.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace lanewise {

void lowerPerElement(linalg::LinalgOp op) {
  OpBuilder builder(op);
  Location loc = op.getLoc();
  FactCache facts;
  IndexBuilder index(builder, loc, facts);

  // Outputs that every reduced loop leaves in place are summed in registers.
  SmallVector<unsigned> parallel, sequential;
  SmallVector<Value> parallelSizes, sequentialSizes;
  bool inRegisters = true;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    Value shaped;
    unsigned dim = 0;
    (void)op.mapIterationSpaceDimToOperandDim(loop, shaped, dim);
    bool independent = kind == utils::IteratorType::parallel, moves = false;
    for (OpOperand &output : op.getDpsInitsMutable()) {
      AffineMap map = op.getMatchingIndexingMap(&output);
      independent &=
          llvm::is_contained(map.getResults(), builder.getAffineDimExpr(loop));
      moves |= map.isFunctionOfDim(loop);
    }
    inRegisters &= independent || !moves;
    (independent ? parallel : sequential).push_back(loop);
    (independent ? parallelSizes : sequentialSizes)
        .push_back(index.emit(sizeOf(index, shaped, dim)));
  }
  Value zero = index.emit(Index(0)), one = index.emit(Index(1));
  SmallVector<Value> counters(op.getNumLoops(), zero);
  if (!parallel.empty()) {
    auto threads = scf::ParallelOp::create(
        builder, loc, SmallVector<Value>(parallel.size(), zero), parallelSizes,
        SmallVector<Value>(parallel.size(), one));
    builder.setInsertionPointToStart(threads.getBody());
    for (auto [loop, counter] :
         llvm::zip_equal(parallel, threads.getInductionVars()))
      counters[loop] = counter;
  }

  auto indicesOf = [&](OpBuilder &at, OpOperand &operand) {
    return *affine::expandAffineMap(
        at, loc, op.getMatchingIndexingMap(&operand), counters);
  };
  auto load = [&](OpBuilder &at, OpOperand &operand) -> Value {
    if (!isa<MemRefType>(operand.get().getType()))
      return operand.get();
    return memref::LoadOp::create(at, loc, operand.get(),
                                  indicesOf(at, operand));
  };
  auto loadOutputs = [&](OpBuilder &at) {
    return llvm::map_to_vector(op.getDpsInitsMutable(), [&](OpOperand &output) {
      return load(at, output);
    });
  };
  auto storeOutputs = [&](OpBuilder &at, ValueRange values) {
    for (auto [output, value] :
         llvm::zip_equal(op.getDpsInitsMutable(), values))
      memref::StoreOp::create(at, loc, value, output.get(),
                              indicesOf(at, output));
  };
  auto step = [&](OpBuilder &at, Location, ValueRange inner, ValueRange sums) {
    for (auto [loop, counter] : llvm::zip_equal(sequential, inner))
      counters[loop] = counter;
    IRMapping values;
    for (OpOperand *input : op.getDpsInputOperands())
      values.map(op.getMatchingBlockArgument(input), load(at, *input));
    values.map(op.getRegionOutputArgs(),
               inRegisters ? SmallVector<Value>(sums) : loadOutputs(at));
    op.getBlock()->walk([&](linalg::IndexOp counter) {
      counter.replaceAllUsesWith(counters[counter.getDim()]);
      counter.erase();
    });
    for (Operation &each : op.getBlock()->without_terminator())
      at.clone(each, values);
    scf::ValueVector results;
    for (Value yielded : op.getBlock()->getTerminator()->getOperands())
      results.push_back(values.lookupOrDefault(yielded));
    if (inRegisters)
      return results;
    storeOutputs(at, results);
    return scf::ValueVector();
  };
  scf::LoopNest nest = scf::buildLoopNest(
      builder, loc, SmallVector<Value>(sequential.size(), zero),
      sequentialSizes, SmallVector<Value>(sequential.size(), one),
      inRegisters ? loadOutputs(builder) : SmallVector<Value>(), step);
  if (inRegisters)
    storeOutputs(builder, nest.results);
  op.erase();
}

} // namespace lanewise
