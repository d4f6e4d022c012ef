// The passes of docs/pass-reference.md. Each has a function like
// `createFoldViewsPass()`, and its options a struct like `ToSpirvPassOptions`.

#ifndef LANEWISE_PASSES_H
#define LANEWISE_PASSES_H

#include "lanewise/Lowerings.h"

#include "mlir/Pass/Pass.h"

namespace lanewise {

#define GEN_PASS_DECL
#include "lanewise/Passes.h.inc"

/// Makes their names known to textual pipelines.
void registerPasses();

} // namespace lanewise

#endif // LANEWISE_PASSES_H
