cmake_minimum_required(VERSION 3.18)
file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/mshadow_kv/core/config.h version REGEX "define MSHADOW_KV_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(mshadow_kv VERSION ${version} LANGUAGES CXX
  DESCRIPTION "Tensors, sorts, embeddings and hash tables for CPU and GPU")

include(GNUInstallDirs)

# Headers only, with no flag but the language's level. A client links what it uses: OpenMP, zlib,
# a BLAS, or the CUDA language.
add_library(mshadow_kv INTERFACE)
add_library(mshadow_kv::mshadow_kv ALIAS mshadow_kv)
target_include_directories(mshadow_kv INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(mshadow_kv INTERFACE cxx_std_17)
target_link_libraries(mshadow_kv INTERFACE pthread)

# For programs that include <mshadow/...>.
add_library(mshadow_kv_compat INTERFACE)
add_library(mshadow_kv::compat ALIAS mshadow_kv_compat)
set_target_properties(mshadow_kv_compat PROPERTIES EXPORT_NAME compat)
target_include_directories(mshadow_kv_compat INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/mshadow_kv/compat>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/mshadow_kv/compat>)
target_link_libraries(mshadow_kv_compat INTERFACE mshadow_kv)

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" top_level)
option(MSHADOW_KV_INSTALL "Install the headers and package files of mshadow_kv" ${top_level})
if(MSHADOW_KV_INSTALL)
  include(make/install.cmake)
endif()
