file(GLOB load_sources CONFIGURE_DEPENDS load/*.cc)
add_executable(bench_load ${load_sources})
target_link_libraries(bench_load PRIVATE rdkafka fmt::fmt Threads::Threads)

add_executable(bench_floor floor/main.cc)
target_include_directories(bench_floor PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_floor PRIVATE isal)

add_executable(bench_groups groups/main.cc groups/group.cc)
target_link_libraries(bench_groups PRIVATE skidway_cli)
