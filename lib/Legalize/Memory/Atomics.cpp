// Atomics: one instruction where Vulkan has it, else a compare-exchange loop on
// the word that holds the element.

#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Dialect/Dialect.h"
#include "Legalize/Memory/WordRewriter.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace lanewise {

/// What an atomic op stores when it finds `old`.
static Value updated(ImplicitLocOpBuilder &builder, Operation *op, Value old) {
  if (auto simple = dyn_cast<memref::AtomicRMWOp>(op)) {
    if (simple.getKind() == arith::AtomicRMWKind::assign)
      return simple.getValue();
    return arith::getReductionOp(simple.getKind(), builder, op->getLoc(), old,
                                 simple.getValue());
  }
  Block &body = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(body.getArgument(0), old);
  for (Operation &inner : body.without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
}

template <typename Op>
static void expandIfPrivate(Op op) {
  Value root = rootOf(op.getMemref());
  if (!root.getDefiningOp() || inWorkgroupMemory(root))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  Value old = memref::LoadOp::create(builder, op.getMemref(), op.getIndices());
  memref::StoreOp::create(builder, updated(builder, op, old), op.getMemref(),
                          op.getIndices());
  op.getResult().replaceAllUsesWith(old);
  op.erase();
}

void expandPrivateAtomics(Block &body) {
  body.walk([](Operation *op) {
    if (auto simple = dyn_cast<memref::AtomicRMWOp>(op))
      expandIfPrivate(simple);
    else if (auto generic = dyn_cast<memref::GenericAtomicRMWOp>(op))
      expandIfPrivate(generic);
  });
}

FailureOr<Value> WordRewriter::rewriteAtomic(const MemoryAccess &access) {
  Type type = access.value.getType();
  int64_t bytes = std::max(storageBytes(type), wordSize);
  if (bytes > wordSize && !target.has(Feature::Int64Atomics))
    return access.op->emitError()
           << "an atomic on " << type << " needs 64-bit atomics "
           << "(shaderBufferInt64Atomics), which target '" << target.name
           << "' lacks; use a 32-bit type";
  if (bytes > wordSize &&
      (arrayWordBytes(access.root) == wordSize ||
       access.base->alignment < bytes || access.offset % bytes))
    return access.op->emitError()
           << "an atomic on " << type << " needs an aligned element, and in "
           << "workgroup memory an allocation that holds no narrower type; "
              "give it an allocation of its own";

  Type word = builder.getIntegerType(8 * bytes);
  auto simple = dyn_cast<memref::AtomicRMWOp>(access.op);
  if (!simple || type != word || simple.getKind() == arith::AtomicRMWKind::muli)
    return exchangeInLoop(access, word);
  return Value(AtomicWordOp::create(
      builder, word, access.root,
      addresses.inUnits(*access.base, access.offset, bytes), word,
      simple.getKind(), simple.getValue()));
}

Value WordRewriter::exchangeInLoop(const MemoryAccess &access, Type word) {
  Type type = access.value.getType();
  int64_t bytes = storageBytes(type);
  auto [address, part] =
      addresses.split(*access.base, access.offset, wordBytes(word), bytes);
  Value shift = bytes < wordSize ? bitOffset(part, bytes) : Value();
  auto elementOf = [&](Value whole) {
    return fields.fromStored(
        shift ? arith::ShRUIOp::create(builder, whole, shift) : whole, type);
  };
  auto withElement = [&](Value whole, Value element) -> Value {
    Value bits = fields.toStored(element);
    if (!shift)
      return bits;
    Value change = arith::XOrIOp::create(
        builder, bits,
        fields.resize(arith::ShRUIOp::create(builder, whole, shift),
                      8 * bytes));
    return arith::XOrIOp::create(
        builder, whole,
        arith::ShLIOp::create(builder, fields.resize(change, 32), shift));
  };

  Value guess =
      LoadWordOp::create(builder, word, access.root, address, word, Value());
  auto loop = scf::WhileOp::create(builder, word, guess);
  Location loc = builder.getLoc();
  Value expected =
      builder.createBlock(&loop.getBefore(), {}, word, loc)->getArgument(0);
  Value desired =
      withElement(expected, updated(builder, access.op, elementOf(expected)));
  Value found = CompareExchangeOp::create(builder, word, access.root, address,
                                          word, expected, desired);
  scf::ConditionOp::create(
      builder,
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, found, expected),
      found);
  Block *again = builder.createBlock(&loop.getAfter(), {}, word, loc);
  scf::YieldOp::create(builder, again->getArguments());
  builder.setInsertionPointAfter(loop);
  return elementOf(loop.getResult(0));
}

} // namespace lanewise
