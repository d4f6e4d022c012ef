#include "Tile/Tile.h"
mlir::LogicalResult lanewise::resolveBufferChoices(mlir::func::FuncOp) {
  return mlir::success();
}
