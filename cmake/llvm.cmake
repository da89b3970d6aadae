# LLVM's demangler. It is all in headers, which serve any architecture, so no part of LLVM is linked.
file(GLOB llvm_folders /usr/lib/llvm-19/include /usr/lib/llvm-[2-9][0-9]/include)
find_path(LLVM_HEADERS llvm/Demangle/ItaniumDemangle.h HINTS ${llvm_folders} REQUIRED
          CMAKE_FIND_ROOT_PATH_BOTH)

# The C compiler takes it for C++ by its name. So one CC and one CFLAGS serve the whole build.
set(source src/object/symbols/llvm_demangle.cpp)
set_source_files_properties(${source} PROPERTIES LANGUAGE C)
add_library(sonde_llvm OBJECT ${source})
get_target_property(options sonde_llvm COMPILE_OPTIONS)
list(REMOVE_ITEM options -Wstrict-prototypes)
set_property(TARGET sonde_llvm PROPERTY C_STANDARD)
set_property(TARGET sonde_llvm PROPERTY C_EXTENSIONS)
set_property(TARGET sonde_llvm PROPERTY COMPILE_OPTIONS ${options} -std=gnu++17 -fno-exceptions
             -fno-rtti -DNDEBUG)
target_include_directories(sonde_llvm SYSTEM PRIVATE ${LLVM_HEADERS})
target_include_directories(sonde_llvm PRIVATE src)
target_sources(sonde_core PRIVATE $<TARGET_OBJECTS:sonde_llvm>)
# Static: it needs only a few functions, and loading the library would slow every start.
target_link_libraries(sonde_core PUBLIC -l:libstdc++.a -Wl,--exclude-libs,libstdc++.a)
