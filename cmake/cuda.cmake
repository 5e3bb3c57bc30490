# Enables CUDA as DETPOST_CUDA asks: AUTO (if nvcc is found), ON, OFF, or PYPI (nvcc is among the
# build requirements; see pyproject.toml).
set(DETPOST_CUDA AUTO CACHE STRING "Build the CUDA backend: AUTO, ON, OFF or PYPI")
string(TOUPPER "${DETPOST_CUDA}" wanted)

if(wanted STREQUAL "PYPI")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "from importlib.metadata import files
print(next(f for f in files('nvidia-cuda-nvcc') if f.name == 'nvcc').locate(), end='')"
    OUTPUT_VARIABLE nvcc COMMAND_ERROR_IS_FATAL ANY)
  set(CMAKE_CUDA_COMPILER "${nvcc}")
  # These wheels keep their libraries in lib, where nvcc does not look.
  get_filename_component(libraries "${nvcc}/../../lib" ABSOLUTE)
  string(APPEND CMAKE_CUDA_FLAGS " -L${libraries}")
elseif(wanted STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(NOT CMAKE_CUDA_COMPILER)
    message(STATUS "detpost: no working nvcc; building for the CPU only")
    return()
  endif()
elseif(NOT DETPOST_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)  # newer GPUs compile the PTX of the last
  set(for_local_gpus TRUE)
endif()

set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)  # so that the module imports without a driver
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.0)
  message(FATAL_ERROR "detpost needs CUDA 12 or later and found ${CMAKE_CUDA_COMPILER_VERSION}. "
    "Set DETPOST_CUDA=pypi to fetch a compiler, or DETPOST_CUDA=off to build for the CPU only.")
endif()

if(for_local_gpus)
  include(${CMAKE_CURRENT_LIST_DIR}/local_gpus.cmake)
  local_architectures("${CMAKE_CUDA_COMPILER}" local)
  if(local)
    set(CMAKE_CUDA_ARCHITECTURES ${local})
  endif()
endif()
message(STATUS "detpost: building for the GPU architectures ${CMAKE_CUDA_ARCHITECTURES}")
