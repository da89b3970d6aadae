# What `make install` installs. Sonde looks for its library at ../lib/sonde from its own folder.
install(TARGETS sonde DESTINATION bin)
if(WITH_RDMA)
  install(TARGETS sonde-verbs DESTINATION lib/sonde)
endif()
install(DIRECTORY ../include/sonde DESTINATION include)
install(DIRECTORY ../docs DESTINATION share/doc/sonde)
install(FILES ../README.md ../CHANGELOG.md ../LICENSE DESTINATION share/doc/sonde)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME sonde)
install(FILES completion.zsh DESTINATION share/zsh/site-functions RENAME _sonde)

set(SONDE_DIST_SYSROOT "" CACHE PATH "For `make dist`: the oldest system that the tarball serves")
if(SONDE_DIST_SYSROOT)
  include(dist/parts.cmake)
endif()

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(WARNING "No man pages: Sonde writes its own, so set CMAKE_CROSSCOMPILING_EMULATOR")
  return()
endif()
set(pages ${CMAKE_BINARY_DIR}/man1)
add_custom_command(OUTPUT ${pages}/sonde.1 DEPENDS sonde write-manual VERBATIM
                   COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/write-manual ${pages}
                           ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:sonde>)
add_custom_target(manual ALL DEPENDS ${pages}/sonde.1)
install(DIRECTORY ${pages} DESTINATION share/man)
