lanewise_compiler_part(LanewisePlan
  ConstantData.cpp HostValues.cpp Launches.cpp Order.cpp Plan.cpp Sharing.cpp)
