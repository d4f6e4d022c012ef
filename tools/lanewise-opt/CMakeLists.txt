add_executable(lanewise-opt Main.cpp)
target_link_libraries(lanewise-opt PRIVATE MLIRHeaders LanewiseCompiler StaticMLIR)

add_library(LanewisePlugin MODULE Plugin.cpp)
set_target_properties(LanewisePlugin PROPERTIES PREFIX "")
target_compile_definitions(LanewisePlugin PRIVATE LANEWISE_VERSION="${PROJECT_VERSION}")
target_link_libraries(LanewisePlugin PRIVATE MLIRHeaders LanewiseCompiler MLIR LLVM)

install(TARGETS lanewise-opt DESTINATION bin)
install(TARGETS LanewisePlugin DESTINATION lib)
