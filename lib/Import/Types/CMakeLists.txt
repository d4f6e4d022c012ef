lanewise_compiler_part(LanewiseImportTypes
  ExpandAccesses.cpp ExpandVectorMemrefs.cpp F64AsF32.cpp FixVscale.cpp PlainTypes.cpp)
