/* One program, library, kernel image or module with its debug data. Loads lazily. Thread-safe. */
#pragma once

#include "object/elf/cfi.h"
#include "object/symbols/debug_info.h"
#include "object/symbols/namesakes.h"

struct object;

struct function_entry {
    uint64_t start;
    const char *name;        /* demangled; NULL if only CFI shows that a function starts here */
    const char *source_file; /* of a static function; NULL if not known */
    bool is_ambiguous;       /* the linker folded several into one; the name says which */
    bool is_stand_in;        /* the name is only "object+0xADDRESS" */
    const struct distinction *distinction; /* only in a name table; may be NULL */
};

enum naming_level {
    NAMES_NONE,
    NAMES_EXPORTED, /* stripped */
    NAMES_ALL,
    NAMES_AND_LINES,
};

/* `file` is the binary or, failing that, its debug file. It must outlive the object. */
struct object *object_new(struct elf_file *file, struct companion_finder finder);
void object_free(struct object *object);

const struct elf_file *object_file(const struct object *object);
/* False for a debug file, which has neither the instructions nor their file offsets. */
bool object_has_code(const struct object *object);
/* The address at which the linker put a byte of the file. */
bool object_address(const struct object *object, uint64_t file_offset, uint64_t *address);

/* Strings from these live as long as the object. */
bool object_function(struct object *object, uint64_t address, struct function_entry *function);
/* As namesakes_distinguish. */
struct distinction object_distinguish(struct object *object, uint64_t address);
bool object_symbol_address(struct object *object, const char *name, uint64_t *address);
const struct symbol_table *object_symbols(struct object *object);
/* As debug_info_frames and debug_info_line, demangled. */
void object_frames(struct object *object, uint64_t address, source_frames *frames);
bool object_line(struct object *object, uint64_t address, struct source_frame *frame);
/* As debug_info_read_ahead. */
void object_read_ahead(struct object *object, const u64_vector *addresses, bool wants_scopes);
/* As object_frames, not demangled. */
void object_linkage_frames(struct object *object, uint64_t address, source_frames *frames);
/* As debug_info_file_md5. */
const uint8_t *object_file_md5(struct object *object, const char *file);
bool object_unwind_rule(struct object *object, uint64_t address, struct unwind_rule *rule);

/* The file that holds the DWARF; NULL if there is none. */
struct elf_file *object_debug_file(struct object *object);
/* NULL if there is none. Only for an object that no other thread uses. */
struct debug_info *object_debug_info(struct object *object);
enum naming_level object_naming_level(struct object *object);
/* Whether nothing would show that a named function is also others, which the linker folded. */
bool object_hides_folding(struct object *object);
/* What lookups so far could not read; NULL if nothing. */
const char *object_problem(struct object *object);
