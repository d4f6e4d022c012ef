// Computes addresses in 32 bits, which is all that a buffer can need. Each part
// of a base is computed once, outside every loop in which it does not change,
// and the constant is added last, where drivers fold it into the instruction.

#ifndef LANEWISE_LEGALIZE_MEMORY_ADDRESSES_H
#define LANEWISE_LEGALIZE_MEMORY_ADDRESSES_H

#include "Legalize/Memory/Access.h"

namespace lanewise {

/// The builder must move through the kernel in program order.
class AddressEmitter {
public:
  AddressEmitter(mlir::ImplicitLocOpBuilder &builder, mlir::Block &body,
                 FactCache &facts)
      : builder(builder), body(body), facts(facts) {}

  /// `(base + offset) / unit`, where `unit` divides both.
  mlir::Value inUnits(const Base &base, int64_t offset, int64_t unit);

  /// The address of the word of `unit` bytes that holds `base + offset`, and
  /// that byte's place in the word, in parts of `part` bytes.
  std::pair<mlir::Value, mlir::Value> split(const Base &base, int64_t offset,
                                            int64_t unit, int64_t part);

  /// The low 32 bits of `value`, as an `i32`.
  mlir::Value constant(int64_t value);

private:
  mlir::Value scale(const Index::Term &term, int64_t unit);
  template <typename Op>
  mlir::Value hoisted(mlir::Value a, mlir::Value b = {});

  mlir::ImplicitLocOpBuilder &builder;
  mlir::Block &body;
  FactCache &facts;
  llvm::DenseMap<int64_t, mlir::Value> constants;
  llvm::DenseMap<std::pair<const Base *, int64_t>, mlir::Value> bases;
  llvm::DenseMap<std::tuple<mlir::TypeID, mlir::Value, mlir::Value>,
                 mlir::Value>
      computed;
};

} // namespace lanewise

#endif // LANEWISE_LEGALIZE_MEMORY_ADDRESSES_H
