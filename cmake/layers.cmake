# Every folder of src/ is one static library.
function(add_layer name)
  cmake_parse_arguments(arg "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cc)
  add_library(skidway_${name} STATIC ${sources})
  target_include_directories(skidway_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  list(TRANSFORM arg_USES PREPEND skidway_)
  target_link_libraries(skidway_${name} PUBLIC ${arg_USES} ${arg_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY SKIDWAY_LAYERS ${name})
endfunction()

# Fails the build when a layer includes one that was added after it.
function(enforce_layers)
  get_property(layers GLOBAL PROPERTY SKIDWAY_LAYERS)
  add_custom_target(check_layers
    COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/tools/check_layers.py ${PROJECT_SOURCE_DIR}/src ${layers})
  add_dependencies(skidway_base check_layers)
endfunction()
