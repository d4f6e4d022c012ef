// Watches a compilation, and writes down what became of each kernel. It only
// reads the IR between steps, so no stage knows of it.

#ifndef LANEWISE_EXPLAIN_EXPLAINER_H
#define LANEWISE_EXPLAIN_EXPLAINER_H

#include "Analysis/LaunchedKernel.h"
#include "Schedule/Schedule.h"
#include "lanewise/Explain.h"

#include "llvm/ADT/StringMap.h"

namespace lanewise {

class Explainer {
public:
  Explainer(const Target &target, std::string sourceName, bool withListings)
      : target(target), sourceName(std::move(sourceName)),
        withListings(withListings) {}

  void observe(llvm::StringRef step, mlir::ModuleOp module);

  Explanation finish(Program program);

private:
  struct Record : KernelReport {
    void note(std::string text);

    /// The buffers that the kernel took when it was outlined.
    int64_t buffers = 0;
    /// What to say if no matrix instruction is left in the end.
    std::vector<std::string> ifEmulated;
  };

  void describe(LaunchedKernel &kernel, Record &record) const;
  void describeProducts(mlir::gpu::GPUFuncOp kernel, bool areStaged,
                        Record &record) const;
  void describeAccesses(LaunchedKernel &kernel, Record &record) const;
  StageListing list(llvm::StringRef stage, mlir::Operation *op) const;

  const Target &target;
  std::string sourceName;
  bool withListings;
  llvm::StringMap<Record> records;
  std::vector<StageListing> listings;
  /// In the order of the program's kernels.
  std::vector<KernelReport> reports;
};

} // namespace lanewise

#endif // LANEWISE_EXPLAIN_EXPLAINER_H
