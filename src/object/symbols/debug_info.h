/*
 * Source lines and inlined calls from DWARF 2 to 5. Sections are loaded, and units parsed, when a
 * lookup first needs them. Not thread-safe.
 */
#pragma once

#include "object/dwarf/folded.h"
#include "object/dwarf/source_frame.h"
#include "object/elf/companion.h"

struct debug_info;
struct dwarf_unit;

/* Does no work yet. NULL if the file has no line table. The file must outlive the result. */
struct debug_info *debug_info_new(struct elf_file *file, struct companion_finder finder);
void debug_info_free(struct debug_info *info);

/* The sections that lookups read, for callers that load them ahead on other threads. NULL ends it.
 */
extern const char *const debug_info_sections[];

/*
 * Appends the frames at an address, innermost first. The first has the address's own line, each
 * other the line of the call inlined into it, and the last is the compiled function. Appends
 * nothing if no line table covers the address.
 */
void debug_info_frames(struct debug_info *info, uint64_t address, source_frames *frames);
/* The first of those frames' file and line, without parsing the unit's functions. */
bool debug_info_line(struct debug_info *info, uint64_t address, struct source_frame *frame);
/* Reads on every core the units that those two will need. Only frames need scopes. */
void debug_info_read_ahead(struct debug_info *info, const u64_vector *addresses, bool wants_scopes);
/* The unit of the compiled function at an address, and its entry's offset; NULL if there is none.
 */
struct dwarf_unit *debug_info_function(struct debug_info *info, uint64_t address, uint64_t *offset);
/* Whether some unit has a function of this name with a body, kept or not. An alias has none. */
bool debug_info_defines(struct debug_info *info, const char *name);
/* Appends the functions without a symbol that were folded into the one that the query describes. */
void debug_info_folded(struct debug_info *info, const struct folded_query *query,
                       struct folded_functions *folded);
/* The MD5 that a line table already read gives for a source_frame's file; NULL if none. */
const uint8_t *debug_info_file_md5(const struct debug_info *info, const char *file);
/* The first thing that lookups could not read, such as a missing .dwo file; NULL if nothing. */
const char *debug_info_problem(const struct debug_info *info);
