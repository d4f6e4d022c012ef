#include "Vectors/Matrices.h"

#include "Analysis/View.h"
#include "Vectors/Decompose.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr unsigned carrierWidth = 32;

Value bitcastTo(OpBuilder &builder, Value value, Type element) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  return arith::BitcastOp::create(builder, value.getLoc(),
                                  withElement(value, element), value);
}

Value constantLike(OpBuilder &builder, Value like, int64_t number) {
  TypedAttr value = builder.getIntegerAttr(getElementTypeOrSelf(like), number);
  if (auto vector = dyn_cast<VectorType>(like.getType()))
    value = DenseElementsAttr::get(vector, Attribute(value));
  return arith::ConstantOp::create(builder, like.getLoc(), value);
}

SmallVector<Value> indicesOf(Site &site, const MatrixAddress &address,
                             const Fragment &fragment, ArrayRef<Index> at) {
  Indices indices = address.origin;
  for (auto [dim, axis, coord] :
       llvm::zip_equal(address.dims, fragment.axes, at))
    if (axis != noDim)
      indices[dim] += coord * fragment.extent(axis);
  return site.index.emitAll(indices);
}

} // namespace

std::string matrixElementName(Value factor) {
  return elementName(getElementTypeOrSelf(beforeWidening(factor)),
                     factor.getDefiningOp<arith::ExtUIOp>() != nullptr);
}

const MatrixShape *findMatrixShape(const Reduction &reduction,
                                   const Target &target) {
  if (target.matrices.empty() || !reduction.isMatrixProduct())
    return nullptr;
  std::string input = matrixElementName(reduction.factors[0].value);
  if (input != matrixElementName(reduction.factors[1].value))
    return nullptr;
  return target.findMatrix(
      input, elementName(getElementTypeOrSelf(reduction.accumulator.value)),
      reduction.space[0], reduction.space[1], reduction.space[2]);
}

bool fitsCarrier(Value vector) {
  Type element = getElementTypeOrSelf(vector);
  if (!element.isIntOrFloat())
    return false;
  // An `f32` holds every integer of up to 24 bits.
  unsigned width = element.getIntOrFloatBitWidth();
  return width <= 24 || width == carrierWidth;
}

MatrixType matrixType(const Fragment &fragment, Type element) {
  Builder builder(element.getContext());
  if (fragment.use == Fragment::Use::Accumulator)
    element = fragment.holdsIntegers ? Type(builder.getI32Type())
                                     : builder.getF32Type();
  return MatrixType::get(element.getContext(), fragment.rows, fragment.columns,
                         element, static_cast<MatrixUse>(fragment.use));
}

Value toCarrier(OpBuilder &builder, Value value, Type carrier) {
  Type element = getElementTypeOrSelf(value);
  if (isa<FloatType>(element))
    value = widen(builder, value, builder.getF32Type());
  else if (!element.isInteger(carrierWidth))
    return carrier.isF32()
               ? Value(arith::UIToFPOp::create(builder, value.getLoc(),
                                               withElement(value, carrier),
                                               value))
               : arith::ExtUIOp::create(builder, value.getLoc(),
                                        withElement(value, carrier), value);
  return bitcastTo(builder, value, carrier);
}

Value fromCarrier(OpBuilder &builder, Value carried, Type element) {
  Location loc = carried.getLoc();
  Type type = withElement(carried, element), word = builder.getI32Type();
  unsigned width = element.getIntOrFloatBitWidth();
  if (width == carrierWidth)
    return bitcastTo(builder, carried, element);
  if (element.isInteger())
    return getElementTypeOrSelf(carried).isF32()
               ? Value(arith::FPToUIOp::create(builder, loc, type, carried))
               : arith::TruncIOp::create(builder, loc, type, carried);
  if (element.isBF16()) {
    Value bits = bitcastTo(builder, carried, word);
    bits = arith::ShRUIOp::create(
        builder, loc, bits, constantLike(builder, bits, carrierWidth - width));
    return bitcastTo(builder, widen(builder, bits, builder.getI16Type()),
                     element);
  }
  // The value fits, so any way of rounding will do.
  auto exact = arith::TruncFOp::create(
      builder, loc, type, bitcastTo(builder, carried, builder.getF32Type()));
  exact.setFastmath(arith::FastMathFlags::afn);
  return exact;
}

bool convertsInRegisters(const Layout &from, const Layout &to, Type element,
                         const Target &target) {
  if (!target.has(Feature::CooperativeMatrix2) || !inAccumulators(from) ||
      !to.fragment || from.fragment->holdsIntegers || !isa<FloatType>(element))
    return false;
  Layout same = to;
  same.fragment->use = Fragment::Use::Accumulator;
  return same == from;
}

std::optional<MatrixAddress> MatrixAddress::of(IndexBuilder &index,
                                               const Access &access,
                                               const Fragment &fragment) {
  auto type = dyn_cast<MemRefType>(access.memory.getType());
  if (!type || type.getRank() == 0 || access.mask ||
      llvm::is_contained(access.checked, true))
    return std::nullopt;
  View view = resolveView(index, access.memory);
  MatrixAddress address{access.memory, index.of(access.origin), access.dims};
  address.origin.resize(type.getRank());
  DimMap along = pick<int>(access.dims,
                           {fragment.dimAlong(0), fragment.dimAlong(1)}, noDim);
  Indices strides = pick<Index>(view.strides, along, 0);
  address.columnMajor = !strides[1].is(1);
  address.stride = strides[address.columnMajor];
  if (!strides[!address.columnMajor].is(1) ||
      index.facts(address.stride).min < 0)
    return std::nullopt;
  constexpr int64_t widestAlignment = 16;
  int64_t bytes = storageBytes(type.getElementType());
  int64_t alignment =
      std::min(widestAlignment, bytes * fragment.extent(!address.columnMajor));
  Index start = view.byteShift + view.position(index, address.origin) * bytes;
  address.isAligned =
      (index.facts(start) | index.facts(address.stride * bytes)).multiple >=
      alignment;
  return address;
}

Value MatrixAddress::read(Site &site, const Fragment &fragment, MatrixType type,
                          ArrayRef<Index> at) const {
  SmallVector<Value> indices = indicesOf(site, *this, fragment, at);
  return ReadMatrixOp::create(site.builder, site.loc, type, memory, indices,
                              site.index.emit(stride), columnMajor);
}

void MatrixAddress::write(Site &site, const Fragment &fragment, Value matrix,
                          ArrayRef<Index> at) const {
  SmallVector<Value> indices = indicesOf(site, *this, fragment, at);
  WriteMatrixOp::create(site.builder, site.loc, matrix, memory, indices,
                        site.index.emit(stride), columnMajor);
}

bool suitsMatrices(Operation *op, const Fragment &fragment, FactCache &facts) {
  OpBuilder builder(op);
  IndexBuilder index(builder, op->getLoc(), facts);
  Access access = *Access::of(op);
  std::optional<MatrixAddress> address =
      MatrixAddress::of(index, access, fragment);
  // Only a load may have a stride of 0.
  return address && address->isAligned &&
         !(access.stored && address->stride.is(0));
}

void inFirstCopy(Site &site, const Layout &layout, function_ref<void()> body) {
  Predicate first =
      site.isFirstCopy(layout.threadMask() | (site.team.lanes - 1));
  if (first.isTrue())
    return body();
  auto branch = scf::IfOp::create(site.builder, site.loc, first.value());
  OpBuilder::InsertionGuard guard(site.builder);
  site.builder.setInsertionPointToStart(branch.thenBlock());
  body();
}

} // namespace lanewise
