// Values that no driver can foresee. They keep it from a rewrite that would
// change a result, or crash it.

#ifndef LANEWISE_LEGALIZE_NUMBERS_HIDDEN_H
#define LANEWISE_LEGALIZE_NUMBERS_HIDDEN_H

#include "Analysis/Num.h"

namespace lanewise::numbers {

class Hidden {
public:
  explicit Hidden(mlir::Block &kernel) : kernel(kernel) {}

  /// An `i32`, made at the start of the kernel on first use.
  Num zero(NumBuilder &builder);
  /// The same value as `constant`.
  Num copyOf(Num constant);

private:
  mlir::Block &kernel;
  mlir::Value made;
};

} // namespace lanewise::numbers

#endif // LANEWISE_LEGALIZE_NUMBERS_HIDDEN_H
