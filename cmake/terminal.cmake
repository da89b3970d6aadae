# Static where the system has them: loading three more libraries would slow every command's start.
pkg_check_modules(TERMINAL REQUIRED ncursesw libmd)
foreach(name ${TERMINAL_LIBRARIES})
  find_library(TERMINAL_LIBRARY_${name} NAMES lib${name}.a ${name} REQUIRED)
  target_link_libraries(sonde_core PUBLIC ${TERMINAL_LIBRARY_${name}})
endforeach()

# The disassemblers are loaded on first use, so the build needs only their headers.
find_path(ZYDIS_HEADERS Zydis/Zydis.h REQUIRED)
find_path(CAPSTONE_HEADERS capstone/capstone.h REQUIRED)
target_include_directories(sonde_core SYSTEM PRIVATE ${ZYDIS_HEADERS} ${CAPSTONE_HEADERS})
