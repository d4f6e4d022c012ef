lanewise_compiler_part(LanewiseImportTMTensor
  Attention.cpp Bodies.cpp KernelWriter.cpp MergeSort.cpp Scan.cpp Scatter.cpp Sort.cpp
  TMTensor.cpp)
