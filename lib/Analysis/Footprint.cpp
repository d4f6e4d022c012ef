#include "Analysis/Footprint.h"

#include "Analysis/View.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace lanewise {
namespace {

class ViewFollower {
public:
  ViewFollower(IndexBuilder &index, Footprint footprint)
      : index(index), from(std::move(footprint)), to(from) {
    to.indices.clear();
  }

  bool follow(memref::CastOp view);
  bool follow(memref::SubViewOp view);
  bool follow(memref::TransposeOp view);
  bool follow(memref::ExpandShapeOp view);
  bool follow(memref::CollapseShapeOp view);
  bool follow(memref::ReinterpretCastOp view);

  IndexBuilder &index;
  Footprint from, to;

private:
  void moveSpans(unsigned fromDim, unsigned toDim, const Index &factor = 1);
  bool staysInRow(const Span &span, const Index &size);
  Indices sizesOf(Value memref, ArrayRef<int64_t> dims);
};

void ViewFollower::moveSpans(unsigned fromDim, unsigned toDim,
                             const Index &factor) {
  for (auto [before, after] : llvm::zip(from.spans, to.spans))
    if (before.dim == fromDim)
      after = {before.length, toDim, index.mul(before.step, factor)};
}

bool ViewFollower::staysInRow(const Span &span, const Index &size) {
  if (span.length == 1)
    return true;
  return span.dim && span.step.is(1) &&
         index.less(to.indices[*span.dim] + (span.length - 1), size).isTrue();
}

Indices ViewFollower::sizesOf(Value memref, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<4>(
      dims, [&](int64_t dim) { return sizeOf(index, memref, dim); });
}

bool ViewFollower::follow(memref::CastOp view) {
  to.memref = view.getSource();
  to.indices = from.indices;
  auto type = dyn_cast<MemRefType>(to.memref.getType());
  return !type || type.getRank() == std::ssize(to.indices);
}

bool ViewFollower::follow(memref::SubViewOp view) {
  to.memref = view.getSource();
  llvm::SmallBitVector dropped = droppedDims(view);
  unsigned kept = 0;
  for (auto [dim, offset, stride] :
       llvm::enumerate(view.getMixedOffsets(), view.getMixedStrides())) {
    to.indices.push_back(index.of(offset));
    if (dropped[dim])
      continue;
    to.indices.back() += index.mul(from.indices[kept], index.of(stride));
    moveSpans(kept++, dim, index.of(stride));
  }
  return true;
}

bool ViewFollower::follow(memref::TransposeOp view) {
  to.memref = view.getIn();
  to.indices = from.indices;
  for (auto [dim, at] : llvm::enumerate(from.indices)) {
    unsigned source = view.getPermutation().getDimPosition(dim);
    to.indices[source] = at;
    moveSpans(dim, source);
  }
  return true;
}

bool ViewFollower::follow(memref::ExpandShapeOp view) {
  to.memref = view.getSrc();
  SmallVector<OpFoldResult> sizes = view.getMixedOutputShape();
  auto groups = view.getReassociationIndices();
  for (auto [source, group] : llvm::enumerate(groups)) {
    Index position = 0;
    Index stride = 1;
    for (int64_t dim : llvm::reverse(group)) {
      position += index.mul(from.indices[dim], stride);
      moveSpans(dim, source, stride);
      if (dim != group.front())
        stride = index.mul(stride, index.of(sizes[dim]));
    }
    to.indices.push_back(position);
  }
  return !groups.empty() || from.spans.empty();
}

bool ViewFollower::follow(memref::CollapseShapeOp view) {
  to.memref = view.getSrc();
  for (auto [dim, group] : llvm::enumerate(view.getReassociationIndices())) {
    Indices sizes = sizesOf(to.memref, group);
    llvm::append_range(to.indices, index.delinearize(from.indices[dim], sizes));
    // A span runs along the innermost dimension that has several elements.
    auto isUnit = [](const Index &size) { return size.is(1); };
    size_t inner = sizes.size() - 1;
    while (inner > 0 && isUnit(sizes[inner]))
      --inner;
    moveSpans(dim, group[inner]);
    if (llvm::all_of(ArrayRef(sizes).take_front(inner), isUnit)) {
      // Delinearizing wraps all but the first index, and padding must not.
      for (int64_t source : group)
        to.indices[source] = source == group[inner] ? from.indices[dim] : 0;
      continue;
    }
    for (auto [before, after] : llvm::zip(from.spans, to.spans))
      if (before.dim == dim && !staysInRow(after, sizes[inner]))
        return false;
  }
  to.indices.resize(view.getSrcType().getRank(), 0);
  return true;
}

/// The offset counts from the start of the buffer, whatever views lie between.
bool ViewFollower::follow(memref::ReinterpretCastOp view) {
  to.memref = rootOf(view.getSource());
  auto type = dyn_cast<MemRefType>(to.memref.getType());
  if (!type || type.getRank() == 0 || !type.getLayout().isIdentity() ||
      type.getElementType() != view.getType().getElementType() ||
      type.getMemorySpace() != view.getType().getMemorySpace())
    return false;
  Indices sizes =
      sizesOf(to.memref, llvm::to_vector(llvm::seq(type.getRank())));
  Indices rootStrides(sizes.size(), 1);
  for (size_t dim = sizes.size() - 1; dim > 0; --dim)
    rootStrides[dim - 1] = index.mul(rootStrides[dim], sizes[dim]);

  Index position = index.of(view.getMixedOffsets().front());
  for (auto [dim, mixed] : llvm::enumerate(view.getMixedStrides())) {
    Index stride = index.of(mixed);
    position += index.mul(from.indices[dim], stride);
    auto same = llvm::find(llvm::reverse(rootStrides), stride);
    if (same == rootStrides.rend())
      moveSpans(dim, sizes.size() - 1, stride);
    else
      moveSpans(dim, rootStrides.rend() - same - 1);
  }
  to.indices = index.delinearize(position, sizes);
  return llvm::all_of(to.spans, [&](const Span &span) {
    return !span.dim || *span.dim == 0 || staysInRow(span, sizes[*span.dim]);
  });
}

} // namespace

std::optional<Footprint> followView(IndexBuilder &index, Footprint footprint) {
  Operation *view = footprint.memref.getDefiningOp();
  ViewFollower follower(index, std::move(footprint));
  bool followed =
      view && llvm::TypeSwitch<Operation *, bool>(view)
                  .Case<memref::CastOp, memref::SubViewOp, memref::TransposeOp,
                        memref::ExpandShapeOp, memref::CollapseShapeOp,
                        memref::ReinterpretCastOp>(
                      [&](auto view) { return follower.follow(view); })
                  .Default(false);
  return followed ? std::optional(std::move(follower.to)) : std::nullopt;
}

} // namespace lanewise
