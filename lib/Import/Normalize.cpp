// Many ops are other spellings of a few. Rewriting them here keeps the later
// stages small.

#include "Analysis/Evaluate.h"
#include "Analysis/Simplify.h"
#include "Analysis/TensorViews.h"
#include "Analysis/View.h"
#include "Import/Checks.h"
#include "Import/Import.h"
#include "Import/TMTensor/TMTensor.h"
#include "Import/Types/Complex.h"
#include "Import/Types/Float8.h"
#include "Import/Types/PlainTypes.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Index/IR/IndexOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

template <typename To>
auto becomes(RewriterBase &rewriter) {
  return [&](Operation *op) {
    rewriter.replaceOpWithNewOp<To>(op, op->getResultTypes(),
                                    op->getOperands());
  };
}

void lowerIndexOp(RewriterBase &rewriter, Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<index::AddOp>(becomes<arith::AddIOp>(rewriter))
      .Case<index::SubOp>(becomes<arith::SubIOp>(rewriter))
      .Case<index::MulOp>(becomes<arith::MulIOp>(rewriter))
      .Case<index::DivSOp>(becomes<arith::DivSIOp>(rewriter))
      .Case<index::DivUOp>(becomes<arith::DivUIOp>(rewriter))
      .Case<index::CeilDivSOp>(becomes<arith::CeilDivSIOp>(rewriter))
      .Case<index::CeilDivUOp>(becomes<arith::CeilDivUIOp>(rewriter))
      .Case<index::FloorDivSOp>(becomes<arith::FloorDivSIOp>(rewriter))
      .Case<index::RemSOp>(becomes<arith::RemSIOp>(rewriter))
      .Case<index::RemUOp>(becomes<arith::RemUIOp>(rewriter))
      .Case<index::MaxSOp>(becomes<arith::MaxSIOp>(rewriter))
      .Case<index::MaxUOp>(becomes<arith::MaxUIOp>(rewriter))
      .Case<index::MinSOp>(becomes<arith::MinSIOp>(rewriter))
      .Case<index::MinUOp>(becomes<arith::MinUIOp>(rewriter))
      .Case<index::ShlOp>(becomes<arith::ShLIOp>(rewriter))
      .Case<index::ShrSOp>(becomes<arith::ShRSIOp>(rewriter))
      .Case<index::ShrUOp>(becomes<arith::ShRUIOp>(rewriter))
      .Case<index::AndOp>(becomes<arith::AndIOp>(rewriter))
      .Case<index::OrOp>(becomes<arith::OrIOp>(rewriter))
      .Case<index::XOrOp>(becomes<arith::XOrIOp>(rewriter))
      .Case<index::CastSOp>(becomes<arith::IndexCastOp>(rewriter))
      .Case<index::CastUOp>(becomes<arith::IndexCastUIOp>(rewriter))
      .Case([&](index::CmpOp cmp) {
        rewriter.replaceOpWithNewOp<arith::CmpIOp>(
            op, *arith::symbolizeCmpIPredicate(stringifyEnum(cmp.getPred())),
            cmp.getLhs(), cmp.getRhs());
      })
      .Case<index::ConstantOp, index::BoolConstantOp>([&](auto constant) {
        rewriter.replaceOpWithNewOp<arith::ConstantOp>(op,
                                                       constant.getValueAttr());
      })
      .Case([&](index::SizeOfOp) {
        rewriter.replaceOpWithNewOp<arith::ConstantIndexOp>(op, 64);
      });
}

void inlineBody(RewriterBase &rewriter, Operation *op) {
  if (!op->getRegion(0).hasOneBlock())
    return;
  Operation *yield = op->getRegion(0).front().getTerminator();
  rewriter.inlineBlockBefore(yield->getBlock(), op);
  rewriter.replaceOp(op, yield->getOperands());
  rewriter.eraseOp(yield);
}

/// The later stages know one kind of branch.
void lowerSwitch(RewriterBase &rewriter, Operation *op) {
  auto choice = dyn_cast<scf::IndexSwitchOp>(op);
  if (!choice)
    return;
  Location loc = op->getLoc();
  Region &rest = choice.getDefaultRegion();
  for (auto [number, arm] :
       llvm::zip_equal(choice.getCases(), choice.getCaseRegions())) {
    Region others;
    others.takeBody(rest);
    rewriter.createBlock(&rest);
    Value taken = arith::CmpIOp::create(
        rewriter, loc, arith::CmpIPredicate::eq, choice.getArg(),
        arith::ConstantIndexOp::create(rewriter, loc, number));
    auto branch = scf::IfOp::create(rewriter, loc, op->getResultTypes(), taken,
                                    /*addThenBlock=*/false,
                                    /*addElseBlock=*/false);
    branch.getThenRegion().takeBody(arm);
    branch.getElseRegion().takeBody(others);
    scf::YieldOp::create(rewriter, loc, branch.getResults());
  }
  inlineBody(rewriter, op);
}

/// A transfer that has finished when it starts leaves nothing to wait for.
void lowerDma(RewriterBase &rewriter, Operation *op) {
  if (isa<memref::DmaWaitOp>(op))
    return rewriter.eraseOp(op);
  auto dma = dyn_cast<memref::DmaStartOp>(op);
  if (!dma)
    return;
  FactCache facts;
  IndexBuilder index(rewriter, op->getLoc(), facts);
  auto loop = scf::ForallOp::create(rewriter, index.loc,
                                    OpFoldResult(dma.getNumElements()),
                                    ValueRange(), std::nullopt);
  rewriter.setInsertionPointToStart(loop.getBody());
  auto locate = [&](Value memref, ValueRange start, Value other) {
    auto space = [](Value side) {
      auto number = dyn_cast_or_null<IntegerAttr>(
          cast<MemRefType>(side.getType()).getMemorySpace());
      return number ? number.getInt() : 0;
    };
    Index step(loop.getInductionVar(0));
    // The stride is that of the memory with the lower number.
    if (dma.isStrided() && space(memref) <= space(other)) {
      Index chunk = index.of(OpFoldResult(dma.getNumElementsPerStride()));
      step = index.mul(index.floorDiv(step, chunk),
                       index.of(OpFoldResult(dma.getStride()))) +
             index.mod(step, chunk);
    }
    Indices sizes = resolveView(index, memref).sizes;
    return index.emitAll(index.delinearize(
        index.linearize(index.of(start), sizes) + step, sizes));
  };
  Value from = dma.getSrcMemRef(), to = dma.getDstMemRef();
  Value element = memref::LoadOp::create(rewriter, index.loc, from,
                                         locate(from, dma.getSrcIndices(), to));
  memref::StoreOp::create(rewriter, index.loc, element, to,
                          locate(to, dma.getDstIndices(), from));
  rewriter.eraseOp(op);
}

/// Numbers the steps of a loop whose 64-bit counter may wrap after the last.
void countSteps(RewriterBase &rewriter, scf::ForOp loop) {
  // From a low start, no loop lives to take enough small steps.
  constexpr int64_t farFromWrapping = int64_t{1} << 32;
  FactCache facts;
  Value first = loop.getLowerBound(), end = loop.getUpperBound(),
        step = loop.getStep();
  bool isUnsigned = loop.getUnsignedCmp();
  auto isLow = [&](Value value) {
    return facts.of(value).within(isUnsigned ? 0 : INT64_MIN, farFromWrapping);
  };
  if (isLow(step) && (isLow(first) || isLow(end)))
    return;
  ImplicitLocOpBuilder builder(loop.getLoc(), rewriter);
  Value zero =
      emitConstant(builder, loop.getLoc(), step.getType(), APInt(64, 0));
  Value one =
      emitConstant(builder, loop.getLoc(), step.getType(), APInt(64, 1));
  Value runs = arith::CmpIOp::create(builder,
                                     isUnsigned ? arith::CmpIPredicate::ult
                                                : arith::CmpIPredicate::slt,
                                     first, end);
  Value span = arith::SubIOp::create(
      builder, arith::SubIOp::create(builder, end, first), one);
  Value count = arith::AddIOp::create(
      builder, arith::DivUIOp::create(builder, span, step), one);
  loop.setLowerBound(zero);
  loop.setUpperBound(arith::SelectOp::create(builder, runs, count, zero));
  loop.setStep(one);
  loop.setUnsignedCmp(true);
  builder.setInsertionPointToStart(loop.getBody());
  auto distance = arith::MulIOp::create(builder, loop.getInductionVar(), step);
  loop.getInductionVar().replaceAllUsesExcept(
      arith::AddIOp::create(builder, first, distance), distance);
}

/// A counter that would wrap after its last step counts in `index` instead.
void widenCounter(RewriterBase &rewriter, Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  if (!loop || isOneInteger(loop.getStep()))
    return;
  if (bitWidth(loop.getStep().getType()) == 64)
    return countSteps(rewriter, loop);
  Value counter = loop.getInductionVar();
  Type narrow = counter.getType(), wide = rewriter.getIndexType();
  for (OpOperand &bound : op->getOpOperands().take_front(3))
    bound.set(loop.getUnsignedCmp()
                  ? Value(arith::IndexCastUIOp::create(rewriter, op->getLoc(),
                                                       wide, bound.get()))
                  : arith::IndexCastOp::create(rewriter, op->getLoc(), wide,
                                               bound.get()));
  loop.setUnsignedCmp(false);
  counter.setType(wide);
  rewriter.setInsertionPointToStart(loop.getBody());
  auto cut =
      arith::IndexCastOp::create(rewriter, op->getLoc(), narrow, counter);
  counter.replaceAllUsesExcept(cut, cut);
}

/// The tensor that `tensor` is a part, another shape or a later state of.
Value predecessorOf(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (auto writer = dyn_cast_or_null<DestinationStyleOpInterface>(op))
    return writer.getTiedOpOperand(cast<OpResult>(tensor))->get();
  return isa_and_nonnull<tensor::ExtractSliceOp, tensor::CastOp,
                         tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op)
             ? op->getOperand(0)
             : Value();
}

/// Where a tensor lies is the compiler's choice. So a `materialize` between
/// tensors does nothing, unless its destination stands for a writable buffer.
void lowerHint(RewriterBase &rewriter, Operation *op) {
  auto hint = dyn_cast<bufferization::MaterializeInDestinationOp>(op);
  if (!hint || !hint.getResult())
    return;
  SmallVector<Value> history = {hint.getDest()};
  while (Value earlier = predecessorOf(history.back()))
    history.push_back(earlier);
  Value source = hint.getSource();
  if (auto origin = history.back().getDefiningOp<bufferization::ToTensorOp>();
      origin && origin.getWritable()) {
    Value place = origin.getBuffer();
    for (Value tensor : llvm::reverse(ArrayRef(history).drop_back()))
      if (Value view = viewOfBuffer(rewriter, tensor.getDefiningOp(), place))
        place = view;
    bufferization::MaterializeInDestinationOp::create(
        rewriter, op->getLoc(), Type(), source, place, /*restrict=*/false,
        /*writable=*/true);
  }
  rewriter.replaceOpWithNewOp<tensor::CastOp>(op, hint.getResult().getType(),
                                              source);
}

void lowerMemoryOp(RewriterBase &rewriter, Operation *op) {
  Location loc = op->getLoc();
  FactCache facts;
  IndexBuilder index(rewriter, loc, facts);

  TypeSwitch<Operation *>(op)
      .Case<memref::DeallocOp, memref::PrefetchOp,
            bufferization::DeallocTensorOp>([&](auto) { rewriter.eraseOp(op); })
      .Case([&](bufferization::DeallocOp) {
        if (op->use_empty())
          rewriter.eraseOp(op);
      })
      .Case<memref::AssumeAlignmentOp, memref::DistinctObjectsOp,
            memref::MemorySpaceCastOp>(
          [&](auto) { rewriter.replaceOp(op, op->getOperands()); })
      .Case<memref::AllocaScopeOp, scf::ExecuteRegionOp>(
          [&](auto) { inlineBody(rewriter, op); })
      .Case([&](bufferization::CloneOp clone) {
        if (!isa<MemRefType>(clone.getInput().getType()))
          return;
        rewriter.replaceOpWithNewOp<memref::CastOp>(
            op, clone.getType(), copyOf(rewriter, clone.getInput()));
      })
      // It only permits writes, and a buffer of the user's gets none unasked.
      .Case([](bufferization::ToTensorOp tensor) { tensor.setWritable(false); })
      .Case([&](memref::ReallocOp realloc) {
        Value old = realloc.getSource();
        Value grown = memref::AllocOp::create(rewriter, loc, realloc.getType(),
                                              op->getOperands().drop_front());
        Index kept = index.min(sizeOf(index, old, 0), sizeOf(index, grown, 0));
        auto head = [&](Value memref) {
          return memref::SubViewOp::create(rewriter, loc, memref, index.fold(0),
                                           index.fold(kept), index.fold(1));
        };
        Value from = head(old);
        memref::CopyOp::create(rewriter, loc, from, head(grown));
        rewriter.replaceOp(op, grown);
      });
}

/// A queue runs its commands in order, so tokens have nothing to say.
void lowerGpuHostOp(RewriterBase &rewriter, Operation *op) {
  Location loc = op->getLoc();
  bool replaced =
      TypeSwitch<Operation *, bool>(op)
          .Case([&](gpu::AllocOp alloc) {
            rewriter.replaceAllUsesWith(
                alloc.getMemref(),
                memref::AllocOp::create(
                    rewriter, loc, alloc.getMemref().getType(),
                    alloc.getDynamicSizes(), alloc.getSymbolOperands()));
            return true;
          })
          .Case([&](gpu::MemcpyOp copy) {
            memref::CopyOp::create(rewriter, loc, copy.getSrc(), copy.getDst());
            return true;
          })
          .Case([&](gpu::MemsetOp set) {
            linalg::FillOp::create(rewriter, loc, set.getValue(), set.getDst());
            return true;
          })
          .Default(isa<gpu::WaitOp, gpu::DeallocOp, gpu::HostRegisterOp,
                       gpu::HostUnregisterOp>(op));
  if (auto launch = dyn_cast<gpu::LaunchOp>(op))
    launch.getAsyncDependenciesMutable().clear();
  if (replaced) {
    op->dropAllUses();
    rewriter.eraseOp(op);
  }
}

void rewriteEach(Operation *root,
                 function_ref<void(RewriterBase &, Operation *)> rewrite) {
  IRRewriter rewriter(root->getContext());
  root->walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    rewrite(rewriter, op);
  });
}

} // namespace

void normalize(ModuleOp module, const Options &options) {
  func::FuncOp entry = entryOf(module);
  rewriteEach(entry, lowerWinograd);
  lowerAffine(entry);
  rewriteEach(entry, lowerIndexOp);
  rewriteEach(entry, lowerSwitch);
  rewriteEach(entry, lowerDma);
  rewriteEach(entry, lowerGpuHostOp);
  entry.walk(exposeThreadMemory);
  simplifyTypes(module);
  rewriteEach(entry, lowerHint);
  simplify(entry);
  rewriteEach(entry, widenCounter);
  if (options.checks) {
    insertSizeChecks(entry);
    insertIndexChecks(entry);
  }
  lowerTMTensorOps(entry, options);
  rewriteEach(entry, [&](RewriterBase &rewriter, Operation *op) {
    lowerArrayOp(rewriter, op, options.checks);
  });
  rewriteEach(entry, lowerMemoryOp);
  splitComplex(entry);
  lowerFloat8(module, options.target);
  simplify(entry);
  rewriteEach(entry, restoreWorkgroupMemory);
  foldConstants(module);
  simplify(entry);
}

} // namespace lanewise
