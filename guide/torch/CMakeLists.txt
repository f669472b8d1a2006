cmake_minimum_required(VERSION 3.24)
project(mshadow_kv_torch LANGUAGES CXX)

option(MSHADOW_USE_CUDA "Build for the GPU too, where there is nvcc" ON)

function(require found header debian fedora)
  if(NOT found)
    # CMake leaves a line unwrapped if it starts with a space.
    message(FATAL_ERROR " mshadow_kv needs ${header}: install ${debian} (Debian, Ubuntu) or ${fedora} (Fedora)")
  endif()
endfunction()

find_package(Python QUIET COMPONENTS Interpreter Development.Module)
require("${Python_FOUND}" Python.h python3-dev python3-devel)
find_package(ZLIB QUIET)
require("${ZLIB_FOUND}" zlib.h zlib1g-dev zlib-devel)
find_package(nlohmann_json QUIET)
require("${nlohmann_json_FOUND}" nlohmann/json.hpp nlohmann-json3-dev json-devel)
find_package(OpenMP QUIET COMPONENTS CXX)
require("${OpenMP_FOUND}" omp.h libomp-dev libomp-devel)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
if(MSHADOW_USE_CUDA AND CMAKE_CUDA_COMPILER)
  # A wheel may be used on another machine. These cover Turing to Hopper, and the driver of a newer
  # GPU compiles Hopper's PTX.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
endif()

pybind11_add_module(_native NO_EXTRAS ${sources})
# It holds a link to the library's headers, and in an sdist a copy of them.
target_include_directories(_native PRIVATE include)
target_compile_features(_native PRIVATE cxx_std_17)
target_compile_options(_native PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${OpenMP_CXX_FLAGS}>)
target_link_libraries(_native PRIVATE nlohmann_json::nlohmann_json ZLIB::ZLIB OpenMP::OpenMP_CXX)
install(TARGETS _native DESTINATION mshadow_kv)
