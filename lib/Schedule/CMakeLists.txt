lanewise_compiler_part(LanewiseSchedule
  AttentionSchedule.cpp CostModel.cpp Extent.cpp Policy.cpp ProductSchedule.cpp Schedule.cpp)
