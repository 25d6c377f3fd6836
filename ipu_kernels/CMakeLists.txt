# Builds the kernels for the simulator, in the three parts that the Poplar SDK has: the library, the
# op and the codelets. For real IPUs, runner/toolchain.py compiles the sources that are installed here.
set(destination spikepod_engine/backends/ipu/native)

add_library(ipu_sim SHARED sim/tensor.cpp sim/graph.cpp sim/engine.cpp sim/session.cpp)
target_include_directories(ipu_sim PUBLIC sim/include)
target_link_libraries(ipu_sim PRIVATE ${CMAKE_DL_LIBS})

add_library(ipu_op MODULE op/op.cpp graph/stage.cpp graph/builder.cpp graph/forward.cpp
                          graph/backward.cpp)
target_link_libraries(ipu_op PRIVATE ipu_sim neurons)

# Neither runs for long, and each compiles faster as one unit with less optimisation.
set_target_properties(ipu_sim ipu_op PROPERTIES UNITY_BUILD ON SUFFIX .so)
target_compile_options(ipu_sim PRIVATE -O2)
target_compile_options(ipu_op PRIVATE -O1)
if(APPLE)
  set_target_properties(ipu_op PROPERTIES INSTALL_RPATH @loader_path)
else()
  set_target_properties(ipu_op PROPERTIES INSTALL_RPATH $ORIGIN)
endif()

file(GLOB codelet_sources codelets/*)
add_custom_command(
  OUTPUT vertices.cpp
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/sim/popc.py
          ${CMAKE_CURRENT_SOURCE_DIR}/codelets/codelets.cpp vertices.cpp
  DEPENDS sim/popc.py ${codelet_sources})
add_library(ipu_codelets MODULE ${CMAKE_CURRENT_BINARY_DIR}/vertices.cpp)
target_include_directories(ipu_codelets PRIVATE sim/include)
target_link_libraries(ipu_codelets PRIVATE neurons)
target_compile_options(ipu_codelets PRIVATE -O2 -Wdouble-promotion -Wno-invalid-offsetof)
set_target_properties(ipu_codelets PROPERTIES CXX_STANDARD 14 OUTPUT_NAME codelets PREFIX ""
                                              SUFFIX .gp)

install(TARGETS ipu_sim ipu_op ipu_codelets LIBRARY DESTINATION ${destination})
install(DIRECTORY codelets graph op runner DESTINATION ${destination}/ipu_kernels
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../kernels/common DESTINATION ${destination}/kernels)
install(FILES ${built_in_neurons} DESTINATION ${destination}/kernels/common)
