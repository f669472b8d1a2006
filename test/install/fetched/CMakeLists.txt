cmake_minimum_required(VERSION 3.18)
project(client LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(mshadow_kv GIT_REPOSITORY ${MSHADOW_KV_URL} GIT_TAG main)
FetchContent_MakeAvailable(mshadow_kv)

add_executable(start start.cc)
target_link_libraries(start PRIVATE mshadow_kv::mshadow_kv)
