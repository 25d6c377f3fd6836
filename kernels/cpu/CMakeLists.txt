# The kernels are built once for each instruction set, each as a module of its own: in one module
# the linker could hand an inline function compiled for AVX-512 to the baseline's callers.
set(destination spikepod_engine/backends/cpu)

function(add_kernels name)
  nanobind_add_module(_${name} NOMINSIZE module.cpp)
  target_compile_definitions(_${name} PRIVATE SPIKEPOD_MODULE=_${name})
  # GCC would pack neighbouring scalars in vectors, whose loads then wait for the scalars' stores.
  # Unaligned, a hot loop's speed moves by some per cent with any change to the code before it.
  target_compile_options(_${name} PRIVATE -ffp-contract=fast -fno-math-errno -fno-tree-slp-vectorize
                                          -falign-functions=64 -falign-loops=64 -Wall ${ARGN})
  target_link_libraries(_${name} PRIVATE Threads::Threads neurons)
  install(TARGETS _${name} DESTINATION ${destination})
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SPIKEPOD_X86)
check_cxx_symbol_exists(__aarch64__ "" SPIKEPOD_ARM)
if(SPIKEPOD_ARM)
  add_kernels(neon)
else()
  add_kernels(baseline)
endif()
if(SPIKEPOD_X86)
  # The same flags as in the engine's backends/cpu/compiler.py.
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt)
  add_kernels(avx2 ${avx2})
  add_kernels(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
endif()

# compiler.py compiles these around a spec's own neuron.
install(FILES ../common/neurons.hpp DESTINATION ${destination}/kernels/common)
install(FILES runtime/simd.hpp runtime/functions.hpp runtime/packing.hpp
        DESTINATION ${destination}/kernels/cpu/runtime)
install(FILES population/neuron_kernel.hpp population/neuron_lanes.hpp population/sweeps.hpp
              population/coupled_steps.hpp population/map_sweeps.hpp
        DESTINATION ${destination}/kernels/cpu/population)

nanobind_add_module(_processor processor.cpp)
install(TARGETS _processor DESTINATION ${destination})
