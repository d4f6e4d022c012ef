// The few attributes, types and ops that no upstream dialect has.

include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Lanewise_Dialect : Dialect {
  let name = "lanewise";
  let cppNamespace = "::lanewise";
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = "void registerAttributes();";
}

//===----------------------------------------------------------------------===//
// Attributes. Attributes.h says where each stands.
//===----------------------------------------------------------------------===//

class LanewiseAttr<string name, string keyword> : AttrDef<Lanewise_Dialect, name> {
  let mnemonic = keyword;
  let genVerifyDecl = 1;
}

def LayoutAttr : LanewiseAttr<"Layout", "layout"> {
  let summary = "which thread holds which element of a vector";
  let parameters = (ins
      AttrParameter<"::lanewise::Layout", "", "const ::lanewise::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def NestAttr : LanewiseAttr<"Nest", "nest"> {
  let summary = "makes an `scf.parallel` a nest";
  let description = [{
    `ops` are the names of the ops that it came from, and `notes` what `explain`
    should say of it. A product that only runs with very few rows has in
    `few_rows` which factor has those.
  }];
  let parameters = (ins "::mlir::ArrayAttr":$ops,
                        OptionalParameter<"::mlir::ArrayAttr">:$notes,
                        OptionalParameter<"::mlir::BoolAttr">:$few_rows);
  let assemblyFormat = "`<` struct(params) `>`";
}

def ScheduleAttr : LanewiseAttr<"Schedule", "schedule"> {
  let summary = "a `KernelSchedule`";
  let parameters = (ins "int64_t":$threads,
                        DefaultValuedParameter<"bool", "false">:$staging,
                        DefaultValuedParameter<"bool", "false">:$matrices,
                        DefaultValuedParameter<"bool", "false">:$prefetch,
                        DefaultValuedParameter<"bool", "false">:$bounded,
                        DefaultValuedParameter<"bool", "false">:$masked);
  let assemblyFormat = "`<` struct(params) `>`";
}

def OriginAttr : LanewiseAttr<"Origin", "origin"> {
  let summary = "a `KernelOrigin`";
  let parameters = (ins "::mlir::ArrayAttr":$ops, "::mlir::ArrayAttr":$notes,
                        "::mlir::StringAttr":$problem, "::mlir::StringAttr":$key,
                        "::mlir::StringAttr":$chosen,
                        "::mlir::ArrayAttr":$candidates,
                        "::mlir::DenseI64ArrayAttr":$shares);
  let assemblyFormat = "`<` struct(params) `>`";
}

//===----------------------------------------------------------------------===//
// Anywhere
//===----------------------------------------------------------------------===//

class LanewiseOp<string mnemonic, list<Trait> traits = []>
    : Op<Lanewise_Dialect, mnemonic, traits>;

def QuoteOp : LanewiseOp<"quote", [Pure]> {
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

def YieldOp : LanewiseOp<"yield", [Pure, Terminator]> {
  let summary = "ends a region of this dialect";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===----------------------------------------------------------------------===//
// In tile programs, between the steps of distribution
//===----------------------------------------------------------------------===//

def StageOp : LanewiseOp<"stage"> {
  let summary = "copies a factor to the start of a padded buffer";
  let arguments = (ins AnyVectorOfNonZeroRank:$value,
                       Arg<AnyMemRef, "", [MemWrite]>:$buffer);
  let assemblyFormat =
      "$value `into` $buffer attr-dict `:` type($value) `,` type($buffer)";
}

def AssertAllOp : LanewiseOp<"assert_all", [MemoryEffects<[MemWrite]>]> {
  let summary = "asserts every element, in the thread that holds it";
  let arguments = (ins VectorOfAnyRankOf<[I1]>:$conditions, StrAttr:$message);
  let assemblyFormat = "$conditions `,` $message attr-dict `:` type($conditions)";
}

def ConvertOp
    : LanewiseOp<"convert", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "the same vector in another layout";
  let arguments = (ins AnyVectorOfAnyRank:$source);
  let results = (outs AnyVectorOfAnyRank:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def ExchangeOp : LanewiseOp<"exchange", [SingleBlock]> {
  let summary = "lends workgroup memory to the one op in its region";
  let description = [{
    That op passes values between threads. It places the barriers between its
    own accesses, but none before the first or after the last.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead, MemWrite]>:$scratch);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "$scratch attr-dict `:` type($scratch) (`->` type($results)^)? $body";
}

//===----------------------------------------------------------------------===//
// Cooperative matrices
//===----------------------------------------------------------------------===//

def MatrixType : TypeDef<Lanewise_Dialect, "Matrix"> {
  let mnemonic = "matrix";
  let summary = "a cooperative matrix, which a whole subgroup holds";
  let description = [{
    Written as `!lanewise.matrix<16x16xbf16, left>`. Integers have no sign: a
    multiply-add says how it reads them.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns,
                        "::mlir::Type":$elementType,
                        "::lanewise::MatrixUse":$use);
  let hasCustomAssemblyFormat = 1;
}

def ReadMatrixOp : LanewiseOp<"matrix_read"> {
  let summary = "reads a matrix whose rows, or columns, are `stride` apart";
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$memory,
                       Variadic<Index>:$indices, Index:$stride,
                       UnitAttr:$column_major);
  let results = (outs MatrixType:$result);
  let assemblyFormat = [{
    $memory `[` $indices `]` `by` $stride attr-dict `:` type($memory) `->`
    qualified(type($result))
  }];
}

def WriteMatrixOp : LanewiseOp<"matrix_write"> {
  let summary = "writes a matrix whose rows, or columns, are `stride` apart";
  let arguments = (ins MatrixType:$value,
                       Arg<AnyMemRef, "", [MemWrite]>:$memory,
                       Variadic<Index>:$indices, Index:$stride,
                       UnitAttr:$column_major);
  let assemblyFormat = [{
    $value `,` $memory `[` $indices `]` `by` $stride attr-dict `:`
    qualified(type($value)) `,` type($memory)
  }];
}

class MatrixOp<string mnemonic, dag operands, list<Trait> traits = [Pure]>
    : LanewiseOp<"matrix_" # mnemonic, traits> {
  let arguments = operands;
  let results = (outs MatrixType:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def SplatMatrixOp : MatrixOp<"splat", (ins AnyType:$value)> {
  let summary = "a matrix with one value in every element";
}

def MultiplyAddOp
    : MatrixOp<"multiply_add",
               (ins MatrixType:$left, MatrixType:$right, MatrixType:$sum,
                    UnitAttr:$unsigned_left, UnitAttr:$unsigned_right)> {
  let summary = "`left * right + sum`";
}

def MatrixArithmeticOp
    : MatrixOp<"arithmetic",
               (ins Variadic<MatrixType>:$matrices, AnyAttr:$kind)> {
  let summary = "a `gpu.subgroup_mma_elementwise` of a thread program";
}

def ConvertMatrixOp : MatrixOp<"convert", (ins MatrixType:$source)> {
  let summary = "changes the type of floats, or makes an accumulator a factor";
}

def ExtractElementOp
    : MatrixOp<"extract", (ins MatrixType:$matrix, Index:$position)> {
  let summary = "one of the elements that this lane holds";
  let results = (outs AnyType:$result);
}

def InsertElementOp
    : MatrixOp<"insert",
               (ins AnyType:$value, MatrixType:$matrix, Index:$position)> {
  let summary = "replaces one of the elements that this lane holds";
}

def MatrixLengthOp : LanewiseOp<"matrix_length", [Pure]> {
  let summary = "how many elements of a cooperative matrix each lane holds";
  let arguments = (ins TypeAttr:$matrix);
  let results = (outs Index:$length);
  let assemblyFormat = "$matrix attr-dict";
}

def MapMatrixOp : MatrixOp<"map", (ins Variadic<MatrixType>:$matrices),
                           [RecursiveMemoryEffects, SameOperandsAndResultType]> {
  let summary = "computes each element from those of matrices of its type";
  let description = [{
    The body takes the row and the column, as `i32`, and an element of each
    operand. It may load and store, and may run more than once for an element.
  }];
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "operands attr-dict `:` qualified(type($result)) $body";
}

def ReduceMatrixOp
    : MatrixOp<"reduce", (ins MatrixType:$source, UnitAttr:$down_columns),
               [Pure, SameOperandsAndResultType]> {
  let summary = "gives each element the total of its row, or of its column";
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "operands attr-dict `:` qualified(type($result)) $body";
}

//===----------------------------------------------------------------------===//
// Subgroups
//===----------------------------------------------------------------------===//

def ReduceLanesOp
    : LanewiseOp<"reduce_lanes", [AllTypesMatch<["value", "result"]>]> {
  let summary = "the total of each cluster of neighbouring lanes";
  let arguments = (ins AtomicRMWKindAttr:$kind, AnyTypeOf<[I32, F32]>:$value,
                       I64Attr:$cluster);
  let results = (outs AnyTypeOf<[I32, F32]>:$result);
  let assemblyFormat = "$kind $value `over` $cluster attr-dict `:` type($value)";
}

def SubgroupBarrierOp : LanewiseOp<"subgroup_barrier"> {
  let summary = "`gpu.barrier` among the lanes of one subgroup";
  let assemblyFormat = "attr-dict";
}

def ActiveLanesOp : LanewiseOp<"active_lanes"> {
  let summary = "one bit for each lane of the subgroup that runs this op";
  let results = (outs FixedVectorOfLengthAndType<[4], [I32]>:$bits);
  let assemblyFormat = "attr-dict `:` type($bits)";
}

//===----------------------------------------------------------------------===//
// Words
//===----------------------------------------------------------------------===//

def PackOp : LanewiseOp<"pack", [Pure]> {
  let summary = "a vector of narrow elements as the words that memory holds";
  let arguments = (ins AnyType:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
}

def UnpackOp : LanewiseOp<"unpack", [Pure]> {
  let summary = "undoes `lanewise.pack`";
  let arguments = (ins AnyType:$source);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
}

def DotOp : LanewiseOp<"dot", [Pure]> {
  let summary = "the dot product of the four bytes of two words";
  let arguments = (ins I32:$left, I32:$right, UnitAttr:$unsigned_left,
                       UnitAttr:$unsigned_right);
  let results = (outs I32:$result);
  let assemblyFormat = "$left `,` $right attr-dict";
}

// An access that takes the whole of `root`, whatever its type, for an array of
// `word`s. `address` counts those. A word of `i8` or `i16` travels in the low
// bits of an `i32`.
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

def StoreWordOp
    : WordAccessOp<"store", [MemWrite],
                   (ins AnyType:$value, Optional<I32>:$component)> {
  let summary = "writes a word, or one component of it";
  let assemblyFormat =
      "$word `to` $root `[` $address `]` (`[` $component^ `]`)? `,` $value" #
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
                   (ins I32:$stride, UnitAttr:$column_major)> {
  let summary = "reads a cooperative matrix; `stride` counts words";
  let results = (outs AnyType:$result);
  let assemblyFormat = place # "`by` $stride" # rootType # "`->` type($result)";
}

def StoreMatrixOp
    : WordAccessOp<"store_matrix", [MemWrite],
                   (ins AnyType:$value, I32:$stride,
                        UnitAttr:$column_major)> {
  let summary = "writes a cooperative matrix; `stride` counts words";
  let assemblyFormat = "$word `to` $root `[` $address `]` `by` $stride `,` $value" #
                       rootType # "`,` type($value)";
}
