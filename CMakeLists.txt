cmake_minimum_required(VERSION 3.18)
project(spikepod LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

# The built-in neurons are written from their equations. Kernels that use them link to `neurons`.
set(built_in_neurons ${CMAKE_CURRENT_BINARY_DIR}/built_in_neurons.hpp)
file(GLOB generator kernels/write_neurons.py sdk/spikepod/equations.py
     engine/spikepod_engine/equations/*.py)
add_custom_command(
  OUTPUT ${built_in_neurons}
  COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/kernels/write_neurons.py
          ${built_in_neurons}
  DEPENDS ${generator})
add_custom_target(write_neurons ALL DEPENDS ${built_in_neurons})
add_library(neurons INTERFACE)
target_include_directories(neurons INTERFACE kernels/common ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(neurons write_neurons)

foreach(part kernels/cpu kernels/data kernels/cuda ipu_kernels)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
