#include "object/symbols/line_index.h"

#include "object/dwarf/aranges.h"
#include "os/parallel.h"

/* From this version on a table has its unit's folder. */
enum { SELF_CONTAINED_VERSION = 5 };

struct line_index {
    struct dwarf_context context; /* its own: the units meet and report any problem again */
    struct dwarf_unit stand_in;
    VECTOR(struct dwarf_lines) tables;
    dwarf_span_table first_tables, last_tables;
    dwarf_span_table claimed; /* a sequence may run on over code that has no debug data */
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
        dwarf_lines_open_at(vector_at(&index->tables, index->tables.count), &index->stand_in,
                            size - cursor_left(&section));
        dwarf_take_contribution(&section, &offset_size);
    }
}

static void run_table(void *context, size_t number, unsigned worker)
{
    (void)worker;
    struct line_index *index = context;
    dwarf_lines_run(&index->tables.items[number], &index->stand_in);
}

static void index_tables(struct line_index *index)
{
    OWNED(vector) dwarf_spans spans = {0};
    for (uint32_t i = 0; i < index->tables.count; i++)
        vector_each(sequence, &index->tables.items[i].sequences)
            vector_push(&spans, (struct dwarf_span){sequence->start, sequence->end, i + 1});
    index->first_tables = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
    index->last_tables = dwarf_spans_flatten(&spans, HIGHEST_OWNER_WINS);
    spans.count = 0;
    dwarf_aranges_read_unowned(index->stand_in.file, &spans);
    index->claimed = dwarf_spans_flatten(&spans, LOWEST_OWNER_WINS);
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
        parallel_for(index->tables.count, parallel_workers(), run_table, index);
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
        dwarf_lines_cleanup(table);
    vector_free(&index->tables);
    vector_free(&index->first_tables);
    vector_free(&index->last_tables);
    vector_free(&index->claimed);
    dwarf_context_cleanup(&index->context);
    free(index);
}

bool line_index_find(struct line_index *index, uint64_t address, struct dwarf_lines **lines)
{
    uint32_t number = dwarf_span_owner(&index->first_tables, address);
    *lines = number ? &index->tables.items[number - 1] : NULL;
    return !number || (number == dwarf_span_owner(&index->last_tables, address) &&
                       dwarf_span_owner(&index->claimed, address));
}

const uint8_t *line_index_file_md5(const struct line_index *index, const char *path)
{
    vector_each(table, &index->tables) {
        const uint8_t *md5 = dwarf_paths_md5(&table->paths, path);
        if (md5)
            return md5;
    }
    return NULL;
}
