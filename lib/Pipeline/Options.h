// What every stage is told.

#ifndef LANEWISE_PIPELINE_OPTIONS_H
#define LANEWISE_PIPELINE_OPTIONS_H

#include "Tile/Schedule.h"
#include "lanewise/Target.h"

namespace lanewise {

struct Options {
  Target target;
  std::string entry;
  ScheduleOverrides schedule;
  int64_t vscale = 1;
  bool fastMath = false;
};

} // namespace lanewise

#endif // LANEWISE_PIPELINE_OPTIONS_H
