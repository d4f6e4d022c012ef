// torch-mlir's `tm_tensor` ops, as docs/ops.md defines them: one element after
// another.

#include "Dialect/TMTensor/TMTensor.h"
#include "Reference/Formula.h"
#include "Reference/Ops/Ops.h"

#include <numeric>

using namespace mlir;

namespace lanewise::reference {
namespace {

/// The op's operands. The outputs may be written, and become its results.
class OpArrays {
public:
  OpArrays(Frame &frame, DestinationStyleOpInterface op)
      : frame(frame), op(op) {
    for (Value input : op.getDpsInputs())
      views.push_back(frame.view(input));
    for (Value output : op.getDpsInits())
      views.push_back(frame.take(output));
    for (const View &view : views)
      frame.checkInsideStorage(view);
    for (auto [a, b] : tm_tensor::equalSizes(op))
      frame.checkSize(views[a.operand].sizes[a.dim],
                      views[b.operand].sizes[b.dim]);
  }

  const View &operator[](size_t i) const { return views[i]; }

  void finish() {
    for (OpResult result : op->getOpResults())
      frame.set(result, views[op.getTiedOpOperand(result)->getOperandNumber()]);
  }

  SmallVector<View, 4> views;

private:
  Frame &frame;
  DestinationStyleOpInterface op;
};

/// One element of some array.
struct Place {
  const View &array;
  int64_t address;
};

/// The result stays in the body's first result slot.
void call(Frame &frame, const Body &body, ArrayRef<Place> arguments) {
  for (auto [slot, place] : llvm::zip_equal(body.arguments, arguments))
    frame.load(place.array, place.address, slot);
  frame.run(body.code);
}

void combine(Frame &frame, const Body &body, Place first, Place second,
             Place to) {
  call(frame, body, {first, second});
  if (!frame.halted)
    frame.store(body.results[0], to.array, to.address);
}

/// Visits the start of each line along `dim`.
void forEachLine(Frame &frame, Sizes sizes, size_t dim,
                 function_ref<void(Coords)> visit) {
  sizes[dim] = 1;
  frame.forEach(sizes, visit);
}

Place along(const View &array, Coords line, size_t dim, int64_t i) {
  return {array, array.address(line) + (i * array.strides[dim])};
}

void copy(Place from, Place to) {
  copyElement(from.array, from.address, to.array, to.address);
}

void run(Frame &frame, tm_tensor::ScanOp op, const Body &body, OpArrays &all) {
  const View input = all[0].copy(), &output = all[1], &accumulator = all[2];
  size_t dim = op.getDimension();
  int64_t length = input.sizes[dim], lag = op.getInclusive() ? 0 : 1;
  forEachLine(frame, input.sizes, dim, [&](Coords line) {
    Sizes rest(line);
    rest.erase(rest.begin() + dim);
    Place total = {accumulator, accumulator.address(rest)};
    auto in = [&](int64_t i) { return along(input, line, dim, i); };
    auto out = [&](int64_t i) { return along(output, line, dim, i); };
    if (length == 0)
      return;
    copy(lag ? total : in(0), out(0));
    for (int64_t i = 1; i < length && frame.goesOn(); ++i)
      combine(frame, body, out(i - 1), in(i - lag), out(i));
    copy(out(length - 1), total);
  });
}

void run(Frame &frame, tm_tensor::ScatterOp op, const Body &body,
         OpArrays &all) {
  const View &updates = all[0], &indices = all[1], &output = all[2];
  frame.forEach(updates.sizes, [&](Coords at) {
    Sizes place(output.rank() + 1 - at.size(), 0);
    llvm::append_range(place, at.drop_front());
    for (auto [column, dim] : llvm::enumerate(op.getDimensionMap()))
      place[dim] += frame.integer(
          indices.get(indices.address({at[0], static_cast<int64_t>(column)})));
    Place target = {output, frame.locate(output, place)};
    if (!frame.halted)
      combine(frame, body, {updates, updates.address(at)}, target, target);
  });
}

/// A sort's body, as written and with NaN as the greatest float.
struct Comparator {
  Body plain, withNan;

  /// Negative if element `a` of the lists comes first, and 0 for a tie.
  int compare(Frame &frame, ArrayRef<View> lists, int64_t a, int64_t b) const {
    auto ask = [&](const Body &body, int64_t first, int64_t second) {
      SmallVector<Place> pairs;
      for (const View &list : lists.take_front(body.arguments.size() / 2)) {
        pairs.push_back({list, first});
        pairs.push_back({list, second});
      }
      call(frame, body, pairs);
      return !frame.halted && frame.integer(body.results[0]) != 0;
    };
    for (const Body *body : {&plain, &withNan})
      if (bool forwards = ask(*body, a, b); forwards != ask(*body, b, a))
        return forwards ? -1 : 1;
    return 0;
  }
};

/// Merges, since the library's sorts may overrun if an order contradicts
/// itself.
void sortStably(MutableArrayRef<int64_t> order,
                function_ref<bool(int64_t, int64_t)> precedes) {
  if (order.size() < 2)
    return;
  size_t half = order.size() / 2;
  sortStably(order.take_front(half), precedes);
  sortStably(order.drop_front(half), precedes);
  std::vector<int64_t> merged(order.size());
  std::ranges::merge(order.take_front(half), order.drop_front(half),
                     merged.begin(), precedes);
  llvm::copy(merged, order.begin());
}

/// Fills a line of each output from the start of its list, once those are in
/// order.
void storeInOrder(ArrayRef<View> lists, ArrayRef<View> outputs, Coords line,
                  size_t dim, function_ref<bool(int64_t, int64_t)> precedes) {
  std::vector<int64_t> order(lists.front().count());
  std::iota(order.begin(), order.end(), 0);
  sortStably(order, precedes);
  for (auto [list, output] : llvm::zip_equal(lists, outputs))
    for (int64_t i = 0; i < output.sizes[dim]; ++i)
      copy({list, order[i]}, along(output, line, dim, i));
}

/// A line of `array`, with room for `more` elements after it.
View listOf(const View &array, Coords line, size_t dim, int64_t more = 0) {
  View list = View::allocate(array.sizes[dim] + more, array.width);
  for (int64_t i = 0; i < array.sizes[dim]; ++i)
    copy(along(array, line, dim, i), {list, i});
  return list;
}

void run(Frame &frame, tm_tensor::SortOp op, const Comparator &comparator,
         OpArrays &all) {
  size_t dim = op.getDimension();
  forEachLine(frame, all[0].sizes, dim, [&](Coords line) {
    auto lists = llvm::map_to_vector<2>(
        all.views, [&](const View &array) { return listOf(array, line, dim); });
    storeInOrder(lists, all.views, line, dim, [&](int64_t a, int64_t b) {
      return comparator.compare(frame, lists, a, b) < 0;
    });
  });
}

void run(Frame &frame, tm_tensor::TopkOp op, const Comparator &comparator,
         OpArrays &all) {
  size_t dim = op.getDimension();
  ArrayRef<View> inputs = ArrayRef(all.views).drop_back(2),
                 outputs = ArrayRef(all.views).take_back(2);
  int64_t kept = outputs[0].sizes[dim], given = inputs[0].sizes[dim];
  Format numbers(op.getOutputs()[1].getType());
  forEachLine(frame, outputs[0].sizes, dim, [&](Coords line) {
    std::array lists = {listOf(outputs[0], line, dim, given),
                        listOf(outputs[1], line, dim, given)};
    for (int64_t i = 0; i < given; ++i) {
      lists[1].set(kept + i, Scalar::ofInteger(numbers.wrap(i)));
      for (auto [input, list] : llvm::zip(inputs, lists))
        copy(along(input, line, dim, i), {list, kept + i});
    }
    storeInOrder(lists, outputs, line, dim, [&](int64_t a, int64_t b) {
      int order = comparator.compare(frame, lists, a, b);
      return order ? order < 0
                   : frame.integer(lists[1].get(a)) <
                         frame.integer(lists[1].get(b));
    });
  });
}

/// In `f32` at least, with one rounding to the output's type.
void attend(Frame &frame, tm_tensor::AttentionOp op, OpArrays &all) {
  const View query = all[0].copy(), key = all[1].copy(), value = all[2].copy(),
             &output = all.views.back();
  bool hasMask = op.getInputs().size() == 4;
  bool selects = hasMask && !Format(op.getInputs()[3].getType()).isFloat();
  Builder types(op);
  bool isDouble = llvm::any_of(op->getOperandTypes(), [](Type type) {
    return scalarTypeOf(type).isF64();
  });
  Format wide =
      frame.formatOf(isDouble ? Type(types.getF64Type()) : types.getF32Type());
  auto formula = [&](StringRef name) {
    return Formula::named(name, wide, wide);
  };
  Formula plus = formula("arith.addf"), minus = formula("arith.subf"),
          times = formula("arith.mulf"), over = formula("arith.divf"),
          larger = formula("arith.maximumf"), exp = formula("math.exp");
  size_t last = query.rank() - 1;
  int64_t depth = query.sizes[last];
  Scalar scale = wide.round(Scalar::ofReal(
      op.getScale() ? op.getScale()->convertToDouble()
                    : 1 / std::sqrt(std::max<int64_t>(depth, 1))));
  const Scalar zero = Scalar::ofReal(0), hidden = Scalar::ofReal(-INFINITY);
  std::vector<Scalar> row(key.sizes[last - 1]);

  forEachLine(frame, query.sizes, last, [&](Coords line) {
    auto at = [&](const View &array, int64_t i, int64_t j) {
      return array.get(array.at(line.drop_back(2)).address({i, j}));
    };
    Scalar most = hidden, total = zero;
    for (auto [j, score] : llvm::enumerate(row)) {
      score = zero;
      for (int64_t d = 0; d < depth; ++d)
        score = plus(score, times(at(query, line[last - 1], d), at(key, j, d)));
      score = times(score, scale);
      if (Scalar mask = hasMask ? at(all[3], line[last - 1], j) : zero;
          !selects)
        score = plus(score, mask);
      else if (!mask.defined || !mask.bits)
        score = mask.defined ? hidden : undefined;
      most = larger(most, score);
    }
    bool isEmpty = hasMask && most.defined && most.real() == -INFINITY;
    for (Scalar &score : row)
      total = plus(total, score = exp(minus(score, most)));
    for (int64_t d = 0; d < output.sizes[last]; ++d) {
      Scalar sum = zero;
      for (auto [j, power] : llvm::enumerate(row))
        sum = plus(sum,
                   times(isEmpty ? zero : over(power, total), at(value, j, d)));
      output.set(along(output, line, last, d).address, sum);
    }
  });
  roundAll(output, frame.formatOf(op.getOutputs()[0].getType()));
}

void emit(Translator &t, DestinationStyleOpInterface op,
          std::function<void(Frame &, OpArrays &)> step) {
  t.emit(op, [op, step = std::move(step)](Frame &frame) {
    OpArrays all(frame, op);
    if (!frame.halted)
      step(frame, all);
    all.finish();
  });
}

/// A sum of narrow floats rounds once.
template <typename Op>
void translateCombining(Translator &t, Op op) {
  Block &block = *op.getBody();
  auto sum = dyn_cast<arith::AddFOp>(block.front());
  bool isSum = sum && sum.getLhs() != sum.getRhs() &&
               llvm::all_of(sum.getOperands(),
                            [&](Value term) {
                              return term.getParentBlock() == &block;
                            }) &&
               block.back().getOperand(0) == sum.getResult();
  if (isSum)
    t.wideSums.insert(sum);
  emit(t, op,
       [=, body = t.translateBody(op.getRegion())](Frame &frame,
                                                   OpArrays &all) mutable {
         run(frame, op, body, all);
         for (size_t i = op.getInputs().size(); isSum && i < all.views.size();
              ++i)
           roundAll(all[i], frame.formatOf(sum.getType()));
       });
}

template <typename Op>
void translateOrdering(Translator &t, Op op) {
  Comparator comparator{t.translateBody(op.getRegion())};
  t.nanIsGreatest = true;
  comparator.withNan = t.translateBody(op.getRegion());
  t.nanIsGreatest = false;
  emit(t, op,
       [=](Frame &frame, OpArrays &all) { run(frame, op, comparator, all); });
}

} // namespace

void addTMTensorOps(OpTable &table) {
  using namespace tm_tensor;
  table.addTranslated<ScanOp, ScatterOp>(
      [](Translator &t, auto op) { translateCombining(t, op); });
  table.addTranslated<SortOp, TopkOp>(
      [](Translator &t, auto op) { translateOrdering(t, op); });
  table.addTranslated<AttentionOp>([](Translator &t, AttentionOp op) {
    emit(t, op, [op](Frame &frame, OpArrays &all) { attend(frame, op, all); });
  });
}

} // namespace lanewise::reference
