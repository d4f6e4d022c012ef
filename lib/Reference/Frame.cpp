#include "Reference/Frame.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace lanewise::reference {
namespace {

/// As many as the largest buffer of any device has bytes.
constexpr uint64_t maxCells = 1ULL << 32;

/// Gives `view` the strides and the offset that `type` states. Those that it
/// leaves open are the tightest that do not overlap. Returns the elements
/// spanned.
int64_t layOut(View &view, MemRefType type) {
  auto [stated, offset] = type.getStridesAndOffset();
  int64_t before = 0, extent = 1;
  for (bool open : {false, true})
    for (size_t dim = view.rank(); dim-- > 0;) {
      if (ShapedType::isDynamic(stated[dim]) != open)
        continue;
      view.strides[dim] = open ? extent : stated[dim];
      int64_t reach =
          std::max<int64_t>(view.sizes[dim] - 1, 0) * view.strides[dim];
      before += std::max<int64_t>(-reach, 0);
      extent += std::abs(reach);
    }
  view.offset = ShapedType::isDynamic(offset) ? before : offset;
  return std::max<int64_t>(view.offset, 0) + extent;
}

} // namespace

std::string placeOf(Location loc) {
  auto at = loc->findInstanceOf<FileLineColLoc>();
  if (!at)
    return {};
  return llvm::formatv("{0}:{1}:{2}: ", at.getFilename().getValue(),
                       at.getLine(), at.getColumn());
}

Frame::Frame(const Translation &translation, Invocation &call)
    : translation(&translation), call(&call), scalars(translation.scalars),
      views(translation.views) {}

void Frame::forEach(Coords sizes, function_ref<void(Coords)> visit) {
  for (Walk at(sizes); at && goesOn(); ++at)
    visit(at.coords());
}

void Frame::poll() {
  if (!call->options.stop.stop_requested())
    return;
  call->failure = Failure{.message = "interrupted"};
  halted = true;
}

void Frame::fail(bool isProgramsFault, const Twine &text) {
  halted = true;
  if (!call->failure)
    call->failure = {isProgramsFault,
                     (placeOf(op->getLoc()) + "'" +
                      op->getName().getStringRef() + "' " + text)
                         .str()};
}

void Frame::fault(const Twine &what) { fail(true, what); }
void Frame::giveUp(const Twine &why) { fail(false, why); }

void Frame::failOnUndefined() {
  giveUp("takes an index, a size or a condition that is poison or "
         "uninitialized, so MLIR defines no result");
}

bool Frame::checkIndex(size_t dim, int64_t index, int64_t size) {
  if (index < 0 || index >= size)
    fault("is out of range: it reaches index " + Twine(index) +
          " of dimension " + Twine(dim) + ", whose size is " + Twine(size));
  return !halted;
}

bool Frame::checkPosition(int64_t position, int64_t count) {
  if (position < 0 || position >= count)
    fault("is out of range: it reaches element " + Twine(position) +
          " of an array of " + Twine(count));
  return !halted;
}

bool Frame::checkInsideStorage(const View &view) {
  if (!view.isInsideStorage())
    fault("is out of range: it uses a view that leaves its allocation");
  return !halted;
}

bool Frame::checkSize(int64_t one, int64_t other) {
  if (one != other)
    fault("has sizes that disagree: " + Twine(one) + " and " + Twine(other));
  return !halted;
}

bool Frame::checkSizes(Coords one, Coords other) {
  if (one.size() != other.size())
    fault("has ranks that disagree: " + Twine(one.size()) + " and " +
          Twine(other.size()));
  for (auto [left, right] : llvm::zip(one, other))
    if (left != ShapedType::kDynamic && right != ShapedType::kDynamic)
      checkSize(left, right);
  return !halted;
}

View Frame::asView(Slot slot) {
  if (slot.isView)
    return view(slot);
  View one = View::allocate({});
  one.set(0, scalar(slot));
  return one;
}

Sizes Frame::integers(ValueRange values) {
  Sizes numbers;
  for (Value value : values)
    numbers.push_back(integer(value));
  return numbers;
}

Sizes Frame::integers(const View &list) {
  Sizes numbers;
  for (int64_t i = 0; i < list.count(); ++i)
    numbers.push_back(integer(list.get(list.address(i))));
  return numbers;
}

Sizes Frame::integers(Coords fixed, ValueRange open) {
  Sizes numbers(fixed);
  auto given = open.begin();
  for (int64_t &number : numbers)
    if (ShapedType::isDynamic(number))
      number = integer(*given++);
  return numbers;
}

void Frame::set(Value value, View contents) {
  Slot slot = slotOf(value);
  if (!slot.isView) {
    scalar(slot) = contents.get(contents.offset);
    return;
  }
  if (isa<RankedTensorType, MemRefType>(value.getType()))
    checkSizes(contents.sizes, cast<ShapedType>(value.getType()).getShape());
  view(slot) = std::move(contents);
}

View Frame::take(Value value) {
  View &held = view(slotOf(value));
  if (isa<BaseMemRefType>(value.getType()))
    return held;
  if (translation->lifetimes.endsAt(value, op) &&
      held.storage.use_count() == 1 && !held.namesBuffer)
    return std::exchange(held, {});
  View own = held.copy();
  own.home = held.home;
  return own;
}

int64_t Frame::locate(const View &array, Coords at) {
  for (size_t dim = 0; dim < at.size(); ++dim)
    if (!checkIndex(dim, at[dim], array.sizes[dim]))
      return -1;
  int64_t address = array.address(at);
  checkPosition(address, array.storage->size() / array.width);
  return address;
}

void Frame::loadWide(const View &array, int64_t address, Slot to) {
  const View &model = translation->views[to.index];
  View element = View::allocate(model.sizes, model.width);
  for (int64_t i = 0; i < array.width; ++i)
    element.set(i, array.get((address * array.width) + i));
  view(to) = std::move(element);
}

void Frame::storeWide(Slot from, const View &array, int64_t address) {
  for (int64_t i = 0; i < array.width; ++i)
    array.set((address * array.width) + i, view(from).get(i));
}

void Frame::fill(const View &array, Value element) {
  Slot slot = slotOf(element);
  Walk at(array.sizes);
  for (at.follow(array); at; ++at)
    store(slot, array, at.address(0));
}

View Frame::allocate(Type type, Coords sizes) {
  int64_t width = widthOf(type);
  uint64_t cells = width;
  for (int64_t size : sizes) {
    if (size < 0)
      fault("makes an array with a size of " + Twine(size));
    cells = llvm::SaturatingMultiply<uint64_t>(cells, size);
  }
  if (cells > maxCells)
    giveUp("makes an array of more than " + Twine(maxCells) + " numbers");
  if (halted)
    return View::allocate(Sizes(sizes.size(), 0), width);

  auto memref = dyn_cast<MemRefType>(type);
  if (!memref || memref.getLayout().isIdentity() || !memref.isStrided())
    return View::allocate(sizes, width);
  View view{.sizes = Sizes(sizes), .strides = Sizes(sizes), .width = width};
  int64_t span = layOut(view, memref);
  view.storage = allocate(RankedTensorType::get(ShapedType::kDynamic,
                                                memref.getElementType()),
                          span)
                     .storage;
  return view;
}

} // namespace lanewise::reference
