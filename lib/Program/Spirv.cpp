#include "Program/Spirv.h"

#include "Program/Manifest.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <map>

using namespace lanewise;
using Words = std::span<const uint32_t>;

// The numbers of the SPIR-V specification.
constexpr uint32_t magic = 0x07230203, headerWords = 5;
constexpr uint32_t opEntryPoint = 15, opExecutionMode = 16, opTypePointer = 32,
                   opFunctionEnd = 56, opDecorate = 71, opMemberDecorate = 72;
constexpr uint32_t glCompute = 5, localSize = 17, pushConstant = 9,
                   binding = 33, descriptorSet = 34, offset = 35;
constexpr uint32_t nameMain = 'm' | 'a' << 8 | 'i' << 16 | 'n' << 24;

namespace {

/// What a module asks of the program that runs it.
struct Needs {
  bool hasMain = false;
  std::array<int64_t, 3> workgroupSize{};
  int64_t lastSet = 0, bindings = 0, pushConstantWords = 0;

  void add(uint32_t op, Words operands);

private:
  /// For each structure, the words up to and including its last member's first.
  std::map<uint32_t, int64_t> reach;
};

} // namespace

static void keepMost(int64_t &most, int64_t value) {
  most = std::max(most, value);
}

void Needs::add(uint32_t op, Words operands) {
  auto at = [&](size_t i) { return i < operands.size() ? operands[i] : 0; };
  if (op == opEntryPoint)
    hasMain |= at(0) == glCompute && at(2) == nameMain && at(3) == 0;
  if (op == opExecutionMode && at(1) == localSize)
    workgroupSize = {at(2), at(3), at(4)};
  if (op == opDecorate && at(1) == descriptorSet)
    keepMost(lastSet, at(2));
  if (op == opDecorate && at(1) == binding)
    keepMost(bindings, int64_t{at(2)} + 1);
  if (op == opMemberDecorate && at(2) == offset)
    keepMost(reach[at(0)], at(3) / 4 + 1);
  if (op == opTypePointer && at(1) == pushConstant)
    keepMost(pushConstantWords, reach[at(2)]);
}

static Needs readNeeds(Words words) {
  Needs needs;
  uint32_t op = 0;
  for (words = words.subspan(headerWords); !words.empty();) {
    size_t length = words.front() >> 16;
    if (length == 0 || length > words.size())
      break;
    op = words.front() & 0xffff;
    needs.add(op, words.subspan(1, length - 1));
    words = words.subspan(length);
  }
  if (!words.empty() || op != opFunctionEnd)
    throw Error("is not a whole SPIR-V module");
  return needs;
}

static void checkNeeds(const Needs &needs, const Kernel &kernel) {
  if (!needs.hasMain)
    throw Error("has no compute entry point named main");
  if (needs.lastSet != 0)
    throw Error("uses descriptor set ", needs.lastSet, ", where only 0 exists");
  if (const auto &size = needs.workgroupSize; size != kernel.workgroupSize)
    throw Error("has workgroups of ", size[0], "x", size[1], "x", size[2],
                ", unlike its workgroup_size in ", manifestFile);
  auto checkCount = [](int64_t used, int64_t listed, const char *what) {
    if (used > listed)
      throw Error("uses ", used, " ", what, ", but ", manifestFile, " lists ",
                  listed);
  };
  checkCount(needs.bindings, std::ssize(kernel.writes), "bindings");
  checkCount(needs.pushConstantWords, kernel.pushConstantWords,
             "words of push constants");
}

void lanewise::setSpirv(Kernel &kernel, std::string_view file) {
  std::vector<uint32_t> words(file.size() / 4);
  file.copy(reinterpret_cast<char *>(words.data()), 4 * words.size());
  if (file.size() % 4 != 0 || words.size() < headerWords || words[0] != magic)
    throw Error("is not a whole SPIR-V module");
  checkNeeds(readNeeds(words), kernel);
  kernel.spirv = std::move(words);
}
