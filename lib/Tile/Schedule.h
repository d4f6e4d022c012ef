#ifndef LANEWISE_TILE_SCHEDULE_H
#define LANEWISE_TILE_SCHEDULE_H
namespace lanewise {
struct ScheduleOverrides {};
} // namespace lanewise
#endif
