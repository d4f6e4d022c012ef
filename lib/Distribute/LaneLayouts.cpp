#include "Distribute/LaneLayouts.h"

#include "Analysis/View.h"
#include "Distribute/Steps.h"
#include "Schedule/Policy.h"
#include "Vectors/Access.h"
#include "Vectors/Combine.h"
#include "Vectors/Generators.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

/// The bytes of the widest access. Workgroup memory serves eight of those at
/// once, if they lie in different banks.
constexpr int64_t widestAccess = 16, accessesAtOnce = 8;
constexpr int64_t bankBytes = 4;
/// The neighbours that make a native vector.
constexpr int64_t shortRun = nativeWidth;

/// How many of the first eight threads meet in one bank with their first
/// access. `strides` are in bytes.
int64_t worstConflict(const Layout &layout, ArrayRef<int64_t> strides) {
  std::array<llvm::SmallDenseSet<int64_t>, accessesAtOnce> banks;
  size_t worst = 0;
  for (int64_t thread = 0; thread < accessesAtOnce; ++thread) {
    int64_t word =
        linearize(layout.threadOffset(thread), strides) / widestAccess;
    banks[word % accessesAtOnce].insert(word);
    worst = std::max<size_t>(worst, banks[word % accessesAtOnce].size());
  }
  return static_cast<int64_t>(worst);
}

/// Renumbers the lanes of each subgroup, which leaves the sectors that it reads
/// the same, so that those that are served at once use different banks.
Layout avoidBankConflicts(const Layout &layout, ArrayRef<int64_t> strides,
                          int64_t lanes) {
  unsigned laneBits = llvm::Log2_64(lanes),
           lowBits = llvm::Log2_64(accessesAtOnce);
  Layout best = layout;
  int64_t least = worstConflict(layout, strides);
  // Each choice of the bits that become the lowest, in order of how little it
  // moves.
  for (unsigned chosen = 0; chosen < lanes && least > 1; ++chosen) {
    if (std::cmp_not_equal(llvm::popcount(chosen), lowBits))
      continue;
    SmallVector<unsigned> places;
    for (unsigned bit = 0, low = 0, high = lowBits; bit < laneBits; ++bit)
      places.push_back(chosen >> bit & 1 ? low++ : high++);
    Layout renumbered = layout.renumberThreads(places);
    if (int64_t conflict = worstConflict(renumbered, strides); conflict < least)
      std::tie(best, least) = std::pair(renumbered, conflict);
  }
  return best;
}

/// Zero where a stride is not known.
Shape byteStrides(MemRefType type) {
  return llvm::map_to_vector<4>(type.getStridesAndOffset().first,
                                [&](int64_t stride) {
                                  return std::max<int64_t>(stride, 0) *
                                         storageBytes(type.getElementType());
                                });
}

bool isScratch(Value memory) {
  return isa_and_nonnull<memref::AllocOp, memref::AllocaOp>(
      rootOf(memory).getDefiningOp());
}

/// Offsets that rise evenly along one dimension.
struct Ramp {
  int64_t step = 0;
  /// Of the first along it.
  Facts starts = Facts::exactly(0);
};

/// None if that does not show, as where the offsets wrap.
std::optional<Ramp> rampOf(Value offsets, int dim, FactCache &facts,
                           int &opsLeft) {
  Operation *op = offsets.getDefiningOp();
  if (!isVector(offsets) || isSplat(offsets))
    return Ramp{0, facts.of(offsets)};
  std::optional<DimMap> followed = op ? followedDims(op) : std::nullopt;
  if (opsLeft-- <= 0 ||
      (!followed && !isa_and_nonnull<arith::AddIOp, arith::MulIOp>(op))) {
    if (dim == noDim)
      return Ramp{0, facts.of(offsets)};
    return isa_and_nonnull<vector::StepOp>(op) ? std::optional(Ramp{1})
                                               : std::nullopt;
  }
  if (followed) {
    const int *from = llvm::find(*followed, dim);
    return rampOf(op->getOperand(0),
                  dim == noDim || from == followed->end()
                      ? noDim
                      : static_cast<int>(from - followed->begin()),
                  facts, opsLeft);
  }
  std::optional<Ramp> a = rampOf(op->getOperand(0), dim, facts, opsLeft),
                      b = a ? rampOf(op->getOperand(1), dim, facts, opsLeft)
                            : a;
  if (!b)
    return std::nullopt;
  if (isa<arith::AddIOp>(op))
    return Ramp{a->step + b->step, a->starts + b->starts};
  if (a->step == 0)
    std::swap(a, b);
  bool isScaled = b->step == 0 && b->starts.min == b->starts.max &&
                  b->starts.fitsInt32() && llvm::isInt<31>(a->step);
  if (a->step != 0 && !isScaled)
    return std::nullopt;
  return Ramp{a->step * b->starts.min, a->starts * b->starts};
}

/// The most neighbours in a row that a lane should hold, up to 16. Where rows
/// allow no wide access, lanes take neighbouring words, or parts of words.
int64_t alignedRun(IndexBuilder &index, FactCache &facts,
                   const Access &access) {
  if (!isa<MemRefType>(access.memory.getType()) || access.type.getRank() == 0)
    return widestAccess;
  int last = static_cast<int>(access.type.getRank()) - 1;
  int along = access.offsets
                  ? static_cast<int>(
                        cast<MemRefType>(access.memory.getType()).getRank()) -
                        1
                  : access.dims.back();
  int opsLeft = 64;
  std::optional<Ramp> ramp =
      access.offsets ? rampOf(access.offsets, last, facts, opsLeft) : Ramp{1};
  View view = resolveView(index, access.memory);
  if (along == noDim || !view.strides[along].is(1) || !ramp || ramp->step != 1)
    return widestAccess;
  Indices origin = index.of(access.origin);
  origin.resize(view.strides.size());
  Facts starts = index.facts(view.position(index, origin)) + ramp->starts;
  if (!access.offsets)
    for (auto [dim, size] :
         llvm::zip(ArrayRef(access.dims).drop_back(), access.type.getShape()))
      if (dim != noDim && size > 1)
        starts = starts | index.facts(view.strides[dim]);
  int64_t bytes = storageBytes(access.type.getElementType()),
          alignment = std::min(starts.multiple, widestAccess) * bytes;
  return alignment >= widestAccess
             ? widestAccess
             : std::max<int64_t>(std::min(alignment, bankBytes) / bytes, 1);
}

} // namespace

LaneLayouts::LaneLayouts(Region &region, const Team &team) : team(team) {
  FactCache facts;
  region.walk([&](Operation *op) {
    std::optional<Access> access = Access::of(op);
    Reach reach;
    if (access && !access->type.getElementType().isInteger(1) &&
        !isScratch(access->memory) && policyOf(team.target).coalesces) {
      OpBuilder builder(op);
      IndexBuilder index(builder, op->getLoc(), facts);
      reach = {storageBytes(access->type.getElementType()),
               alignedRun(index, facts, *access)};
      reachOfShape[Shape(access->type.getShape())].include(reach);
    }
    if (access && !access->stored && isScratch(access->memory) &&
        viewSource(access->memory) && !access->offsets)
      windows.emplace(
          access->type.getShape(),
          pick<int64_t>(byteStrides(cast<MemRefType>(access->memory.getType())),
                        access->dims, 0));
    for (Value result : llvm::make_filter_range(op->getResults(), isVector))
      noteReads(result, reach);
  });
}

void LaneLayouts::noteReads(Value result, const Reach &own) {
  Operation *op = result.getDefiningOp();
  size_t rank = shapeOf(result).size();
  Reads behind;
  if ((isa<vector::TransferReadOp>(op) ||
       (isa<vector::GatherOp>(op) && op->hasAttr(stagedReadAttr))) &&
      rank > 1 && rank <= 64) {
    behind = {uint64_t{1} << (rank - 1), own};
  } else if (std::optional<DimMap> followed = followedDims(op)) {
    Reads source = reads.lookup(op->getOperand(0));
    for (auto [from, to] : llvm::enumerate(*followed))
      if (to != noDim && to < 64 && from < 64)
        behind.contiguous |= (source.contiguous >> from & 1) << to;
    if (behind.contiguous &&
        numElements(result) == numElements(op->getOperand(0)))
      behind.reach = source.reach;
  } else if (isElementwise(op)) {
    for (Value operand : op->getOperands()) {
      behind.contiguous |= reads.lookup(operand).contiguous;
      behind.reach.include(reads.lookup(operand).reach);
    }
  }
  if (behind.contiguous)
    reads[result] = behind;
}

bool LaneLayouts::isContiguous(Value value, int64_t dim) const {
  return dim < 64 && reads.lookup(value).contiguous >> dim & 1;
}

/// Aims at 128 bits for the widest elements that are accessed in its shape, so
/// that no access leaves gaps between lanes, unless that leaves threads idle.
int64_t LaneLayouts::runOf(Value value) const {
  ArrayRef<int64_t> shape = shapeOf(value);
  auto found = reachOfShape.find(Shape(shape));
  Reach reach =
      found != reachOfShape.end()
          ? found->second
          : Reach{storageBytes(getElementTypeOrSelf(value)), widestAccess};
  if (windows.contains(Shape(shape)))
    reach.alignedRun = widestAccess;
  int64_t run = std::max(widestAccess / reach.elementBytes, shortRun);
  while (run > shortRun &&
         (shape.back() % run != 0 || numElements(value) < run * team.threads))
    run /= 2;
  return shape.back() % run == 0 ? std::min(run, reach.alignedRun) : 1;
}

Layout LaneLayouts::natural(Value value) const {
  ArrayRef<int64_t> shape = shapeOf(value);
  if (shape.empty())
    return {};
  int64_t run = runOf(value);
  // Blocks of four rows let what is read transposed have wide accesses too.
  for (int dim = 0; dim + 1 < std::ssize(shape); ++dim)
    if (isContiguous(value, dim) && shape[dim] % shortRun == 0 &&
        numElements(value) >= shortRun * std::min(run, shortRun) * team.threads)
      return blockedLayout(
          shape,
          numElements(value) >= shortRun * run * team.threads ? run : shortRun,
          std::max<int64_t>(team.lanes / shortRun, 2), team.threads, dim);
  Layout layout = blockedLayout(
      shape, run, std::max<int64_t>(team.lanes, accessesAtOnce), team.threads);
  auto window = windows.find(Shape(shape));
  return window == windows.end() || !policyOf(team.target).coalesces
             ? layout
             : avoidBankConflicts(layout, window->second, team.lanes);
}

Layout LaneLayouts::staging(StageOp op) const {
  Value value = op.getValue();
  ArrayRef<int64_t> shape = shapeOf(value);
  if (shape.size() != 2 || !policyOf(team.target).coalesces)
    return natural(value);
  int64_t bytes = storageBytes(getElementTypeOrSelf(value));
  Reach reach = reads.lookup(value).reach;
  if (reach.elementBytes == 0)
    reach = {bytes, widestAccess};
  if (isContiguous(value, 0) && !isContiguous(value, 1) &&
      shape[0] % shortRun == 0) {
    // A transposing copy stores single words, so its lanes go along the rows
    // that it writes, but for enough to read whole sectors.
    constexpr int64_t sectorBytes = 32;
    int64_t run = std::min(
        reach.alignedRun,
        std::gcd(shape[0], std::max(widestAccess / std::max<int64_t>(
                                                       reach.elementBytes, 2),
                                    shortRun)));
    LayoutBuilder builder(shape,
                          {run, std::max<int64_t>(bankBytes / bytes, 1)});
    while (builder.threadsAlong(0) * run * reach.elementBytes < sectorBytes &&
           builder.canSplit(0) && builder.threadsUsed() < team.threads)
      builder.split(0);
    for (unsigned dim : {1, 0})
      while (builder.canSplit(dim) && builder.threadsUsed() < team.threads)
        builder.split(dim);
    return builder.build();
  }
  // A small copy leaves threads idle rather than narrowing its accesses.
  int64_t run = std::min(reach.alignedRun,
                         std::gcd(shape[1], widestAccess / reach.elementBytes));
  Layout layout = blockedLayout(
      shape, run, std::max<int64_t>(team.lanes, accessesAtOnce), team.threads);
  return avoidBankConflicts(layout, byteStrides(op.getBuffer().getType()),
                            team.lanes);
}

/// Spreads threads over the result so that each needs few elements of the
/// factors, and over the sum only when the result is too small.
Layout LaneLayouts::contraction(const Reduction &reduction) const {
  const DimMap &parallel = reduction.accumulator.dims;
  bool byLane = !policyOf(team.target).coalesces;
  int64_t perThread = numElements(reduction.accumulator.value) / team.threads;
  Shape runs(reduction.space.size(), 1);
  for (int dim : reduction.reducedDims())
    runs[dim] = reduction.space[dim] % shortRun == 0 ? shortRun : 1;
  auto isReadAlong = [&](int dim) {
    return llvm::any_of(
        reduction.factors, [&](const Reduction::Operand &factor) {
          const int *own = llvm::find(factor.dims, dim);
          return own != factor.dims.end() &&
                 isContiguous(factor.value, own - factor.dims.begin());
        });
  };
  // Neighbouring results make wide stores, and wide loads of a factor that runs
  // along them. Dot products read rows, and four to a lane would put lanes in
  // one bank.
  for (int dim : llvm::reverse(parallel))
    if (reduction.space[dim] % shortRun == 0 && perThread >= shortRun &&
        (dim == parallel.back() ? !suitsDotProducts(reduction, team.target)
                                : !byLane && isReadAlong(dim))) {
      runs[dim] = shortRun;
      perThread /= shortRun;
    }

  LayoutBuilder builder(reduction.space, runs);
  auto cost = [&](int dim) {
    Shape local = builder.localShapeAfterSplit(dim);
    int64_t loads = 0;
    for (const Reduction::Operand &factor : reduction.factors)
      loads += llvm::product_of(pick<int64_t>(local, factor.dims, 1));
    // Lanes along the last dimension all read the same left factor.
    bool sharesLoads = byLane && builder.threadsUsed() < team.lanes &&
                       !parallel.empty() && dim == parallel.back();
    return std::tuple(!sharesLoads, !llvm::is_contained(parallel, dim),
                      llvm::product_of(local), loads);
  };
  DimMap order(llvm::reverse(parallel));
  order.append(reduction.reducedDims());
  while (builder.threadsUsed() < team.threads) {
    auto open = llvm::filter_to_vector(
        order, [&](int dim) { return builder.canSplit(dim); });
    if (open.empty())
      break;
    builder.split(*llvm::min_element(
        open, [&](int a, int b) { return cost(a) < cost(b); }));
  }
  return builder.build();
}

} // namespace lanewise
