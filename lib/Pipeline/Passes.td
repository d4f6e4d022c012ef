// The pass reference. `lanewise-opt --help` prints the same.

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
}

def TilePass : StagePass<"tile"> {
  let summary = "Fuse, bufferize, tile and vectorize whole-array ops";
}

def OutlinePass : StagePass<"outline"> {
  let summary = "Split the function into kernels and a launch plan";
}

def DistributePass : StagePass<"distribute"> {
  let summary = "Spread each tile program over the threads of a workgroup";
}

def LegalizePass : StagePass<"legalize"> {
  let summary = "Lower vectors, views, types and math to what the target has";
}

def EmitPass : StagePass<"emit"> {
  let summary = "Replace the module by a `gpu.binary` of SPIR-V for each kernel";
}

def ToSpirvPass : StagePass<"to-spirv"> {
  let summary = "Run every stage";
}

def FoldViewsPass : Pass<"lanewise-fold-views"> {
  let summary = "Make loads, stores and transfers address the buffer behind their views";
}

def LowerTransfersPass : Pass<"lanewise-lower-transfers"> {
  let summary = "Lower transfers to contiguous ones of a low rank, or to elements";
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
  let options = [
    Option<"vscale", "vscale", "int64_t", "1", "the scale of scalable vectors">,
  ];
}
