// A product is fast only if its operands are read 128 bits at a time. In a
// convolution that takes the channels last (NHWC), and in any product, rows
// that start at multiples of 16 bytes. Temporaries simply get such a layout,
// along with all that share their channels. Anything else is repacked where
// that pays, with channels of zeros if it has too few, like an RGB image.

#include "Analysis/ConstantArrays.h"
#include "Analysis/Effects.h"
#include "Analysis/View.h"
#include "Tile/Tiling.h"
#include "Vectors/Matrices.h"
#include "Vectors/Reduction.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace lanewise {
namespace {

/// A copy has to save this many narrow reads of each element: few for a window,
/// which reads each several times anyway, and more to align rows.
constexpr int64_t reuseForChannels = 32, reuseForRows = 512;

int64_t elementsInWord(Value memref) {
  return std::max<int64_t>(16 / storageBytes(getElementTypeOrSelf(memref)), 1);
}

MutableArrayRef<OpOperand> indicesOf(Operation *access) {
  return access->getOpOperands().drop_front(isa<memref::StoreOp>(access) ? 2
                                                                         : 1);
}

OpOperand &memrefOf(Operation *access) {
  return access->getOpOperand(isa<memref::StoreOp>(access) ? 1 : 0);
}

template <typename T>
SmallVector<T> withLast(SmallVector<T> all, int64_t dim) {
  std::rotate(all.begin() + dim, all.begin() + dim + 1, all.end());
  return all;
}

/// Points the access at a buffer in which `dim` comes last.
void redirect(Operation *access, Value memref, int64_t dim) {
  MutableArrayRef<OpOperand> indices = indicesOf(access);
  auto moved = withLast(
      llvm::map_to_vector(indices, [](OpOperand &at) { return at.get(); }),
      dim);
  for (auto [operand, at] : llvm::zip_equal(indices, moved))
    operand.set(at);
  memrefOf(access).set(memref);
}

/// Whether only nests of its block use the buffer, and through no view.
bool canLayOut(Value memref) {
  return memref.getDefiningOp<memref::AllocOp>() &&
         cast<MemRefType>(memref.getType()).getLayout().isIdentity() &&
         llvm::all_of(memref.getUsers(), [](Operation *user) {
           auto nest = user->getParentOfType<scf::ParallelOp>();
           return isa<memref::LoadOp, memref::StoreOp>(user) && nest &&
                  aboutNest(nest);
         });
}

std::optional<int64_t> dimIndexedBy(Operation *access, Value counter) {
  for (auto [dim, at] : llvm::enumerate(indicesOf(access)))
    if (at.get() == counter)
      return dim;
  return std::nullopt;
}

/// Whether the factor is what `load` gives, or else the zero of a padding.
bool isJustLoaded(Value factor, memref::LoadOp load) {
  factor = beforeWidening(factor);
  auto padding = factor.getDefiningOp<scf::IfOp>();
  if (!padding)
    return factor == load.getResult();
  return padding.getNumResults() == 1 &&
         padding.thenYield().getOperand(0) == load.getResult() &&
         matchPattern(padding.elseYield().getOperand(0), m_PosZeroFloat());
}

class Layouts {
public:
  Layouts(Block &block, const Target &target) : block(block), target(target) {}

  void run() {
    forEachFactor(&Layouts::padChannels);
    forEachFactor(&Layouts::findChannels);
    for (size_t next = 0; next < channels.size(); ++next)
      share(channels.begin()[next].first, channels.begin()[next].second);
    for (auto [memref, dim] : channels)
      layOut(memref, dim);
    for (auto [load, dim] : repacks)
      repackOnce(load, dim);
    forEachFactor(&Layouts::alignRows);
  }

private:
  /// A load of a product's factor, and how many results use each element.
  struct Use {
    const Nest &nest;
    const ReductionLoop &reduction;
    memref::LoadOp load;
    int64_t reuse;
  };

  void forEachFactor(void (Layouts::*visit)(ArrayRef<Use>)) {
    for (scf::ParallelOp op :
         llvm::to_vector(block.getOps<scf::ParallelOp>())) {
      std::optional<Nest> nest = Nest::of(op);
      if (!nest || nest->reductions.size() != 1 ||
          nest->reductions[0].isOnline())
        continue;
      const ReductionLoop &reduction = nest->reductions[0];
      std::optional<Factors> factors = nest->factorsOf(reduction);
      SmallVector<Use, 2> uses;
      for (memref::LoadOp load : nest->loads)
        for (unsigned side : {0, 1})
          if (factors && nest->reductionAround(load) &&
              nest->countersOf(load.getIndices()) ==
                  nest->countersOf(factors->values[side]))
            uses.push_back({*nest, reduction, load,
                            nest->mostIterations(factors->alone[1 - side])});
      (this->*visit)(uses);
    }
  }

  /// How many elements lie side by side along loops of one kind, which is what
  /// a tile's rows can run along. Dynamic sizes count as 1.
  static int64_t runOf(const Use &use) {
    memref::LoadOp load = use.load;
    int64_t run = 1;
    std::optional<bool> isOwn;
    for (auto [at, size] : llvm::reverse(llvm::zip_equal(
             load.getIndices(), load.getMemRefType().getShape()))) {
      bool own = use.nest.countersOf(at) & use.reduction.own;
      if (size == 1)
        continue;
      if (!llvm::is_contained(use.nest.counters, at) ||
          ShapedType::isDynamic(size) || std::exchange(isOwn, own) == !own)
        break;
      run *= size;
    }
    return run;
  }

  /// Matrices do a few times the work in less time than gathering elements one
  /// by one takes.
  void padChannels(ArrayRef<Use> uses) {
    constexpr int64_t mostGrowth = 3;
    if (uses.size() != 2)
      return;
    const Nest &nest = uses[0].nest;
    const ReductionLoop &reduction = uses[0].reduction;
    std::array<Value, 2> factors = nest.factorsOf(reduction)->values;
    auto suits = [&](const Use &use) {
      memref::LoadOp load = use.load;
      return isa<FloatType>(load.getType()) && pays(use, reuseForChannels) &&
             llvm::any_of(factors, [&](Value factor) {
               return isJustLoaded(factor, load) &&
                      target.findMatrix(matrixElementName(factor), "f32");
             });
    };
    if (reduction.folds.size() != 1 || !llvm::all_of(uses, suits))
      return;
    std::array<memref::LoadOp, 2> loads = {uses[0].load, uses[1].load};
    int64_t word = elementsInWord(loads[0].getMemRef());
    for (unsigned loop : loopsIn(reduction.own)) {
      Value counter = nest.counters[loop];
      int64_t count = getConstantIntValue(nest.sizes[loop]).value_or(0);
      auto padded = static_cast<int64_t>(llvm::alignTo(count, word));
      auto spansDimension = [&](memref::LoadOp load) {
        std::optional<int64_t> dim = dimIndexedBy(load, counter);
        return dim && load.getMemRefType().getDimSize(*dim) == count;
      };
      // With no window, the rows are aligned instead.
      if (padded == count || padded > mostGrowth * count ||
          nest.mostIterations(reduction.own) == count ||
          llvm::range_size(counter.getUses()) != 2 ||
          !llvm::all_of(loads, spansDimension) ||
          llvm::all_of(uses,
                       [&](const Use &use) { return runOf(use) % word == 0; }))
        continue;
      // Their product is -0, which changes no sum.
      for (auto [load, zero] : llvm::zip_equal(loads, std::array{0.0, -0.0}))
        repack(load, *dimIndexedBy(load, counter), word,
               FloatAttr::get(load.getType(), zero));
      OpBuilder builder(nest.op);
      scf::getForInductionVarOwner(counter).setUpperBound(
          arith::ConstantIndexOp::create(builder, nest.op->getLoc(), padded));
      return;
    }
  }

  void findChannels(ArrayRef<Use> uses) {
    for (const Use &use : uses) {
      memref::LoadOp load = use.load;
      if (load.getIndices().size() < 3)
        continue;
      int64_t word = elementsInWord(load.getMemRef());
      if (runOf(use) % word == 0) {
        // An image that has its channels last suits no filters that end in
        // taps.
        if (slides(use) && llvm::all_of(uses, endsInTheSum))
          return putLast(uses, load.getIndices().back());
        continue;
      }
      for (Value at : llvm::reverse(load.getIndices().drop_back())) {
        Counters loop = use.nest.countersOf(at);
        if (!llvm::is_contained(use.nest.counters, at) ||
            getConstantIntValue(use.nest.sizes[loopsIn(loop).front()])
                    .value_or(1) %
                word)
          continue;
        if (loop & use.reduction.own)
          return putLast(uses, at);
        // The gradient of a convolution's filters has them among its results.
        if (use.nest.readsFarMore(use.reduction) && slides(use)) {
          putLast(use, at);
          break;
        }
      }
    }
  }

  static bool endsInTheSum(const Use &use) {
    ValueRange at = memref::LoadOp(use.load).getIndices();
    return !at.empty() && (use.nest.countersOf(at.back()) & use.reduction.own);
  }

  static bool slides(const Use &use) {
    return llvm::any_of(memref::LoadOp(use.load).getIndices(), [&](Value at) {
      Counters loops = use.nest.countersOf(at);
      return (loops & use.reduction.own) && (loops & use.nest.parallel());
    });
  }

  /// Both factors step through the reduction in one order, so both change or
  /// neither.
  void putLast(ArrayRef<Use> uses, Value counter) {
    SmallVector<std::pair<memref::LoadOp, int64_t>, 2> changes;
    for (const Use &use : uses) {
      memref::LoadOp load = use.load;
      std::optional<int64_t> dim = dimIndexedBy(load, counter);
      if (!dim || isLast(load.getMemRef(), *dim))
        continue;
      if (!canLayOut(load.getMemRef()) && !pays(use, reuseForChannels) &&
          !copies.contains({load.getMemRef(), *dim}))
        return;
      changes.emplace_back(load, *dim);
    }
    for (auto [load, dim] : changes)
      if (canLayOut(load.getMemRef())) {
        channels.insert({load.getMemRef(), dim});
      } else {
        repacks.emplace_back(load, dim);
        copies.try_emplace({load.getMemRef(), dim});
      }
  }

  static bool isLast(Value memref, int64_t dim) {
    return llvm::all_of(
        cast<MemRefType>(memref.getType()).getShape().drop_front(dim + 1),
        [](int64_t size) { return size == 1; });
  }

  /// The copy is of the whole memref, so the product should read much of it.
  static bool pays(const Use &use, int64_t leastReuse) {
    constexpr int64_t mostUnread = 4;
    memref::LoadOp load = use.load;
    MemRefType type = load.getMemRefType();
    return use.reuse >= leastReuse &&
           (!type.hasStaticShape() ||
            type.getNumElements() <=
                mostUnread * use.nest.mostIterations(
                                 use.nest.countersOf(load.getIndices())));
  }

  /// Residuals, and the inputs of poolings and activations, follow suit.
  void share(Value memref, int64_t dim) {
    for (Operation *access : memref.getUsers()) {
      Value counter = indicesOf(access)[dim].get();
      auto nest = access->getParentOfType<scf::ParallelOp>();
      if (!llvm::is_contained(nest.getInductionVars(), counter))
        continue;
      for (Operation *other : counter.getUsers()) {
        if (!isa<memref::LoadOp, memref::StoreOp>(other))
          continue;
        Value neighbour = memrefOf(other).get();
        std::optional<int64_t> own = dimIndexedBy(other, counter);
        // A product's weights have their own order.
        bool isFactor = other->getParentOp() != nest &&
                        access->getParentOp() == nest &&
                        indicesOf(other).front().get() == counter;
        if (own && !isFactor &&
            indicesOf(other).size() == indicesOf(access).size() &&
            !isLast(neighbour, *own) && !channels.contains(neighbour) &&
            canLayOut(neighbour))
          channels.insert({neighbour, *own});
      }
    }
  }

  /// `multiple` pads the rows.
  static Value allocate(OpBuilder &builder, Value like, int64_t dim,
                        int64_t multiple) {
    FactCache facts;
    IndexBuilder index(builder, like.getLoc(), facts);
    SmallVector<Index> sizes =
        withLast(SmallVector<Index>(sizesOf(index, like)), dim);
    sizes.back() = index.ceilDiv(sizes.back(), multiple) * multiple;
    return memref::AllocOp::create(
        builder, like.getLoc(),
        llvm::map_to_vector(
            sizes, [&](const Index &size) { return index.fold(size); }),
        getElementTypeOrSelf(like));
  }

  static void layOut(Value memref, int64_t dim, int64_t multiple = 1) {
    OpBuilder builder(memref.getDefiningOp());
    Value better = allocate(builder, memref, dim, multiple);
    for (Operation *access : llvm::to_vector(memref.getUsers()))
      redirect(access, better, dim);
  }

  /// Null unless the memref is a constant that the file holds.
  Value repackedConstant(OpBuilder &builder, Value memref, int64_t dim,
                         int64_t multiple, TypedAttr fill) {
    auto use = memref.getDefiningOp<memref::GetGlobalOp>();
    auto global = use ? symbols.lookupNearestSymbolFrom<memref::GlobalOp>(
                            use, use.getNameAttr())
                      : nullptr;
    ElementsAttr values = global ? global.getConstantInitValue() : nullptr;
    if (!values || !Elements(values).areKnown())
      return {};
    SmallVector<int64_t> shape(use.getType().getShape());
    ShapedType type = values.getShapedType().clone(withLast(shape, dim));
    auto copy = cast<memref::GlobalOp>(global->clone());
    TypedAttr packed = rearranged(
        values, type, withLast(computeStrides(shape), dim), resources);
    if (multiple > 1) {
      shape[dim] = static_cast<int64_t>(llvm::alignTo(shape[dim], multiple));
      type = type.clone(withLast(shape, dim));
      packed = withLongerRows(
          cast<ElementsAttr>(packed), type,
          fill ? cast<FloatAttr>(fill).getValue().bitcastToAPInt()
               : APInt(64, 0),
          resources);
    }
    copy.setType(use.getType().clone(type.getShape()));
    copy.setInitialValueAttr(packed);
    symbols.getSymbolTable(global->getParentOp())
        .insert(copy, global->getIterator());
    return memref::GetGlobalOp::create(builder, use.getLoc(), copy.getType(),
                                       copy.getName());
  }

  /// With a `fill`, the padding of the rows is written too.
  void repack(memref::LoadOp load, int64_t dim, int64_t multiple = 1,
              TypedAttr fill = {}) {
    auto reader = load->getParentOfType<scf::ParallelOp>();
    OpBuilder builder(reader);
    Value memref = load.getMemRef();
    if (Value constant = repackedConstant(builder, memref, dim, multiple, fill))
      return redirect(load, constant, dim);

    Location loc = load.getLoc();
    Value packed = allocate(builder, memref, dim, multiple);
    FactCache facts;
    IndexBuilder index(builder, loc, facts);
    Indices sizes = sizesOf(index, memref);
    Index length = sizes[dim];
    if (fill)
      sizes[dim] = index.ceilDiv(length, multiple) * multiple;
    scf::ParallelOp copy = createNest(builder, reader, index.emitAll(sizes));
    nameNest(copy, "repack");
    builder.setInsertionPointToStart(copy.getBody());
    SmallVector<Value> at = copy.getInductionVars(), from = at;
    if (fill)
      from[dim] = index.emit(index.min(Index(at[dim]), length - 1));
    Value element = memref::LoadOp::create(builder, loc, memref, from);
    if (fill) {
      Value inside = index.emit(index.less(Index(at[dim]), length));
      element = arith::SelectOp::create(
          builder, loc, inside, element,
          arith::ConstantOp::create(builder, loc, fill));
    }
    memref::StoreOp::create(builder, loc, element, packed, withLast(at, dim));
    redirect(load, packed, dim);
  }

  /// Products share a copy, until the array changes.
  void repackOnce(memref::LoadOp load, int64_t dim) {
    Operation *reader = load->getParentOfType<scf::ParallelOp>();
    BufferId source = bufferOf(load.getMemRef());
    auto &[copy, lastReader] = copies[{load.getMemRef(), dim}];
    if (copy && std::none_of(lastReader->getIterator(), reader->getIterator(),
                             [&](Operation &op) {
                               return Effects::of(&op).writes.contains(source);
                             }))
      redirect(load, copy, dim);
    else
      repack(load, dim);
    std::tie(copy, lastReader) = std::pair(load.getMemRef(), reader);
  }

  /// Whether they are not aligned, and padding would add little.
  static bool hasOddRows(Value memref) {
    ArrayRef<int64_t> shape = cast<MemRefType>(memref.getType()).getShape();
    int64_t word = elementsInWord(memref);
    return shape.size() > 1 && shape.back() >= 8 * word &&
           shape.back() % word != 0;
  }

  void alignRows(ArrayRef<Use> uses) {
    if (uses.empty())
      return;
    // Such as the logits for a vocabulary.
    for (memref::StoreOp store : uses.front().nest.stores)
      if (Value result = store.getMemRef();
          hasOddRows(result) && canLayOut(result))
        layOut(result, store.getMemRefType().getRank() - 1,
               2 * elementsInWord(result));
    for (const Use &use : uses) {
      memref::LoadOp load = use.load;
      MemRefType type = load.getMemRefType();
      int64_t word = elementsInWord(load.getMemRef()),
              last = type.getRank() - 1;
      // A window is not aligned anyway.
      if (!hasOddRows(load.getMemRef()) ||
          !llvm::is_contained(use.nest.counters, load.getIndices().back()) ||
          runOf(use) != type.getShape().back())
        continue;
      // Two words make a sector of memory, which no two rows should share.
      if (canLayOut(load.getMemRef()))
        layOut(load.getMemRef(), last, 2 * word);
      else if (pays(use, reuseForRows))
        repack(load, last, 2 * word);
    }
  }

  Block &block;
  const Target &target;
  /// The temporaries to lay out, and the dimension that comes last in each.
  llvm::MapVector<Value, int64_t> channels;
  SmallVector<std::pair<memref::LoadOp, int64_t>> repacks;
  /// For each array and dimension among them, its copy and who read that last.
  DenseMap<std::pair<Value, int64_t>, std::pair<Value, Operation *>> copies;
  SymbolTableCollection symbols;
  int64_t resources = 0;
};

} // namespace

void chooseLayouts(Block &block, const Target &target) {
  Layouts(block, target).run();
}

} // namespace lanewise
