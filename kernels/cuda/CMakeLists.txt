# Nothing is compiled here: the sources go into the wheel, and NVRTC compiles them for the GPU at hand.
file(GLOB sources CONFIGURE_DEPENDS *.cu *.cuh ../common/*.hpp)
install(FILES ${sources} ${built_in_neurons}
        DESTINATION spikepod_engine/backends/cuda/kernels)
