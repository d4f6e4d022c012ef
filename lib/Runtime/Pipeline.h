// Kernels as the driver has compiled them.

#ifndef LANEWISE_RUNTIME_PIPELINE_H
#define LANEWISE_RUNTIME_PIPELINE_H

#include "Runtime/Heap.h"
#include "Runtime/PipelineCache.h"

namespace lanewise {

/// A kernel, and how it is given its arguments (Program/Rebind.h).
struct Variant {
  int64_t kernel = 0;
  /// Whether its push constants come from a uniform buffer instead.
  bool loadsScalars = false;
  /// The bindings that hold an address, besides the kernel's own.
  std::vector<int64_t> byAddress;

  auto operator<=>(const Variant &) const = default;
};

class Pipeline {
public:
  Pipeline(const Context &context, Kernel kernel, const Variant &variant,
           VkPipelineCache cache);

  VkDescriptorSet makeSet(SetPool &pool, std::span<const BufferRange> buffers,
                          const BufferRange &parameters) const;
  /// Records all that a dispatch needs before it. Its scalars are `words`, or
  /// lie at `scalarsAt` in the set's parameters.
  void bind(VkCommandBuffer into, VkDescriptorSet set,
            std::span<const uint32_t> words, int64_t scalarsAt) const;

private:
  void createLayout(const Kernel &kernel);

  VkDevice device;
  /// Of the scalars in the uniform buffer, which follows the other bindings.
  int64_t uniformBytes = 0;
  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
};

/// Those of a program. Each is built when a call first needs it, as a plan may
/// never reach some kernels.
class Pipelines {
public:
  Pipelines(const Context &context, const Program &program)
      : context(context), program(program), cache(context, program) {}

  /// Builds the missing ones on all cores.
  void build(const std::set<Variant> &needed);
  bool has(const Variant &variant) const { return built.contains(variant); }
  const Pipeline &get(const Variant &variant) const {
    return *built.at(variant);
  }

private:
  const Context &context;
  const Program &program;
  PipelineCache cache;
  std::map<Variant, std::unique_ptr<Pipeline>> built;
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PIPELINE_H
