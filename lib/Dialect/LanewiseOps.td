// The few ops that no upstream dialect has.

include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lanewise_Dialect : Dialect {
  let name = "lanewise";
  let cppNamespace = "::lanewise";
}

def QuoteOp : Op<Lanewise_Dialect, "quote", [Pure]> {
  let summary = "a condition, with the numbers that its `cf.assert` prints";
  let description = [{
    Gives `condition` unchanged. A `cf.assert` on the result prints `values[N]`
    where its message has `{N}`. Only the host can do that, so in a kernel the
    op goes, and the message gets question marks.
  }];
  let arguments = (ins I1:$condition, Variadic<Index>:$values);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition `(` $values `)` attr-dict";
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

def ActiveLanesOp : Op<Lanewise_Dialect, "active_lanes"> {
  let summary = "one bit for each lane of the subgroup that runs this op";
  let results = (outs FixedVectorOfLengthAndType<[4], [I32]>:$bits);
  let assemblyFormat = "attr-dict `:` type($bits)";
}

// An access that takes the whole of `root`, whatever its type, for an array of
// `word`s. `address` counts those.
class WordAccessOp<string mnemonic, list<MemoryEffect> effects, dag more>
    : Op<Lanewise_Dialect, mnemonic> {
  let arguments = !con(
      (ins Arg<AnyMemRef, "", effects>:$root, I32:$address, TypeAttr:$word),
      more);
  string place = "$word `from` $root `[` $address `]` ";
  string rootType = " attr-dict `:` type($root) ";
}

def LoadWordOp
    : WordAccessOp<"load", [MemRead], (ins Optional<I32>:$component)> {
  let summary = "reads a word, or one component of it";
  let results = (outs AnyType:$result);
  let assemblyFormat =
      place # "(`[` $component^ `]`)?" # rootType # "`->` type($result)";
}

def StoreWordOp : WordAccessOp<"store", [MemWrite], (ins AnyType:$value)> {
  let summary = "writes a word; an `i8` or `i16` is the low bits of an `i32`";
  let assemblyFormat = "$word `to` $root `[` $address `]` `,` $value" #
                       rootType # "`,` type($value)";
}

def AtomicWordOp
    : WordAccessOp<"atomic", [MemRead, MemWrite],
                   (ins AtomicRMWKindAttr:$kind, AnyInteger:$value)> {
  let summary = "an integer atomic other than `muli`; gives the old word";
  let results = (outs AnyInteger:$result);
  let assemblyFormat = "$kind " # place # "`,` $value" # rootType #
                       "`,` type($value) `->` type($result)";
}

def CompareExchangeOp
    : WordAccessOp<"compare_exchange", [MemRead, MemWrite],
                   (ins AnyInteger:$expected, AnyInteger:$value)> {
  let summary = "writes a word if it is as expected; gives the old word";
  let results = (outs AnyInteger:$result);
  let assemblyFormat = place # "`,` $expected `,` $value" # rootType #
      "`,` type($expected) `,` type($value) `->` type($result)";
}

def LoadMatrixOp
    : WordAccessOp<"load_matrix", [MemRead],
                   (ins I64Attr:$stride, UnitAttr:$column_major)> {
  let summary = "reads a cooperative matrix; `stride` counts words";
  let results = (outs AnyType:$result);
  let assemblyFormat = place # rootType # "`->` type($result)";
}

def StoreMatrixOp
    : WordAccessOp<"store_matrix", [MemWrite],
                   (ins AnyType:$value, I64Attr:$stride,
                        UnitAttr:$column_major)> {
  let summary = "writes a cooperative matrix; `stride` counts words";
  let assemblyFormat = "$word `to` $root `[` $address `]` `,` $value" #
                       rootType # "`,` type($value)";
}
