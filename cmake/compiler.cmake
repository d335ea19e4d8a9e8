set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Paths are hashed relative to the checkout, so that every clone shares one compiler cache.
set(CMAKE_CXX_COMPILER_LAUNCHER
    ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ccache)

set(CMAKE_CXX_FLAGS_RELEASE "-O2 -fno-plt")
set(CMAKE_CXX_FLAGS_DEBUG "-O0 -g1")

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -ffunction-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 raises these inside the standard library's optional, variant and string for correct code.
  add_compile_options(-Wno-maybe-uninitialized -Wno-restrict)
endif()
add_link_options(-fuse-ld=mold -Wl,--gc-sections -Wl,--as-needed)

if(SKIDWAY_SANITIZE)
  add_compile_options(-fsanitize=${SKIDWAY_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  # Compiles as fast as -O0, and runs several times faster. Instrumented code draws false warnings once it is
  # optimised, so warnings are left to the plain build.
  add_compile_options(-Og -fno-omit-frame-pointer -Wno-error)
  add_link_options(-fsanitize=${SKIDWAY_SANITIZE})
endif()
