// After a change here, scripts/pass-reference rewrites docs/pass-reference.md.

include "mlir/Pass/PassBase.td"

class StagePass<string name> : Pass<"lanewise-" # name, "::mlir::ModuleOp"> {
  let options = [
    Option<"target", "target", "std::string", "\"baseline\"",
           "a built-in profile, or a file saved from `lanewise devices --json`">,
    Option<"entry", "entry", "std::string", "",
           "the function to compile; by default `main`, else the only public one">,
    Option<"schedule", "schedule", "std::string", "",
           "KEY=VALUE,... overrides of the chosen schedule">,
    Option<"vscale", "vscale", "int64_t", "1", "the scale of scalable vectors">,
    Option<"fastMath", "fast-math", "bool", "false",
           "assume that there is no NaN or infinity">,
  ];
}

def ImportPass : StagePass<"import"> {
  let summary = "Inline into the entry function, fix vscale, and refuse what cannot run";
  let description = [{
    Takes any module in the accepted dialects. Afterwards it holds the entry function, with no
    calls and no `affine` or `index` ops. Each later stage takes the output of the one before,
    and needs the same options.
  }];
}

def TilePass : StagePass<"tile"> {
  let summary = "Fuse, bufferize, tile and vectorize whole-array ops";
  let description = [{
    Runs bufferize, scalarize, fuse, lay-out-arrays, vectorize, merge-grids and assign-loops, in
    that order. Afterwards there are no tensors and no `linalg` ops.
  }];
}

def BufferizePass : StagePass<"bufferize"> {
  let summary = "Replace tensors by buffers";
  let description = [{
    A destination keeps its contents unless it is proven overwritten, and a tensor is updated in
    place where nothing reads its old value. This is the first of the seven steps of
    `--lanewise-tile`. Each takes the output of the one before.
  }];
}

def ScalarizePass : StagePass<"scalarize"> {
  let summary = "Replace each linalg op by a nest of plain loops";
  let description = [{
    A nest is an `scf.parallel` that loads, computes, reduces in `scf.for` loops, and stores.
  }];
}

def FusePass : StagePass<"fuse"> {
  let summary = "Replace loads by the code that computed them";
  let description = [{
    This fuses elementwise chains, the prologues and epilogues of products (GEMMs), norms and
    softmax. A softmax between two products becomes one online reduction (flash attention).
    Legal candidates are taken in order of the time that they save.
  }];
}

def LayOutArraysPass : StagePass<"lay-out-arrays"> {
  let summary = "Choose the memory order of the arrays that products read";
  let description = [{
    Temporaries get the order and the padding that allow 128-bit loads, and other operands are
    repacked where that pays.
  }];
}

def VectorizePass : StagePass<"vectorize"> {
  let summary = "Cut each nest into tiles by a schedule";
  let description = [{
    A nest becomes an `scf.forall` over workgroups, whose body works on n-D vectors. A long
    reduction with few results is split (split-K), and dynamic sizes get several variants.
  }];
}

def MergeGridsPass : StagePass<"merge-grids"> {
  let summary = "Give small independent grids one dispatch";
  let description = [{
    Products that read one input, like Q, K and V when decoding, then run side by side.
  }];
}

def AssignLoopsPass : StagePass<"assign-loops"> {
  let summary = "Decide who runs each parallel loop that is left";
  let description = [{
    Afterwards an outermost `scf.forall` is a grid of workgroups, an `scf.parallel` in it is
    spread over threads, and all other loops are sequential.
  }];
}

def OutlinePass : StagePass<"outline"> {
  let summary = "Split the function into kernels and a launch plan";
  let description = [{
    Each parallel region, and each run of device code between them, becomes a kernel. What is
    left of the function is the launch plan.
  }];
}

def DistributePass : StagePass<"distribute"> {
  let summary = "Spread each tile program over the threads of a workgroup";
  let description = [{
    Runs prepare-tiles, stage-factors, assign-layouts, remove-conversions, prefetch, allocate,
    place-barriers and lower-tiles, in that order. Afterwards every value belongs to one thread.
  }];
}

def PrepareTilesPass : StagePass<"prepare-tiles"> {
  let summary = "Reduce a tile program's vector ops to a few kinds";
  let description = [{
    Sums of 16-bit floats move to `f32`, and an `exp` whose result is only used at 16 bits may be
    the device's. This is the first of the eight steps of `--lanewise-distribute`. Each takes the
    output of the one before.
  }];
}

def StageFactorsPass : StagePass<"stage-factors"> {
  let summary = "Choose threads, copy factors to workgroup memory, and split off edges";
  let description = [{
    Each copy is a `lanewise.stage` into a padded allocation. Vectors too large for registers
    become loops, and inner tiles get code without bounds checks.
  }];
}

def AssignLayoutsPass : StagePass<"assign-layouts"> {
  let summary = "Give every vector a layout over lanes or cooperative matrices";
  let description = [{
    The layout is the attribute `lanewise.layout`. A `lanewise.convert` stands wherever a use
    needs another one.
  }];
}

def RemoveConversionsPass : StagePass<"remove-conversions"> {
  let summary = "Cancel conversions, share them, or compute their sources in the right layout";
  let description = [{
    Loads, masks, constants, broadcasts, transposes and elementwise ops on those are copied for
    each layout that is asked of them. A mask on matrices is skipped where it keeps a whole tile.
  }];
}

def PrefetchPass : StagePass<"prefetch"> {
  let summary = "Read each staged factor into registers a step ahead";
  let description = [{
    The loop carries what was read, and all its copies move to its top.
  }];
}

def AllocatePass : StagePass<"allocate"> {
  let summary = "Pack workgroup memory by lifetime";
  let description = [{
    Allocations become views of one array. A `lanewise.exchange` lends scratch memory to each op
    that passes values between subgroups. What does not fit goes to a buffer.
  }];
}

def PlaceBarriersPass : StagePass<"place-barriers"> {
  let summary = "Put a barrier between every two accesses that conflict";
  let description = [{
    A barrier orders accesses to buffers only where those need it.
  }];
}

def LowerTilesPass : StagePass<"lower-tiles"> {
  let summary = "Give each thread its part of every vector";
  let description = [{
    Follows the layouts, and takes no decisions about them. Afterwards the kernel is a thread
    program.
  }];
}

def LegalizePass : StagePass<"legalize"> {
  let summary = "Lower vectors, views, types and math to what the target has";
  let description = [{
    Splits vectors, flattens memory to words, emulates types and expands math. Afterwards
    kernels hold scalars and vectors of 2 to 4 elements.
  }];
}

def EmitPass : StagePass<"emit"> {
  let summary = "Replace the module by a `gpu.binary` of SPIR-V for each kernel";
  let description = [{
    The launch plan is not kept. To run the kernels, use `lanewise compile`, or
    `lanewise::compileModule` from C++.
  }];
}

def ToSpirvPass : StagePass<"to-spirv"> {
  let summary = "Run every stage";
  let description = [{
    The same as import, tile, outline, distribute, legalize and emit, in that order.
  }];
}

def FoldViewsPass : Pass<"lanewise-fold-views"> {
  let summary = "Make loads, stores and transfers address the buffer behind their views";
  let description = [{
    Works on any module or function, keeps its meaning and signature, and emits upstream
    dialects only. [Standalone passes](passes.md) lists the accesses that fold.
  }];
}

def LowerTransfersPass : Pass<"lanewise-lower-transfers"> {
  let summary = "Lower transfers to contiguous ones of a low rank, or to elements";
  let description = [{
    Works on any module or function, on memrefs and tensors, and emits upstream dialects only.
    Strided and broadcast transfers become element accesses.
  }];
  let options = [
    Option<"strategy", "strategy", "::lanewise::TransferStrategy",
           "::lanewise::TransferStrategy::Auto", "how to take a transfer apart",
           [{::llvm::cl::values(
             clEnumValN(::lanewise::TransferStrategy::Auto, "auto", "choose by size"),
             clEnumValN(::lanewise::TransferStrategy::Loops, "loops",
                        "loop over a scratch buffer, one dimension at a time"),
             clEnumValN(::lanewise::TransferStrategy::Unroll, "unroll", "unroll fully"))}]>,
    Option<"targetRank", "target-rank", "unsigned", "1", "the highest rank to leave">,
  ];
}

def LegalizeVectorsPass : Pass<"lanewise-legalize-vectors"> {
  let summary = "Lower every vector to scalars and 1-D vectors of 2 to 4 elements";
  let description = [{
    Works on any module or function, and runs what it needs of the other two standalone
    passes. No `vector.shape_cast`, `vector.contract` or transfer is left.
  }];
  let options = [
    Option<"vscale", "vscale", "int64_t", "1", "the scale of scalable vectors">,
  ];
}
