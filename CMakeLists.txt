cmake_minimum_required(VERSION 3.18)
project(sonde VERSION 0.1.0 LANGUAGES C)

option(SONDE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SONDE_SANITIZE_THREADS "Build with ThreadSanitizer" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-g -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes
                    -ffile-prefix-map=${CMAKE_SOURCE_DIR}=.)
add_link_options(-Wl,--as-needed -Wl,--build-id)
if(SONDE_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
elseif(SONDE_SANITIZE_THREADS)
  add_compile_options(-O1 -fsanitize=thread)
  add_link_options(-fsanitize=thread)
else()
  add_compile_options(-O2)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  jansson libarchive libdeflate libelf libtraceevent libzstd)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR} src/*.c)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.c)
# These two export the names of libibverbs and librdmacm, so only the preloaded library has them.
list(FILTER core_sources EXCLUDE REGEX "^src/(cli|rdma/preload|rdma/softdev/device)/")
list(FILTER core_sources EXCLUDE REGEX "^src/rdma/softdev/cm/[^/]*$")

add_library(sonde_core STATIC ${core_sources})
target_include_directories(sonde_core PUBLIC src include)
target_compile_definitions(sonde_core PUBLIC SONDE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sonde_core PUBLIC PkgConfig::LIBRARIES Threads::Threads iberty m
                      ${CMAKE_DL_LIBS})

add_executable(sonde ${cli_sources})
target_link_libraries(sonde PRIVATE sonde_core)

# Features that need more than the above bring their own file.
file(GLOB feature_files CONFIGURE_DEPENDS cmake/*.cmake)
foreach(feature_file ${feature_files})
  include(${feature_file})
endforeach()

add_subdirectory(packaging)
add_subdirectory(tests)
