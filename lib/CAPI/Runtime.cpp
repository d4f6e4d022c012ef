#include "CAPI/Handles.h"

#include "Program/Signature.h"
#include "Target/Profile.h"
#include "lanewise-c/Interop.h"
#include "lanewise/Folder.h"
#include "lanewise/Interop.h"
#include "lanewise/Weights.h"

#include <algorithm>

using namespace lanewise;

struct LanewiseExecutable : Executable {
  using Executable::Executable;
};
struct LanewiseRecording : Recording {
  using Recording::Recording;
};
struct LanewiseArray {
  ArrayView view;
  std::string element = view.element.name();
};

static thread_local std::string lastError;

void lanewise::setLastError(const char *message) { lastError = message; }
const char *lanewiseLastError() { return lastError.c_str(); }

/// Null is what an earlier call returns if it fails, and that is then the
/// cause.
template <typename Handle>
static Handle &given(Handle *handle) {
  if (!handle)
    throw Error(lastError.empty() ? "a handle is null" : lastError);
  return *handle;
}

static std::vector<int64_t> shapeOf(LanewiseType type) {
  return {type.shape, type.shape + type.rank};
}

static std::vector<ArrayView> viewsOf(LanewiseArray *const *arrays,
                                      size_t count) {
  std::vector<ArrayView> views;
  for (const LanewiseArray *array : std::span(arrays, count))
    views.push_back(given(array).view);
  return views;
}

static std::set<Feature> featuresNamed(const char *names) {
  std::set<Feature> features;
  for (const std::string &name : splitAtCommas(names)) {
    const auto &known = namesOf<Feature>;
    const auto *found = std::ranges::find(known, name);
    if (found == known.end())
      throw Error("'", name, "' is no feature; they are ", listOf(known));
    features.insert(static_cast<Feature>(found - known.begin()));
  }
  return features;
}

LanewiseProgram *lanewiseProgramLoad(const char *folder) {
  return guarded(
      [&] { return new LanewiseProgram{loadProgram(orElse(folder))}; });
}

bool lanewiseProgramSave(const LanewiseProgram *program, const char *folder) {
  return guarded([&] {
    saveProgram(given(program), orElse(folder));
    return true;
  });
}

bool lanewiseProgramFillWeights(LanewiseProgram *program, const char *file) {
  return guarded([&] {
    fillExternalWeights(given(program), loadWeights(orElse(file)));
    return true;
  });
}

LanewiseProgram *lanewiseProgramFunction(const LanewiseProgram *program,
                                         const char *name) {
  return guarded([&] {
    auto copy = std::make_unique<LanewiseProgram>(given(program));
    copy->putFirst(orElse(name));
    return copy.release();
  });
}

size_t lanewiseProgramArgumentCount(const LanewiseProgram *program) {
  return guarded([&] { return given(program).arguments.size(); });
}

size_t lanewiseProgramResultCount(const LanewiseProgram *program) {
  return guarded([&] { return given(program).results.size(); });
}

LanewiseType lanewiseProgramArgumentType(const LanewiseProgram *program,
                                         size_t position) {
  return guarded([&]() -> LanewiseType {
    if (position >= given(program).arguments.size())
      throw Error("@", program->entry, " has no argument ", position);
    const Argument &argument = program->arguments[position];
    return {argument.element.c_str(), argument.shape.size(),
            argument.shape.data()};
  });
}

LanewiseDevice *lanewiseDeviceOpen(const char *selector) {
  return guarded([&] {
    return new LanewiseDevice{Device(DeviceOptions{orElse(selector)})};
  });
}

LanewiseDevice *lanewiseDeviceAdopt(const LanewiseVulkanDevice *theirs) {
  return guarded([&] {
    VulkanDevice device{given(theirs).instance,
                        theirs->physicalDevice,
                        theirs->device,
                        theirs->queue,
                        theirs->queueFamily,
                        featuresNamed(theirs->features),
                        orElse(theirs->cacheFolder)};
    return new LanewiseDevice{Device(device)};
  });
}

const char *lanewiseDeviceName(const LanewiseDevice *device) {
  return guarded([&] { return given(device).info().target.name.c_str(); });
}

bool lanewiseDeviceSynchronize(const LanewiseDevice *device) {
  return guarded([&] {
    given(device).synchronize();
    return true;
  });
}

LanewiseArray *lanewiseArrayWrap(LanewiseType type, void *elements) {
  return guarded([&] {
    ArrayView view{elementNamed(orElse(type.element)), shapeOf(type),
                   static_cast<uint8_t *>(elements)};
    if (view.bytes() > 0 && !elements)
      throw Error("the array's elements are null");
    return new LanewiseArray{view};
  });
}

LanewiseArray *lanewiseArrayUpload(const LanewiseDevice *device,
                                   const LanewiseArray *array) {
  return guarded([&] {
    return new LanewiseArray{given(device).upload(given(array).view)};
  });
}

LanewiseArray *lanewiseArrayAdopt(const LanewiseDevice *device,
                                  LanewiseType type, VkBuffer buffer,
                                  VkDeviceSize offset) {
  return guarded([&] {
    return new LanewiseArray{
        given(device).adopt(elementNamed(orElse(type.element)), shapeOf(type),
                            {buffer, static_cast<int64_t>(offset)})};
  });
}

bool lanewiseArrayDownload(const LanewiseDevice *device,
                           const LanewiseArray *array, void *to, size_t bytes) {
  return guarded([&] {
    given(device).download(given(array).view,
                           {static_cast<uint8_t *>(to), bytes});
    return true;
  });
}

LanewiseType lanewiseArrayType(const LanewiseArray *array) {
  return guarded([&]() -> LanewiseType {
    const std::vector<int64_t> &shape = given(array).view.shape;
    return {array->element.c_str(), shape.size(), shape.data()};
  });
}

LanewiseExecutable *lanewiseExecutableCreate(const LanewiseDevice *device,
                                             const LanewiseProgram *program) {
  return guarded(
      [&] { return new LanewiseExecutable(given(device), given(program)); });
}

LanewiseExecutable *
lanewiseExecutableFunction(const LanewiseExecutable *executable,
                           const char *name) {
  return guarded(
      [&] { return new LanewiseExecutable(given(executable), orElse(name)); });
}

bool lanewiseExecutableReset(LanewiseExecutable *executable) {
  return guarded([&] {
    given(executable).reset();
    return true;
  });
}

bool lanewiseExecutableCall(LanewiseExecutable *executable,
                            LanewiseArray *const *arguments,
                            size_t argumentCount, LanewiseArray **results,
                            size_t resultCount) {
  std::fill_n(results, resultCount, nullptr);
  return guarded([&] {
    checkResultCount(given(executable).function(), resultCount);
    for (ArrayView &view : executable->call(viewsOf(arguments, argumentCount)))
      *results++ = new LanewiseArray{std::move(view)};
    return true;
  });
}

LanewiseRecording *lanewiseExecutableRecord(LanewiseExecutable *executable,
                                            VkCommandBuffer commands,
                                            LanewiseArray *const *arguments,
                                            size_t argumentCount,
                                            LanewiseArray *const *results,
                                            size_t resultCount) {
  return guarded([&] {
    return new LanewiseRecording(given(executable), commands,
                                 viewsOf(arguments, argumentCount),
                                 viewsOf(results, resultCount));
  });
}

bool lanewiseRecordingCheck(const LanewiseRecording *recording) {
  return guarded([&] {
    given(recording).check();
    return true;
  });
}

void lanewiseProgramDestroy(LanewiseProgram *program) { delete program; }
void lanewiseDeviceDestroy(LanewiseDevice *device) { delete device; }
void lanewiseArrayDestroy(LanewiseArray *array) { delete array; }
void lanewiseExecutableDestroy(LanewiseExecutable *executable) {
  delete executable;
}
void lanewiseRecordingDestroy(LanewiseRecording *recording) {
  delete recording;
}
