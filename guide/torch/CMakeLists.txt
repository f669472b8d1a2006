cmake_minimum_required(VERSION 3.24)
project(mshadow_kv_torch LANGUAGES CXX)

option(MSHADOW_USE_CUDA "Build for the GPU too, where there is nvcc" ON)

add_subdirectory(../.. mshadow_kv EXCLUDE_FROM_ALL)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
if(MSHADOW_USE_CUDA AND CMAKE_CUDA_COMPILER)
  # CUDAARCHS, else the GPUs of this machine, else code that any GPU's driver can compile.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    execute_process(COMMAND nvidia-smi -L OUTPUT_VARIABLE gpus ERROR_QUIET)
    if(gpus MATCHES "^GPU")
      set(CMAKE_CUDA_ARCHITECTURES native)
    else()
      set(CMAKE_CUDA_ARCHITECTURES 75-virtual 90)
    endif()
  endif()
  enable_language(CUDA)
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CUDA)
endif()

pybind11_add_module(_native NO_EXTRAS ${sources})
target_compile_options(_native PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${OpenMP_CXX_FLAGS}>)
target_link_libraries(_native PRIVATE
  mshadow_kv::mshadow_kv nlohmann_json::nlohmann_json ZLIB::ZLIB OpenMP::OpenMP_CXX)
install(TARGETS _native DESTINATION mshadow_kv)
