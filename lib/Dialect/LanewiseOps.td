// The few ops that no upstream dialect has.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lanewise_Dialect : Dialect {
  let name = "lanewise";
  let cppNamespace = "::lanewise";
}

def MatrixLengthOp : Op<Lanewise_Dialect, "matrix_length", [Pure]> {
  let summary = "how many elements of a cooperative matrix each lane holds";
  let arguments = (ins TypeAttr:$matrix);
  let results = (outs Index:$length);
  let assemblyFormat = "$matrix attr-dict";
}

def SubgroupBarrierOp : Op<Lanewise_Dialect, "subgroup_barrier"> {
  let summary = "`gpu.barrier` among the lanes of one subgroup";
  let assemblyFormat = "attr-dict";
}
