cmake_minimum_required(VERSION 3.18)
project(mshadow_kv VERSION 0.1.0 LANGUAGES CXX)

# Headers only. A client that wants threads links OpenMP itself, and one that wants the GPU enables
# the CUDA language.
add_library(mshadow_kv INTERFACE)
add_library(mshadow_kv::mshadow_kv ALIAS mshadow_kv)
target_include_directories(mshadow_kv INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(mshadow_kv INTERFACE cxx_std_17)
