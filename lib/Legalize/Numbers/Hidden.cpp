#include "Legalize/Numbers/Hidden.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace lanewise::numbers {

Num Hidden::zero(NumBuilder &builder) {
  if (!made) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(&kernel);
    auto word = [&](Value id) {
      return builder(
          arith::IndexCastOp::create(builder, builder.getI32Type(), id)
              .getResult());
    };
    Num group = word(gpu::BlockIdOp::create(builder, gpu::Dimension::x));
    Num groups = word(gpu::GridDimOp::create(builder, gpu::Dimension::x));
    made = (group - min(group, groups)).value();
  }
  return builder(made);
}

Num Hidden::copyOf(Num constant) {
  NumBuilder &builder = constant.builder();
  Num always = zero(builder) == 0;
  return builder.fold<arith::SelectOp>(always.value(), constant.value(),
                                       (constant + 1).value());
}

} // namespace lanewise::numbers
