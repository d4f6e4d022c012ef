#include "Reference/StockTools.h"

#include "Reference/Harness.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace llvm;

namespace lanewise::reference {
namespace {

constexpr StringLiteral optName = "mlir-opt-22";
constexpr StringLiteral runnerName = "mlir-runner-22";
constexpr unsigned timeLimitSeconds = 600;

/// There is no canonicalization and no folding of views, which have faults.
constexpr StringLiteral pipeline =
    "--pass-pipeline=builtin.module("
    "symbol-dce,"
    "convert-elementwise-to-linalg,"
    "empty-tensor-to-alloc-tensor,"
    "one-shot-bufferize{bufferize-function-boundaries "
    "allow-return-allocs-from-loops},"
    "convert-bufferization-to-memref,"
    "convert-linalg-to-loops,"
    "scf-forall-to-for,"
    "expand-realloc,"
    "func.func(lower-vector-mask,lower-vector-multi-reduction),"
    "convert-vector-to-scf{full-unroll},"
    "memref-expand,"
    "expand-strided-metadata,"
    "affine-expand-index-ops,"
    "lower-affine,"
    "convert-math-to-funcs,"

    "convert-scf-to-cf,"
    "convert-vector-to-llvm{force-32bit-vector-indices=false},"
    "convert-to-llvm,"
    // Only for what is left: its maximum ignores the sign of zero.
    "arith-expand{include-f8e8m0},"
    "convert-to-llvm,"
    "reconcile-unrealized-casts)";

std::string contentsOf(const Twine &path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : std::string();
}

/// The first line that reports an error, else the first line.
StringRef firstComplaint(StringRef log) {
  size_t error = log.find("error");
  if (error != StringRef::npos)
    log = log.drop_front(log.rfind('\n', error) + 1);
  return log.split('\n').first;
}

/// Runs a tool between two files of `folder`. Gives its complaint, or nothing.
std::string runTool(StringRef folder, ArrayRef<StringRef> command,
                    StringRef from, StringRef to) {
  std::string input = (folder + "/" + from).str();
  std::string output = (folder + "/" + to).str();
  std::string log = output + ".log";
  std::string stopped;
  if (sys::ExecuteAndWait(command.front(), command, std::nullopt,
                          {input, output, log}, timeLimitSeconds,
                          /*MemoryLimit=*/0, &stopped) == 0)
    return {};
  return (sys::path::filename(command.front()) + " failed: " +
          (stopped.empty() ? firstComplaint(contentsOf(log)) : stopped))
      .str();
}

/// The library that copies memrefs and rounds to `bf16`, beside the runner.
std::string runtimeLibraryFlag(StringRef runner) {
  SmallString<128> path;
  if (sys::fs::real_path(runner, path))
    path = runner;
  return ("--shared-libs=" + sys::path::parent_path(path) +
          "/../lib/libmlir_c_runner_utils.so")
      .str();
}

Error writeFiles(StringRef folder, mlir::ModuleOp module, StringRef input) {
  return joinErrors(
      writeToOutput((folder + "/program").str(),
                    [&](raw_ostream &out) {
                      (void)mlir::writeBytecodeToFile(module, out);
                      return Error::success();
                    }),
      writeToOutput((folder + "/input").str(), [&](raw_ostream &out) {
        out << input;
        return Error::success();
      }));
}

} // namespace

Compiled<std::string> runWithStockTools(mlir::ModuleOp module, StringRef input,
                                        bool optimizes) {
  ErrorOr<std::string> opt = sys::findProgramByName(optName);
  ErrorOr<std::string> runner = sys::findProgramByName(runnerName);
  if (!opt || !runner)
    return {.diagnostics =
                ((opt ? runnerName : optName) +
                 " is not on the PATH; install the package mlir-22-tools")
                    .str()};
  SmallString<128> folder;
  if (std::error_code error =
          sys::fs::createUniqueDirectory("lanewise", folder))
    return {.diagnostics =
                "cannot make a temporary folder: " + error.message()};
  scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  if (Error error = writeFiles(folder, module, input))
    return {.diagnostics = toString(std::move(error))};

  std::string complaint =
      runTool(folder,
              {*opt, pipeline, "--emit-bytecode", "--mlir-disable-threading",
               "--verify-each=false"},
              "program", "lowered");
  std::string lowered = (folder + "/lowered").str();
  std::string library = runtimeLibraryFlag(*runner);
  SmallVector<StringRef> command = {
      *runner, lowered, "-e", harnessName, "--entry-point-result=void",
      library};
  // The runner's own -O0 does not reach the code generator. Without AVX, LLVM
  // takes masked accesses apart; it gets some with constant masks wrong.
  if (!optimizes)
    command.append({"--fast-isel", "--optimize-regalloc=false",
                    "--opt-bisect-limit=0", "--opt-bisect-verbose=false",
                    "--mattr=-avx"});
  if (complaint.empty())
    complaint = runTool(folder, command, "input", "output");
  if (!complaint.empty())
    return {.diagnostics = complaint};
  return {.value = contentsOf(folder + "/output")};
}

} // namespace lanewise::reference
