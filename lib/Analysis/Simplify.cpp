#include "Analysis/Simplify.h"

#include "Analysis/Bounds.h"
#include "Analysis/CleanUp.h"
#include "Analysis/Evaluate.h"
#include "Analysis/Levels.h"
#include "Analysis/Narrowing.h"
#include "Analysis/Polynomial.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/ScopedHashTable.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace lanewise {
namespace {

/// Ops are the same if they do the same to the same operands.
struct SameOp : DenseMapInfo<Operation *> {
  static unsigned getHashValue(const Operation *op) {
    return OperationEquivalence::computeHash(
        const_cast<Operation *>(op), OperationEquivalence::directHashValue,
        OperationEquivalence::ignoreHashValue,
        OperationEquivalence::IgnoreLocations);
  }
  static bool isEqual(const Operation *a, const Operation *b) {
    auto isKey = [](const Operation *op) {
      return op == getEmptyKey() || op == getTombstoneKey();
    };
    return a == b ||
           (!isKey(a) && !isKey(b) &&
            OperationEquivalence::isEquivalentTo(
                const_cast<Operation *>(a), const_cast<Operation *>(b),
                OperationEquivalence::IgnoreLocations));
  }
};

bool is(Value value, int64_t number) {
  std::optional<APInt> bits = constantBits(value);
  return bits && value.getType().isIntOrIndex() &&
         *bits == APInt(bits->getBitWidth(), number, /*isSigned=*/true,
                        /*implicitTrunc=*/true);
}

/// The `index` that a 64-bit integer was cast from.
Value indexBehind(Value value) {
  auto cast = value.getDefiningOp<arith::IndexCastOp>();
  return cast && value.getType().isInteger(64) ? cast.getIn() : Value();
}

class Simplifier {
public:
  Simplifier(Operation *root, bool sharesReads)
      : sharesReads(sharesReads), builder(root->getContext()),
        bounds(root->getContext(), facts) {}

  ~Simplifier() {
    for (Operation *op : replaced)
      op->dropAllReferences();
    for (Operation *op : replaced)
      op->destroy();
  }

  void visitRegions(Operation *op) {
    auto branch = dyn_cast<scf::IfOp>(op);
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        Computed::ScopeTy computedHere(computed);
        Equals::ScopeTy equalHere(equals);
        size_t assumptions = bounds.mark();
        if (branch)
          assume(branch.getCondition(), region.getRegionNumber() == 0);
        visit(block);
        bounds.forget(assumptions);
      }
  }

private:
  using Computed = llvm::ScopedHashTable<Operation *, Operation *, SameOp>;
  using Equals = llvm::ScopedHashTable<Value, Value>;

  void visit(Block &block) {
    bool onHost = runsOnHost(block);
    for (Block::iterator next = block.begin(); next != block.end();) {
      Operation *op = &*next++;
      for (OpOperand &operand : op->getOpOperands())
        while (Value same = equals.lookup(operand.get()))
          operand.set(same);

      Operation *before = op->getPrevNode();
      builder.setInsertionPoint(op);
      if (rewrite(op, onHost)) {
        // What took its place is simplified too.
        next = before ? std::next(before->getIterator()) : block.begin();
        continue;
      }
      visitRegions(op);
      if (isShared(op))
        share(op);
    }
  }

  bool isShared(Operation *op) const {
    if (!llvm::all_of(op->getResultTypes(),
                      [](Type type) { return type.isIntOrIndexOrFloat(); }))
      return false;
    return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) ||
           isa<tensor::DimOp, memref::DimOp>(op) ||
           (sharesReads &&
            isa<memref::LoadOp, cf::AssertOp, scf::IfOp, scf::ForOp>(op));
  }

  void share(Operation *op) {
    if (Operation *first = computed.lookup(op))
      replace(op, first->getResults());
    else
      computed.insert(op, op);
  }

  /// The caches hold values by address, so the op is not freed yet.
  void replace(Operation *op, ValueRange results) {
    op->replaceAllUsesWith(results);
    op->remove();
    op->dropAllReferences();
    replaced.push_back(op);
  }

  bool rewrite(Operation *op, bool onHost) {
    if (auto branch = dyn_cast<scf::IfOp>(op))
      return takeBranch(branch);
    if (auto check = dyn_cast<cf::AssertOp>(op)) {
      Value condition = check.getArg();
      if (auto quote = condition.getDefiningOp<QuoteOp>())
        condition = quote.getCondition();
      if (is(condition, 1)) {
        replace(op, {});
        return true;
      }
      // A kernel goes on after an assertion has failed.
      if (onHost && isKnownOnHost(condition, knownOnHost))
        assume(condition, true);
      return false;
    }
    // A later step relies on the form of an op that it has marked.
    auto isMark = [](NamedAttribute each) {
      return each.getName().strref().starts_with("lanewise.");
    };
    if (op->getNumResults() != 1 || op->getNumRegions() > 0 ||
        isa<arith::ConstantOp>(op) ||
        llvm::any_of(op->getRawDictionaryAttrs(), isMark))
      return false;
    Value result = isa<arith::ArithDialect, math::MathDialect>(op->getDialect())
                       ? simplifyScalar(op)
                       : simplifyArrayOp(op);
    if (result)
      replace(op, result);
    return result != nullptr;
  }

  bool takeBranch(scf::IfOp branch) {
    std::optional<APInt> taken = constantBits(branch.getCondition());
    if (!taken)
      return false;
    SmallVector<Value> results;
    if (Region &arm = branch->getRegion(taken->isZero()); !arm.empty()) {
      Operation *yield = arm.front().getTerminator();
      results = yield->getOperands();
      branch->getBlock()->getOperations().splice(
          branch->getIterator(), arm.front().getOperations(),
          arm.front().begin(), yield->getIterator());
    }
    replace(branch, results);
    return true;
  }

  void assume(Value condition, bool holds, unsigned depth = 0) {
    constexpr unsigned mostParts = 8;
    if (constantBits(condition))
      return;
    if (depth == 0)
      bounds.assume(condition, holds);
    Operation *op = condition.getDefiningOp();
    OpBuilder atDefinition(builder.getContext());
    atDefinition.setInsertionPointAfterValue(condition);
    equals.insert(condition,
                  emitConstant(atDefinition, condition.getLoc(),
                               condition.getType(), APInt(1, holds)));
    if (!holds)
      return;
    if (isa_and_nonnull<arith::AndIOp>(op) && depth < mostParts)
      for (Value part : op->getOperands())
        assume(part, holds, depth + 1);
    if (auto compare = dyn_cast_or_null<arith::CmpIOp>(op);
        compare && compare.getPredicate() == CmpIPredicate::eq &&
        compare.getLhs().getType().isIndex())
      unite(compare.getLhs(), compare.getRhs());
  }

  /// From here on, the simpler of two equal sizes stands for both.
  void unite(Value a, Value b) {
    for (Value *each : {&a, &b})
      while (Value same = equals.lookup(*each))
        *each = same;
    // A counter keeps its name, by which loops are analysed.
    auto isCounter = [](Value value) {
      return !value.getDefiningOp() && !runsOnHost(*value.getParentBlock());
    };
    // A known multiple spares the kernels for sizes that are not aligned.
    auto rank = [&](Value size) {
      return std::tuple(!size.getDefiningOp<arith::ConstantOp>(),
                        -facts.of(size).multiple,
                        !size.getDefiningOp<memref::DimOp>());
    };
    if (rank(b) < rank(a))
      std::swap(a, b);
    if (a != b && std::get<0>(rank(b)) && !isCounter(a) && !isCounter(b))
      equals.insert(b, a);
  }

  Value constant(Operation *op, const APInt &bits) {
    return emitConstant(builder, op->getLoc(), op->getResultTypes()[0], bits);
  }

  Value constant(Operation *op, int64_t number) {
    return constant(op, APInt(bitWidth(op->getResultTypes()[0]), number,
                              /*isSigned=*/true, /*implicitTrunc=*/true));
  }

  Value simplifyScalar(Operation *op) {
    if (auto select = dyn_cast<arith::SelectOp>(op))
      if (Value chosen = choose(select))
        return chosen;
    Value result = op->getResult(0);
    if (!result.getType().isIntOrIndexOrFloat())
      return {};

    SmallVector<APInt, 3> operands;
    for (Value operand : op->getOperands())
      if (std::optional<APInt> bits = constantBits(operand))
        operands.push_back(*bits);
    if (operands.size() == op->getNumOperands())
      if (std::optional<APInt> bits = evaluate(op, operands))
        return constant(op, *bits);
    if (Value narrow = withoutNeedlessWidening(builder, op, facts))
      return narrow;
    if (!result.getType().isIntOrIndex())
      return {};
    if (Value onIndices = computeOnIndices(op))
      return onIndices;
    if (Facts known = facts.of(result); known.min == known.max)
      return constant(op, known.min);
    return op->getNumOperands() == 2 ? simplifyBinary(op) : Value();
  }

  Value choose(arith::SelectOp op) {
    Value first = op.getTrueValue(), second = op.getFalseValue();
    if (first == second || is(op.getCondition(), 1))
      return first;
    if (is(op.getCondition(), 0))
      return second;
    if (op.getType().isInteger(1) && is(first, 1) && is(second, 0))
      return op.getCondition();
    // A broadcast that is decided at run time: `size == 1 ? 0 : i`.
    auto guard = op.getCondition().getDefiningOp<arith::CmpIOp>();
    if (guard && guard.getPredicate() == CmpIPredicate::eq &&
        is(guard.getRhs(), 1) && is(first, 0) &&
        guard.getLhs().getType() == second.getType() &&
        bounds.decide(CmpIPredicate::ult, second, guard.getLhs()) == true)
      return second;
    return {};
  }

  /// PyTorch computes sizes and positions in `i64`. As indices, which have as
  /// many bits, they can be compared with sizes, and narrowed.
  Value computeOnIndices(Operation *op) {
    Value last = op->getOperands().back();
    Location loc = op->getLoc();
    if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
      return indexBehind(last);
    if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivSIOp,
             arith::DivUIOp, arith::FloorDivSIOp, arith::CeilDivSIOp,
             arith::RemSIOp, arith::RemUIOp, arith::MinSIOp, arith::MaxSIOp,
             arith::CmpIOp, arith::SelectOp>(op))
      return {};
    ValueRange numbers = op->getOperands().take_back(2);
    if (llvm::none_of(numbers, indexBehind) ||
        !llvm::all_of(numbers, [](Value number) {
          return indexBehind(number) || constantBits(number);
        }))
      return {};
    SmallVector<Value> operands(op->getOperands().drop_back(2));
    for (Value number : numbers)
      operands.push_back(indexBehind(number)
                             ? indexBehind(number)
                             : emitConstant(builder, loc,
                                            builder.getIndexType(),
                                            *constantBits(number)));
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    Value result = copy->getResult(0);
    if (isa<arith::CmpIOp>(op))
      return result;
    result.setType(builder.getIndexType());
    return arith::IndexCastOp::create(builder, loc, last.getType(), result);
  }

  Value simplifyBinary(Operation *op) {
    Value a = op->getOperand(0), b = op->getOperand(1);
    if (!a.getType().isIntOrIndex() || a.getType() != b.getType())
      return {};
    if (op->hasTrait<OpTrait::IsCommutative>() && constantBits(a) &&
        !constantBits(b)) {
      op->setOperands({b, a});
      std::swap(a, b);
    }
    auto when = [](bool condition, Value value) {
      return condition ? value : Value();
    };
    auto pick = [&](CmpIPredicate firstWins, CmpIPredicate secondWins) {
      return bounds.decide(firstWins, a, b) == true
                 ? a
                 : when(bounds.decide(secondWins, a, b) == true, b);
    };
    using enum CmpIPredicate;
    return TypeSwitch<Operation *, Value>(op)
        .Case<arith::AddIOp, arith::XOrIOp, arith::ShLIOp, arith::ShRSIOp,
              arith::ShRUIOp>([&](auto) { return when(is(b, 0), a); })
        .Case([&](arith::SubIOp) {
          return a == b ? constant(op, 0) : when(is(b, 0), a);
        })
        .Case([&](arith::MulIOp) { return when(is(b, 1), a); })
        .Case([&](arith::AndIOp) {
          return a == b || is(b, -1) ? a : when(is(b, 0), b);
        })
        .Case([&](arith::OrIOp) {
          return a == b || is(b, 0) ? a : when(is(b, -1), b);
        })
        .Case<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
              arith::CeilDivSIOp, arith::CeilDivUIOp>(
            [&](auto) { return is(b, 1) ? a : exactQuotient(op); })
        .Case([&](arith::MinSIOp) { return pick(sle, sge); })
        .Case([&](arith::MaxSIOp) { return pick(sge, sle); })
        .Case([&](arith::MinUIOp) { return pick(ule, uge); })
        .Case([&](arith::MaxUIOp) { return pick(uge, ule); })
        .Case([&](arith::CmpIOp compare) { return decide(compare); })
        .Default(Value());
  }

  Value decide(arith::CmpIOp op) {
    std::optional<bool> outcome =
        bounds.decide(op.getPredicate(), op.getLhs(), op.getRhs());
    bool isEqual = op.getPredicate() == CmpIPredicate::eq;
    if (!outcome && op.getLhs().getType().isIndex() &&
        (isEqual || op.getPredicate() == CmpIPredicate::ne) &&
        Polynomial::of(op.getLhs()) == Polynomial::of(op.getRhs()))
      outcome = isEqual;
    return outcome ? constant(op, *outcome) : Value();
  }

  /// A reshape's `-1` divides a product of sizes by some of its factors.
  Value exactQuotient(Operation *op) {
    if (!op->getResultTypes()[0].isIndex())
      return {};
    Polynomial dividend = Polynomial::of(op->getOperand(0));
    Polynomial divisor = Polynomial::of(op->getOperand(1));
    if (!dividend.isProductOfSizes(facts) || !divisor.isProductOfSizes(facts))
      return {};
    auto [quotient, rest] = dividend.divide(divisor);
    IndexBuilder index(builder, op->getLoc(), facts);
    return rest.isZero() ? index.emit(quotient.emit(index)) : Value();
  }

  Value simplifyArrayOp(Operation *op) {
    return TypeSwitch<Operation *, Value>(op)
        .Case<tensor::DimOp, memref::DimOp>([&](auto query) -> Value {
          std::optional<int64_t> dim = query.getConstantIndex();
          Value source = query.getSource();
          if (!cast<ShapedType>(source.getType()).hasRank())
            query.getSourceMutable().assign(source = withoutCasts(source));
          auto type = cast<ShapedType>(source.getType());
          if (!type.hasRank() || !dim || *dim < 0 || *dim >= type.getRank() ||
              type.isDynamicDim(*dim))
            return {};
          return constant(op, type.getDimSize(*dim));
        })
        .Case<tensor::CastOp, memref::CastOp>([&](auto cast) -> Value {
          Value source = cast.getSource(), origin = withoutCasts(source);
          if (!llvm::cast<ShapedType>(source.getType()).hasRank() &&
              decltype(cast)::areCastCompatible(origin.getType(),
                                                Type(cast.getType())))
            cast.getSourceMutable().assign(source = origin);
          return source.getType() == cast.getType() ? source : Value();
        })
        .Case([&](tensor::ExtractOp read) { return elementOf(read); })
        .Case<memref::AllocOp, memref::AllocaOp>(
            [&](auto alloc) { return withStaticShape(alloc); })
        .Default(Value());
  }

  /// Sizes often travel in small tensors, which the host could not read.
  Value elementOf(tensor::ExtractOp op) {
    std::optional<SmallVector<int64_t>> at =
        getConstantIntValues(getAsOpFoldResult(op.getIndices()));
    RankedTensorType type = op.getTensor().getType();
    if (!at || !type.hasStaticShape())
      return {};
    int64_t position = 0;
    for (auto [coord, size] : llvm::zip_equal(*at, type.getShape())) {
      if (coord < 0 || coord >= size)
        return {};
      position = position * size + coord;
    }
    if (auto list = op.getTensor().getDefiningOp<tensor::FromElementsOp>())
      return list.getElements()[position];
    auto given = op.getTensor().getDefiningOp<arith::ConstantOp>();
    auto values =
        given ? dyn_cast<DenseElementsAttr>(given.getValue()) : nullptr;
    if (!values)
      return {};
    return arith::ConstantOp::create(builder, op.getLoc(),
                                     values.getValues<TypedAttr>()[position]);
  }

  template <typename Op>
  Value withStaticShape(Op alloc) {
    MemRefType type = alloc.getType();
    std::optional<SmallVector<int64_t>> sizes =
        getConstantIntValues(alloc.getMixedSizes());
    if (type.hasStaticShape() || !type.getLayout().isIdentity() || !sizes ||
        llvm::any_of(*sizes, [](int64_t size) { return size < 0; }))
      return {};
    return memref::CastOp::create(
        builder, alloc.getLoc(), type,
        Op::create(builder, alloc.getLoc(), type.clone(*sizes)));
  }

  bool sharesReads;
  OpBuilder builder;
  FactCache facts;
  Bounds bounds;
  Computed computed;
  /// What stands for a value from here on.
  Equals equals;
  DenseMap<Value, bool> knownOnHost;
  SmallVector<Operation *> replaced;
};

} // namespace

void simplify(Operation *root, bool sharesReads) {
  Simplifier(root, sharesReads).visitRegions(root);
  eraseDeadOps(root);
}

} // namespace lanewise
