// `gpu.subgroup_mma` ops. A subgroup's first lane does each, and all its lanes
// then share the whole matrix.

#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

using Lanes = ArrayRef<Frame *>;

/// Rows are `leadDimension` elements apart, whatever the memref's shape. In a
/// memref of vectors, an element is a vector.
template <typename Op>
View matrixIn(Frame &frame, Op op, Value memref, Type matrix) {
  View view = frame.view(memref);
  view.offset =
      frame.locate(view, frame.integers(op.getIndices())) * view.width;
  view.sizes = frame.shapeOf(matrix);
  view.strides = {op.getLeadDimension().getSExtValue() * view.width, 1};
  view.width = 1;
  if (op.getTransposeAttr())
    std::swap(view.strides[0], view.strides[1]);
  frame.checkInsideStorage(view);
  return view;
}

View compute(Frame &frame, gpu::SubgroupMmaLoadMatrixOp op) {
  return matrixIn(frame, op, op.getSrcMemref(), op.getType()).copy();
}

View compute(Frame &frame, gpu::SubgroupMmaStoreMatrixOp op) {
  copyChecked(frame, frame.view(op.getSrc()),
              matrixIn(frame, op, op.getDstMemref(), op.getSrc().getType()));
  return {};
}

View compute(Frame &frame, gpu::SubgroupMmaConstantMatrixOp op) {
  return frame.view(op.getValue())
      .broadcast(frame.shapeOf(op.getType()))
      .copy();
}

StringRef formulaNameOf(gpu::MMAElementwiseOp kind) {
  using Kind = gpu::MMAElementwiseOp;
  constexpr std::pair<Kind, StringLiteral> names[] = {
      {Kind::ADDF, "arith.addf"},     {Kind::MULF, "arith.mulf"},
      {Kind::SUBF, "arith.subf"},     {Kind::MAXF, "arith.maximumf"},
      {Kind::MINF, "arith.minimumf"}, {Kind::DIVF, "arith.divf"},
      {Kind::ADDI, "arith.addi"},     {Kind::MULI, "arith.muli"},
      {Kind::SUBI, "arith.subi"},     {Kind::DIVS, "arith.divsi"},
      {Kind::DIVU, "arith.divui"},    {Kind::NEGATEF, "arith.negf"},
      {Kind::NEGATES, "arith.subi"},  {Kind::EXTF, "arith.extf"}};
  return llvm::find_if(names, [&](auto row) { return row.first == kind; })
      ->second;
}

View compute(Frame &frame, gpu::SubgroupMmaElementwiseOp op) {
  Format format = frame.formatOf(op.getType());
  Formula formula =
      Formula::named(formulaNameOf(op.getOpType()), format, format);
  View left = frame.view(op.getArgs().front()),
       right = frame.view(op.getArgs().back()), result = left.copy();
  bool negates = op.getOpType() == gpu::MMAElementwiseOp::NEGATES;
  for (int64_t i = 0, count = result.count(); i < count; ++i)
    result.set(
        i, formula(negates ? Scalar::ofInteger(0) : left.get(i), right.get(i)));
  return result;
}

/// `a_transpose` and `b_transpose` only repeat how the factors were loaded. The
/// sum is kept in its own type, as matrix units may keep it.
View compute(Frame &frame, gpu::SubgroupMmaComputeOp op) {
  auto factor = [&](Value matrix) {
    View view = frame.view(matrix).copy();
    if (Type element = scalarTypeOf(matrix.getType());
        element.isUnsignedInteger())
      for (int64_t i = 0, count = view.count(); i < count; ++i)
        view.set(
            i, Formula::named("arith.extui", Format(element), {})(view.get(i)));
    return view;
  };
  View a = factor(op.getOpA()), b = factor(op.getOpB()),
       c = frame.view(op.getOpC()).copy();
  Format format = frame.formatOf(op.getType());
  Formula multiply = Formula::combining(vector::CombiningKind::MUL, format),
          add = Formula::combining(vector::CombiningKind::ADD, format);
  Walk at({c.sizes[0], c.sizes[1], a.sizes[1]});
  at.follow(0, {a.strides[0], 0, 1});
  at.follow(0, {0, 1, b.strides[0]});
  for (at.follow(0, {c.strides[0], 1, 0}); at; ++at)
    c.set(at.address(2),
          add(c.get(at.address(2)),
              multiply(a.get(at.address(0)), b.get(at.address(1)))));
  return c;
}

/// Deals the elements out to the lanes in turn. A device may deal otherwise.
template <typename Op>
int64_t ownElement(Frame &frame, Op op) {
  frame.call->caveat =
      placeOf(op.getLoc()) +
      "only the device knows which elements of a matrix a lane holds";
  Sizes indices = frame.integers(op.getIndices());
  return indices.size() == 1
             ? (indices[0] * frame.call->options.subgroupSize) + laneOf(frame)
             : -1;
}

void extractOwn(Frame &frame, gpu::SubgroupMmaExtractThreadLocalOp op) {
  frame.scalar(op.getResult()) =
      frame.view(op.getMatrix()).get(ownElement(frame, op));
}

void insertOwn(Lanes lanes, gpu::SubgroupMmaInsertThreadLocalOp op) {
  View matrix = lanes[0]->view(op.getMatrix()).copy();
  for (Frame *lane : lanes) {
    matrix.set(ownElement(*lane, op), lane->scalar(op.getValue()));
    lane->set(op.getResult(), matrix);
  }
}

template <typename Op, typename Meet>
void emitForSubgroups(Translator &t, Op op, Meet meet) {
  t.emitMeeting(op, [=](Lanes threads) {
    forEachSubgroup(threads, [&](Lanes lanes) { meet(lanes, op); });
  });
}

template <typename Op>
void computeOnce(Lanes lanes, Op op) {
  View matrix = compute(*lanes[0], op);
  for (Value result : op->getResults())
    for (Frame *lane : lanes)
      lane->set(result, matrix);
}

} // namespace

void addMatrixOps(OpTable &table) {
  table.addTranslated<gpu::SubgroupMmaLoadMatrixOp,
                      gpu::SubgroupMmaStoreMatrixOp,
                      gpu::SubgroupMmaConstantMatrixOp,
                      gpu::SubgroupMmaElementwiseOp, gpu::SubgroupMmaComputeOp>(
      [](Translator &t, auto op) {
        emitForSubgroups(t, op, computeOnce<decltype(op)>);
      });
  table.addSteps<gpu::SubgroupMmaExtractThreadLocalOp>(extractOwn);
  table.addTranslated<gpu::SubgroupMmaInsertThreadLocalOp>(
      [](Translator &t, auto op) { emitForSubgroups(t, op, insertOwn); });
}

} // namespace lanewise::reference
