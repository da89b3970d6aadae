#include "object/dwarf/names.h"

#include "base/intern.h"

#include <dwarf.h>

/* Real chains have up to four entries. Damaged ones can be circular. */
enum { ORIGIN_LIMIT = 16 };

struct dwarf_function dwarf_function_of(struct dwarf_unit *unit, const struct dwarf_die *die)
{
    const char *linkage_name = NULL, *plain_name = NULL;
    uint32_t line = 0;
    struct dwarf_value file = {0};
    const struct dwarf_unit *asked = unit;
    struct dwarf_die origin;
    for (int i = 0; unit && i < ORIGIN_LIMIT; i++, die = &origin) {
        if (!linkage_name)
            linkage_name = dwarf_unit_string(unit, dwarf_die_value(die, FIELD_LINKAGE_NAME));
        if (!linkage_name && !plain_name)
            plain_name = dwarf_unit_string(unit, dwarf_die_value(die, FIELD_NAME));
        if (!file.form && unit == asked)
            file = dwarf_die_value(die, FIELD_DECL_FILE);
        if (!line)
            line = dwarf_die_number(die, FIELD_DECL_LINE);
        if (linkage_name && line)
            break;
        unit = dwarf_unit_follow(unit, dwarf_die_value(die, FIELD_ORIGIN), &origin);
    }
    return (struct dwarf_function){linkage_name ?: plain_name, line, file};
}

static uint64_t name_key(const char *name)
{
    return hash_bytes(name, strlen(name));
}

/* A function that gcc folded into another has no addresses, so those cannot be the test. */
static bool is_definition(const struct dwarf_abbrev *abbrev)
{
    return abbrev->tag == DW_TAG_subprogram && !dwarf_abbrev_has(abbrev, FIELD_DECLARATION) &&
           !dwarf_abbrev_has(abbrev, FIELD_INLINE);
}

void dwarf_names_collect(struct dwarf_unit *unit, struct map *names)
{
    struct dwarf_die die;
    /* The assembler describes every label of a function as a function, aliases too. */
    if (!dwarf_unit_root(unit, &die) ||
        dwarf_die_number(&die, FIELD_LANGUAGE) == DW_LANG_Mips_Assembler)
        return;
    struct cursor entries = dwarf_unit_entries(unit, unit->root);
    while (cursor_left(&entries)) {
        const struct dwarf_abbrev *abbrev = dwarf_abbrevs_next(unit->abbrevs, &entries);
        if (abbrev && is_definition(abbrev)) {
            dwarf_die_read(&die, abbrev, &entries, unit->encoding);
            const char *name = entries.failed ? NULL : dwarf_function_of(unit, &die).name;
            if (name)
                *map_slot(names, name_key(name)) = 1;
        } else if (abbrev) {
            dwarf_die_skip(abbrev, &entries, unit->encoding);
        }
    }
    if (entries.failed)
        dwarf_file_damaged(unit->file, DEBUG_INFO, unit->offset);
}

bool dwarf_names_contain(const struct map *names, const char *name)
{
    return map_get(names, name_key(name));
}
