// The typed attributes, and what makes one valid by itself.

#include "Dialect/Dialect.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#define GET_ATTRDEF_CLASSES
#include "Dialect/LanewiseAttributes.cpp.inc"

using namespace mlir;

namespace lanewise {

using Complain = function_ref<InFlightDiagnostic()>;

void LanewiseDialect::registerAttributes() {
  // NOLINTNEXTLINE(clang-analyzer-core.StackAddressEscape)
  addAttributes<LayoutAttr, NestAttr, ScheduleAttr, OriginAttr>();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  std::string text;
  SMLoc place = parser.getCurrentLocation();
  if (parser.parseLess() || parser.parseString(&text) || parser.parseGreater())
    return {};
  if (std::optional<Layout> layout = Layout::parse(text))
    return parser.getChecked<LayoutAttr>(place, parser.getContext(), *layout);
  parser.emitError(place, "write a layout as in \"90 = 3 * 8@1 * 4\", with "
                          "digits that cover each dimension");
  return {};
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<\"" << getValue().text() << "\">";
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): TableGen declares it.
LogicalResult LayoutAttr::verify(Complain complain, Layout value) {
  int64_t taken = 0;
  for (const Layout::Dim &dim : value.dims())
    for (const Digit &digit : dim.digits) {
      if (digit.inRegister())
        continue;
      int64_t bits = 0;
      if (!llvm::isPowerOf2_64(digit.size) ||
          !llvm::isPowerOf2_64(digit.threadStride) ||
          llvm::MulOverflow(digit.size - 1, digit.threadStride, bits) ||
          (std::exchange(taken, taken | bits) & bits))
        return complain() << "each thread digit of a layout needs bits of the "
                             "thread's number to itself";
    }
  return success();
}

static LogicalResult areStrings(Complain complain, ArrayRef<ArrayAttr> lists) {
  for (ArrayAttr list : lists)
    if (list && !llvm::all_of(list, llvm::IsaPred<StringAttr>))
      return complain() << "expected a list of strings, not " << list;
  return success();
}

LogicalResult NestAttr::verify(Complain complain, ArrayAttr ops,
                               ArrayAttr notes, BoolAttr) {
  return areStrings(complain, {ops, notes});
}

LogicalResult ScheduleAttr::verify(Complain complain, int64_t threads, bool,
                                   bool, bool, bool, bool) {
  if (threads == 0 || (threads > 0 && llvm::isPowerOf2_64(threads)))
    return success();
  return complain() << "a schedule's threads are a power of two, or 0 to leave "
                       "them open";
}

LogicalResult OriginAttr::verify(Complain complain, ArrayAttr ops,
                                 ArrayAttr notes, StringAttr, StringAttr,
                                 StringAttr, ArrayAttr candidates,
                                 DenseI64ArrayAttr) {
  return areStrings(complain, {ops, notes, candidates});
}

} // namespace lanewise
