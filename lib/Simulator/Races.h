// Finds races whatever the order in which threads run.
//
// A first run logs every write, and stops at two that no barrier orders and
// that disagree. A second run then knows the writes still to come as well, and
// spoils each byte that it reads with no barrier between the read and another
// thread's write. If the outputs change, the race matters. It need not: a load
// takes a whole word for one narrow element, and a masked one takes any word.

#ifndef LANEWISE_SIMULATOR_RACES_H
#define LANEWISE_SIMULATOR_RACES_H

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

namespace lanewise::cpu {

/// Who makes an access, and after how many barriers of each scope.
struct Moment {
  uint32_t workgroup, subgroup, thread, barriers, subgroupBarriers;

  bool isOrderedWith(const Moment &other) const;
};

/// Some bytes of a word of memory.
struct Touch {
  Moment moment;
  /// Tells the buffers and each workgroup's arrays apart.
  uint64_t memory;
  uint64_t offset;
  /// 0xFF for each byte that is touched.
  uint32_t mask;
};

class Races {
public:
  /// Starts a second run, in which only the first `limit` races spoil a read.
  void replay(int64_t limit);
  void nextDispatch();

  /// Throws if it races with an earlier write.
  void write(const Touch &touch, uint32_t value, bool atomic);
  /// The bits to flip in what is read.
  uint32_t read(const Touch &touch);

  int64_t spoiled = 0;
  /// Says which read was spoiled last.
  std::string latest;
  /// Of the dispatch, for messages.
  std::string kernel;

private:
  struct Write {
    Moment moment;
    uint32_t mask, value;
    bool atomic;
  };

  std::string describe(const Touch &touch, const char *verb,
                       const Moment &writer) const;

  /// For each dispatch, by memory and word.
  std::vector<std::unordered_map<uint64_t, std::vector<Write>>> logs;
  size_t dispatches = 0;
  bool replaying = false;
  int64_t limit = 0;
};

/// Buffers are numbered below this, and workgroup arrays from it.
constexpr uint64_t firstWorkgroupArray = 1 << 20;

} // namespace lanewise::cpu

#endif // LANEWISE_SIMULATOR_RACES_H
