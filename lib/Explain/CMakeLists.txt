lanewise_compiler_part(LanewiseExplain Advice.cpp Explainer.cpp)
