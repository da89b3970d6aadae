#include "object/dwarf/file.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *const debug_info_sections[] = {
    [DEBUG_INFO] = ".debug_info",
    [DEBUG_ABBREV] = ".debug_abbrev",
    [DEBUG_LINE] = ".debug_line",
    [DEBUG_STR] = ".debug_str",
    [DEBUG_LINE_STR] = ".debug_line_str",
    [DEBUG_STR_OFFSETS] = ".debug_str_offsets",
    [DEBUG_ADDR] = ".debug_addr",
    [DEBUG_RANGES] = ".debug_ranges",
    [DEBUG_RNGLISTS] = ".debug_rnglists",
    [DEBUG_ARANGES] = ".debug_aranges",
    [DEBUG_LOC] = NULL,
};

static const char *section_name(enum dwarf_section section)
{
    return section == DEBUG_LOC        ? ".debug_loc"
           : section == DEBUG_LOCLISTS ? ".debug_loclists"
                                       : debug_info_sections[section];
}

void dwarf_problem(struct dwarf_context *context, const char *format, ...)
{
    context->met_problem = true;
    if (context->problem || context->is_shared)
        return;
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    context->problem = arena_string(&context->arena, text);
}

struct elf_file *dwarf_find_companion(const struct dwarf_context *context,
                                      const struct companion_request *request)
{
    const struct companion_finder *finder = &context->finder;
    struct elf_file *found = finder->find ? finder->find(finder->context, request) : NULL;
    if (!found)
        return NULL;
    bool is_wanted = request->accepts ? request->accepts(request, found)
                                      : build_id_equal(&request->build_id, &found->build_id);
    return is_wanted ? found : NULL;
}

static void file_free(struct dwarf_file *file)
{
    vector_each(table, &file->abbrevs)
        dwarf_abbrevs_cleanup(*table);
    vector_free(&file->abbrevs);
    map_cleanup(&file->abbrevs_by_key);
    vector_free(&file->units);
    free(file);
}

void dwarf_context_cleanup(struct dwarf_context *context)
{
    vector_each(file, &context->files)
        file_free(*file);
    vector_free(&context->files);
    arena_cleanup(&context->arena);
}

struct dwarf_file *dwarf_file_new(struct dwarf_context *context, struct elf_file *elf,
                                  enum dwarf_role role)
{
    struct dwarf_file *file = xmalloc(sizeof(*file));
    *file = (struct dwarf_file){.context = context, .elf = elf, .role = role};
    vector_push(&context->files, file);
    return file;
}

void dwarf_file_set_section(struct dwarf_file *file, enum dwarf_section section,
                            struct bytes content)
{
    file->sections[section] = content;
    file->is_loaded[section] = true;
}

static const char *section_suffix(const struct dwarf_file *file)
{
    return file->role == DWARF_SPLIT ? ".dwo" : "";
}

static void load_section(struct dwarf_file *file, enum dwarf_section section)
{
    char name[32];
    snprintf(name, sizeof(name), "%s%s", section_name(section), section_suffix(file));
    struct elf_section *stored = elf_file_section(file->elf, name);
    dwarf_file_set_section(file, section, elf_section_content(file->elf, stored));
    if (stored && stored->is_past_limit)
        dwarf_problem(file->context, "%s: %s expands past its limit", file->elf->path, name);
    else if (stored && !file->sections[section].size)
        dwarf_file_damaged(file, section, 0);
}

struct bytes dwarf_file_section(struct dwarf_file *file, enum dwarf_section section)
{
    if (!file->is_loaded[section])
        load_section(file, section);
    return file->sections[section];
}

struct cursor dwarf_file_cursor(struct dwarf_file *file, enum dwarf_section section,
                                uint64_t offset)
{
    return cursor_from(dwarf_file_section(file, section), offset, file->elf->big_endian);
}

void dwarf_file_damaged(struct dwarf_file *file, enum dwarf_section section, uint64_t offset)
{
    dwarf_problem(file->context, "%s: %s%s is damaged or of an unknown kind at offset 0x%" PRIx64,
                  file->elf->path, section_name(section), section_suffix(file), offset);
}

struct dwarf_abbrevs *dwarf_file_abbrevs(struct dwarf_file *file, uint64_t offset,
                                         struct dwarf_encoding encoding)
{
    /* A table holds the sizes of values, so only units of one encoding can share it. */
    uint64_t key =
        offset << 12 | encoding.version << 8 | encoding.address_size << 4 | encoding.offset_size;
    uint32_t *number = map_slot(&file->abbrevs_by_key, key);
    if (!*number) {
        struct dwarf_abbrevs *table = arena_alloc(&file->context->arena, sizeof(*table));
        *table = (struct dwarf_abbrevs){
            .unparsed = dwarf_file_cursor(file, DEBUG_ABBREV, offset),
            .encoding = encoding,
            .arena = &file->context->arena,
        };
        vector_push(&file->abbrevs, table);
        *number = file->abbrevs.count;
    }
    return file->abbrevs.items[*number - 1];
}

struct supplement_link {
    bool is_supplement;
    const char *path;
    struct build_id checksum;
};

static struct supplement_link read_debug_sup(const struct elf_file *elf)
{
    struct cursor cursor = cursor_over(elf_file_content(elf, ".debug_sup"), elf->big_endian);
    cursor_u16(&cursor); /* version */
    struct supplement_link link = {.is_supplement = cursor_u8(&cursor)};
    link.path = cursor_string(&cursor);
    link.checksum = build_id_from(cursor_bytes(&cursor, cursor_uleb(&cursor)));
    return link;
}

static bool has_wanted_checksum(const struct companion_request *request, struct elf_file *candidate)
{
    struct supplement_link link = read_debug_sup(candidate);
    return link.is_supplement &&
           (!request->build_id.size || build_id_equal(&request->build_id, &link.checksum));
}

static struct companion_request supplement_request(const struct elf_file *elf)
{
    struct companion_request request = {.kind = COMPANION_DWZ};
    struct cursor gnu_link = cursor_over(elf_file_content(elf, ".gnu_debugaltlink"), false);
    if (cursor_left(&gnu_link)) {
        request.path = cursor_string(&gnu_link);
        request.build_id = build_id_from(cursor_bytes(&gnu_link, cursor_left(&gnu_link)));
    } else {
        struct supplement_link link = read_debug_sup(elf);
        request.path = link.path;
        request.build_id = link.checksum;
        request.accepts = has_wanted_checksum;
    }
    return request;
}

struct dwarf_file *dwarf_file_supplement(struct dwarf_file *file)
{
    if (file->asked_for_supplement || file->role != DWARF_PROGRAM)
        return file->supplement;
    file->asked_for_supplement = true;
    struct companion_request request = supplement_request(file->elf);
    if (!*request.path && !request.build_id.size) {
        dwarf_problem(file->context, "%s: needs a dwz file but names none", file->elf->path);
        return NULL;
    }
    struct elf_file *found = dwarf_find_companion(file->context, &request);
    if (found)
        file->supplement = dwarf_file_new(file->context, found, DWARF_SUPPLEMENT);
    else
        dwarf_problem(file->context, "the dwz file %s is missing or from another build",
                      request.path);
    return file->supplement;
}
