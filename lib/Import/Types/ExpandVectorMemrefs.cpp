#include "Import/Types/ExpandVectorMemrefs.h"

#include "Import/Types/ExpandAccesses.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/Interfaces/CallInterfaces.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace lanewise {
namespace {

/// Null unless `type` is a memref or tensor of vectors.
VectorType vectorElement(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? dyn_cast<VectorType>(shaped.getElementType()) : nullptr;
}

bool isExpandable(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return !vectorElement(type).isScalable() && (!memref || memref.isStrided());
}

MemRefLayoutAttrInterface expandLayout(MemRefType type, VectorType element) {
  if (type.getLayout().isIdentity())
    return {};
  auto [strides, offset] = type.getStridesAndOffset();
  auto scale = [&](int64_t count) {
    return ShapedType::isDynamic(count) ? count
                                        : count * element.getNumElements();
  };
  llvm::transform(strides, strides.begin(), scale);
  strides.append(computeStrides(element.getShape()));
  return StridedLayoutAttr::get(type.getContext(), scale(offset), strides);
}

Type expandType(ShapedType type) {
  VectorType element = vectorElement(type);
  if (!element || !isExpandable(type))
    return type;
  Type scalar = element.getElementType();
  if (!type.hasRank())
    return type.cloneWith(std::nullopt, scalar);
  auto shape = llvm::to_vector(
      llvm::concat<const int64_t>(type.getShape(), element.getShape()));
  if (auto memref = dyn_cast<MemRefType>(type))
    return MemRefType::get(shape, scalar, expandLayout(memref, element),
                           memref.getMemorySpace());
  return RankedTensorType::get(shape, scalar);
}

/// An op with the memrefs and tensors of vectors that it defines or uses.
struct User {
  Operation *op;
  SmallVector<Value> values;
  VectorType element;

  bool isExpandable() const {
    auto expandable = [](Value v) {
      return lanewise::isExpandable(v.getType());
    };
    return llvm::all_of(values, expandable) && canExpandAccess(op, element);
  }
};

SmallVector<User> findUsers(Operation *root) {
  SmallVector<User> users;
  root->walk([&](Operation *op) {
    SmallVector<Value> values;
    auto add = [&](ValueRange candidates) {
      for (Value value : candidates)
        if (vectorElement(value.getType()))
          values.push_back(value);
    };
    add(op->getOperands());
    add(op->getResults());
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        add(block.getArguments());
        if (block.mightHaveTerminator())
          add(block.back().getOperands());
      }
    if (!values.empty())
      users.push_back({op, values, vectorElement(values.front().getType())});
  });
  return users;
}

bool showsInSignature(Operation *op) {
  return isa<FunctionOpInterface, CallOpInterface, gpu::LaunchFuncOp,
             memref::GetGlobalOp>(op);
}

void accessWholeElement(Operation *op) {
  IRRewriter rewriter(op);
  if (auto load = dyn_cast<vector::LoadOp>(op))
    rewriter.replaceOpWithNewOp<memref::LoadOp>(op, load.getBase(),
                                                load.getIndices());
  else if (auto store = dyn_cast<vector::StoreOp>(op))
    rewriter.replaceOpWithNewOp<memref::StoreOp>(
        op, store.getValueToStore(), store.getBase(), store.getIndices());
}

/// Values that meet in an op change their types together or not at all.
void expandLocally(ArrayRef<User> users) {
  llvm::EquivalenceClasses<void *> classes;
  void *const kept = &classes;
  classes.insert(kept);
  for (const User &user : users) {
    bool keep = showsInSignature(user.op) || !user.isExpandable();
    void *leader = keep ? kept : user.values.front().getAsOpaquePointer();
    for (Value value : user.values)
      classes.unionSets(leader, value.getAsOpaquePointer());
  }
  SmallVector<const User *> expanded;
  SmallVector<Operation *> others;
  for (const User &user : users) {
    if (classes.isEquivalent(kept, user.values.front().getAsOpaquePointer()))
      others.push_back(user.op);
    else
      expanded.push_back(&user);
  }
  for (const User *user : expanded)
    for (Value value : user->values)
      value.setType(expandType(cast<ShapedType>(value.getType())));
  for (const User *user : expanded)
    expandAccess(user->op, user->element);
  llvm::for_each(others, accessWholeElement);
}

LogicalResult expandEverywhere(Operation *root, ArrayRef<User> users) {
  for (const User &user : users)
    if (!user.isExpandable())
      return user.op->emitError()
             << "'" << user.op->getName() << "' cannot work on "
             << user.values.front().getType()
             << ", whose elements are vectors; use scalar elements, with the "
                "vector's dimensions last";
  AttrTypeReplacer replacer;
  replacer.addReplacement([](ShapedType type) { return expandType(type); });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
  for (const User &user : users)
    expandAccess(user.op, user.element);
  return success();
}

} // namespace

LogicalResult expandVectorMemrefs(Operation *root, bool changeSignatures) {
  SmallVector<User> users = findUsers(root);
  if (users.empty())
    return success();
  root->getContext()->loadDialect<vector::VectorDialect>();
  if (changeSignatures)
    return expandEverywhere(root, users);
  expandLocally(users);
  return success();
}

} // namespace lanewise
