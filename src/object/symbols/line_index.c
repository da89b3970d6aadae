#include "object/symbols/line_index.h"

#include "object/dwarf/aranges.h"
#include "os/parallel.h"

/* From this version on a table has its unit's folder. */
enum { SELF_CONTAINED_VERSION = 5 };

#define SEVERAL_TABLES UINT32_MAX

struct indexed_table {
    struct dwarf_lines lines;
    uint32_t set; /* 0 if none is known to be its own */
    bool was_run;
};

struct line_index {
    struct dwarf_context context; /* its own: the units meet and report any problem again */
    struct dwarf_unit stand_in;
    VECTOR(struct indexed_table) tables;
    dwarf_span_table first_sets, last_sets;
    u32_vector table_numbers;  /* by set, from 1 */
    dwarf_span_table unpaired; /* the code of tables that have no set to themselves */
    u32_vector due;            /* indexes of the tables that are about to be run */
};

bool line_index_suits(const struct elf_file *file)
{
    const struct elf_section *info = elf_file_section(file, ".debug_info");
    if (!info || !(info->header.sh_flags & SHF_COMPRESSED) ||
        !elf_file_section(file, ".debug_aranges"))
        return false;
    struct cursor section = cursor_over(elf_file_content(file, ".debug_line"), file->big_endian);
    while (cursor_left(&section)) {
        uint8_t offset_size;
        struct cursor table = dwarf_take_contribution(&section, &offset_size);
        if (cursor_u16(&table) != SELF_CONTAINED_VERSION)
            return false;
    }
    return true;
}

static void open_tables(struct line_index *index)
{
    struct cursor section = dwarf_file_cursor(index->stand_in.file, DEBUG_LINE, 0);
    for (size_t size = cursor_left(&section); cursor_left(&section) && !index->context.problem;) {
        uint8_t offset_size;
        dwarf_lines_open_at(&vector_at(&index->tables, index->tables.count)->lines,
                            &index->stand_in, size - cursor_left(&section));
        dwarf_take_contribution(&section, &offset_size);
    }
}

static void make_due(struct line_index *index, struct indexed_table *table)
{
    if (!table->was_run)
        vector_push(&index->due, (uint32_t)(table - index->tables.items));
    table->was_run = true;
}

static void run_table(void *context, size_t number, unsigned worker)
{
    (void)worker;
    struct line_index *index = context;
    dwarf_lines_run(&index->tables.items[index->due.items[number]].lines, &index->stand_in);
}

static void run_due_tables(struct line_index *index)
{
    if (index->due.count)
        parallel_for(index->due.count, parallel_workers(), run_table, index);
    index->due.count = 0;
}

/* 0 if no set has the address, or several do, as when the linker has folded functions. */
static uint32_t only_set_at(const struct line_index *index, uint64_t address)
{
    uint32_t set = dwarf_span_owner(&index->first_sets, address);
    return set == dwarf_span_owner(&index->last_sets, address) ? set : 0;
}

/* NULL unless the set has exactly one. */
static struct indexed_table *table_of(const struct line_index *index, uint32_t set)
{
    uint32_t number = set < index->table_numbers.count ? index->table_numbers.items[set] : 0;
    return number && number != SEVERAL_TABLES ? &index->tables.items[number - 1] : NULL;
}

static void pair_tables(struct line_index *index)
{
    /* The linker may have removed a table's first function, and then a later one has to tell. */
    vector_each(table, &index->tables) {
        table->set = only_set_at(index, dwarf_lines_first_address(&table->lines));
        if (!table->set)
            make_due(index, table);
    }
    run_due_tables(index);
    vector_each(table, &index->tables) {
        vector_each(sequence, &table->lines.sequences)
            table->set = table->set ?: only_set_at(index, sequence->start);
        uint32_t *number = table->set ? vector_at(&index->table_numbers, table->set) : NULL;
        if (number)
            *number = *number ? SEVERAL_TABLES : (uint32_t)(table - index->tables.items) + 1;
    }
}

static void index_tables(struct line_index *index)
{
    OWNED(vector) dwarf_spans spans = {0};
    dwarf_aranges_read_sets(index->stand_in.file, &spans);
    index->first_sets = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
    index->last_sets = dwarf_spans_flatten(&spans, HIGHEST_OWNER_WINS);
    pair_tables(index);
    vector_each(table, &index->tables)
        if (!table_of(index, table->set))
            make_due(index, table);
    run_due_tables(index);
    spans.count = 0;
    vector_each(table, &index->tables)
        if (!table_of(index, table->set))
            vector_each(sequence, &table->lines.sequences)
                vector_push(&spans, (struct dwarf_span){sequence->start, sequence->end, 1});
    index->unpaired = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
}

struct line_index *line_index_new(struct elf_file *file)
{
    struct line_index *index = xcalloc(1, sizeof(*index));
    index->context.program = file;
    index->stand_in = (struct dwarf_unit){
        .file = dwarf_file_new(&index->context, file, DWARF_PROGRAM),
        .encoding.address_size = file->is_64bit ? 8 : 4,
        .str_offsets_base = UINT64_MAX, /* only a real unit knows it */
    };
    open_tables(index);
    index->context.is_shared = true;
    if (!index->context.met_problem)
        index_tables(index);
    if (!index->context.met_problem)
        return index;
    line_index_free(index);
    return NULL;
}

void line_index_free(struct line_index *index)
{
    if (!index)
        return;
    vector_each(table, &index->tables)
        dwarf_lines_cleanup(&table->lines);
    vector_free(&index->tables);
    vector_free(&index->first_sets);
    vector_free(&index->last_sets);
    vector_free(&index->table_numbers);
    vector_free(&index->unpaired);
    vector_free(&index->due);
    dwarf_context_cleanup(&index->context);
    free(index);
}

void line_index_read_ahead(struct line_index *index, const u64_vector *addresses)
{
    vector_each(address, addresses) {
        struct indexed_table *table = table_of(index, only_set_at(index, *address));
        if (table)
            make_due(index, table);
    }
    run_due_tables(index);
}

bool line_index_find(struct line_index *index, uint64_t address, struct dwarf_lines **lines)
{
    struct indexed_table *table = table_of(index, only_set_at(index, address));
    *lines = NULL;
    if (table) {
        make_due(index, table);
        run_due_tables(index);
        *lines = dwarf_lines_sequence(&table->lines, address) ? &table->lines : NULL;
    } else if (dwarf_span_owner(&index->first_sets, address)) {
        return false;
    }
    return !index->context.met_problem && (*lines || !dwarf_span_owner(&index->unpaired, address));
}

const uint8_t *line_index_file_md5(const struct line_index *index, const char *path)
{
    vector_each(table, &index->tables) {
        const uint8_t *md5 = dwarf_paths_md5(&table->lines.paths, path);
        if (md5)
            return md5;
    }
    return NULL;
}
