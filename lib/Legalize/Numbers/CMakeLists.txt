lanewise_compiler_part(LanewiseNumbers
  Divisions.cpp Expand.cpp Exponentials.cpp FloatArithmetic.cpp Floats.cpp
  Hidden.cpp Indices.cpp IntegerArithmetic.cpp Logarithms.cpp Long.cpp NarrowTypes.cpp
  Numbers.cpp Powers.cpp Retyper.cpp Rounding.cpp SpecialValues.cpp Steps.cpp
  Trigonometry.cpp WordPairs.cpp)
