#include "Import/Limits.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/CallInterfaces.h"

using namespace mlir;

namespace lanewise {
namespace {

constexpr int64_t maxOps = 250'000;
/// Of regions and calls.
constexpr int64_t maxRank = 32;
constexpr int64_t maxSparseElements = 1 << 25;
/// Of brackets and operators: the parser recurses once for each of either.
constexpr int64_t maxOpenTokens = 1000;

LogicalResult refuseOps(Location loc) {
  return emitError(loc) << "the program has more than " << maxOps
                        << " ops, counting each call's, which is the limit; "
                           "put repeated work in a loop, or split the program";
}

LogicalResult checkSparseConstants(Operation *op) {
  for (NamedAttribute each : op->getAttrDictionary())
    if (auto sparse = dyn_cast<SparseElementsAttr>(each.getValue());
        sparse && sparse.getNumElements() > maxSparseElements)
      return emitError(op->getLoc())
             << "a sparse constant is stored in full, and this one has "
             << sparse.getNumElements() << " elements where the limit is "
             << maxSparseElements
             << "; pass its indices and values, and scatter them";
  return success();
}

LogicalResult checkRanks(Operation *op) {
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (auto shaped = dyn_cast<ShapedType>(type);
        shaped && shaped.hasRank() && shaped.getRank() > maxRank)
      return emitError(op->getLoc())
             << "this has " << shaped.getRank()
             << " dimensions, and the limit is " << maxRank << "; merge some";
  return success();
}

/// Follows the brackets of a text, token by token.
class Scanner {
public:
  explicit Scanner(StringRef text) : rest(text) {}

  void next() {
    char first = rest.front();
    if (rest.starts_with("//"))
      rest = rest.substr(rest.find('\n'));
    else if (first == '"')
      skipString();
    else if (llvm::isAlnum(first) || StringRef("%@#!^_").contains(first))
      takeWord();
    else if (!rest.consume_front("->"))
      takeSign(first);
  }

  StringRef rest;
  int64_t ops = 0, openTokens = 0;

private:
  struct Bracket {
    char closer;
    /// `openTokens` in front of it.
    int64_t before;
  };

  bool isIn(StringRef closers) const {
    return !open.empty() && closers.contains(open.back().closer);
  }

  void skipString() {
    for (bool escaped = true; escaped && !rest.empty();) {
      StringRef part = rest.drop_front().split('"').first;
      escaped = (part.size() - part.rtrim('\\').size()) % 2;
      rest = rest.drop_front(1 + part.size());
    }
    rest = rest.substr(1);
    ops += isIn("}") && rest.starts_with("(");
    if (open.empty())
      defining = {};
  }

  void takeWord() {
    StringRef word = rest.take_front(1 + rest.drop_front()
                                             .take_while([](char c) {
                                               return llvm::isAlnum(c) ||
                                                      c == '_' || c == '.';
                                             })
                                             .size());
    rest = rest.drop_front(word.size());
    ops += isIn("}") && llvm::isAlpha(word.front()) && word.contains('.');
    openTokens += isIn(")]") &&
                  (word == "mod" || word == "floordiv" || word == "ceildiv");
    if (word.front() == '#' || word.front() == '!')
      takeAlias(word);
    else if (open.empty() && (word == "module" || word.contains('.')))
      defining = {};
  }

  /// An alias is as deep as what it stands for.
  void takeAlias(StringRef name) {
    if (open.empty() && rest.ltrim().starts_with("=")) {
      defining = name;
    } else if (!defining.empty()) {
      int64_t depth = aliasDepths.lookup(name) + openTokens;
      aliasDepths[defining] = std::max(aliasDepths.lookup(defining), depth);
      if (depth > maxOpenTokens)
        openTokens = depth;
    }
  }

  void takeSign(char sign) {
    rest = rest.drop_front();
    if (size_t kind = StringRef("([{<").find(sign);
        kind != StringRef::npos && !(sign == '<' && rest.starts_with("=")))
      open.push_back({")]}>"[kind], openTokens++});
    else if (isIn(StringRef(&sign, 1)))
      openTokens = open.pop_back_val().before;
    else if (sign == ',' && !open.empty())
      openTokens = open.back().before + 1;
    else if (sign == '+' || sign == '-' || sign == '*')
      openTokens += isIn(")]");
  }

  SmallVector<Bracket> open;
  DenseMap<StringRef, int64_t> aliasDepths;
  StringRef defining;
};

class Measurer {
public:
  struct Size {
    int64_t ops = 0, depth = 0;
  };

  /// Of what lies in `op` or is called by it, `above` levels down.
  FailureOr<Size> inside(Operation *op, int64_t above) {
    auto refuseDepth = [&] {
      return emitError(op->getLoc())
             << "regions and calls are nested more than " << maxNesting
             << " deep, which is the limit; merge loops or conditions";
    };
    if (above > maxNesting)
      return refuseDepth();
    if (failed(checkRanks(op)) || failed(checkSparseConstants(op)))
      return failure();
    Size size;
    if (Operation *callee = calleeOf(op)) {
      // A recursive call finds the empty entry, and the inliner refuses it.
      if (functions.try_emplace(callee).second) {
        FailureOr<Size> body = inside(callee, above);
        if (failed(body))
          return failure();
        functions[callee] = *body;
      }
      size = functions[callee];
    }
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps()) {
        FailureOr<Size> part = inside(&inner, above + 1);
        if (failed(part))
          return failure();
        size = {size.ops + part->ops + 1,
                std::max(size.depth, part->depth + 1)};
        if (size.ops > maxOps && !isa<ModuleOp>(op))
          return refuseOps(inner.getLoc());
      }
    if (above + size.depth > maxNesting)
      return refuseDepth();
    return size;
  }

private:
  Operation *calleeOf(Operation *op) {
    if (auto launch = dyn_cast<gpu::LaunchFuncOp>(op))
      return symbols.lookupNearestSymbolFrom(op, launch.getKernel());
    auto call = dyn_cast<CallOpInterface>(op);
    return call ? call.resolveCallableInTable(&symbols) : nullptr;
  }

  SymbolTableCollection symbols;
  DenseMap<Operation *, Size> functions;
};

} // namespace

LogicalResult checkTextLimits(StringRef text, StringAttr fileName) {
  Scanner scanner(text);
  while (!scanner.rest.empty() && scanner.ops <= maxOps &&
         scanner.openTokens <= maxOpenTokens)
    scanner.next();
  if (scanner.rest.empty() && scanner.openTokens <= maxOpenTokens)
    return success();
  // Without a column, a message does not quote the line, which may be huge.
  Location loc = FileLineColLoc::get(
      fileName, 1 + text.drop_back(scanner.rest.size()).count('\n'), 0);
  if (scanner.ops > maxOps)
    return refuseOps(loc);
  return emitError(loc) << "brackets and operators are nested more than "
                        << maxOpenTokens
                        << " deep, which is the limit; flatten the loops, "
                           "or split the expression";
}

LogicalResult checkLimits(ModuleOp module) {
  return success(succeeded(Measurer().inside(module, 0)));
}

} // namespace lanewise
