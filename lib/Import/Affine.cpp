// The `affine` dialect as `arith`, `scf`, `memref` and `vector` ops.

#include "Analysis/Index.h"
#include "Import/Import.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::affine;

namespace lanewise {
namespace {

class AffineLowering {
public:
  explicit AffineLowering(Operation *op)
      : rewriter(op), loc(op->getLoc()), index(rewriter, loc, facts) {}

  void run(Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case([&](AffineApplyOp) { replace(op, results(op)); })
        .Case([&](AffineMinOp) { replace(op, least(results(op))); })
        .Case([&](AffineMaxOp) { replace(op, greatest(results(op))); })
        .Case([&](AffineLoadOp load) {
          rewriter.replaceOpWithNewOp<memref::LoadOp>(op, load.getMemRef(),
                                                      placeOf(load));
        })
        .Case([&](AffineStoreOp store) {
          rewriter.replaceOpWithNewOp<memref::StoreOp>(
              op, store.getValue(), store.getMemRef(), placeOf(store));
        })
        .Case([&](AffineVectorLoadOp load) {
          rewriter.replaceOpWithNewOp<vector::LoadOp>(
              op, load.getVectorType(), load.getMemRef(), placeOf(load));
        })
        .Case([&](AffineVectorStoreOp store) {
          rewriter.replaceOpWithNewOp<vector::StoreOp>(
              op, store.getValue(), store.getMemRef(), placeOf(store));
        })
        .Case<AffinePrefetchOp, AffineDmaWaitOp>(
            [&](auto) { rewriter.eraseOp(op); })
        .Case<AffineForOp, AffineIfOp, AffineParallelOp, AffineDmaStartOp,
              AffineLinearizeIndexOp, AffineDelinearizeIndexOp>(
            [&](auto typed) { lower(typed); });
  }

private:
  Indices results(Operation *op) {
    return index.of(op->getAttrOfType<AffineMapAttr>("map").getValue(),
                    op->getOperands());
  }

  template <typename Access>
  SmallVector<Value> placeOf(Access op) {
    return index.emitAll(index.of(op.getAffineMap(), op.getMapOperands()));
  }

  Index least(ArrayRef<Index> values) {
    return values.size() == 1
               ? values[0]
               : index.min(least(values.drop_back()), values.back());
  }

  Index greatest(ArrayRef<Index> values) {
    return values.size() == 1
               ? values[0]
               : index.max(greatest(values.drop_back()), values.back());
  }

  void replace(Operation *op, ArrayRef<Index> values) {
    rewriter.replaceOp(op, index.emitAll(values));
  }

  void moveBody(Region &from, Region &to) {
    to.takeBody(from);
    if (to.empty())
      return;
    Operation *yield = to.front().getTerminator();
    rewriter.setInsertionPoint(yield);
    rewriter.replaceOpWithNewOp<scf::YieldOp>(yield, yield->getOperands());
  }

  void lower(AffineForOp op) {
    SmallVector<Value> bounds = index.emitAll(
        {greatest(index.of(op.getLowerBoundMap(), op.getLowerBoundOperands())),
         least(index.of(op.getUpperBoundMap(), op.getUpperBoundOperands())),
         op.getStepAsInt()});
    auto loop = scf::ForOp::create(rewriter, loc, bounds[0], bounds[1],
                                   bounds[2], op.getInits());
    moveBody(op.getRegion(), loop.getRegion());
    rewriter.replaceOp(op, loop);
  }

  void lower(AffineIfOp op) {
    IntegerSet set = op.getIntegerSet();
    Indices values =
        index.of(AffineMap::get(set.getNumDims(), set.getNumSymbols(),
                                set.getConstraints(), op.getContext()),
                 op.getOperands());
    Predicate holds;
    for (auto [value, isEquality] : llvm::zip_equal(values, set.getEqFlags()))
      holds = index.both(holds, isEquality ? index.equal(value, 0)
                                           : index.less(-1, value));
    auto branch =
        scf::IfOp::create(rewriter, loc, op.getResultTypes(), index.emit(holds),
                          /*addThenBlock=*/false, /*addElseBlock=*/false);
    moveBody(op.getThenRegion(), branch.getThenRegion());
    moveBody(op.getElseRegion(), branch.getElseRegion());
    rewriter.replaceOp(op, branch);
  }

  void lower(AffineParallelOp op) {
    Indices firsts, ends;
    for (unsigned dim = 0; dim < op.getNumDims(); ++dim) {
      firsts.push_back(greatest(
          index.of(op.getLowerBoundMap(dim), op.getLowerBoundsOperands())));
      ends.push_back(least(
          index.of(op.getUpperBoundMap(dim), op.getUpperBoundsOperands())));
    }
    SmallVector<arith::AtomicRMWKind> kinds;
    SmallVector<Value> identities;
    for (auto [kind, type] :
         llvm::zip_equal(op.getReductions(), op.getResultTypes())) {
      kinds.push_back(cast<arith::AtomicRMWKindAttr>(kind).getValue());
      identities.push_back(
          arith::getIdentityValue(kinds.back(), type, rewriter, loc));
    }
    SmallVector<Value> from = index.emitAll(firsts), to = index.emitAll(ends);
    auto loop = scf::ParallelOp::create(rewriter, loc, from, to,
                                        index.emitAll(asIndices(op.getSteps())),
                                        identities);
    loop.getRegion().takeBody(op.getRegion());
    Operation *yield = loop.getBody()->getTerminator();
    rewriter.setInsertionPoint(yield);
    auto reduce =
        rewriter.replaceOpWithNewOp<scf::ReduceOp>(yield, yield->getOperands());
    for (auto [kind, region] : llvm::zip_equal(kinds, reduce.getReductions())) {
      rewriter.setInsertionPointToEnd(&region.front());
      scf::ReduceReturnOp::create(rewriter, loc,
                                  arith::getReductionOp(kind, rewriter, loc,
                                                        region.getArgument(0),
                                                        region.getArgument(1)));
    }
    rewriter.replaceOp(op, loop);
  }

  void lower(AffineDmaStartOp op) {
    auto place = [&](AffineMap map, ValueRange operands) {
      return index.emitAll(index.of(map, operands));
    };
    SmallVector<Value> from = place(op.getSrcMap(), op.getSrcIndices());
    SmallVector<Value> to = place(op.getDstMap(), op.getDstIndices());
    rewriter.replaceOpWithNewOp<memref::DmaStartOp>(
        op, op.getSrcMemRef(), from, op.getDstMemRef(), to, op.getNumElements(),
        op.getTagMemRef(), place(op.getTagMap(), op.getTagIndices()),
        op.getStride(), op.getNumElementsPerStride());
  }

  /// The outermost size bounds nothing, and may be left out.
  Indices basisOf(ArrayRef<OpFoldResult> padded) {
    Indices sizes = {0};
    for (OpFoldResult size : padded.drop_front())
      sizes.push_back(index.of(size));
    return sizes;
  }

  void lower(AffineLinearizeIndexOp op) {
    Indices basis = basisOf(op.getPaddedBasis());
    replace(op, index.linearize(index.of(op.getMultiIndex()), basis));
  }

  void lower(AffineDelinearizeIndexOp op) {
    Indices basis = basisOf(op.getPaddedBasis());
    replace(op, index.delinearize(index.of(OpFoldResult(op.getLinearIndex())),
                                  basis));
  }

  IRRewriter rewriter;
  Location loc;
  FactCache facts;
  IndexBuilder index;
};

} // namespace

void lowerAffine(Operation *root) {
  root->walk([](Operation *op) {
    if (isa<AffineDialect>(op->getDialect()))
      AffineLowering(op).run(op);
  });
}

} // namespace lanewise
