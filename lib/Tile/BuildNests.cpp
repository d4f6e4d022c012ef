#include "Tile/Nest.h"

#include "Analysis/CleanUp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {

scf::ForOp createReductionLoop(OpBuilder &builder, Location loc, Value size,
                               ValueRange starts) {
  OpBuilder outside = builder;
  Operation *around = builder.getInsertionBlock()->getParentOp();
  if (auto nest = around->getParentOfType<scf::ParallelOp>();
      nest || isa<scf::ParallelOp>(around))
    outside.setInsertionPoint(isa<scf::ParallelOp>(around) ? around : nest);
  Value zero = arith::ConstantIndexOp::create(outside, loc, 0);
  Value one = arith::ConstantIndexOp::create(outside, loc, 1);
  auto loop = scf::ForOp::create(builder, loc, zero, size, one, starts);
  loop->setAttr(reductionAttr, builder.getUnitAttr());
  return loop;
}

scf::ParallelOp createNest(OpBuilder &builder, Operation *origin,
                           ValueRange sizes) {
  Location loc = origin->getLoc();
  Value zero = arith::ConstantIndexOp::create(builder, loc, 0);
  Value one = arith::ConstantIndexOp::create(builder, loc, 1);
  auto nest = scf::ParallelOp::create(
      builder, loc, SmallVector<Value>(sizes.size(), zero), sizes,
      SmallVector<Value>(sizes.size(), one));
  nest->setAttr(nestAttr, aboutNest(origin));
  return nest;
}

scf::ForOp mergeReductions(ArrayRef<const ReductionLoop *> reductions) {
  OpBuilder builder(reductions.back()->op()->getNextNode());
  Location loc = reductions.back()->op().getLoc();
  SmallVector<Value> carried;
  for (const ReductionLoop *reduction : reductions)
    llvm::append_range(carried, reduction->op().getInitArgs());
  SmallVector<scf::ForOp> loops;
  for (scf::ForOp model : reductions.front()->loops) {
    scf::ForOp loop =
        createReductionLoop(builder, loc, model.getUpperBound(), carried);
    if (!loops.empty())
      scf::YieldOp::create(builder, loc, loop.getResults());
    carried.assign(loop.getRegionIterArgs().begin(),
                   loop.getRegionIterArgs().end());
    builder.setInsertionPointToStart(loops.emplace_back(loop).getBody());
  }

  SmallVector<Value> next;
  for (const ReductionLoop *reduction : reductions) {
    IRMapping values;
    for (auto [own, common] : llvm::zip_equal(reduction->loops, loops))
      values.map(scf::ForOp(own).getInductionVar(), common.getInductionVar());
    values.map(reduction->body().getArguments().drop_front(),
               ArrayRef(carried).drop_front(next.size()));
    for (Operation &op : reduction->body().without_terminator()) {
      Operation *copy = builder.clone(op, values);
      Operation &first =
          *llvm::find_if(*copy->getBlock(), [&](Operation &other) {
            return OperationEquivalence::isEquivalentTo(
                &other, copy, OperationEquivalence::IgnoreLocations);
          });
      if (&first != copy) {
        values.map(op.getResults(), first.getResults());
        copy->erase();
      }
    }
    for (Value value : reduction->body().getTerminator()->getOperands())
      next.push_back(values.lookupOrDefault(value));
  }
  scf::YieldOp::create(builder, loc, next);
  return loops.front();
}

bool haveSameLoops(const ReductionLoop &a, const ReductionLoop &b) {
  return a.outer == b.outer &&
         llvm::all_of_zip(a.loops, b.loops, [](scf::ForOp x, scf::ForOp y) {
           return x.getUpperBound() == y.getUpperBound();
         });
}

bool hoistReduction(scf::ForOp merged, Operation *first) {
  eraseDeadOps(merged);
  llvm::SetVector<Value> needed(merged->operand_begin(), merged->operand_end());
  getUsedValuesDefinedAbove(merged->getRegions(), needed);
  auto isMovable = [](Operation *op) {
    return wouldOpBeTriviallyDead(op) &&
           (!op->hasAttr(reductionAttr) || op->hasAttr(prologueAttr));
  };
  if (!llvm::all_of(needed, [&](Value value) {
        return hoistBefore(value, first, isMovable);
      }))
    return false;
  merged->moveBefore(first);
  return true;
}

void nameNest(Operation *nest, StringRef op) {
  nest->setAttr(nestAttr,
                NestAttr::get(nest->getContext(),
                              Builder(nest).getStrArrayAttr(op), {}, {}));
}

void setFewRows(Operation *nest, std::optional<bool> side) {
  NestAttr old = aboutNest(nest);
  MLIRContext *context = nest->getContext();
  nest->setAttr(nestAttr,
                NestAttr::get(context, old.getOps(), old.getNotes(),
                              side ? BoolAttr::get(context, *side) : nullptr));
}

/// The entries of both lists, each once. Either may be null.
static ArrayAttr united(ArrayAttr a, ArrayAttr b) {
  if (!a || !b)
    return a ? a : b;
  llvm::SetVector<Attribute> entries(a.begin(), a.end());
  entries.insert_range(b);
  return ArrayAttr::get(a.getContext(), entries.getArrayRef());
}

void addNote(Operation *nest, const Twine &text) {
  NestAttr old = aboutNest(nest);
  ArrayAttr note = Builder(nest).getStrArrayAttr({text.str()});
  nest->setAttr(nestAttr,
                NestAttr::get(nest->getContext(), old.getOps(),
                              united(old.getNotes(), note), old.getFewRows()));
}

void addSources(Operation *reader, Operation *producer) {
  NestAttr first = aboutNest(producer), own = aboutNest(reader);
  MLIRContext *context = reader->getContext();
  reader->setAttr(nestAttr,
                  NestAttr::get(context, united(first.getOps(), own.getOps()),
                                united(first.getNotes(), own.getNotes()),
                                own.getFewRows()));
  reader->setLoc(
      Builder(context).getFusedLoc({producer->getLoc(), reader->getLoc()}));
}

} // namespace lanewise
