lanewise_compiler_part(LanewiseImportTypes
  ComplexBoundary.cpp ComplexFormulas.cpp ExpandAccesses.cpp ExpandVectorMemrefs.cpp F64AsF32.cpp
  FixVscale.cpp Float8.cpp PlainTypes.cpp SplitComplex.cpp)
