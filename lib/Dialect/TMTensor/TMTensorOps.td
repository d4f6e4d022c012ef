// The ops that torch-mlir writes where `linalg` has none. Names, syntax and the
// kinds of attribute are torch-mlir's, so that its text and bytecode parse.
// docs/ops.md gives their meaning.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def TMTensor_Dialect : Dialect {
  let name = "tm_tensor";
  let cppNamespace = "::lanewise::tm_tensor";
}

def Array : AnyTypeOf<[AnyRankedTensor, AnyMemRef], "ranked tensor or memref">;

defvar insAndOuts = [{
  (`ins` `(` $inputs^ `:` type($inputs) `)`)?
  `outs` `(` $outputs `:` type($outputs) `)`
}];
defvar resultTypes = "(`->` type($results)^)?";

// It updates `outputs`: memrefs in place, and tensors into its results.
class ArrayOp<string mnemonic, dag attributes, list<Trait> traits = []>
    : Op<TMTensor_Dialect, mnemonic, traits # [
        AttrSizedOperandSegments, DestinationStyleOpInterface,
        RecursiveMemoryEffects,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let arguments =
      !con((ins Variadic<Array>:$inputs, Variadic<Array>:$outputs), attributes);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
  }];
  let extraClassDefinition = [{
    void $cppClass::getEffects(
        llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance> &effects) {
      addEffects(*this, effects);
    }
  }];
}

class ArrayOpWithBody<string mnemonic, dag attributes, string head>
    : ArrayOp<mnemonic, attributes, [SingleBlock]> {
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = !strconcat(head, insAndOuts, "$region ", resultTypes);
}

def ScanOp : ArrayOpWithBody<"scan",
    (ins I64Attr:$dimension, BoolAttr:$inclusive),
    "`dimension` `(` $dimension `)` `inclusive` `(` $inclusive `)` attr-dict"> {
  let summary = "Running totals along one dimension, and the last of them";
}

def SortOp : ArrayOpWithBody<"sort", (ins I64Attr:$dimension),
    "attr-dict `dimension` `(` $dimension `)`"> {
  let summary = "Puts all its outputs in one order along one dimension";
}

def TopkOp : ArrayOpWithBody<"topk", (ins I64Attr:$dimension),
    "attr-dict `dimension` `(` $dimension `)`"> {
  let summary = "The first few of an order, and their indices";
}

def ScatterOp : ArrayOpWithBody<"scatter",
    (ins DenseI64ArrayAttr:$dimension_map,
         DefaultValuedAttr<BoolAttr, "true">:$unique_indices),
    "attr-dict `unique_indices` `(` $unique_indices `)`"> {
  let summary = "Combines updates into the slices that indices name";
}

def AttentionOp : ArrayOp<"attention", (ins OptionalAttr<F64Attr>:$scale)> {
  let summary = "softmax(scale * query * key^T + mask) * value";
  let assemblyFormat = !strconcat("attr-dict", insAndOuts, resultTypes);
}

def YieldOp : Op<TMTensor_Dialect, "yield", [Pure, Terminator,
    ParentOneOf<["ScanOp", "SortOp", "TopkOp", "ScatterOp"]>]> {
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}
