cmake_minimum_required(VERSION 3.18)
project(client LANGUAGES CXX)

find_package(mshadow_kv 0.1 REQUIRED)
add_executable(start start.cc)
target_link_libraries(start PRIVATE mshadow_kv::mshadow_kv)

add_executable(old old.cc)
target_compile_definitions(old PRIVATE MSHADOW_STAND_ALONE=1)
target_link_libraries(old PRIVATE mshadow_kv::compat)

find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
file(GLOB sources guide/recommender/*.cc)
add_executable(recommender ${sources})
target_include_directories(recommender PRIVATE .)
target_link_libraries(recommender PRIVATE mshadow_kv::mshadow_kv nlohmann_json::nlohmann_json ZLIB::ZLIB)
