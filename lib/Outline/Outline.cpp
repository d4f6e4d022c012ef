#include "Outline/Outline.h"

#include "Analysis/LaunchedKernel.h"
#include "Analysis/Phis.h"
#include "Analysis/ShapeQueries.h"
#include "Analysis/View.h"
#include "Dialect/Quotes.h"
#include "Outline/Partition.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace lanewise {
namespace {

/// What a dispatch needs from outside its own ops.
struct Needs {
  /// Its ops and the ones to copy, in an order that defines before use.
  SmallVector<Operation *> ops;
  /// Results of other dispatches.
  llvm::SetVector<Value> foreign;
  llvm::SetVector<Value> fromHost;
};

Needs needsOf(const Dispatch &dispatch, const Partition &partition) {
  Needs needs;
  DenseSet<Operation *> seen(dispatch.ops.begin(), dispatch.ops.end());
  // The flag says that an op's operands have been dealt with.
  SmallVector<std::pair<Operation *, bool>> stack;
  for (Operation *op : llvm::reverse(dispatch.ops))
    stack.emplace_back(op, false);
  DenseSet<Operation *> entered;
  while (!stack.empty()) {
    auto [op, ready] = stack.pop_back_val();
    if (ready)
      needs.ops.push_back(op);
    if (ready || !entered.insert(op).second)
      continue;
    stack.emplace_back(op, true);
    llvm::SetVector<Value> used(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), used);
    for (Value value : llvm::reverse(used)) {
      Operation *source = value.getDefiningOp();
      if (partition.isOnHost(value) &&
          !isa_and_nonnull<arith::ConstantOp>(source))
        needs.fromHost.insert(value);
      else if (isRecomputable(source))
        stack.emplace_back(source, false);
      else if (!seen.contains(source))
        needs.foreign.insert(value);
    }
  }
  return needs;
}

/// Builds one kernel and its launch. Scalars cross as 32-bit words.
class KernelBuilder {
public:
  KernelBuilder(gpu::GPUFuncOp kernel, Operation *last)
      : kernel(kernel), loc(kernel.getLoc()), host(last),
        device(OpBuilder::atBlockBegin(&kernel.front())) {}

  Value pass(Value value) {
    if (!mapping.contains(value))
      mapping.map(value, isa<MemRefType>(value.getType()) ? passBuffer(value)
                                                          : passScalar(value));
    return mapping.lookup(value);
  }

  void launch(const Dispatch &dispatch) {
    gpu::ReturnOp::create(device, loc);
    kernel.setFunctionType(
        host.getFunctionType(kernel.front().getArgumentTypes(), {}));
    auto size = [&](int64_t value) -> Value {
      return arith::ConstantIndexOp::create(host, loc, value);
    };
    auto threads = dispatch.threads.value_or(std::array{1, 1, 1});
    kernel.setKnownBlockSize(ArrayRef<int32_t>(threads));
    Value one = size(1);
    gpu::LaunchFuncOp::create(
        host, loc, kernel,
        {dispatch.groupsX ? dispatch.groupsX : one,
         dispatch.groupsY ? dispatch.groupsY : one, one},
        {size(threads[0]), size(threads[1]), size(threads[2])}, nullptr,
        operands);
  }

  gpu::GPUFuncOp kernel;
  Location loc;
  OpBuilder host, device;
  IRMapping mapping;

private:
  Value argument(Value operand) {
    operands.push_back(operand);
    return kernel.front().addArgument(operand.getType(), loc);
  }

  /// Between integer types, keeping the sign.
  Value resize(OpBuilder &builder, Value value, Type type) {
    if (value.getType() == type)
      return value;
    if (type.isIndex() || value.getType().isIndex())
      return arith::IndexCastOp::create(builder, loc, type, value);
    if (type.getIntOrFloatBitWidth() < value.getType().getIntOrFloatBitWidth())
      return arith::TruncIOp::create(builder, loc, type, value);
    return arith::ExtSIOp::create(builder, loc, type, value);
  }

  Value passInteger(Value value, const Facts &known) {
    Type word = host.getI32Type(), wide = host.getI64Type();
    Value joined = argument(resize(host, value, word));
    if (!known.fitsInt32()) {
      auto half = [&](OpBuilder &builder) {
        return arith::ConstantIntOp::create(builder, loc, 32, 64);
      };
      Value whole = resize(host, value, wide);
      Value high = argument(resize(
          host, arith::ShRSIOp::create(host, loc, whole, half(host)), word));
      high = resize(device, high, wide);
      high = arith::ShLIOp::create(device, loc, high, half(device));
      joined = arith::OrIOp::create(
          device, loc, high, arith::ExtUIOp::create(device, loc, wide, joined));
    }
    // Facts are kept on an op, so even a word takes a cast.
    Value result =
        resize(device, joined,
               value.getType() == word ? host.getIndexType() : value.getType());
    if (Operation *op = result.getDefiningOp())
      assumeFacts(op, known);
    return resize(device, result, value.getType());
  }

  Value passScalar(Value value) {
    Type type = value.getType();
    if (type.isIntOrIndex()) {
      Facts known = facts.of(value);
      if (known.min == known.max)
        return arith::ConstantOp::create(
            device, loc, device.getIntegerAttr(type, known.min));
      return passInteger(value, known);
    }
    Value bits = arith::BitcastOp::create(
        host, loc, host.getIntegerType(type.getIntOrFloatBitWidth()), value);
    return arith::BitcastOp::create(device, loc, type, passScalar(bits));
  }

  Value passBuffer(Value root) {
    auto type = cast<MemRefType>(root.getType());

    Value buffer = argument(root);
    if (type.hasStaticShape())
      return buffer;
    IndexBuilder onHost(host, loc, facts), index(device, loc, facts);
    Indices sizes;
    for (const Index &size : resolveView(onHost, root).sizes) {
      Value bounded = onHost.emit(onHost.max(onHost.min(size, INT32_MAX), 0));
      sizes.push_back(index.of(OpFoldResult(pass(sharedSize(bounded)))));
    }
    return viewAs(index, type, buffer,
                  {.sizes = sizes, .strides = rowMajorStrides(index, sizes)});
  }

  /// The same size under one name lets bounds checks cancel.
  Value sharedSize(Value size) const {
    auto query = size.getDefiningOp<memref::DimOp>();
    if (!query)
      return size;
    for (Operation *user : query.getSource().getUsers())
      if (auto other = dyn_cast<memref::DimOp>(user);
          other && other.getConstantIndex() == query.getConstantIndex() &&
          mapping.contains(other.getResult()))
        return other;
    return size;
  }

  FactCache facts;
  SmallVector<Value> operands;
};

/// A small buffer that only one single-workgroup dispatch uses can be its own.
bool isLocalTo(Value buffer, const Dispatch &dispatch,
               const DenseMap<Value, unsigned> &users) {
  auto alloc = buffer.getDefiningOp<memref::AllocOp>();
  return alloc && !dispatch.groupsX && users.lookup(buffer) == 1 &&
         alloc.getType().hasStaticShape() &&
         alloc->getBlock() == dispatch.ops.front()->getBlock();
}

/// Makes each global one buffer, which kernels get as an argument.
void nameGlobalsOnce(func::FuncOp entry) {
  llvm::MapVector<Attribute, SmallVector<memref::GetGlobalOp>> uses;
  entry.walk(
      [&](memref::GetGlobalOp op) { uses[op.getNameAttr()].push_back(op); });
  for (auto &[name, ops] : uses) {
    ops.front()->moveBefore(&entry.front(), entry.front().begin());
    for (memref::GetGlobalOp op : llvm::drop_begin(ops)) {
      op.replaceAllUsesWith(ops.front().getResult());
      op.erase();
    }
  }
}

void inlineGuard(Operation *op) {
  auto guard = dyn_cast<scf::IfOp>(op);
  if (!guard || !guard.getElseRegion().empty() ||
      !Predicate(guard.getCondition()).isTrue())
    return;
  guard.thenYield().erase();
  op->getBlock()->getOperations().splice(op->getIterator(),
                                         guard.thenBlock()->getOperations());
  op->erase();
}

} // namespace

LogicalResult runOutline(ModuleOp module, const Options &options) {
  func::FuncOp entry = entryOf(module);
  resolveShapeQueries(entry.front());
  nameGlobalsOnce(entry);
  Partition partition(entry, options.target);
  std::vector<Dispatch> &dispatches = partition.dispatches;
  std::vector<Needs> needs;
  DenseMap<Value, unsigned> users;
  llvm::MapVector<Value, Value> slots;
  OpBuilder builder(module.getContext());
  for (const Dispatch &dispatch : dispatches) {
    needs.push_back(needsOf(dispatch, partition));
    for (Value value : needs.back().fromHost)
      ++users[value];
    for (Value value : needs.back().foreign) {
      builder.setInsertionPoint(value.getDefiningOp());
      if (!slots.contains(value))
        slots[value] = memref::AllocOp::create(builder, value.getLoc(),
                                               slotType(value.getType()));
    }
  }
  entry.walk([&](Operation *op) {
    bool readsBack =
        isa<memref::LoadOp>(op) && partition.isOnHost(op->getResult(0));
    if (readsBack || op->hasTrait<OpTrait::IsTerminator>() ||
        isa<scf::ForOp, scf::WhileOp>(op))
      for (Value buffer : op->getOperands())
        ++users[rootOf(buffer)];
  });

  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  builder.getUnitAttr());
  builder.clearInsertionPoint();
  auto kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "kernels");
  SymbolTable(module).insert(kernels, entry->getIterator());
  builder.setInsertionPointToEnd(kernels.getBody());
  for (auto [number, dispatch, need] : llvm::enumerate(dispatches, needs)) {
    auto kernel = gpu::GPUFuncOp::create(
        builder, dispatch.ops.front()->getLoc(),
        ("kernel" + Twine(number)).str(), builder.getFunctionType({}, {}));
    kernel->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
    if (!dispatch.threads) {
      kernel->setAttr(tileProgramAttr, builder.getUnitAttr());
      dispatch.schedule
          .value_or(KernelSchedule::defaults(options.target, options.schedule))
          .record(kernel);
    }
    KernelBuilder outlined(kernel, dispatch.ops.back());
    // Scalars first, so that buffers find their sizes among them.
    for (Value value : need.fromHost)
      if (!isa<MemRefType>(value.getType()))
        outlined.pass(value);
    for (Value value : need.fromHost)
      if (isLocalTo(value, dispatch, users))
        outlined.device.clone(*value.getDefiningOp(), outlined.mapping);
      else
        outlined.pass(value);
    for (Value value : need.foreign)
      outlined.mapping.map(value, loadWhole(outlined.device, value.getType(),
                                            outlined.pass(slots[value])));
    for (Operation *op : need.ops) {
      Operation *copy = outlined.device.clone(*op, outlined.mapping);
      for (auto [result, value] :
           llvm::zip_equal(op->getResults(), copy->getResults()))
        if (Value slot = slots.lookup(result))
          storeWhole(outlined.device, value, outlined.pass(slot));
      inlineGuard(copy);
    }
    dropQuotes(kernel);
    outlined.launch(dispatch);
  }
  DenseSet<Operation *> moved;
  for (const Dispatch &dispatch : dispatches)
    moved.insert_range(dispatch.ops);
  entry.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (moved.contains(op) || (op != entry && isOpTriviallyDead(op)))
      op->erase();
  });
  mergeEqualKernels(module);
  return success();
}

} // namespace lanewise
