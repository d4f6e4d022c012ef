#include "Simulator/Races.h"

#include "lanewise/Error.h"

using namespace lanewise::cpu;

bool Moment::isOrderedWith(const Moment &other) const {
  return workgroup == other.workgroup &&
         (thread == other.thread || barriers != other.barriers ||
          (subgroup == other.subgroup &&
           subgroupBarriers != other.subgroupBarriers));
}

static uint64_t keyOf(const Touch &touch) {
  return touch.memory << 30 | touch.offset / 4;
}

void Races::replay(int64_t newLimit) {
  replaying = true;
  limit = newLimit;
  spoiled = 0;
  dispatches = 0;
}

void Races::nextDispatch() { logs.resize(std::max(logs.size(), ++dispatches)); }

std::string Races::describe(const Touch &touch, const char *verb,
                            const Moment &writer) const {
  return Error("race in ", kernel, ": thread ", touch.moment.thread,
               " of workgroup ", touch.moment.workgroup, " ", verb, " byte ",
               touch.offset, " of ",
               touch.memory < firstWorkgroupArray
                   ? "buffer " + std::to_string(touch.memory)
                   : "a workgroup array",
               " after ", touch.moment.barriers,
               " barriers, and none parts that from a write by thread ",
               writer.thread, " of workgroup ", writer.workgroup)
      .what();
}

void Races::write(const Touch &touch, uint32_t value, bool atomic) {
  if (replaying)
    return;
  std::vector<Write> &writes = logs[dispatches - 1][keyOf(touch)];
  for (const Write &other : writes)
    if ((other.mask & touch.mask & (other.value ^ value)) &&
        !(atomic && other.atomic) && !other.moment.isOrderedWith(touch.moment))
      throw Error(describe(touch, "writes", other.moment));
  writes.push_back({touch.moment, touch.mask, value, atomic});
}

uint32_t Races::read(const Touch &touch) {
  if (spoiled >= limit)
    return 0;
  auto &log = logs[dispatches - 1];
  auto found = log.find(keyOf(touch));
  if (found == log.end())
    return 0;
  uint32_t racing = 0;
  const Moment *writer = nullptr;
  for (const Write &write : found->second)
    if ((write.mask & touch.mask) &&
        !write.moment.isOrderedWith(touch.moment)) {
      racing |= write.mask & touch.mask;
      writer = &write.moment;
    }
  if (writer && ++spoiled == limit)
    latest = describe(touch, "reads", *writer);
  return racing & 0x55555555;
}
