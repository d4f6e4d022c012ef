// Blocks are placed as `ControlFlowGraph` says. Code that has been placed ends
// in an `Outcome`, which tells where control goes next. A block that may not be
// next gets an `scf.if`.

#include "Import/Branches.h"

#include "Import/ControlFlowGraph.h"
#include "Import/Limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/RegionGraphTraits.h"
#include "llvm/ADT/DepthFirstIterator.h"

#include <deque>

using namespace mlir;

namespace lanewise {
namespace {

using Values = SmallVector<Value>;

struct Outcome {
  /// The blocks that may come next, and their arguments if they do.
  llvm::SmallMapVector<Block *, Values, 2> targets;
  /// The number of the one that does, if there are several.
  Value chosen;
};

Outcome jump(Block *to, ValueRange arguments) {
  Outcome outcome;
  outcome.targets[to] = arguments;
  return outcome;
}

class Structurer {
public:
  Structurer(const ControlFlowGraph &graph, Block &entry)
      : builder(entry.getParentOp()->getLoc(), entry.getTerminator()),
        graph(graph), entry(entry) {}

  /// Places `pending` in order, and all that they dominate.
  Outcome run(Outcome outcome, std::deque<Block *> pending) {
    while (!pending.empty() && !isTooDeep) {
      Block *block = pending.front();
      pending.pop_front();
      Values arguments = outcome.targets[block];
      if (outcome.targets.size() > 1) {
        Value isNext = isChosen(builder, outcome, block);
        outcome.targets.erase(block);
        outcome = choose(isNext, [&](size_t arm) {
          return arm == 0 ? run(jump(block, arguments), {block}) : outcome;
        });
      } else if (graph[block].loop == block) {
        outcome = repeat(block, arguments);
        pending.insert(pending.begin(), graph[block].afterLoop.begin(),
                       graph[block].afterLoop.end());
      } else {
        outcome = enter(block, arguments, pending);
      }
    }
    return outcome;
  }

  bool isTooDeep = false;

private:
  Value numberOf(Block *block) {
    Value &number = numbers[block];
    if (!number) {
      OpBuilder atStart = OpBuilder::atBlockBegin(&entry);
      number = arith::ConstantIndexOp::create(atStart, builder.getLoc(),
                                              graph[block].number);
    }
    return number;
  }

  Value isChosen(OpBuilder &at, const Outcome &outcome, Block *block) {
    if (outcome.targets.size() <= 1)
      return arith::ConstantIntOp::create(at, builder.getLoc(), 1, 1);
    return arith::CmpIOp::create(at, builder.getLoc(), arith::CmpIPredicate::eq,
                                 outcome.chosen, numberOf(block));
  }

  void moveOps(Block *block, ValueRange arguments) {
    for (auto [own, given] : llvm::zip_equal(block->getArguments(), arguments))
      own.replaceAllUsesWith(given);
    builder.getInsertionBlock()->getOperations().splice(
        builder.getInsertionPoint(), block->getOperations(), block->begin(),
        block->getTerminator()->getIterator());
    builder.setLoc(block->getTerminator()->getLoc());
  }

  static Outcome edgeOf(Operation *branch, unsigned successor) {
    return jump(branch->getSuccessor(successor),
                cast<BranchOpInterface>(branch)
                    .getSuccessorOperands(successor)
                    .getForwardedOperands());
  }

  /// A header's one entry is placed once, and not again at its back edges.
  bool isOwnedBy(Block *target, Operation *branch) {
    return graph[target].isInArm &&
           graph[target].number > graph[branch->getBlock()].number;
  }

  Outcome follow(Operation *branch, unsigned successor) {
    Block *target = branch->getSuccessor(successor);
    Outcome edge = edgeOf(branch, successor);
    return isOwnedBy(target, branch) ? run(edge, {target}) : edge;
  }

  Outcome enter(Block *block, ValueRange arguments,
                std::deque<Block *> &pending) {
    moveOps(block, arguments);
    pending.insert(pending.begin(), graph[block].afterBranch.begin(),
                   graph[block].afterBranch.end());
    Operation *last = block->getTerminator();
    if (auto branch = dyn_cast<cf::CondBranchOp>(last))
      return choose(branch.getCondition(),
                    [&](size_t arm) { return follow(last, arm); });
    if (auto cases = dyn_cast<cf::SwitchOp>(last);
        cases && cases.getCaseValues())
      return chooseCase(cases);
    if (last->getNumSuccessors() == 0)
      return {};
    if (isOwnedBy(last->getSuccessor(0), last))
      pending.push_front(last->getSuccessor(0));
    return edgeOf(last, 0);
  }

  /// Fills a region's one block, but for its terminator.
  Outcome fill(Block *block, function_ref<Outcome()> body) {
    OpBuilder::InsertionGuard guard(builder);
    Location loc = builder.getLoc();
    builder.setInsertionPointToEnd(block);
    isTooDeep |= ++depth > maxNesting;
    Outcome outcome = isTooDeep ? Outcome() : body();
    --depth;
    builder.setLoc(loc);
    return outcome;
  }

  using Arm = function_ref<Outcome(size_t)>;

  Outcome choose(Value condition, Arm arm) {
    return join(
        2, arm,
        [&](TypeRange types) -> Operation * {
          return scf::IfOp::create(builder, types, condition,
                                   /*addThenBlock=*/false,
                                   /*addElseBlock=*/false);
        },
        condition);
  }

  /// Of equal cases, the first counts.
  Outcome chooseCase(cf::SwitchOp op) {
    auto cases = llvm::to_vector(op.getCaseValues()->getValues<APInt>());
    Value position = arith::ConstantIndexOp::create(builder, -1);
    for (size_t i = cases.size(); i-- > 0;) {
      Value matches =
          arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, op.getFlag(),
                                arith::ConstantIntOp::create(
                                    builder, op.getFlag().getType(), cases[i]));
      position = arith::SelectOp::create(
          builder, matches,
          arith::ConstantIndexOp::create(builder, static_cast<int64_t>(i)),
          position);
    }
    return join(
        op->getNumSuccessors(), [&](size_t arm) { return follow(op, arm); },
        [&](TypeRange types) -> Operation * {
          return scf::IndexSwitchOp::create(
              builder, types, position,
              llvm::to_vector(llvm::seq<int64_t>(std::ssize(cases))),
              cases.size());
        });
  }

  /// Makes an op with a region for each arm. It yields only what differs among
  /// the arms, or is made in one. `condition` is given for an `scf.if`.
  Outcome join(size_t count, Arm arm, function_ref<Operation *(TypeRange)> make,
               Value condition = {}) {
    std::deque<Region> regions(count);
    SmallVector<Outcome, 2> arms;
    Outcome all;
    for (Region &region : regions) {
      arms.push_back(
          fill(&region.emplaceBlock(), [&] { return arm(arms.size()); }));
      for (auto &[target, arguments] : arms.back().targets)
        all.targets[target].resize(arguments.size());
    }
    SmallVector<Values, 2> yields(count);
    SmallVector<Value *> results;
    SmallVector<Type> types;
    auto isOutside = [&](Value value) {
      return llvm::none_of(regions, [&](Region &region) {
        return value.getParentRegion() == &region;
      });
    };
    auto merge = [&](Value &merged, function_ref<Value(Outcome &)> inArm) {
      Values given = llvm::map_to_vector(arms, inArm);
      merged = *llvm::find_if(given, [](Value value) { return value; });
      if (isOutside(merged) && llvm::all_of(given, [&](Value value) {
            return !value || value == merged;
          }))
        return;
      // The host can follow a choice between its own integers.
      if (condition && merged.getType().isIntOrIndex() && given[0] &&
          given[1] && llvm::all_of(given, isOutside)) {
        merged =
            arith::SelectOp::create(builder, condition, given[0], given[1]);
        return;
      }
      for (auto [yield, value] : llvm::zip_equal(yields, given))
        yield.push_back(value);
      results.push_back(&merged);
      types.push_back(merged.getType());
    };
    if (all.targets.size() > 1)
      merge(all.chosen, [&](Outcome &own) {
        return own.targets.size() == 1 ? numberOf(own.targets.front().first)
                                       : own.chosen;
      });
    for (auto &[target, arguments] : all.targets)
      for (auto [i, argument] : llvm::enumerate(arguments))
        merge(argument, [&](Outcome &own) {
          return own.targets.contains(target) ? own.targets[target][i]
                                              : Value();
        });

    Operation *op = make(types);
    for (auto [result, value] : llvm::zip_equal(results, op->getResults()))
      *result = value;
    OpBuilder::InsertionGuard guard(builder);
    for (auto [region, own, yield] :
         llvm::zip_equal(op->getRegions(), regions, yields)) {
      region.takeBody(own);
      builder.setInsertionPointToEnd(&region.front());
      for (auto [value, type] : llvm::zip_equal(yield, types))
        value = value ? value : ub::PoisonOp::create(builder, type);
      scf::YieldOp::create(builder, yield);
    }
    return all;
  }

  /// Ends the first region of an `scf.while`, and makes the op. Its second
  /// region is left empty.
  scf::WhileOp makeLoop(Region &before, ValueRange start, Value goesOn,
                        ValueRange passed) {
    auto loop = scf::WhileOp::create(builder, passed.getTypes(), start, nullptr,
                                     nullptr);
    loop.getBefore().takeBody(before);
    OpBuilder atEnd = OpBuilder::atBlockEnd(loop.getBeforeBody());
    scf::ConditionOp::create(atEnd, builder.getLoc(), goesOn, passed);
    return loop;
  }

  Outcome repeat(Block *header, ValueRange start) {
    Region before;
    Block *trip = &before.emplaceBlock();
    for (Value value : start)
      trip->addArgument(value.getType(), value.getLoc());
    auto test = dyn_cast<cf::CondBranchOp>(header->getTerminator());
    if (test && graph[header].exits == 1)
      for (unsigned side : {0, 1})
        if (!graph.contains(header, test->getSuccessor(side)))
          return repeatAfterTest(before, start, test, side);

    Outcome outcome = fill(trip, [&] {
      std::deque<Block *> pending;
      Outcome first = enter(header, trip->getArguments(), pending);
      return run(first, pending);
    });
    Values passed = againWith(outcome, header, start);
    // No op holds `trip` yet, so it cannot give a builder its context.
    OpBuilder atEnd(builder.getContext());
    atEnd.setInsertionPointToEnd(trip);
    Value goesOn = isChosen(atEnd, outcome, header);
    outcome.targets.erase(header);
    SmallVector<Value *> leaving;
    auto leave = [&](Value &value) {
      if (value.getParentRegion() == &before) {
        leaving.push_back(&value);
        passed.push_back(value);
      }
    };
    if (outcome.targets.size() > 1)
      leave(outcome.chosen);
    for (auto &[target, arguments] : outcome.targets)
      llvm::for_each(arguments, leave);
    scf::WhileOp loop = makeLoop(before, start, goesOn, passed);
    for (auto [value, result] :
         llvm::zip_equal(leaving, loop.getResults().drop_front(start.size())))
      *value = result;
    atEnd.setInsertionPointToEnd(loop.getAfterBody());
    scf::YieldOp::create(atEnd, builder.getLoc(),
                         loop.getAfterArguments().take_front(start.size()));
    return outcome;
  }

  /// The header's arguments for the next trip. Only code that is nested too
  /// deep to be placed has none.
  static Values againWith(const Outcome &outcome, Block *header,
                          ValueRange start) {
    return outcome.targets.contains(header) ? outcome.targets.lookup(header)
                                            : Values(start);
  }

  /// The usual loop, which only its header's test leaves, by the edge `exit`.
  /// Its body needs no condition, and so can update tensors in place.
  Outcome repeatAfterTest(Region &before, ValueRange start,
                          cf::CondBranchOp test, unsigned exit) {
    Block *header = test->getBlock(), *trip = &before.front();
    Value goesOn;
    {
      OpBuilder::InsertionGuard guard(builder);
      builder.setInsertionPointToEnd(trip);
      moveOps(header, trip->getArguments());
      goesOn = test.getCondition();
      if (exit == 0)
        goesOn = arith::XOrIOp::create(
            builder, goesOn, arith::ConstantIntOp::create(builder, 1, 1));
    }
    auto isLater = [&](OpOperand &use) {
      return &use != &test.getConditionMutable() &&
             !trip->findAncestorOpInBlock(*use.getOwner());
    };
    Values passed = llvm::filter_to_vector(valuesOf(*trip), [&](Value value) {
      return llvm::any_of(value.getUses(), isLater);
    });
    scf::WhileOp loop = makeLoop(before, start, goesOn, passed);
    IRMapping results;
    results.map(passed, loop.getResults());
    Outcome outcome = edgeOf(test, exit);
    for (Value &argument : outcome.targets.front().second)
      argument = results.lookupOrDefault(argument);
    for (auto [value, inBody] :
         llvm::zip_equal(passed, loop.getAfterArguments()))
      value.replaceUsesWithIf(inBody, isLater);
    Outcome body =
        fill(loop.getAfterBody(), [&] { return follow(test, 1 - exit); });
    OpBuilder atEnd = OpBuilder::atBlockEnd(loop.getAfterBody());
    scf::YieldOp::create(atEnd, builder.getLoc(),
                         againWith(body, header, start));
    return outcome;
  }

  ImplicitLocOpBuilder builder;
  const ControlFlowGraph &graph;
  Block &entry;
  DenseMap<Block *, Value> numbers;
  int64_t depth = 0;
};

bool branches(Block &block) {
  return !block.empty() && (block.back().getNumSuccessors() > 0 ||
                            isa<ub::UnreachableOp>(block.back()));
}

void erase(ArrayRef<Block *> blocks) {
  for (Block *block : blocks)
    block->dropAllReferences();
  for (Block *block : blocks)
    block->erase();
}

void eraseUnreachableBlocks(Region &region) {
  DenseSet<Block *> reached(llvm::from_range,
                            llvm::depth_first(&region.front()));
  erase(llvm::filter_to_vector(
      llvm::make_pointer_range(region),
      [&](Block *block) { return !reached.contains(block); }));
}

/// Makes every return a branch to a new block, which returns. Null if there is
/// none.
Block *mergeReturns(Region &region) {
  Block *end = nullptr;
  for (Block *block : llvm::to_vector(llvm::make_pointer_range(region))) {
    if (branches(*block))
      continue;
    Operation *last = block->getTerminator();
    OpBuilder builder(last->getContext());
    if (!end) {
      end = builder.createBlock(
          &region, region.end(), last->getOperandTypes(),
          SmallVector<Location>(last->getNumOperands(), last->getLoc()));
      builder.clone(*last)->setOperands(end->getArguments());
    }
    builder.setInsertionPoint(last);
    cf::BranchOp::create(builder, last->getLoc(), end, last->getOperands());
    last->erase();
  }
  return end;
}

LogicalResult structure(Region &region) {
  eraseUnreachableBlocks(region);
  for (Block &block : region)
    if (Operation *last = block.getTerminator();
        last->getNumSuccessors() > 0 &&
        !isa<cf::BranchOp, cf::CondBranchOp, cf::SwitchOp>(last))
      return emitError(last->getLoc())
             << "cannot run '" << last->getName() << "'; branch with 'cf' ops";
  Block *end = mergeReturns(region);
  if (!end)
    return emitError(region.getLoc())
           << "no path through this region comes to an end; give it one that "
              "returns";

  // The entry block gets all the code. Constants go there first, so that they
  // stay constants wherever they are used.
  Block &entry = region.front(), *first = entry.splitBlock(entry.begin());
  OpBuilder builder = OpBuilder::atBlockEnd(&entry);
  Operation *start = cf::BranchOp::create(builder, region.getLoc(), first);
  auto old =
      llvm::to_vector(llvm::make_pointer_range(llvm::drop_begin(region)));
  for (Block *block : old)
    for (Operation &op : llvm::make_early_inc_range(*block))
      if (op.hasTrait<OpTrait::ConstantLike>())
        op.moveBefore(start);

  ControlFlowGraph graph;
  if (failed(graph.analyze(region, end)))
    return failure();
  Structurer structurer(graph, entry);
  Outcome outcome = structurer.run(jump(first, {}), {first});
  if (structurer.isTooDeep)
    return emitError(region.getLoc())
           << "these branches are nested more than " << maxNesting
           << " deep, which is the limit; merge loops or conditions";
  end->getTerminator()->setOperands(outcome.targets[end]);
  end->getTerminator()->moveBefore(start);
  start->erase();
  erase(old);
  return success();
}

} // namespace

LogicalResult structureBranches(Operation *root) {
  WalkResult result = root->walk([](Operation *op) -> WalkResult {
    for (Region &region : op->getRegions())
      if (!region.empty() &&
          (!region.hasOneBlock() || branches(region.front())) &&
          failed(structure(region)))
        return WalkResult::interrupt();
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

} // namespace lanewise
