# Generates the codecs while configuring, so that the headers exist for every tool that reads the sources.
set(schema_folder ${PROJECT_SOURCE_DIR}/src/protocol/schema)
set(codec_folder ${PROJECT_BINARY_DIR}/generated/protocol/messages)
# Most of a codec's compile time goes to the standard headers, so several share a translation unit.
set(codec_bundles 8)

file(GLOB schemas CONFIGURE_DEPENDS ${schema_folder}/*.schema)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${schemas} ${PROJECT_SOURCE_DIR}/tools/generate_codecs.py ${PROJECT_SOURCE_DIR}/tools/schema.py)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/tools/generate_codecs.py
          ${schema_folder} ${codec_folder} ${codec_bundles}
  COMMAND_ERROR_IS_FATAL ANY)

foreach(bundle RANGE 1 ${codec_bundles})
  target_sources(skidway_protocol PRIVATE ${codec_folder}/bundle_${bundle}.cc)
endforeach()
target_include_directories(skidway_protocol PUBLIC ${PROJECT_BINARY_DIR}/generated)
