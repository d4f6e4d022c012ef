// What the driver made of a program's kernels, kept on disk between runs. A
// file that is missing, corrupt or unwritable only costs time.

#ifndef LANEWISE_RUNTIME_PIPELINECACHE_H
#define LANEWISE_RUNTIME_PIPELINECACHE_H

#include "Runtime/Context.h"

#include <filesystem>

namespace lanewise {

class PipelineCache {
public:
  PipelineCache(const Context &context, const Program &program);

  /// Null if the device has no cache folder.
  VkPipelineCache handle() const { return cache.get(); }
  /// Writes the file, if the driver has added to the cache.
  void save();

private:
  std::string load() const;
  /// What the file starts with: a hash of the key and of the `data` after it.
  std::string sealOf(std::string_view data) const;

  VkDevice device;
  /// Stands for the driver and the kernels.
  size_t key = 0;
  std::filesystem::path file;
  Owned<VkPipelineCache> cache;
  /// A driver that keeps nothing here, like lavapipe, gives only the header.
  size_t savedBytes = sizeof(VkPipelineCacheHeaderVersionOne);
};

} // namespace lanewise

#endif // LANEWISE_RUNTIME_PIPELINECACHE_H
