// Allocations, accesses and copies of memrefs. Memory is freed at its last use.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

/// What `#gpu.address_space<workgroup>` is as a number.
constexpr int64_t workgroupSpace = 3;

int64_t spaceOf(Value memref) {
  Attribute space = cast<BaseMemRefType>(memref.getType()).getMemorySpace();
  if (auto number = dyn_cast_if_present<IntegerAttr>(space))
    return number.getInt();
  return gpu::GPUDialect::isWorkgroupMemoryAddressSpace(space) ? workgroupSpace
                                                               : 0;
}

/// One element's place, with its slots looked up once.
class Place {
public:
  Place(Translator &t, Value array, ValueRange indices)
      : array(t.slotOf(array)), indices(t.slotsOf(indices)) {}

  const View &view(Frame &frame) const { return frame.view(array); }
  int64_t address(Frame &frame) const {
    Sizes at;
    for (Slot index : indices)
      at.push_back(frame.integer(index));
    return frame.locate(view(frame), at);
  }

private:
  Slot array;
  Slots indices;
};

/// Of a memref or a tensor.
void translateLoad(Translator &t, Operation *op) {
  Place place(t, op->getOperand(0), op->getOperands().drop_front());
  t.emit(op, [place, to = t.slotOf(op->getResult(0))](Frame &frame) {
    frame.load(place.view(frame), place.address(frame), to);
  });
}

void translate(Translator &t, memref::StoreOp op) {
  Place place(t, op.getMemref(), op.getIndices());
  t.emit(op, [place, from = t.slotOf(op.getValue())](Frame &frame) {
    frame.store(from, place.view(frame), place.address(frame));
  });
}

void translate(Translator &t, memref::AtomicRMWOp op) {
  Place place(t, op.getMemref(), op.getIndices());
  Formula combine;
  if (op.getKind() != arith::AtomicRMWKind::assign)
    combine = Formula::combining(op.getKind(), t.formatOf(op.getType()));
  t.emit(op, [=](Frame &frame) mutable {
    int64_t address = place.address(frame);
    Scalar old = place.view(frame).get(address),
           value = frame.scalar(op.getValue());
    place.view(frame).set(address,
                          combine.function ? combine(old, value) : value);
    frame.scalar(op.getResult()) = old;
  });
}

void translate(Translator &t, memref::GenericAtomicRMWOp op) {
  Place place(t, op.getMemref(), op.getIndices());
  t.emit(op, [=, body = t.translateBody(op.getAtomicBody()),
              old = t.slotOf(op.getResult())](Frame &frame) {
    int64_t address = place.address(frame);
    frame.load(place.view(frame), address, old);
    frame.load(place.view(frame), address, body.arguments.front());
    frame.run(body.code);
    frame.store(body.results.front(), place.view(frame), address);
  });
}

void run(Frame &frame, memref::CopyOp op) {
  copyChecked(frame, frame.view(op.getSource()), frame.view(op.getTarget()));
}

void run(Frame &frame, memref::ReallocOp op) {
  View old = frame.view(op.getSource());
  View resized = allocateMemRef(frame, op, op->getOperands().drop_front());
  int64_t kept = std::min(old.count(), resized.count());
  copyElements(old.slice({}, kept), resized.slice({}, kept));
  frame.set(op, std::move(resized));
}

void run(Frame &frame, memref::DmaStartOp op) {
  Dma dma{
      op.getSrcMemRef(), op.getDstMemRef(), frame.integers(op.getSrcIndices()),
      frame.integers(op.getDstIndices()), frame.integer(op.getNumElements())};
  if (op.isStrided()) {
    dma.stride = frame.integer(op.getStride());
    dma.chunk = frame.integer(op.getNumElementsPerStride());
  }
  transfer(frame, dma);
}

} // namespace

View allocateMemRef(Frame &frame, Value memref, ValueRange sizes) {
  auto allocate = [&] {
    return frame.allocate(
        memref.getType(),
        frame.integers(frame.shapeOf(memref.getType()), sizes));
  };
  if (!frame.workgroup || spaceOf(memref) != workgroupSpace)
    return allocate();
  View &shared = frame.workgroup->memory[memref];
  if (!shared.storage)
    shared = allocate();
  return shared;
}

void copyChecked(Frame &frame, const View &from, const View &to) {
  if (frame.checkSizes(from.sizes, to.sizes) &&
      frame.checkInsideStorage(from) && frame.checkInsideStorage(to))
    copyElements(from, to);
}

void transfer(Frame &frame, const Dma &dma) {
  if (dma.chunk <= 0)
    return frame.giveUp("moves chunks of " + Twine(dma.chunk) + " elements");
  auto locate = [&](Value memref, Coords start, Value other, int64_t i) {
    View array = frame.view(memref);
    if (spaceOf(memref) <= spaceOf(other))
      i = (i / dma.chunk * dma.stride) + (i % dma.chunk);
    for (auto [index, stride] : llvm::zip_equal(start, stridesOf(array.sizes)))
      i += index * stride;
    return frame.checkPosition(i, array.count())
               ? frame.locate(array, coordsOf(i, array.sizes))
               : -1;
  };
  View from = frame.view(dma.source), to = frame.view(dma.target);
  for (int64_t i = 0; i < dma.count && frame.goesOn(); ++i)
    copyElement(from, locate(dma.source, dma.from, dma.target, i), to,
                locate(dma.target, dma.to, dma.source, i));
}

void addMemRefOps(OpTable &table) {
  table.addSteps<memref::AllocOp, memref::AllocaOp, gpu::AllocOp>(
      [](Frame &frame, auto op) {
        frame.set(op.getMemref(),
                  allocateMemRef(frame, op.getMemref(), op.getDynamicSizes()));
      });
  table.addTranslated<memref::LoadOp, tensor::ExtractOp>(translateLoad);
  table.addTranslated<memref::StoreOp, memref::AtomicRMWOp,
                      memref::GenericAtomicRMWOp>(
      [](Translator &t, auto op) { translate(t, op); });
  table.addSteps<memref::CopyOp, memref::ReallocOp, memref::DmaStartOp>(
      [](Frame &frame, auto op) { run(frame, op); });
  table.addIgnored<memref::DeallocOp, memref::PrefetchOp, memref::DmaWaitOp>();
}

} // namespace lanewise::reference
