#include "Import/Import.h"

#include "Dialect/Dialect.h"
#include "Import/Globals.h"
#include "Import/Limits.h"
#include "Import/Types/Complex.h"
#include "Import/Types/ExpandVectorMemrefs.h"
#include "Import/Types/F64AsF32.h"
#include "Import/Types/FixVscale.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Later stages turn the signature into buffers; the manifest shows this one.
/// All attributes are set at once, since each change copies the list.
void recordSignature(func::FuncOp entry, FunctionType declared,
                     ArrayRef<Donation> donations) {
  Builder builder(entry);
  auto described = [&](TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) {
      return builder.getDictionaryAttr(
          builder.getNamedAttr(declaredTypeAttr, TypeAttr::get(type)));
    });
  };
  SmallVector<DictionaryAttr> arguments = described(declared.getInputs());
  for (auto [number, attributes] : llvm::enumerate(arguments))
    if (Attribute shape = entry.getArgAttr(number, usualShapeAttr)) {
      NamedAttrList hinted(attributes);
      hinted.set(usualShapeAttr, shape);
      attributes = builder.getDictionaryAttr(hinted);
    }
  for (const auto &[argument, function] : donations)
    if ((function.empty() || function == entry.getName()) && argument >= 0 &&
        argument < entry.getNumArguments() &&
        isa<TensorType>(entry.getArgumentTypes()[argument])) {
      NamedAttrList marked(arguments[argument]);
      marked.set(donatedAttr, builder.getUnitAttr());
      arguments[argument] = builder.getDictionaryAttr(marked);
    }
  entry.setAllArgAttrs(arguments);
  entry.setAllResultAttrs(described(declared.getResults()));
}

} // namespace

LogicalResult runImport(ModuleOp module, const Options &options) {
  if (failed(checkLimits(module)))
    return failure();
  FailureOr<func::FuncOp> entry = inlineIntoEntry(module, options.entry);
  // Branches that have become regions count only now.
  if (failed(entry) || failed(checkLimits(module)) ||
      failed(lowerGlobals(module)))
    return failure();
  fixVscale(module, options.vscale);
  if (failed(checkDialectsAndTypes(*entry, options.target)))
    return failure();
  FunctionType declared = entry->getFunctionType();
  if (failed(storeComplexAsPairs(module, *entry)) ||
      failed(expandVectorMemrefs(module, /*changeSignatures=*/true)))
    return failure();
  if (options.f64AsF32 && failed(computeF64AsF32(module, *entry)))
    return failure();
  normalize(module, options);
  recordSignature(*entry, declared, options.donations);
  return checkOps(*entry, options.target);
}

} // namespace lanewise
