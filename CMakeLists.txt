cmake_minimum_required(VERSION 3.24)
project(detpost LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})  # .ci/wheel asks for the stable ABI
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)
include(cmake/cuda.cmake)

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
file(GLOB_RECURSE cuda_sources CONFIGURE_DEPENDS csrc/cuda/*.cu)
file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
# These are compiled once for each instruction set; see csrc/cpu/target.h.
foreach(source IN LISTS cpu_sources)
  file(STRINGS ${source} targeted REGEX "^DETPOST_TARGET_BEGIN")
  if(targeted)
    list(APPEND simd_sources ${source})
  endif()
endforeach()
list(REMOVE_ITEM cpu_sources ${simd_sources})

# Without fused multiply-add, every backend rounds alike. The two -fno-*-math flags change no
# result: they let loops that hold a comparison or a square root be vectorised.
add_library(settings INTERFACE)
target_include_directories(settings INTERFACE csrc)
target_compile_options(settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-trapping-math;-fno-math-errno;-fopenmp-simd;-Wall;-Wextra>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false;--expt-relaxed-constexpr;-Xcompiler=-ffp-contract=off>")

# Conditions are joined with & and | on purpose, so that they compile without branches.
target_compile_options(settings INTERFACE
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-bitwise-conditional-parentheses>"
  "$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:-Wno-bitwise-instead-of-logical>")

# For fuzzing; docs/contributing.md says how to run such a build.
option(DETPOST_SANITIZE "Check the CPU code with ASan and UBSan" OFF)
if(DETPOST_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(settings INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O1;-g1;-fno-omit-frame-pointer>")
  target_compile_definitions(settings INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(settings INTERFACE ${sanitizers})
  set(keep_symbols NOSTRIP)
endif()

# simdjson's source comes with the Python package pysimdjson. Of its kernels for x86, that for AVX2
# and the plain one are enough: the others take longer to build than they save.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
    "from importlib.util import find_spec; print(*find_spec('simdjson').submodule_search_locations)"
  OUTPUT_VARIABLE simdjson_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${simdjson_folder}/simdjson.cpp")
  message(FATAL_ERROR "The build needs simdjson's source: pip install pysimdjson")
endif()
add_library(simdjson OBJECT "${simdjson_folder}/simdjson.cpp")
target_include_directories(simdjson SYSTEM PUBLIC "${simdjson_folder}")
target_compile_definitions(simdjson PUBLIC
  SIMDJSON_IMPLEMENTATION_ICELAKE=0 SIMDJSON_IMPLEMENTATION_WESTMERE=0)
target_link_libraries(simdjson PRIVATE settings)

nanobind_add_module(_native NB_STATIC STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE ${keep_symbols}
  ${binding_sources} ${cpu_sources})
target_link_libraries(_native PRIVATE settings simdjson Threads::Threads)

set(simd_levels baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND simd_levels avx2 avx512)
endif()
foreach(level IN LISTS simd_levels)
  string(TOUPPER ${level} upper)
  add_library(${level} OBJECT ${simd_sources})
  target_compile_definitions(${level} PRIVATE DETPOST_TARGET_${upper})
  target_link_libraries(${level} PRIVATE settings)
  target_link_libraries(_native PRIVATE ${level})
endforeach()

if(CMAKE_CUDA_COMPILER_LOADED)
  target_sources(_native PRIVATE ${cuda_sources})
  target_compile_definitions(_native PRIVATE DETPOST_WITH_CUDA)
endif()

install(TARGETS _native LIBRARY DESTINATION detpost)
install(DIRECTORY configs DESTINATION detpost)
