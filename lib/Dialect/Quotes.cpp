#include "Dialect/Quotes.h"

#include "Support/Placeholders.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;

namespace lanewise {

void assertQuoting(OpBuilder &builder, Location loc, Value condition,
                   StringRef message, ValueRange values) {
  cf::AssertOp::create(
      builder, loc,
      QuoteOp::create(builder, loc, builder.getI1Type(), condition, values),
      message);
}

void dropQuotes(Operation *kernel) {
  kernel->walk([](QuoteOp quote) {
    std::vector<std::string> unknown(quote.getValues().size(), "?");
    for (Operation *user : quote->getUsers())
      if (auto check = dyn_cast<cf::AssertOp>(user))
        check.setMsg(fillPlaceholders(check.getMsg().str(), unknown));
    quote.replaceAllUsesWith(quote.getCondition());
    quote.erase();
  });
}

} // namespace lanewise
