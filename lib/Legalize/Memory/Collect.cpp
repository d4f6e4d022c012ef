// Reads every kind of access, through views and masks, into a `MemoryAccess`.

#include "Analysis/CleanUp.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/Access.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace lanewise {
namespace {

/// The operands of an op that accesses memory.
struct Operands {
  MemoryAccess::Kind kind;
  Value memref;
  ValueRange indices;
  Value value, mask, fill, stride;
};

std::optional<Operands> operandsOf(Operation *op) {
  using enum MemoryAccess::Kind;
  return TypeSwitch<Operation *, std::optional<Operands>>(op)
      .Case<memref::LoadOp, vector::LoadOp>([](auto op) {
        return Operands{Load, op->getOperand(0), op.getIndices(), op};
      })
      .Case<memref::StoreOp, vector::StoreOp>([](auto op) {
        return Operands{Store, op->getOperand(1), op.getIndices(),
                        op->getOperand(0)};
      })
      .Case([](vector::MaskedLoadOp op) {
        return Operands{Load, op.getBase(), op.getIndices(),
                        op,   op.getMask(), op.getPassThru()};
      })
      .Case([](vector::MaskedStoreOp op) {
        return Operands{Store, op.getBase(), op.getIndices(),
                        op.getValueToStore(), op.getMask()};
      })
      .Case<memref::AtomicRMWOp, memref::GenericAtomicRMWOp>([](auto op) {
        return Operands{Atomic, op.getMemref(), op.getIndices(), op};
      })
      .Case([](ReadMatrixOp op) {
        return Operands{Matrix, op.getMemory(), op.getIndices(), op, {},
                        {},     op.getStride()};
      })
      .Case([](WriteMatrixOp op) {
        return Operands{
            Matrix, op.getMemory(), op.getIndices(), op.getValue(), {},
            {},     op.getStride()};
      })
      .Case<PackOp, UnpackOp>(
          [](auto op) { return Operands{Packing, {}, {}, op}; })
      .Default([](Operation *) { return std::nullopt; });
}

/// A shuffle counts as pure, yet depends on which lanes run it.
bool canRunAlways(Operation &op) {
  return op.getNumRegions() == 0 && isPure(&op) && !isa<gpu::ShuffleOp>(op) &&
         !isa<LanewiseDialect>(op.getDialect());
}

/// The one plain load or store that an `scf.if` exists to guard, if any.
Operation *guardedAccess(scf::IfOp guard) {
  // Whatever else the branch holds will run unconditionally.
  constexpr unsigned maxOps = 16;
  Block *then = guard.thenBlock(), *otherwise = guard.elseBlock();
  if (!llvm::hasNItemsOrLess(*then, maxOps) ||
      (otherwise && !llvm::hasSingleElement(*otherwise)))
    return nullptr;
  Operation *last = then->getTerminator()->getPrevNode();
  if (!isa_and_nonnull<memref::LoadOp, memref::StoreOp, vector::LoadOp,
                       vector::StoreOp>(last) ||
      !llvm::equal(last->getResults(), guard.thenYield().getResults()) ||
      !std::all_of(then->begin(), last->getIterator(), canRunAlways))
    return nullptr;
  return last;
}

class Collector {
public:
  Collector(Block &body, FactCache &facts, Accesses &accesses)
      : builder(&body, body.begin()),
        index(builder, body.getParentOp()->getLoc(), facts),
        accesses(accesses) {}

  LogicalResult visit(Block &block);

private:
  std::optional<Operands> unguard(scf::IfOp guard);
  LogicalResult add(Operation *op, const Operands &operands);
  LogicalResult locate(MemoryAccess &access, const Operands &operands);
  const Base *intern(const Index &bytes, int64_t leastAlignment);
  Predicate predicateOf(Value mask, int64_t element);

  OpBuilder builder;
  IndexBuilder index;
  Accesses &accesses;
  size_t stretch = 0;
  DenseMap<std::pair<Block *, Value>, View> views;
  /// Values in the order first seen, so that terms sort alike in every run.
  DenseMap<Value, int64_t> numbers;
  std::map<SmallVector<int64_t>, const Base *> bases;
};

} // namespace

LogicalResult Collector::visit(Block &block) {
  ++stretch;
  for (Operation &op : block) {
    auto guard = dyn_cast<scf::IfOp>(op);
    if (auto operands = guard ? unguard(guard) : operandsOf(&op)) {
      if (failed(add(&op, *operands)))
        return failure();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        if (failed(visit(inner)))
          return failure();
    if (op.getNumRegions() || !isMemoryEffectFree(&op))
      ++stretch;
  }
  return success();
}

std::optional<Operands> Collector::unguard(scf::IfOp guard) {
  Operation *inner = guardedAccess(guard);
  std::optional<Operands> operands = inner ? operandsOf(inner) : std::nullopt;
  if (!operands)
    return std::nullopt;
  while (&guard.thenBlock()->front() != inner)
    guard.thenBlock()->front().moveBefore(guard);
  operands->mask = guard.getCondition();
  if (operands->kind == MemoryAccess::Kind::Load) {
    operands->value = guard.getResult(0);
    operands->fill = guard.elseYield().getOperand(0);
  }
  return operands;
}

LogicalResult Collector::add(Operation *op, const Operands &operands) {
  builder.setInsertionPoint(op);
  index.loc = op->getLoc();
  MemoryAccess &access = accesses.all.emplace_back(MemoryAccess{
      .kind = operands.kind,
      .op = op,
      .value = operands.value,
      .mask = operands.mask,
      .fill = operands.fill,
      .number = accesses.all.size(),
  });
  if (access.kind == MemoryAccess::Kind::Packing)
    return success();
  if (failed(locate(access, operands)))
    return failure();
  if (access.kind == MemoryAccess::Kind::Atomic ||
      access.kind == MemoryAccess::Kind::Matrix) {
    ++stretch;
    return success();
  }

  access.stretch = stretch;
  auto vector = dyn_cast<VectorType>(access.value.getType());
  int64_t bytes = storageBytes(getElementTypeOrSelf(access.value));
  access.pieceBytes = std::min(bytes, wordSize);
  for (int64_t i = 0; i < (vector ? vector.getNumElements() : 1); ++i) {
    Predicate predicate = predicateOf(access.mask, i);
    for (int64_t part = 0; part < bytes; part += wordSize)
      access.pieces.push_back(
          {&access, access.offset + i * bytes + part, predicate});
  }
  return success();
}

LogicalResult Collector::locate(MemoryAccess &access,
                                const Operands &operands) {
  Type element = getElementTypeOrSelf(operands.memref);
  access.root = rootOf(operands.memref);
  Operation *origin = access.root.getDefiningOp();
  if (origin
          ? !isa<memref::AllocOp, memref::AllocaOp>(origin)
          : !isa<gpu::GPUFuncOp>(access.root.getParentBlock()->getParentOp()))
    return access.op->emitError(
        "which buffer this accesses is known only at run time; access each "
        "buffer in a branch of its own");
  if (!element.isIntOrIndexOrFloat() || storageBytes(element) > 8)
    return access.op->emitError()
           << "a buffer cannot hold " << element << "; use a scalar type";

  auto [entry, isNew] =
      views.try_emplace({builder.getInsertionBlock(), operands.memref});
  if (isNew)
    entry->second = resolveView(index, operands.memref);
  const View &view = entry->second;

  // MLIR aligns every element, also where a view's shift does not show it.
  int64_t bytes = storageBytes(element), natural = std::min(bytes, wordSize);
  Index shift = view.byteShift;
  if (index.facts(shift).multiple < natural) {
    if (shift.isConstant())
      return access.op->emitError()
             << "a view of " << element << " starts at byte "
             << shift.constant() << "; shift it by a multiple of " << natural;
    shift = Index(index.emit(shift));
  }
  Index address =
      shift + view.position(index, index.of(operands.indices)) * bytes;
  access.base = intern(address, natural);
  access.offset = address.constant();
  if (operands.stride) {
    Index stride = index.of(OpFoldResult(operands.stride)) * bytes;
    access.strideBase = intern(stride, natural);
    access.strideOffset = stride.constant();
  }
  return success();
}

/// Out of the loops that do not change it. Sums of such terms follow it there.
void hoistTerm(Value term) {
  auto isArithmetic = [](Operation *op) {
    return isa<arith::ArithDialect>(op->getDialect()) &&
           op->getResultTypes()[0].isIntOrIndex();
  };
  while (auto loop = term.getParentRegion()->getParentOfType<scf::ForOp>())
    if (!hoistBefore(term, loop, isArithmetic))
      return;
}

const Base *Collector::intern(const Index &bytes, int64_t leastAlignment) {
  Base base = {llvm::to_vector(bytes.terms())};
  for (const Index::Term &term : base.terms) {
    hoistTerm(term.value);
    numbers.try_emplace(term.value, numbers.size());
  }
  llvm::sort(base.terms, [&](const Index::Term &a, const Index::Term &b) {
    return std::pair(nestingDepth(a.value), numbers[a.value]) <
           std::pair(nestingDepth(b.value), numbers[b.value]);
  });
  base.alignment = std::clamp(index.facts(bytes.variable()).multiple,
                              leastAlignment, widestAccess);

  SmallVector<int64_t> key = {base.alignment};
  for (const Index::Term &term : base.terms)
    key.append({numbers[term.value], term.factor});
  const Base *&known = bases[key];
  if (!known)
    known = &accesses.bases.emplace_back(std::move(base));
  return known;
}

Predicate Collector::predicateOf(Value mask, int64_t element) {
  if (!mask)
    return true;
  if (!isa<VectorType>(mask.getType()))
    return Predicate(mask);
  if (auto broadcast = mask.getDefiningOp<vector::BroadcastOp>())
    return predicateOf(broadcast.getSource(), 0);
  if (auto list = mask.getDefiningOp<vector::FromElementsOp>())
    return Predicate(list.getElements()[element]);
  if (DenseIntElementsAttr bits; matchPattern(mask, m_Constant(&bits)))
    return bits.getValues<bool>()[element];
  return Predicate(
      vector::ExtractOp::create(builder, index.loc, mask, element).getResult());
}

LogicalResult collectAccesses(Block &body, FactCache &facts,
                              Accesses &accesses) {
  return Collector(body, facts, accesses).visit(body);
}

} // namespace lanewise
