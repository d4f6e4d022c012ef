#include "Runtime/Caller.h"

#include "Program/Signature.h"
#include "lanewise/Error.h"

#include <algorithm>

using namespace lanewise;

static void checkTypes(const Function &function,
                       std::span<const ArrayView> arguments) {
  checkArgumentCount(function, arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArrayView &view = arguments[i];
    checkType(function.arguments[i], i, {view.element, view.shape, {}});
    if (function.arguments[i].kind == ValueKind::Scalar && !view.host)
      throw Error("argument ", i, " is a scalar; give it on the host");
  }
}

static bool overlap(const ArrayView &a, const ArrayView &b) {
  auto space = [](const ArrayView &array) {
    return array.buffer ? array.buffer->range.handle : VK_NULL_HANDLE;
  };
  auto start = [](const ArrayView &array) -> int64_t {
    return array.buffer ? array.buffer->range.offset
                        : reinterpret_cast<intptr_t>(array.host);
  };
  return space(a) == space(b) &&
         std::max(start(a), start(b)) <
             std::min(start(a) + a.bytes(), start(b) + b.bytes());
}

/// Kernels take it that what they write is reachable in one way only.
static void refuseOverlaps(const Function &function,
                           std::span<const ArrayView> arguments,
                           std::span<const ArrayView> destinations = {}) {
  size_t count = arguments.size(), total = count + destinations.size();
  auto at = [&](size_t i) -> const ArrayView & {
    return i < count ? arguments[i] : destinations[i - count];
  };
  auto isWritten = [&](size_t i) {
    return i >= count || function.arguments[i].kind == ValueKind::Memref ||
           (function.arguments[i].isDonated && arguments[i].buffer);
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

namespace {

/// Answers the reads of a plan's checks from copies of what they read.
class FetchedValues : public PlanDevice {
public:
  explicit FetchedValues(std::span<const SharedBuffer> copies)
      : next(copies.begin()) {}

  void read(int64_t, int64_t, std::span<uint8_t> bytes) override {
    (*next++)->read(0, bytes);
  }
  // Checks have none of these steps.
  void allocate(int64_t, int64_t) override {}
  void dispatch(int64_t, std::array<int64_t, 3>, std::span<const int64_t>,
                std::span<const uint32_t>) override {}
  void copy(int64_t, int64_t, int64_t, int64_t, int64_t) override {}
  void write(int64_t, int64_t, uint32_t) override {}

private:
  std::span<const SharedBuffer>::iterator next;
};

} // namespace

Caller::Caller(std::shared_ptr<LoadedProgram> program, const Function &function,
               VkCommandBuffer theirs)
    : loaded(std::move(program)), function(function), memory(*loaded->memory),
      facts(*loaded->program, function), slots(*loaded, function),
      submitter(*loaded, facts, slots, theirs) {
  std::vector<bool> isFree(function.buffers.size());
  for (size_t i = 0; i < isFree.size(); ++i)
    isFree[i] = function.buffers[i].kind == Buffer::Kind::Temporary;
  for (const Argument &argument : function.arguments)
    if (argument.isDonated)
      isFree[argument.buffer] = true;
  for (const Result &result : function.results) {
    ownsBuffer.push_back(isFree[result.buffer]);
    isFree[result.buffer] = false;
  }
}

void Caller::prepare(std::span<const ArrayView> arguments, bool sameTensors) {
  checkTypes(function, arguments);
  variables.clear();
  for (const auto &[variable, position, dim] : facts.inputs) {
    const ArrayView &view = arguments[position];
    variables[variable] =
        dim >= 0
            ? view.shape[dim]
            : variableFor(
                  {view.element, {}, {view.host, view.host + view.bytes()}});
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArrayView &array = arguments[i];
    const Argument &argument = function.arguments[i];
    if (argument.kind == ValueKind::Scalar)
      continue;
    if (array.buffer) {
      slots.lend(argument.buffer, array);
    } else if (!sameTensors || argument.kind == ValueKind::Memref ||
               argument.isDonated) {
      slots.allocate(argument.buffer, array.bytes());
      memory.uploadedBytes += array.bytes();
      memory.write(slots.checked(argument.buffer),
                   std::span(array.host, array.bytes()), submitter.uploads);
    }
  }
}

std::vector<ArrayView>
Caller::runWork(std::span<const ArrayView> destinations) {
  runPlan(facts.work, variables, submitter);
  submitter.barrier();
  std::vector<ArrayView> results;
  for (int64_t i = 0; i < std::ssize(function.results); ++i) {
    const Result &result = function.results[i];
    ArrayView &view =
        results.emplace_back(ArrayView{elementNamed(result.element)});
    for (const Expr &size : result.shape)
      view.shape.push_back(evaluate(size, variables));
    if (!destinations.empty() && (destinations[i].element != view.element ||
                                  destinations[i].shape != view.shape))
      throw Error(
          "result ", i, " is ", Array{view.element, view.shape, {}}.typeName(),
          ", but its destination is ",
          Array{destinations[i].element, destinations[i].shape, {}}.typeName());
    int64_t slot = result.buffer;
    if (!destinations.empty() || !ownsBuffer[i]) {
      slot = slots.ofResult(i);
      slots.allocate(slot, view.bytes());
    }
    submitter.copy(result.buffer, 0, slot, 0, view.bytes());
    view.buffer = slots.checked(slot);
  }
  return results;
}

std::function<void()> Caller::deferChecks() {
  if (facts.checks.empty())
    return nullptr;
  std::vector<SharedBuffer> copies;
  for (const Step &step : facts.checks)
    if (const auto *read = std::get_if<ReadStep>(&step.action))
      copies.push_back(memory.fetch(
          slots.checked(read->buffer, read->offset.value, read->bytes),
          read->offset.value, read->bytes, submitter.downloads));
  return [program = loaded->program, steps = facts.checks,
          copies = std::move(copies), known = std::move(variables)]() mutable {
    FetchedValues values(copies);
    runPlan(steps, known, values);
  };
}

Origin Caller::publish(std::span<const ArrayView> arguments,
                       std::vector<ArrayView> &results,
                       std::function<void()> check) {
  std::vector<Origin *> inputs, changed;
  if (facts.usesState)
    inputs = changed = {&loaded->stateOrigin};
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const SharedBuffer &buffer = arguments[i].buffer) {
      inputs.push_back(&buffer->origin);
      if (function.arguments[i].kind == ValueKind::Memref)
        changed.push_back(&buffer->origin);
    }
  Origin origin = {
      memory.outcomes.add(submitter.lastSerial(), inputs, std::move(check)),
      /*isResult=*/true};
  for (Origin *each : changed)
    memory.outcomes.assign(*each, {origin.outcome});
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const SharedBuffer &given = arguments[i].buffer;
        given && function.arguments[i].isDonated) {
      SharedBuffer heir = given->donate();
      for (ArrayView &result : results)
        if (result.buffer == given)
          result.buffer = heir;
    }
  for (ArrayView &result : results)
    memory.outcomes.assign(result.buffer->origin, origin);
  return origin;
}

void Caller::release() {
  if (int64_t bytes = slots.allocatedBytes(); bytes > claimedBytes)
    memory.claim(this, claimedBytes = bytes);
  slots.release();
}

std::vector<ArrayView> Caller::call(std::span<const ArrayView> arguments,
                                    ResultsFor use, Submit when,
                                    Profiler *profiler) {
  submitter.begin(when, profiler);
  try {
    std::vector<ArrayView> results = run(arguments, use);
    release();
    return results;
  } catch (...) {
    submitter.begin();
    slots.release();
    throw;
  }
}

std::vector<ArrayView> Caller::run(std::span<const ArrayView> arguments,
                                   ResultsFor use) {
  prepare(arguments);
  refuseOverlaps(function, arguments);
  std::vector<ArrayView> results = runWork();
  // What the host will read comes back in the same submission.
  auto forHost = [&](const SharedBuffer &buffer, int64_t bytes) {
    return buffer->isCached
               ? buffer
               : memory.fetch(buffer, 0, bytes, submitter.downloads);
  };
  if (use == ResultsFor::Host)
    for (ArrayView &result : results)
      result.buffer = forHost(result.buffer, result.bytes());
  std::vector<std::pair<SharedBuffer, const ArrayView *>> hostMemrefs;
  bool leavesSomething = !results.empty() || facts.usesState;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const Argument &argument = function.arguments[i];
        argument.kind == ValueKind::Memref) {
      leavesSomething = true;
      if (!arguments[i].buffer)
        hostMemrefs.emplace_back(
            forHost(slots.checked(argument.buffer), arguments[i].bytes()),
            &arguments[i]);
    }
  std::function<void()> check = deferChecks();
  submitter.flush();
  Origin origin = publish(arguments, results, std::move(check));

  if (!hostMemrefs.empty() || !leavesSomething || loaded->context.isAdopted() ||
      (use == ResultsFor::Host && !results.empty())) {
    loaded->context.queue().wait(submitter.lastSerial());
    memory.outcomes.report(origin);
  }
  for (const auto &[buffer, memref] : hostMemrefs)
    memory.download(buffer, 0, std::span(memref->host, memref->bytes()));
  return results;
}

void Caller::finish() { memory.outcomes.report(loaded->stateOrigin); }

std::function<void()> Caller::record(std::span<const ArrayView> arguments,
                                     std::span<const ArrayView> destinations) {
  checkArgumentCount(function, arguments.size());
  checkResultCount(function, destinations.size());
  submitter.begin();
  for (size_t i = 0; i < arguments.size(); ++i)
    if (int64_t buffer = function.arguments[i].buffer; buffer >= 0)
      slots.lend(buffer, arguments[i]);
  prepare(arguments);
  refuseOverlaps(function, arguments, destinations);
  for (int64_t i = 0; i < std::ssize(destinations); ++i) {
    slots.lend(slots.ofResult(i), destinations[i]);
    // Kernels then write in place, unless the plan outgrows the destination.
    if (int64_t buffer = function.results[i].buffer;
        ownsBuffer[i] &&
        function.buffers[buffer].kind == Buffer::Kind::Temporary)
      slots.lend(buffer, destinations[i]);
  }
  runWork(destinations);
  std::function<void()> check = deferChecks();
  submitter.flush();
  return check;
}

void Caller::uploadForTiming(std::span<const ArrayView> arguments,
                             bool sameTensors) {
  submitter.begin();
  prepare(arguments, sameTensors);
  submitter.flush();
  loaded->context.queue().wait(submitter.lastSerial());
}

void Caller::runForTiming(Profiler *profiler) {
  submitter.begin(Submit::Now, profiler);
  runWork();
  std::function<void()> check = deferChecks();
  submitter.flush();
  loaded->context.queue().wait(submitter.lastSerial());
  if (check)
    check();
}
