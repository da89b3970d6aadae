# What only the tarball has. packaging/dist/pack puts it together.
add_executable(sonde-launcher dist/launcher.c)
target_link_options(sonde-launcher PRIVATE -static-pie)
add_library(sonde-start MODULE dist/start.c)

# This library is loaded into the user's program, so it runs on the server's C library. It is built
# against an old one, and takes only other headers from this system. A bundled libdeflate would
# replace the program's own, so that is linked in.
set(old ${SONDE_DIST_SYSROOT})
set(architecture ${CMAKE_LIBRARY_ARCHITECTURE})
target_compile_options(sonde-verbs PRIVATE --sysroot=${old} -idirafter/usr/include/${architecture}
                       -idirafter/usr/include -include${CMAKE_CURRENT_LIST_DIR}/old_glibc.h)
target_link_options(sonde-verbs PRIVATE --sysroot=${old} -B${old}/usr/lib/${architecture}
                    -L${old}/usr/lib/${architecture} -L${old}/lib/${architecture} -pthread
                    -Wl,--exclude-libs,ALL)

add_custom_target(dist_parts DEPENDS sonde-launcher sonde-start sonde-verbs)
