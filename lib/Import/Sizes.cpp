// Front ends guard dynamic sizes against cases that cannot arise: negative
// sizes, and broadcasts between equal ones. Without the guards, the ops are
// those of a static program.

#include "Analysis/Facts.h"
#include "Import/Import.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/Utils/InferIntRangeCommon.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A number with -1, or a tensor with one of its dimensions.
using Size = std::pair<OpFoldResult, int64_t>;

Size sizeOf(Value tensor, int64_t dim);

Size sizeFrom(OpFoldResult size) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return {getAsIndexOpFoldResult(size.getContext(), *known), -1};
  Value value = cast<Value>(size);
  if (auto query = value.getDefiningOp<tensor::DimOp>();
      query && query.getConstantIndex())
    return sizeOf(query.getSource(), *query.getConstantIndex());
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>();
      cast &&
      (cast.getType().isInteger(64) || cast.getIn().getType().isInteger(64)))
    return sizeFrom(cast.getIn());
  return {size, -1};
}

/// Two sizes that compare equal are the same in every run.
Size sizeOf(Value tensor, int64_t dim) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || dim < 0 || dim >= type.getRank())
    return {tensor, dim};
  if (!type.isDynamicDim(dim))
    return {getAsIndexOpFoldResult(type.getContext(), type.getDimSize(dim)),
            -1};
  Operation *op = tensor.getDefiningOp();
  if (auto writer = dyn_cast_or_null<DestinationStyleOpInterface>(op))
    return sizeOf(writer.getTiedOpOperand(cast<OpResult>(tensor))->get(), dim);
  if (auto empty = dyn_cast_or_null<tensor::EmptyOp>(op))
    return sizeFrom(empty.getDynamicSize(dim));
  if (auto expand = dyn_cast_or_null<tensor::ExpandShapeOp>(op))
    return sizeFrom(expand.getMixedOutputShape()[dim]);
  if (auto collapse = dyn_cast_or_null<tensor::CollapseShapeOp>(op)) {
    ReassociationIndices group = collapse.getReassociationIndices()[dim];
    llvm::erase_if(group, [&](int64_t part) {
      return collapse.getSrcType().getDimSize(part) == 1;
    });
    if (group.size() == 1)
      return sizeOf(collapse.getSrc(), group.front());
  }
  if (auto reshape = dyn_cast_or_null<tensor::ReshapeOp>(op))
    if (auto shape = reshape.getShape().getDefiningOp<tensor::FromElementsOp>())
      return sizeFrom(shape.getElements()[dim]);
  return {tensor, dim};
}

/// The loop of `op` that `index` counts. Where the loop has one step, an index
/// that is 0 for a size of 1 is that loop's too.
std::optional<int64_t> loopOf(linalg::GenericOp op, Value index) {
  if (auto counter = index.getDefiningOp<linalg::IndexOp>())
    return counter.getDim();
  auto select = index.getDefiningOp<arith::SelectOp>();
  if (!select || !matchPattern(select.getTrueValue(), m_Zero()))
    return std::nullopt;
  auto guard = select.getCondition().getDefiningOp<arith::CmpIOp>();
  std::optional<int64_t> loop = loopOf(op, select.getFalseValue());
  if (loop && guard && guard.getPredicate() == arith::CmpIPredicate::eq &&
      matchPattern(guard.getRhs(), m_One()) &&
      sizeFrom(guard.getLhs()) == sizeOf(op.getOutputs().front(), *loop))
    return loop;
  return std::nullopt;
}

bool makeOperand(linalg::GenericOp op, tensor::ExtractOp read) {
  TypedValue<RankedTensorType> source = read.getTensor();
  if (source.getParentBlock() == op.getBody())
    return false;
  Builder builder(op);
  ArrayRef<int64_t> shape = op.getShape(op.getDpsInitOperand(0));
  SmallVector<AffineExpr> indices;
  for (auto [dim, index] : llvm::enumerate(read.getIndices())) {
    std::optional<int64_t> loop = loopOf(op, index);
    // Between unit dimensions, a loop rather than 0 keeps an identity one.
    if (source.getType().getDimSize(dim) == 1)
      indices.push_back(dim < shape.size() && shape[dim] == 1
                            ? builder.getAffineDimExpr(dim)
                            : builder.getAffineConstantExpr(0));
    else if (loop && sizeOf(source, static_cast<int64_t>(dim)) ==
                         sizeOf(op.getOutputs().front(), *loop))
      indices.push_back(builder.getAffineDimExpr(*loop));
    else
      return false;
  }
  int64_t place = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + place,
              AffineMap::get(op.getNumLoops(), 0, indices, op.getContext()));
  op.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  op.getInputsMutable().append(source);
  read.replaceAllUsesWith(
      op.getBody()->insertArgument(place, read.getType(), read.getLoc()));
  read.erase();
  return true;
}

/// Which dimensions of `fine` each one of `coarse` merges. Only unit ones may
/// join a dynamic one.
std::optional<SmallVector<ReassociationIndices>> groupsOf(Value coarse,
                                                          Value fine) {
  ArrayRef<int64_t> parts = cast<ShapedType>(fine.getType()).getShape();
  ArrayRef<int64_t> wholes = cast<ShapedType>(coarse.getType()).getShape();
  SmallVector<ReassociationIndices> groups(wholes.size());
  int64_t next = 0;
  for (int64_t dim = 0; dim < std::ssize(wholes); ++dim) {
    int64_t left = wholes[dim];
    while (next < std::ssize(parts) && (left != 1 || groups[dim].empty() ||
                                        dim + 1 == std::ssize(wholes))) {
      int64_t part = parts[next];
      if (part > 0 && (part == 1 || (left > 0 && left % part == 0)))
        left /= part;
      else if (ShapedType::isDynamic(part) && ShapedType::isDynamic(left) &&
               sizeOf(coarse, dim) == sizeOf(fine, next))
        left = 1;
      else
        return std::nullopt;
      groups[dim].push_back(next++);
    }
    if (left != 1 || groups[dim].empty())
      return std::nullopt;
  }
  return groups;
}

/// A reshape that only splits or only merges dimensions says so, which lets
/// fusion see through it.
bool regroup(tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(op.getType());
  auto shape = op.getShape().getDefiningOp<tensor::FromElementsOp>();
  if (!from || !to || from.getRank() == 0 || to.getRank() == 0 ||
      (!shape && !to.hasStaticShape()))
    return false;
  bool merges = from.getRank() > to.getRank();
  auto groups =
      merges ? groupsOf(op, op.getSource()) : groupsOf(op.getSource(), op);
  if (!groups)
    return false;
  IRRewriter rewriter(op);
  if (from == to)
    rewriter.replaceOp(op, op.getSource());
  else if (merges)
    rewriter.replaceOpWithNewOp<tensor::CollapseShapeOp>(op, to, op.getSource(),
                                                         *groups);
  else
    rewriter.replaceOpWithNewOp<tensor::ExpandShapeOp>(
        op, to, op.getSource(), *groups,
        llvm::map_to_vector(llvm::seq(to.getRank()), [&](int64_t dim) {
          return to.isDynamicDim(dim)
                     ? OpFoldResult(getValueOrCreateCastToIndexLike(
                           rewriter, op.getLoc(), rewriter.getIndexType(),
                           shape.getElements()[dim]))
                     : rewriter.getIndexAttr(to.getDimSize(dim));
        }));
  return true;
}

} // namespace

void decideComparisons(func::FuncOp entry) {
  // Nothing is erased, so the facts hold.
  FactCache facts;
  auto rangeOf = [&](Value value) {
    Facts known = facts.of(value);
    return ConstantIntRanges::fromSigned(APInt(64, known.min, true),
                                         APInt(64, known.max, true));
  };
  entry.walk([&](Operation *op) {
    if (auto select = dyn_cast<arith::SelectOp>(op))
      if (Facts choice = facts.of(select.getCondition());
          choice.min == choice.max)
        select.replaceAllUsesWith(choice.min ? select.getTrueValue()
                                             : select.getFalseValue());
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (!compare || !compare.getLhs().getType().isIntOrIndex())
      return;
    OpBuilder builder(op);
    if (std::optional<bool> answer = intrange::evaluatePred(
            static_cast<intrange::CmpPredicate>(compare.getPredicate()),
            rangeOf(compare.getLhs()), rangeOf(compare.getRhs())))
      compare.replaceAllUsesWith(Value(arith::ConstantOp::create(
          builder, op->getLoc(), builder.getBoolAttr(*answer))));
  });
}

bool useEqualSizes(func::FuncOp entry) {
  bool changed = false;
  entry.walk([&](linalg::GenericOp op) {
    if (op.getNumResults() > 0 &&
        op.getMatchingIndexingMap(op.getDpsInitOperand(0)).isIdentity())
      for (auto read :
           llvm::to_vector(op.getBody()->getOps<tensor::ExtractOp>()))
        changed |= makeOperand(op, read);
  });
  entry.walk([&](tensor::ReshapeOp op) { changed |= regroup(op); });
  return changed;
}

} // namespace lanewise
