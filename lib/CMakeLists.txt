# Free of LLVM.
add_subdirectory(Support)
add_subdirectory(Target)
add_subdirectory(Program)
add_subdirectory(Runtime)
add_subdirectory(Simulator)

# What the stages share.
add_subdirectory(Dialect)
add_subdirectory(Analysis)
add_subdirectory(Layout)
add_subdirectory(Vectors)
add_subdirectory(Schedule)

# The stages, in order.
add_subdirectory(Import)
add_subdirectory(Tile)
add_subdirectory(Outline)
add_subdirectory(Distribute)
add_subdirectory(Legalize)
add_subdirectory(Plan)
add_subdirectory(Emit)
add_subdirectory(Pipeline)

add_subdirectory(Explain)
add_subdirectory(Standalone)
add_subdirectory(Reference)
add_subdirectory(CAPI)
