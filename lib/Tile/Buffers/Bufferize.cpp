#include "Analysis/CleanUp.h"
#include "Analysis/TensorViews.h"
#include "Analysis/View.h"
#include "Tile/Buffers/Bufferizer.h"
#include "Tile/Buffers/Buffers.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr Time forever = INT64_MAX - 1;

MemRefType contiguous(Type type) {
  auto shaped = cast<ShapedType>(type);
  return MemRefType::get(shaped.getShape(), shaped.getElementType());
}

bool touchesTensors(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

} // namespace

Bufferizer::Bufferizer(func::FuncOp entry)
    : entry(entry), builder(entry.getLoc(), entry), lifetimes(entry),
      symbols(entry->getParentOp()) {}

void Bufferizer::bind(Value tensor, const Place &place) {
  places[tensor] = place;
  lifetimes.addReads(tensor, *place.storage);
}

Bufferizer::Place Bufferizer::own(Value memref) {
  Operation *here = &*builder.getInsertionPoint();
  return {memref, &storages.emplace_back(Storage{Lifetimes::loopAround(here)})};
}

void Bufferizer::copy(Value from, Value to) {
  memref::CopyOp::create(builder, from, to);
}

bool Bufferizer::isSliceOf(Value view, Value memref, Operation *slice) {
  if (auto merged = view.getDefiningOp<memref::CollapseShapeOp>())
    view = merged.getSrc();
  auto part = view.getDefiningOp<memref::SubViewOp>();
  return part && part.getSource() == memref && isSameSlice(part, slice);
}

bool Bufferizer::mayWrite(OpOperand &operand, OpOperand *exempt) {
  Operation *op = operand.getOwner();
  Place place = places.at(operand.get());
  auto harmless = [&](OpOperand *read) {
    if (read == &operand || read == exempt)
      return true;
    // What is about to be replaced need not be kept.
    auto insert = dyn_cast<tensor::InsertSliceOp>(read->getOwner());
    if (!insert || insert == op || read != &insert.getDestMutable())
      return false;
    for (Value view = place.memref; view; view = viewSource(view))
      if (isSliceOf(view, places.at(read->get()).memref, insert))
        return true;
    return false;
  };
  return place.storage->isWritable &&
         place.storage->loop == Lifetimes::loopAround(op) &&
         !lifetimes.isReadFrom(op, *place.storage, harmless);
}

Bufferizer::Place Bufferizer::forWriting(OpOperand &operand,
                                         OpOperand *exempt) {
  Place place = places.at(operand.get());
  bool needsContents = Lifetimes::isRead(operand) && !place.isUndefined;
  // Fusion works best on buffers that are written once.
  if ((needsContents || place.storage->isHome) && mayWrite(operand, exempt))
    return {place.memref, place.storage};
  return own(needsContents ? copyOf(builder, place.memref)
                           : allocateLike(builder, place.memref));
}

void Bufferizer::recallLoans(Operation *op, BufferId buffer) {
  for (Loan &loan : std::exchange(loans[buffer], {})) {
    // A loan that only another arm of a branch reads stays open for that.
    if (!lifetimes.isReadFrom(op, *loan.storage,
                              [](OpOperand *) { return false; })) {
      if (loan.storage->reads.upper_bound(lifetimes.start(op)) !=
          loan.storage->reads.end())
        loans[buffer].push_back(loan);
      continue;
    }
    OpBuilder atStart(loan.handle);
    loan.handle.getSourceMutable().assign(
        copyOf(atStart, loan.handle.getSource()));
  }
}

void Bufferizer::visit(bufferization::ToTensorOp op) {
  Value memref = op.getBuffer();
  BufferId buffer = lifetimes.borrowedBy(op);
  const Lifetimes::Uses &uses = lifetimes.usesOf(buffer);
  Time now = lifetimes.start(op);
  bool changes = uses.writes.upper_bound(now) != uses.writes.end();
  // A buffer that nothing has filled has no contents to keep. torch-mlir names
  // one first, and fills it afterwards.
  auto alloc = rootOf(memref).getDefiningOp<memref::AllocOp>();
  bool isUnfilled = buffer && buffer == bufferOf(memref) && alloc && changes &&
                    uses.writes.begin()->first > now &&
                    Lifetimes::loopAround(alloc) == Lifetimes::loopAround(op);
  if (!changes || isUnfilled) {
    Place place = own(memref);
    place.storage->isWritable = place.storage->isHome = op.getWritable();
    return bind(op, place);
  }
  if (memref.getType() != contiguous(memref.getType()))
    return bind(op, own(copyOf(builder, memref)));

  // If the next thing to happen to the buffer is that a tensor replaces all of
  // it, ops can work in it until then.
  auto store = dyn_cast<bufferization::MaterializeInDestinationOp>(
      uses.all.upper_bound(now)->second);
  auto isWhole = [](Value each) { return !viewSource(withoutCasts(each)); };
  bool isReplaced = buffer && store && store->getBlock() == op->getBlock() &&
                    isWhole(memref) && isWhole(store.getDest());
  if (isReplaced)
    recallLoans(op, buffer);
  auto handle = memref::CastOp::create(builder, memref.getType(), memref);
  Place place = own(handle);
  place.storage->isWritable = place.storage->isHome = isReplaced;
  handles.push_back(handle);
  loans[buffer].push_back({handle, place.storage});
  bind(op, place);
}

void Bufferizer::visit(bufferization::MaterializeInDestinationOp op) {
  Place source = places.at(op.getSource());
  BufferId buffer = lifetimes.writtenBy(op).front();
  Value from = withoutCasts(source.memref), to = withoutCasts(op.getDest());
  bool isThere = from == to || (!viewSource(from) && !viewSource(to) &&
                                bufferOf(from) == bufferOf(to));
  for (Loan &loan : loans[buffer])
    loan.storage->isWritable = false;
  if (!isThere)
    recallLoans(op, buffer);
  // Even if it is there, a later write may yet move it to a copy.
  if (!source.isUndefined)
    copy(source.memref, op.getDest());
}

void Bufferizer::visit(bufferization::ToBufferOp op) {
  Value buffer = op.getBuffer();
  auto type = cast<MemRefType>(buffer.getType());
  Place place = places.at(op.getTensor());
  if (!op.getReadOnly() &&
      !lifetimes.usesOf(lifetimes.nameOf(buffer)).writes.empty())
    place = forWriting(op.getTensorMutable());
  if (!hasLayout(cast<MemRefType>(place.memref.getType()), type)) {
    Value laidOut = allocateAs(builder, type, place.memref);
    copy(place.memref, laidOut);
    place = own(laidOut);
  }
  place.storage->reads.emplace(forever, nullptr);
  buffer.replaceAllUsesWith(
      place.memref.getType() == type
          ? place.memref
          : memref::CastOp::create(builder, type, place.memref));
}

void Bufferizer::visit(arith::ConstantOp op) {
  MemRefType type = contiguous(op.getType());
  memref::GlobalOp &global = constants[op.getValue()];
  if (!global) {
    OpBuilder unplaced(op.getContext());
    global = memref::GlobalOp::create(
        unplaced, op.getLoc(), "constant" + std::to_string(constants.size()),
        builder.getStringAttr("private"), type, op.getValue(),
        /*constant=*/true, /*alignment=*/nullptr);
    symbols.insert(global, entry->getIterator());
  }
  Place place =
      own(memref::GetGlobalOp::create(builder, type, global.getName()));
  place.storage->isWritable = false;
  bind(op, place);
}

void Bufferizer::visit(tensor::FromElementsOp op) {
  Value memref = memref::AllocOp::create(builder, contiguous(op.getType()));
  SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  FactCache facts;
  IndexBuilder index(builder, op.getLoc(), facts);
  for (auto [position, element] : llvm::enumerate(op.getElements()))
    memref::StoreOp::create(
        builder, element, memref,
        index.emitAll(asIndices(delinearize(position, strides))));
  bind(op, own(memref));
}

void Bufferizer::visit(tensor::InsertSliceOp op) {
  Place source = places.at(op.getSource()), whole = places.at(op.getDest());
  if (source.isUndefined || isSliceOf(source.memref, whole.memref, op))
    return bind(op, {whole.memref, whole.storage,
                     whole.isUndefined && source.isUndefined});
  // Moving a part aside costs less than copying the whole.
  if (rootOf(source.memref) == rootOf(whole.memref))
    source.memref = copyOf(builder, source.memref);
  whole = forWriting(op.getDestMutable(), &op.getSourceMutable());
  copy(source.memref,
       sliceOfBuffer(builder, op, op.getSourceType().getShape(), whole.memref));
  bind(op, whole);
}

void Bufferizer::visitView(Operation *op) {
  Place place = places.at(op->getOperand(0));
  if (Value view = viewOfBuffer(builder, op, place.memref)) {
    place.memref = view;
  } else {
    Value together = copyOf(builder, place.memref);
    place = own(viewOfBuffer(builder, op, together));
  }
  bind(op->getResult(0), place);
}

void Bufferizer::visit(linalg::LinalgOp op) {
  SmallVector<Value> operands;
  SmallVector<Place> results;
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<TensorType>(operand.get().getType())) {
      operands.push_back(operand.get());
    } else if (!op.isDpsInit(&operand)) {
      operands.push_back(places.at(operand.get()).memref);
    } else {
      Place place = forWriting(operand);
      // Two outputs that are only written may have been one tensor.
      if (llvm::any_of(results, [&](const Place &other) {
            return other.storage == place.storage;
          }))
        place = own(copyOf(builder, place.memref));
      operands.push_back(results.emplace_back(place).memref);
    }
  }
  visit(*op.getBlock());
  builder.setInsertionPoint(op);
  OperationState state(op.getLoc(), op->getName(), operands, {},
                       op->getAttrs());
  state.addRegion()->takeBody(op->getRegion(0));
  builder.create(state);
  for (auto [result, place] : llvm::zip_equal(op->getResults(), results))
    bind(result, place);
}

/// The vector ops take a memref as they take a tensor, but give no result.
void Bufferizer::visitAccess(Operation *op) {
  OpOperand &base = *llvm::find_if(op->getOpOperands(), [](OpOperand &operand) {
    return isa<TensorType>(operand.get().getType());
  });
  bool writes = isa<TensorType>(op->getResultTypes()[0]);
  Place place = writes ? forWriting(base) : places.at(base.get());
  SmallVector<Value> operands = op->getOperands();
  operands[base.getOperandNumber()] = place.memref;
  Operation *access = builder.create(OperationState(
      op->getLoc(), op->getName(), operands,
      writes ? TypeRange() : TypeRange(op->getResultTypes()), op->getAttrs()));
  if (writes)
    bind(op->getResult(0), place);
  else
    op->replaceAllUsesWith(access);
}

void Bufferizer::visit(Operation *op) {
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  if (!isa<bufferization::MaterializeInDestinationOp>(op))
    for (BufferId buffer : lifetimes.writtenBy(op))
      recallLoans(op, buffer);
  if (op->hasTrait<OpTrait::IsTerminator>() || isPhiMarker(op))
    return;
  if (!touchesTensors(op) && !isa<scf::WhileOp>(op)) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
    return;
  }

  auto memrefOf = [&](Value tensor) { return places.at(tensor).memref; };
  if (!isa<scf::SCFDialect>(op->getDialect()))
    replaced.push_back(op);
  TypeSwitch<Operation *>(op)
      .Case<linalg::LinalgOp, arith::ConstantOp, tensor::FromElementsOp,
            tensor::InsertSliceOp, bufferization::ToTensorOp,
            bufferization::ToBufferOp,
            bufferization::MaterializeInDestinationOp, scf::IfOp, scf::ForOp,
            scf::WhileOp, scf::ForallOp>([&](auto typed) { visit(typed); })
      .Case<tensor::ExtractSliceOp, tensor::CastOp, tensor::ExpandShapeOp,
            tensor::CollapseShapeOp>([&](auto) { visitView(op); })
      .Case<vector::TransferReadOp, vector::TransferWriteOp, vector::GatherOp,
            vector::ScatterOp>([&](auto) { visitAccess(op); })
      .Case([&](tensor::EmptyOp empty) {
        Place place = own(memref::AllocOp::create(
            builder, contiguous(empty.getType()), empty.getDynamicSizes()));
        place.isUndefined = true;
        bind(empty, place);
      })
      .Case([&](tensor::DimOp query) {
        query.replaceAllUsesWith(Value(memref::DimOp::create(
            builder, memrefOf(query.getSource()), query.getIndex())));
      })
      .Case([&](tensor::ExtractOp read) {
        read.replaceAllUsesWith(Value(memref::LoadOp::create(
            builder, memrefOf(read.getTensor()), read.getIndices())));
      })
      .Case([&](tensor::InsertOp write) {
        Place place = forWriting(write.getDestMutable());
        memref::StoreOp::create(builder, write.getScalar(), place.memref,
                                write.getIndices());
        bind(write, place);
      })
      .Default([](Operation *) {
        llvm::reportFatalInternalError("an op on tensors was not imported");
      });
}

void Bufferizer::visit(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    visit(op);
}

void Bufferizer::run() {
  visit(entry.front());
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : carriers)
    finish(op);
  for (Operation *op : replaced)
    op->erase();
  for (memref::CastOp handle : handles) {
    handle.replaceAllUsesWith(handle.getSource());
    handle.erase();
  }
  eraseDeadOps(entry);
}

void bufferize(func::FuncOp entry) { Bufferizer(entry).run(); }

} // namespace lanewise
