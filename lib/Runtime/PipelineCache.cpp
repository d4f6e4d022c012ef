#include "Runtime/PipelineCache.h"

#include "Support/Files.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

/// Programs take turns in this many files, which bounds the folder's size.
constexpr size_t fileCount = 1024;

static size_t mix(size_t hash, std::string_view bytes) {
  return hash * 31 + std::hash<std::string_view>()(bytes);
}

PipelineCache::PipelineCache(const Context &context, const Program &program)
    : device(context.device()) {
  if (context.cacheFolder().empty())
    return;
  const auto &driver =
      context.adapter().properties.properties.pipelineCacheUUID;
  key = mix(0, {reinterpret_cast<const char *>(driver), sizeof(driver)});
  key = mix(key, context.info().target.name);
  for (const Kernel &kernel : program.kernels)
    key = mix(key, asBytes(kernel.spirv));
  file = context.cacheFolder() + "/" + std::to_string(key % fileCount);

  std::string data = load();
  savedBytes = std::max(savedBytes, data.size());
  VkPipelineCacheCreateInfo info{LANEWISE_STYPE(PIPELINE_CACHE_CREATE_INFO),
                                 .initialDataSize = data.size(),
                                 .pInitialData = data.data()};
  cache = create(device, info, vkCreatePipelineCache, vkDestroyPipelineCache,
                 "create a pipeline cache");
}

std::string PipelineCache::sealOf(std::string_view data) const {
  return std::to_string(mix(key, data)) + "\n";
}

std::string PipelineCache::load() const {
  try {
    std::string contents = readFile(file);
    std::string data = contents.substr(contents.find('\n') + 1);
    // Drivers trust the data, and crash if it is torn.
    return contents.starts_with(sealOf(data)) ? data : "";
  } catch (const Error &) {
    return "";
  }
}

void PipelineCache::save() {
  size_t bytes = 0;
  if (!cache ||
      vkGetPipelineCacheData(device, handle(), &bytes, nullptr) != VK_SUCCESS ||
      bytes <= savedBytes)
    return;
  savedBytes = bytes;
  std::string data(bytes, '\0');
  if (vkGetPipelineCacheData(device, handle(), &bytes, data.data()) !=
      VK_SUCCESS)
    return;
  data.resize(bytes);
  try {
    makeFolder(file.parent_path());
    writeFile(file, sealOf(data) + data);
  } catch (const Error &) {
    cache.reset();
  }
}
