#include "Dialect/Dialect.h"

#include "Dialect/LanewiseDialect.cpp.inc"
#define GET_OP_CLASSES
#include "Dialect/LanewiseOps.cpp.inc"

void lanewise::LanewiseDialect::initialize() {
  addOperations<MatrixLengthOp, SubgroupBarrierOp>();
}
