#include "Runtime/Caller.h"

#include "Program/Signature.h"

#include <algorithm>

using namespace lanewise;

/// Checks the arguments' types, and gives the variables that they define.
static Variables variablesOf(const Program &program,
                             std::span<const ArrayView> arguments) {
  checkArgumentCount(program, arguments.size());
  std::vector<Array> arrays;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArrayView &view = arguments[i];
    Array &array = arrays.emplace_back(Array{view.element, view.shape, {}});
    checkType(program.arguments[i], i, array);
    if (program.arguments[i].kind != ValueKind::Scalar)
      continue;
    if (!view.host)
      throw Error("argument ", i, " is a scalar; give it on the host");
    array.bytes.assign(view.host, view.host + view.bytes());
  }
  return bindArguments(program, arrays);
}

static bool overlap(const ArrayView &a, const ArrayView &b) {
  auto space = [](const ArrayView &array) {
    return array.buffer ? array.buffer->handle : VK_NULL_HANDLE;
  };
  auto start = [](const ArrayView &array) -> int64_t {
    return array.buffer ? array.buffer->offset
                        : reinterpret_cast<intptr_t>(array.host);
  };
  return space(a) == space(b) &&
         std::max(start(a), start(b)) <
             std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

/// Kernels take it that what they write is reachable in one way only.
static void refuseOverlaps(const Program &program,
                           std::span<const ArrayView> arguments,
                           std::span<const ArrayView> destinations) {
  size_t count = arguments.size(), total = count + destinations.size();
  auto at = [&](size_t i) -> const ArrayView & {
    return i < count ? arguments[i] : destinations[i - count];
  };
  auto isWritten = [&](size_t i) {
    return i >= count || program.arguments[i].kind == ValueKind::Memref;
  };
  auto name = [&](size_t i) {
    return i < count ? "argument " + std::to_string(i)
                     : "result " + std::to_string(i - count);
  };
  for (size_t i = 0; i < total; ++i)
    for (size_t j = 0; j < total && isWritten(i); ++j)
      // A tensor on the host is copied before anything is written.
      if (i != j && (isWritten(j) || at(j).buffer) && overlap(at(i), at(j)))
        throw Error(name(i), " and ", name(j),
                    " overlap in memory; pass a copy for one of them");
}

Caller::Caller(std::shared_ptr<LoadedProgram> program, VkCommandBuffer theirs)
    : loaded(std::move(program)), program(loaded->program), slots(*loaded),
      recorder(*loaded, slots, theirs) {}

bool Caller::ownsBuffer(size_t result) const {
  int64_t buffer = program.results[result].buffer;
  return program.buffers[buffer].kind == Buffer::Kind::Temporary &&
         std::ranges::count(program.results, buffer, &Result::buffer) == 1;
}

void Caller::prepare(std::span<const ArrayView> arguments,
                     std::span<const ArrayView> destinations,
                     bool sameTensors) {
  given = variablesOf(program, arguments);
  refuseOverlaps(program, arguments, destinations);
  slots.reclaim();
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArrayView &array = arguments[i];
    auto [kind, slot] =
        std::tie(program.arguments[i].kind, program.arguments[i].buffer);
    if (kind == ValueKind::Scalar)
      continue;
    if (array.buffer) {
      slots.lend(slot, array);
    } else if (kind == ValueKind::Memref || !sameTensors) {
      slots.allocate(slot, array.bytes());
      loaded->memory->upload(*slots.checked(slot, 0, 0),
                             std::span(array.host, array.bytes()));
    }
  }
  wanted = destinations;
  for (size_t i = 0; i < wanted.size(); ++i) {
    slots.lend(slots.ofResult(i), wanted[i]);
    // Kernels then write in place, unless the plan outgrows the destination.
    if (ownsBuffer(i))
      slots.lend(program.results[i].buffer, wanted[i]);
  }
}

void Caller::placeResults(const Variables &variables) {
  results.clear();
  for (size_t i = 0; i < program.results.size(); ++i) {
    const Result &result = program.results[i];
    ArrayView type{elementNamed(result.element)};
    for (const Expr &size : result.shape)
      type.shape.push_back(evaluate(size, variables));
    if (!wanted.empty() &&
        (wanted[i].element != type.element || wanted[i].shape != type.shape))
      throw Error("result ", i, " is ",
                  Array{type.element, type.shape, {}}.typeName(),
                  ", but its destination is ",
                  Array{wanted[i].element, wanted[i].shape, {}}.typeName());
    int64_t slot = result.buffer;
    if (!wanted.empty() || !ownsBuffer(i)) {
      slot = slots.ofResult(i);
      slots.allocate(slot, type.bytes());
    }
    recorder.copy(result.buffer, 0, slot, 0, type.bytes());
    results.push_back({std::move(type), slot});
  }
}

void Caller::execute(Profiler *profiler) {
  if (!profiler && recorded == given && slots.areAsRemembered())
    return recorder.replay();
  recorded.reset();
  recorder.begin(profiler);
  Variables variables = given;
  runPlan(program.plan, variables, recorder);
  placeResults(variables);
  if (recorder.finish()) {
    recorded = given;
    slots.remember();
  }
}

std::vector<ArrayView> Caller::collect(std::span<const ArrayView> arguments) {
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const Argument &argument = program.arguments[i];
        argument.kind == ValueKind::Memref && !arguments[i].buffer)
      loaded->memory->download(
          *slots.checked(argument.buffer, 0, 0), 0,
          std::span(arguments[i].host, arguments[i].bytes()));
  std::vector<ArrayView> arrays;
  arrays.reserve(results.size());
  for (const auto &[type, slot] : results)
    arrays.push_back(
        {type.element, type.shape, nullptr, slots.checked(slot, 0, 0)});
  slots.returnLoans();
  return arrays;
}
