find_package(GTest REQUIRED)

# Tests are many and short: optimising them would cost more time than it saves.
add_compile_options(-O0)

file(GLOB simulator_sources CONFIGURE_DEPENDS sim/runtime/*.cc)
add_library(simulator STATIC ${simulator_sources})
target_include_directories(simulator PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(simulator PUBLIC skidway_runtime)

function(add_test_program name folder layer)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  if(sources)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE skidway_${layer} simulator GTest::gtest_main rapidcheck)
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name} PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
  endif()
endfunction()

get_property(layers GLOBAL PROPERTY SKIDWAY_LAYERS)
foreach(layer ${layers})
  add_test_program(unit_${layer} unit/${layer} ${layer})
endforeach()
add_test_program(sim_cluster sim node)
# These run for minutes, and every seed counts.
if(NOT SKIDWAY_SANITIZE)
  target_compile_options(simulator PRIVATE -O2)
  target_compile_options(sim_cluster PRIVATE -O1)
endif()
foreach(reads_the_tree unit_config unit_raft)
  target_compile_definitions(${reads_the_tree} PRIVATE SKIDWAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endforeach()
