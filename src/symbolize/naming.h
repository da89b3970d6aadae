/* Names an offset in a module, from whichever source is right for it. Thread-safe. */
#pragma once

#include "sample/stack.h"
#include "symbolize/modules.h"

/* The module's ELF file; NULL if there is none. */
struct object *module_object(struct module *module);
/* What was found when its file was looked for; NULL if it has not been. */
struct store_entry *module_entry(const struct module *module);
/* Once it has been named: whether the recording or the archive has a table of its names. */
bool module_has_carried_names(const struct module *module);
/* Why its names may be wrong, as far as is known yet; or NULL. */
const char *module_warning(const struct module *module);
/* Its ELF file, with the location's address in it. */
struct object *location_object(struct location location, uint64_t *address);
/* The kernel first maps a whole program as its first segment, so a mapping can cover .bss too. */
bool location_is_past_file(struct location location);

/* Strings live as long as the module. */
struct symbol {
    const char *name;        /* never NULL: "object+0xOFFSET" or "[unknown]" stand in for a name */
    const char *source_file; /* of a static function; NULL if not known */
    uint64_t start;          /* the function's offset, which with the module is its identity */
    bool is_named, is_ambiguous;
    struct module *module;                 /* NULL if it is in no function */
    const struct distinction *distinction; /* as carried, or NULL; ask symbol_distinction */
};

struct symbol location_symbol(struct location location);
/* How the symbol's function differs from others of its name in the module. */
struct distinction symbol_distinction(const struct symbol *symbol);
/* The function's name in every view: `name`, unless the module has several of that name. */
const char *symbol_name(const struct symbol *symbol);
/* Appends every name that the symbols have for the symbol's function, demangled. */
void symbol_aliases(const struct symbol *symbol, string_vector *names);
/* As debug_info_frames: innermost first, and nothing if there is no debug data. */
void location_frames(struct location location, source_frames *frames);
bool location_line(struct location location, struct source_frame *frame);

/* What was at an address of a JIT module at some time: its own code, or else an ancestor's. */
struct location jit_location(struct module *module, uint64_t address, uint64_t time);
