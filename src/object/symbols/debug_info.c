#include "object/symbols/debug_info.h"

#include "base/radix_sort.h"
#include "object/dwarf/aranges.h"
#include "object/dwarf/names.h"
#include "object/dwarf/ranges.h"
#include "object/dwarf/scopes.h"
#include "object/dwarf/split.h"
#include "object/symbols/line_index.h"
#include "os/parallel.h"

/* What has been read of one of the program's units. */
struct unit_tables {
    struct dwarf_unit *unit;
    struct dwarf_unit *functions_unit;
    struct dwarf_lines lines;
    struct dwarf_scopes scopes;
    bool is_in_aranges, has_lines, has_scopes;
};

struct unit_index {
    dwarf_span_table first_claims;
    dwarf_spans contested; /* the spans that overlap another */
};

/* What a scope's entry says, and the entries that it refers to. */
struct described_scope {
    const char *function, *function_file;
    uint32_t function_line;
    struct source_frame call_site;
};

struct debug_info {
    struct dwarf_context context;
    struct dwarf_file *file; /* NULL before the first lookup */
    VECTOR(struct unit_tables) units;
    struct unit_index units_in_aranges, other_units;
    struct line_index *line_index; /* only if lines alone were read ahead */
    VECTOR(struct described_scope) described;
    struct map described_numbers; /* by the address of the scope */
    struct map defined_names;
    sequence_starts sequence_starts; /* by address */
    bool has_other_units, has_defined_names, has_sequence_starts;
};

struct debug_info *debug_info_new(struct elf_file *file, struct companion_finder finder)
{
    if (!elf_file_section(file, debug_info_sections[DEBUG_LINE]))
        return NULL;
    struct debug_info *info = xcalloc(1, sizeof(*info));
    info->context = (struct dwarf_context){.program = file, .finder = finder};
    return info;
}

static void index_cleanup(struct unit_index *index)
{
    vector_free(&index->first_claims);
    vector_free(&index->contested);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    vector_each(tables, &info->units) {
        dwarf_lines_cleanup(&tables->lines);
        dwarf_scopes_cleanup(&tables->scopes);
    }
    vector_free(&info->units);
    index_cleanup(&info->units_in_aranges);
    index_cleanup(&info->other_units);
    line_index_free(info->line_index);
    vector_free(&info->described);
    map_cleanup(&info->described_numbers);
    map_cleanup(&info->defined_names);
    vector_free(&info->sequence_starts);
    dwarf_context_cleanup(&info->context);
    free(info);
}

static struct dwarf_lines *lines_of(struct unit_tables *tables)
{
    if (!tables->has_lines && dwarf_lines_open(&tables->lines, tables->unit))
        dwarf_lines_run(&tables->lines, tables->unit);
    tables->has_lines = true;
    return &tables->lines;
}

static struct dwarf_unit *functions_unit_of(struct unit_tables *tables)
{
    if (!tables->functions_unit)
        tables->functions_unit = dwarf_split_resolve(tables->unit);
    return tables->functions_unit;
}

static const struct dwarf_scopes *scopes_of(struct unit_tables *tables)
{
    if (!tables->has_scopes)
        dwarf_scopes_read(&tables->scopes, functions_unit_of(tables), lines_of(tables));
    tables->has_scopes = true;
    return &tables->scopes;
}

static void index_build(struct unit_index *index, dwarf_spans *spans)
{
    /* Several units can claim an inline function. The linker kept the first one's copy. */
    index->first_claims = dwarf_spans_flatten(spans, LOWEST_OWNER_WINS);
    uint64_t reach = 0;
    vector_each(span, spans) {
        if (span->start < reach || (span < vector_last(spans) && span[1].start < span->end))
            vector_push(&index->contested, *span);
        reach = MAX(reach, span->end);
    }
}

static struct unit_tables *unit_with_line(struct debug_info *info, uint32_t number,
                                          uint64_t address)
{
    struct unit_tables *tables = &info->units.items[number - 1];
    return dwarf_lines_sequence(lines_of(tables), address) ? tables : NULL;
}

/*
 * A claim counts only if the unit's line table bears it out. gold leaves a removed function at its
 * offset in its section, which only the start of the line sequence shows to be no address.
 */
static struct unit_tables *index_find(struct debug_info *info, const struct unit_index *index,
                                      uint64_t address)
{
    uint32_t first = dwarf_span_owner(&index->first_claims, address);
    if (!first)
        return NULL;
    struct unit_tables *tables = unit_with_line(info, first, address);
    for (size_t i = 0; !tables && i < index->contested.count; i++) {
        const struct dwarf_span *rival = &index->contested.items[i];
        if (rival->start > address)
            break;
        if (address < rival->end)
            tables = unit_with_line(info, rival->owner, address);
    }
    return tables;
}

static void list_units(struct debug_info *info)
{
    if (info->file)
        return;
    info->file = dwarf_file_new(&info->context, info->context.program, DWARF_PROGRAM);
    dwarf_units_list(info->file);
    if (!info->file->units.count) {
        dwarf_problem(&info->context, "%s: has a line table but no units in .debug_info",
                      info->context.program->path);
        return;
    }
    vector_each(unit, &info->file->units)
        vector_push(&info->units, (struct unit_tables){.unit = unit});
    OWNED(vector) dwarf_spans spans = {0};
    dwarf_aranges_read(info->file, &spans);
    vector_each(span, &spans)
        info->units.items[span->owner - 1].is_in_aranges = true;
    index_build(&info->units_in_aranges, &spans);
}

static void index_other_units(struct debug_info *info)
{
    info->has_other_units = true;
    OWNED(vector) dwarf_spans spans = {0};
    vector_each(tables, &info->units) {
        uint32_t number = (uint32_t)(tables - info->units.items) + 1;
        struct dwarf_die root;
        if (tables->is_in_aranges || !dwarf_unit_root(tables->unit, &root))
            continue;
        if (dwarf_has_ranges(root.abbrev))
            dwarf_ranges_read(tables->unit, &root, number, &spans);
        else if (dwarf_abbrev_has(root.abbrev, FIELD_LOW_PC))
            /* DWARF 2 cannot give a unit several ranges. */
            vector_each(sequence, &lines_of(tables)->sequences)
                vector_push(&spans, (struct dwarf_span){sequence->start, sequence->end, number});
    }
    index_build(&info->other_units, &spans);
}

static struct unit_tables *tables_at(struct debug_info *info, uint64_t address)
{
    list_units(info);
    struct unit_tables *tables = index_find(info, &info->units_in_aranges, address);
    if (tables)
        return tables;
    if (!info->has_other_units)
        index_other_units(info);
    return index_find(info, &info->other_units, address);
}

static struct source_frame own_position(struct dwarf_lines *lines, uint64_t address)
{
    const struct dwarf_row *row = dwarf_lines_row(lines, address);
    return (struct source_frame){
        .file = dwarf_paths_get(&lines->paths, row->file),
        .line = row->line,
        .discriminator = row->discriminator,
    };
}

static struct source_frame call_site(struct unit_tables *tables, const struct dwarf_die *call)
{
    struct dwarf_value file = dwarf_die_value(call, FIELD_CALL_FILE);
    return (struct source_frame){
        .file = file.form ? dwarf_paths_get(&tables->lines.paths, file.number) : NULL,
        .line = dwarf_die_number(call, FIELD_CALL_LINE),
        .discriminator = dwarf_die_number(call, FIELD_DISCRIMINATOR),
    };
}

/* NULL if the entry is damaged. Valid until the next call. */
static const struct described_scope *describe(struct debug_info *info, struct unit_tables *tables,
                                              const struct dwarf_scope *scope)
{
    uint32_t number = map_get(&info->described_numbers, (uintptr_t)scope);
    if (number)
        return &info->described.items[number - 1];
    struct dwarf_die die;
    if (!dwarf_scopes_die(&tables->scopes, scope, &die))
        return NULL;
    struct dwarf_function function = dwarf_function_of(tables->scopes.unit, &die);
    const char *file =
        function.file.form ? dwarf_paths_get(&tables->lines.paths, function.file.number) : NULL;
    vector_push(&info->described, {function.name, file, function.line, call_site(tables, &die)});
    *map_slot(&info->described_numbers, (uintptr_t)scope) = (uint32_t)info->described.count;
    return vector_last(&info->described);
}

struct unit_job {
    struct unit_tables *tables;
    uint64_t size;
    bool runs_lines, reads_scopes;
};

static int largest_first(const void *a, const void *b)
{
    return COMPARE(((const struct unit_job *)b)->size, ((const struct unit_job *)a)->size);
}

static void read_unit(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const struct unit_job *job = (const struct unit_job *)context + index;
    struct unit_tables *tables = job->tables;
    if (job->runs_lines)
        dwarf_lines_run(&tables->lines, tables->unit);
    if (job->reads_scopes)
        tables->has_scopes =
            dwarf_scopes_read(&tables->scopes, tables->functions_unit, &tables->lines);
}

/* Does the part of reading a unit that touches what units share. */
static struct unit_job prepare_unit(struct unit_tables *tables, bool wants_scopes)
{
    struct unit_job job = {tables, tables->unit->end - tables->unit->offset,
                           !tables->has_lines && dwarf_lines_open(&tables->lines, tables->unit),
                           wants_scopes && !tables->has_scopes};
    tables->has_lines = true;
    if (job.reads_scopes)
        dwarf_scopes_prepare(functions_unit_of(tables));
    return job;
}

static void undo_job(const struct unit_job *job)
{
    struct unit_tables *tables = job->tables;
    if (job->runs_lines) {
        dwarf_lines_cleanup(&tables->lines);
        tables->has_lines = false;
    }
    if (job->reads_scopes) {
        dwarf_scopes_cleanup(&tables->scopes);
        tables->has_scopes = false;
    }
}

void debug_info_read_ahead(struct debug_info *info, const u64_vector *addresses, bool wants_scopes)
{
    if (!wants_scopes && !info->file && !info->line_index &&
        line_index_suits(info->context.program))
        info->line_index = line_index_new(info->context.program);
    if (!wants_scopes && info->line_index) {
        line_index_read_ahead(info->line_index, addresses);
        return;
    }
    list_units(info);
    OWNED(free) bool *is_wanted = xcalloc(info->units.count + 1, sizeof(bool));
    OWNED(vector) VECTOR(struct unit_job) jobs = {0};
    vector_each(address, addresses) {
        uint32_t number = dwarf_span_owner(&info->units_in_aranges.first_claims, *address);
        if (!number && !info->has_other_units)
            index_other_units(info);
        number = number ?: dwarf_span_owner(&info->other_units.first_claims, *address);
        if (number && !is_wanted[number])
            vector_push(&jobs, prepare_unit(&info->units.items[number - 1], wants_scopes));
        is_wanted[number] = true;
    }
    vector_sort(&jobs, largest_first);
    info->context.met_problem = false;
    info->context.is_shared = true;
    parallel_for(jobs.count, parallel_workers(), read_unit, jobs.items);
    info->context.is_shared = false;
    /* Lookups then meet the problems again, in an order that is the same in every run. */
    if (info->context.met_problem)
        vector_each(job, &jobs)
            undo_job(job);
}

void debug_info_frames(struct debug_info *info, uint64_t address, source_frames *frames)
{
    struct unit_tables *tables = tables_at(info, address);
    if (!tables)
        return;
    struct source_frame frame = own_position(&tables->lines, address);
    const struct dwarf_scopes *scopes = scopes_of(tables);
    const struct dwarf_scope *scope = dwarf_scopes_innermost(scopes, address);
    if (!scope)
        vector_push(frames, frame);
    for (const struct described_scope *own; scope && (own = describe(info, tables, scope));
         scope = dwarf_scopes_get(scopes, scope->caller)) {
        frame.function = own->function;
        frame.function_line = own->function_line;
        frame.function_file = own->function_file;
        vector_push(frames, frame);
        frame = own->call_site;
    }
}

bool debug_info_line(struct debug_info *info, uint64_t address, struct source_frame *frame)
{
    struct dwarf_lines *lines;
    if (!info->line_index || !line_index_find(info->line_index, address, &lines)) {
        struct unit_tables *tables = tables_at(info, address);
        lines = tables ? &tables->lines : NULL;
    }
    if (lines)
        *frame = own_position(lines, address);
    return lines;
}

struct dwarf_unit *debug_info_function(struct debug_info *info, uint64_t address, uint64_t *offset)
{
    struct unit_tables *tables = tables_at(info, address);
    const struct dwarf_scopes *scopes = tables ? scopes_of(tables) : NULL;
    const struct dwarf_scope *scope = scopes ? dwarf_scopes_innermost(scopes, address) : NULL;
    if (!scope)
        return NULL;
    while (scope->caller)
        scope = dwarf_scopes_get(scopes, scope->caller);
    *offset = scopes->unit->offset + scope->entry;
    return scopes->unit;
}

bool debug_info_defines(struct debug_info *info, const char *name)
{
    if (!info->has_defined_names) {
        info->has_defined_names = true;
        list_units(info);
        vector_each(tables, &info->units)
            dwarf_names_collect(functions_unit_of(tables), &info->defined_names);
    }
    return dwarf_names_contain(&info->defined_names, name);
}

void debug_info_folded(struct debug_info *info, const struct folded_query *query,
                       struct folded_functions *folded)
{
    sequence_starts *starts = &info->sequence_starts;
    if (!info->has_sequence_starts) {
        info->has_sequence_starts = true;
        list_units(info);
        for (uint32_t i = 0; i < info->units.count; i++)
            dwarf_find_sequence_starts(info->units.items[i].unit, i, starts);
        vector_radix_sort(starts, address);
    }
    size_t first = vector_rank(starts, address, query->address - 1),
           end = vector_rank(starts, address, query->address);
    for (size_t i = first; i < end && end - first > 1; i++) {
        struct unit_tables *tables = &info->units.items[starts->items[i].unit];
        if (i == first || starts->items[i].unit != starts->items[i - 1].unit)
            dwarf_find_folded(functions_unit_of(tables), lines_of(tables), query, folded);
    }
}

const uint8_t *debug_info_file_md5(const struct debug_info *info, const char *file)
{
    vector_each(tables, &info->units) {
        const uint8_t *md5 = file ? dwarf_paths_md5(&tables->lines.paths, file) : NULL;
        if (md5)
            return md5;
    }
    return file && info->line_index ? line_index_file_md5(info->line_index, file) : NULL;
}

const char *debug_info_problem(const struct debug_info *info)
{
    return info->context.problem;
}
