lanewise_compiler_part(LanewiseSchedule
  AttentionSchedule.cpp CostModel.cpp ProductSchedule.cpp Schedule.cpp)
