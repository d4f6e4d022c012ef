#include "Program/Functions.h"

#include "Support/Files.h"
#include "Support/Names.h"
#include "lanewise/Error.h"

#include <algorithm>
#include <map>

using namespace lanewise;

std::vector<const Function *> Program::functions() const {
  std::vector<const Function *> all = {this};
  for (const Function &each : moreFunctions)
    all.push_back(&each);
  return all;
}

const Function &Program::function(const std::string &name) const {
  std::vector<std::string> names;
  for (const Function *each : functions()) {
    if (each->entry == name)
      return *each;
    names.push_back("@" + each->entry);
  }
  throw Error("the program holds ", listOf(names), ", not @", name,
              "; give --entry when compiling");
}

void Program::putFirst(const std::string &name) {
  if (const Function &chosen = function(name); &chosen != this)
    std::swap<Function>(*this, moreFunctions[&chosen - moreFunctions.data()]);
}

/// Appends those of `more` whose key is new, and gives the position of each.
template <typename T, typename KeyOf>
static std::vector<int64_t> merge(std::vector<T> &items, std::vector<T> more,
                                  KeyOf keyOf) {
  // Keys look into the items, which must not move.
  items.reserve(items.size() + more.size());
  std::map<std::invoke_result_t<KeyOf, T>, int64_t> known;
  for (int64_t i = 0; i < std::ssize(items); ++i)
    known.emplace(keyOf(items[i]), i);
  std::vector<int64_t> positions;
  for (T &item : more) {
    auto found = known.find(keyOf(item));
    positions.push_back(found == known.end() ? std::ssize(items)
                                             : found->second);
    if (found == known.end())
      items.push_back(std::move(item));
  }
  return positions;
}

void lanewise::addFunction(Program &program, Program other) {
  program.features.merge(other.features);
  for (const MatrixShape &shape : other.matrices)
    if (std::ranges::count(program.matrices, shape) == 0)
      program.matrices.push_back(shape);
  program.safeUnderLoopLimit &= other.safeUnderLoopLimit;

  std::vector<int64_t> kernels = merge(
      program.kernels, std::move(other.kernels), [](const Kernel &kernel) {
        return std::tuple(asBytes(kernel.spirv), kernel.writes,
                          kernel.pushConstantWords);
      });
  std::vector<int64_t> globals = merge(
      program.globals, std::move(other.globals), [](const Global &global) {
        // Comparing weights by their contents would read them from the disk.
        return std::tuple(
            global.name, global.isMutable, global.element, global.shape,
            global.name.empty() ? asBytes(global.data.view()) : "");
      });
  for (Buffer &buffer : other.buffers)
    if (buffer.kind == Buffer::Kind::Global)
      buffer.global = globals[buffer.global];
  forEachStep(other.plan, [&](Step &step) {
    if (auto *dispatch = std::get_if<DispatchStep>(&step.action))
      dispatch->kernel = kernels[dispatch->kernel];
  });
  program.moreFunctions.push_back(std::move(static_cast<Function &>(other)));
}
