// Recording into another's command buffer. The runtime's own classes play the
// engine that owns the device, the buffer and the commands.

#include "Runtime/Memory.h"
#include "lanewise/Compiler.h"
#include "lanewise/Error.h"

#include <gmock/gmock.h>

using namespace lanewise;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

namespace {

constexpr ElementType i32{ElementType::Kind::Int, 32};

/// Gives `x + step` and `x`.
constexpr const char *advance = R"(
func.func @main(%x: tensor<4xi32>, %step: i32) -> (tensor<4xi32>, tensor<4xi32>) {
  %steps = tensor.splat %step : tensor<4xi32>
  %y = arith.addi %x, %steps : tensor<4xi32>
  return %y, %x : tensor<4xi32>, tensor<4xi32>
})";

class Interop : public testing::Test {
protected:
  VulkanDevice handles(std::set<Feature> features = {}) const {
    VulkanDevice theirs{.instance = instance.get(),
                        .physicalDevice = context->adapter().handle,
                        .device = context->device(),
                        .queueFamily = context->adapter().queueFamily,
                        .features = std::move(features)};
    vkGetDeviceQueue(theirs.device, theirs.queueFamily, 0, &theirs.queue);
    return theirs;
  }

  Executable load(const char *source) const {
    Compiled<Program> compiled =
        compile({"test", source}, {.target = device.info().target});
    if (!compiled.value)
      throw Error(compiled.diagnostics);
    return {device, *compiled.value};
  }

  /// The array of `size` words in part `n` of the engine's buffer.
  ArrayView part(int64_t n, int64_t size = 4) const {
    return device.adopt(i32, {size},
                        {buffer->range.handle, buffer->range.offset + 256 * n});
  }

  std::vector<int32_t> contents(int64_t n) const {
    std::vector<int32_t> words(4);
    device.download(part(n), {reinterpret_cast<uint8_t *>(words.data()), 16});
    return words;
  }

  static ArrayView scalar(int32_t &value) {
    return {i32, {}, reinterpret_cast<uint8_t *>(&value)};
  }

  void SetUp() override {
    const std::array<uint8_t, 16> first = {1, 0, 0, 0, 2, 0, 0, 0,
                                           3, 0, 0, 0, 4, 0, 0, 0};
    memory.upload(buffer, 0, first);
    context->queue().wait(context->queue().newest());
    VkCommandBufferAllocateInfo request{
        LANEWISE_STYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool.get(),
        .commandBufferCount = 1};
    vkAllocateCommandBuffers(context->device(), &request, &open);
    VkCommandBufferBeginInfo begin{LANEWISE_STYPE(COMMAND_BUFFER_BEGIN_INFO)};
    vkBeginCommandBuffer(open, &begin);
  }

  void submit() {
    vkEndCommandBuffer(open);
    context->queue().wait(
        context->queue().add({}, [&](Batch &batch) { batch.add(open); }));
  }

  Owned<VkInstance> instance = createInstance();
  std::shared_ptr<Context> context = std::make_shared<Context>(DeviceOptions());
  Memory memory{context};
  SharedBuffer buffer = memory.allocate(2048);
  Owned<VkCommandPool> pool = create(
      context->device(),
      VkCommandPoolCreateInfo{LANEWISE_STYPE(COMMAND_POOL_CREATE_INFO)},
      vkCreateCommandPool, vkDestroyCommandPool, "create a command pool");
  VkCommandBuffer open = VK_NULL_HANDLE;
  Device device{handles()};
  int32_t ten = 10, hundred = 100;
};

TEST_F(Interop, ChainsRecordingsOfOneExecutable) {
  Executable executable = load(advance);
  Recording first(executable, open, std::array{part(0), scalar(ten)},
                  std::array{part(1), part(2)});
  Recording second(executable, open, std::array{part(1), scalar(hundred)},
                   std::array{part(3), part(4)});
  // A call in between disturbs neither.
  executable.call(std::array{part(0), scalar(hundred)});
  submit();
  EXPECT_THAT(contents(2), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(contents(3), ElementsAre(111, 112, 113, 114));
  EXPECT_THAT(contents(4), ElementsAre(11, 12, 13, 14));
}

TEST_F(Interop, ChangesAnAdoptedMemrefInPlace) {
  Executable executable = load(R"(
    func.func @main(%from: memref<4xi32>, %to: memref<4xi32>) {
      memref.copy %from, %to : memref<4xi32> to memref<4xi32>
      linalg.add ins(%from, %to : memref<4xi32>, memref<4xi32>)
                 outs(%to : memref<4xi32>)
      return
    })");
  executable.call(std::array{part(0), part(1)});
  EXPECT_THAT(contents(1), ElementsAre(2, 4, 6, 8));
}

TEST_F(Interop, RefusesArraysThatItCannotRecord) {
  Executable executable = load(advance);
  auto refuses = [&](const ArrayView &x, const std::vector<ArrayView> &results,
                     const char *message) {
    EXPECT_THAT(
        [&] {
          Recording(executable, open, std::array{x, scalar(ten)}, results);
        },
        ThrowsMessage<Error>(HasSubstr(message)));
  };
  refuses(part(0), {part(1)}, "has 2 results, but got room for 1");
  refuses(part(0), {part(1), part(2, 3)},
          "result 1 is 4xi32, but its destination is 3xi32");
  refuses(part(0), {part(0), part(1)}, "result 0 and argument 0 overlap");
  refuses(scalar(ten), {part(1), part(2)},
          "argument 0: an array lies on the host");
  EXPECT_THAT([&] { device.adopt(i32, {4}, {buffer->range.handle, 4}); },
              ThrowsMessage<Error>(HasSubstr("at offset 4")));
}

TEST_F(Interop, RefusesToRecordAPlanThatReadsBack) {
  Executable executable = load(R"(
    func.func @main(%sizes: tensor<4xi32>, %x: i32) -> tensor<?xi32> {
      %c0 = arith.constant 0 : index
      %first = tensor.extract %sizes[%c0] : tensor<4xi32>
      %size = arith.index_cast %first : i32 to index
      %filled = tensor.splat %x[%size] : tensor<?xi32>
      return %filled : tensor<?xi32>
    })");
  std::array arguments = {part(0), scalar(ten)};
  EXPECT_THAT(
      [&] { Recording(executable, open, arguments, std::array{part(1, 1)}); },
      ThrowsMessage<Error>(HasSubstr("reads a value back")));
  EXPECT_EQ(device.download(executable.call(arguments)[0]).integerAt(0), 10);
}

TEST_F(Interop, RecordsAnAssertionInAKernel) {
  Executable executable = load(R"(
    func.func @main(%x: tensor<4xi32>, %limit: i32) {
      %c3 = arith.constant 3 : index
      %last = tensor.extract %x[%c3] : tensor<4xi32>
      %fits = arith.cmpi slt, %last, %limit : i32
      cf.assert %fits, "too large"
      return
    })");
  int32_t four = 4;
  Recording passes(executable, open, std::array{part(0), scalar(ten)}, {});
  Recording fails(executable, open, std::array{part(0), scalar(four)}, {});
  submit();
  EXPECT_NO_THROW(passes.check());
  EXPECT_THAT([&] { fails.check(); },
              ThrowsMessage<Error>(HasSubstr("too large")));
}

TEST_F(Interop, UsesOnlyTheFeaturesThatAreOn) {
  EXPECT_TRUE(device.info().target.features.empty());
  EXPECT_EQ(device.info().target.subgroupSize, 1);
  const Target &offered = context->info().target;
  EXPECT_EQ(Device(handles(offered.features)).info().target.features,
            offered.features);
  EXPECT_THAT([&] { Executable(device, {.features = {Feature::Float16}}); },
              ThrowsMessage<Error>(HasSubstr("the feature float16")));
}

} // namespace
