# In each area, unit/ has cmocka programs, and tools/ has programs that the Python tests run.
pkg_check_modules(TEST_LIBRARIES IMPORTED_TARGET cmocka libdw)
if(NOT TEST_LIBRARIES_FOUND)
  return()
endif()

# cmocka 2 deprecates assertions whose successors cmocka 1 lacks.
add_compile_definitions(CMOCKA_DISABLE_DEPRECATION_WARNINGS)
add_custom_target(test_programs)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.c)
list(FILTER test_sources INCLUDE REGEX "/(unit|tools)/[^/]*$")
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(${name} PRIVATE sonde_core PkgConfig::TEST_LIBRARIES)
  add_dependencies(test_programs ${name})
endforeach()

add_subdirectory(fuzz)
