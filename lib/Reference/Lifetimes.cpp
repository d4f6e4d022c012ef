#include "Reference/Lifetimes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace lanewise::reference {

static bool runsOneRegionOnce(Operation *op) {
  return isa<scf::IfOp, scf::IndexSwitchOp, scf::ExecuteRegionOp,
             affine::AffineIfOp, memref::AllocaScopeOp, vector::MaskOp>(op);
}

void Lifetimes::add(Value value) {
  if (Operation *maker = value.getDefiningOp(); maker && value.use_empty())
    deaths[maker].push_back(value);
  Region *home = value.getParentRegion();
  LastUsers users;
  for (Operation *op : value.getUsers())
    for (;; op = op->getParentOp()) {
      LastUser &last = users[op->getBlock()];
      if (!last.op || last.op->isBeforeInBlock(op))
        last = {op, 0};
      last.uses += last.op == op;
      if (op->getParentRegion() == home)
        break;
    }
  for (Block *block : llvm::make_first_range(users))
    if (block->getParent() == home)
      endIn(block, value, users);
}

void Lifetimes::endIn(Block *block, Value value, const LastUsers &users) {
  // The block that defines the value gives it anew.
  SmallPtrSet<Block *, 8> seen = {value.getParentBlock()};
  SmallVector<Block *> ahead(block->getSuccessors());
  while (!ahead.empty()) {
    Block *next = ahead.pop_back_val();
    if (!seen.insert(next).second)
      continue;
    if (users.contains(next))
      return;
    llvm::append_range(ahead, next->getSuccessors());
  }

  auto [op, uses] = users.at(block);
  deaths[op].push_back(value);
  if (uses == 1 && llvm::is_contained(op->getOperands(), value))
    lastReads.insert({value, op});
  if (runsOneRegionOnce(op))
    for (Region &region : op->getRegions())
      for (Block &inner : region)
        if (users.contains(&inner))
          endIn(&inner, value, users);
}

ArrayRef<Value> Lifetimes::deadAfter(Operation *op) const {
  auto found = deaths.find(op);
  return found == deaths.end() ? ArrayRef<Value>() : found->second;
}

} // namespace lanewise::reference
