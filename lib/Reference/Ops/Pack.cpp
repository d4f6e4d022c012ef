// `linalg.pack` and `linalg.unpack`.

#include "Reference/Ops/Ops.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

/// Visits the address of each packed element, with that of the plain element if
/// it is no padding. Without `mayPad`, the tiles must divide the sizes.
template <typename Op>
void forEachPair(Frame &frame, Op op, const View &plain, const View &packed,
                 bool mayPad,
                 function_ref<void(int64_t, std::optional<int64_t>)> visit) {
  Sizes tiles = frame.integers(op.getStaticInnerTiles(), op.getInnerTiles());
  Sizes tileOf(plain.rank(), 1), order(op.getOuterDimsPerm());
  if (order.empty())
    llvm::append_range(order, llvm::seq<int64_t>(plain.rank()));
  for (auto [dim, tile] : llvm::zip_equal(op.getInnerDimsPos(), tiles))
    tileOf[dim] = tile;
  frame.checkSizes(tiles, Coords(packed.sizes).take_back(tiles.size()));
  for (auto [dim, count] : llvm::zip(order, packed.sizes)) {
    int64_t spare = (count * tileOf[dim]) - plain.sizes[dim];
    if (spare < 0 || spare >= (mayPad ? tileOf[dim] : 1))
      frame.checkSize(plain.sizes[dim], count * tileOf[dim]);
  }

  Sizes place(plain.rank());
  frame.forEach(packed.sizes, [&](Coords at) {
    for (auto [dim, index] : llvm::zip(order, at))
      place[dim] = index * tileOf[dim];
    for (auto [dim, index] :
         llvm::zip_equal(op.getInnerDimsPos(), at.take_back(tiles.size())))
      place[dim] += index;
    bool isInside = llvm::all_of_zip(place, plain.sizes, std::less());
    visit(packed.address(at),
          isInside ? std::optional(plain.address(place)) : std::nullopt);
  });
}

void pack(Frame &frame, linalg::PackOp op) {
  View plain = frame.view(op.getSource()), packed = frame.take(op.getDest());
  Value padding = op.getPaddingValue();
  forEachPair(frame, op, plain, packed, padding != nullptr,
              [&](int64_t to, std::optional<int64_t> from) {
                if (from)
                  copyElement(plain, *from, packed, to);
                else
                  frame.store(frame.slotOf(padding), packed, to);
              });
  frame.set(op.getResult(), std::move(packed));
}

void unpack(Frame &frame, linalg::UnPackOp op) {
  View packed = frame.view(op.getSource()), plain = frame.take(op.getDest());
  forEachPair(frame, op, plain, packed, /*mayPad=*/true,
              [&](int64_t from, std::optional<int64_t> to) {
                if (to)
                  copyElement(packed, from, plain, *to);
              });
  frame.set(op.getResult(), std::move(plain));
}

} // namespace

void addPackOps(OpTable &table) {
  table.addSteps<linalg::PackOp>(pack);
  table.addSteps<linalg::UnPackOp>(unpack);
}

} // namespace lanewise::reference
