find_package(GTest REQUIRED)

# Tests are many and short: optimising them would cost more time than it saves.
if(NOT SKIDWAY_SANITIZE)
  add_compile_options(-O0)
endif()

file(GLOB simulator_sources CONFIGURE_DEPENDS sim/runtime/*.cc)
add_library(simulator STATIC ${simulator_sources})
target_include_directories(simulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(simulator PUBLIC skidway_runtime)

# Each of the SHARDS is an entry of its own for ctest, which runs them side by side.
function(add_test_program name folder layer)
  cmake_parse_arguments(arg "" SHARDS ENVIRONMENT ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE skidway_${layer} simulator GTest::gtest_main rapidcheck)
  math(EXPR last "${arg_SHARDS} - 1")
  foreach(shard RANGE ${last})
    add_test(NAME ${name}.${shard} COMMAND ${name} --gtest_brief=1)
    set_property(TEST ${name}.${shard} PROPERTY ENVIRONMENT
      RC_PARAMS=seed=1 GTEST_TOTAL_SHARDS=${arg_SHARDS} GTEST_SHARD_INDEX=${shard} ${arg_ENVIRONMENT})
  endforeach()
endfunction()

get_property(layers GLOBAL PROPERTY SKIDWAY_LAYERS)
foreach(layer ${layers})
  add_test_program(unit_${layer} unit/${layer} ${layer} SHARDS 1)
endforeach()
# These run for minutes, and every seed counts.
if(SKIDWAY_SANITIZE)
  add_test_program(sim_cluster sim node SHARDS 4 ENVIRONMENT SKIDWAY_SIM_SEEDS=1-8)
else()
  add_test_program(sim_cluster sim node SHARDS 4)
  target_compile_options(simulator PRIVATE -O2)
  target_compile_options(sim_cluster PRIVATE -O1)
endif()
foreach(reads_the_tree unit_config unit_raft)
  target_compile_definitions(${reads_the_tree} PRIVATE SKIDWAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endforeach()
