pkg_check_modules(TERMINAL REQUIRED IMPORTED_TARGET ncursesw libmd)
target_link_libraries(sonde_core PUBLIC ${TERMINAL_LINK_LIBRARIES})

# The disassemblers are loaded on first use, so the build needs only their headers.
find_path(ZYDIS_HEADERS Zydis/Zydis.h REQUIRED)
find_path(CAPSTONE_HEADERS capstone/capstone.h REQUIRED)
target_include_directories(sonde_core SYSTEM PRIVATE ${ZYDIS_HEADERS} ${CAPSTONE_HEADERS})
