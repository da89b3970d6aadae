/* The debug sections of one file: the program's, a dwz supplement, a .dwo, or a part of a .dwp. */
#pragma once

#include "object/dwarf/abbrev.h"
#include "object/dwarf/source_frame.h"
#include "object/elf/companion.h"

#include <stdatomic.h>

enum dwarf_section {
    DEBUG_INFO,
    DEBUG_ABBREV,
    DEBUG_LINE,
    DEBUG_STR,
    DEBUG_LINE_STR,
    DEBUG_STR_OFFSETS,
    DEBUG_ADDR,
    DEBUG_RANGES,
    DEBUG_RNGLISTS,
    DEBUG_ARANGES,
    DEBUG_LOC, /* these two are read only for the variables of a fault */
    DEBUG_LOCLISTS,
    DEBUG_SECTION_COUNT,
};

/* What all the files of one program share. */
struct dwarf_context {
    struct elf_file *program;
    struct companion_finder finder;
    struct arena arena;
    VECTOR(struct dwarf_file *) files;
    struct elf_file *package; /* the .dwp */
    bool asked_for_package;
    const char *problem;
    /* While units are read on several threads, a problem is only noted. */
    bool is_shared;
    atomic_bool met_problem;
};

enum dwarf_role { DWARF_PROGRAM, DWARF_SUPPLEMENT, DWARF_SPLIT };

struct dwarf_file {
    struct dwarf_context *context;
    struct elf_file *elf;
    enum dwarf_role role;
    struct bytes sections[DEBUG_SECTION_COUNT];
    bool is_loaded[DEBUG_SECTION_COUNT];

    VECTOR(struct dwarf_unit) units; /* in order of offset; see dwarf_units_list */
    bool has_listed_units;
    VECTOR(struct dwarf_abbrevs *) abbrevs;
    struct map abbrevs_by_key;
    struct dwarf_file *supplement;
    bool asked_for_supplement;
};

/* Keeps only the first. */
PRINTF_LIKE(2) void dwarf_problem(struct dwarf_context *context, const char *format, ...);
/* NULL if the finder has no such file, or gives one that the request does not accept. */
struct elf_file *dwarf_find_companion(const struct dwarf_context *context,
                                      const struct companion_request *request);
void dwarf_context_cleanup(struct dwarf_context *context);

/* The context owns it. */
struct dwarf_file *dwarf_file_new(struct dwarf_context *context, struct elf_file *elf,
                                  enum dwarf_role role);
struct bytes dwarf_file_section(struct dwarf_file *file, enum dwarf_section section);
void dwarf_file_set_section(struct dwarf_file *file, enum dwarf_section section,
                            struct bytes content);
struct cursor dwarf_file_cursor(struct dwarf_file *file, enum dwarf_section section,
                                uint64_t offset);
void dwarf_file_damaged(struct dwarf_file *file, enum dwarf_section section, uint64_t offset);
struct dwarf_abbrevs *dwarf_file_abbrevs(struct dwarf_file *file, uint64_t offset,
                                         struct dwarf_encoding encoding);
/* The file to which dwz moved shared entries and strings; NULL, and a problem, if it is missing. */
struct dwarf_file *dwarf_file_supplement(struct dwarf_file *file);
