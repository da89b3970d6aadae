/*
 * Go's runtime has a table of its functions, the pclntab, with their offsets from the start of
 * Go's code. Where the table lies, and whether it holds that start, depends on the release and the
 * linker. So this takes both from where the runtime does: its `moduledata`, in runtime/symtab.go.
 */
#include "object/elf/elf_functions.h"

#include "base/cleanup.h"

/* The words of a moduledata that have kept their places since Go 1.16. */
enum {
    MODULE_TABLE = 0,
    MODULE_NAMES = 1,
    MODULE_INDEX = 16,
    MODULE_FIRST_PC = 20,
    MODULE_LAST_PC = 21,
    MODULE_TEXT = 22,
    MODULE_WORDS,
    MAX_MODULE_WORDS = 64,
};

/* A section of data as pointers, with the values that they have if the file is loaded at 0. */
typedef u64_vector pointers;

/* A large program has its code in several sections, and a linker may put stubs between them. */
struct text_part {
    uint64_t offset, end_offset, address;
};

struct go_table {
    const struct elf_file *file;
    struct bytes names, index; /* the index has a pair of offsets for each function */
    uint64_t count;
    VECTOR(struct text_part) parts;
};

static size_t word_size(const struct elf_file *file)
{
    return file->is_64bit ? 8 : 4;
}

/* lld leaves a pointer 0 in the file, and has its value only in the relocation. */
static void relocate(const struct elf_file *file, struct elf_section *relocations, uint64_t start,
                     pointers *words)
{
    struct elf_symbols symbols = elf_file_symbols(file, elf_file_section_of_type(file, SHT_DYNSYM));
    struct cursor entries = cursor_over(elf_section_content(file, relocations), file->big_endian);
    while (cursor_left(&entries)) {
        GElf_Rela entry = elf_read_relocation(file, &entries, true);
        uint64_t at = (entry.r_offset - start) / word_size(file);
        if (at >= words->count)
            continue;
        GElf_Sym symbol = {0};
        if (GELF_R_SYM(entry.r_info) && GELF_R_SYM(entry.r_info) < symbols.count)
            elf_symbols_get(&symbols, GELF_R_SYM(entry.r_info), &symbol);
        words->items[at] = symbol.st_value + (uint64_t)entry.r_addend;
    }
}

static void read_pointers(const struct elf_file *file, uint64_t start, uint64_t count,
                          pointers *words)
{
    struct cursor data = cursor_over(elf_file_bytes_at(file, start), file->big_endian);
    while (words->count < count && cursor_left(&data) >= word_size(file))
        vector_push(words, cursor_uint(&data, word_size(file)));
    vector_each(section, &file->sections)
        if (section->header.sh_type == SHT_RELA && (section->header.sh_flags & SHF_ALLOC))
            relocate(file, section, start, words);
}

/* False unless the words point at a table of Go 1.18 or later, and agree with its header. */
static bool read_header(struct go_table *table, const uint64_t *module)
{
    static const uint32_t go_1_18 = 0xfffffff0, go_1_20 = 0xfffffff1;
    enum { MAX_HEADER_SIZE = 256 };
    const struct elf_file *file = table->file;
    uint64_t start = module[MODULE_TABLE];
    if (module[MODULE_NAMES] - start - 1 >= MAX_HEADER_SIZE)
        return false;
    struct cursor header = cursor_over(elf_file_bytes_at(file, start), file->big_endian);
    uint32_t magic = cursor_u32(&header);
    size_t word = word_size(file);
    cursor_take(&header, 4);
    table->count = cursor_uint(&header, word);
    cursor_take(&header, 2 * word);
    uint64_t names = start + cursor_uint(&header, word);
    cursor_take(&header, 3 * word);
    uint64_t index = start + cursor_uint(&header, word);
    table->names = elf_file_bytes_at(file, names);
    table->index = elf_file_bytes_at(file, index);
    return !header.failed && (magic == go_1_18 || magic == go_1_20) &&
           names == module[MODULE_NAMES] && index == module[MODULE_INDEX] &&
           table->count < table->index.size / 8;
}

static uint32_t index_field(const struct go_table *table, uint64_t function, size_t field)
{
    struct cursor at = cursor_from(table->index, 8 * function + 4 * field, table->file->big_endian);
    return cursor_u32(&at);
}

/* Where a function starts, and where it ends at the latest. Empty if no part has it. */
static struct symbol_entry extent_of(const struct go_table *table, uint64_t function)
{
    uint64_t start = index_field(table, function, 0), end = index_field(table, function + 1, 0);
    size_t rank = vector_rank(&table->parts, offset, start);
    if (!rank)
        return (struct symbol_entry){0};
    const struct text_part *part = &table->parts.items[rank - 1];
    uint64_t base = part->address - part->offset;
    return (struct symbol_entry){.start = base + start, .end = base + MIN(end, part->end_offset)};
}

/* The check that the runtime makes when it starts. */
static bool covers_module(const struct go_table *table, const uint64_t *module)
{
    return table->count && elf_file_is_code(table->file, module[MODULE_FIRST_PC]) &&
           extent_of(table, 0).start == module[MODULE_FIRST_PC] &&
           extent_of(table, table->count - 1).end == module[MODULE_LAST_PC];
}

static bool starts_with_zero(const struct elf_file *file, uint64_t address)
{
    struct cursor data = cursor_over(elf_file_bytes_at(file, address), file->big_endian);
    return !cursor_uint(&data, word_size(file)) && !data.failed;
}

/* Tries a slice as the module's `textsectmap`. */
static bool read_parts(struct go_table *table, const uint64_t *module, const uint64_t *slice)
{
    enum { PART_WORDS = 3 };
    uint64_t address = slice[0], count = slice[1];
    if (count < 2 || count != slice[2] || count > table->count ||
        !starts_with_zero(table->file, address))
        return false;
    OWNED(vector) pointers words = {0};
    read_pointers(table->file, address, count * PART_WORDS, &words);
    table->parts.count = 0;
    for (size_t i = 0; i + PART_WORDS <= words.count; i += PART_WORDS)
        vector_push(&table->parts, {words.items[i], words.items[i + 1], words.items[i + 2]});
    return table->parts.count && table->parts.items[0].address == module[MODULE_TEXT] &&
           covers_module(table, module);
}

/* The list of parts has another place in most releases, so it is known by what it holds. */
static bool find_parts(struct go_table *table, const uint64_t *module, size_t count)
{
    for (size_t i = MODULE_WORDS; i + 2 < MIN(count, MAX_MODULE_WORDS); i++)
        if (read_parts(table, module, module + i))
            return true;
    table->parts.count = 0;
    vector_push(&table->parts, {0, UINT32_MAX, module[MODULE_TEXT]});
    return covers_module(table, module);
}

static void add_functions(struct symbol_table *symbols, const struct go_table *table)
{
    for (uint64_t i = 0; i < table->count; i++) {
        struct cursor function =
            cursor_from(table->index, index_field(table, i, 1), table->file->big_endian);
        bool is_indexed = cursor_u32(&function) == index_field(table, i, 0);
        struct cursor name = cursor_from(table->names, cursor_u32(&function), false);
        struct symbol_entry symbol = extent_of(table, i);
        symbol.name = cursor_string(&name);
        if (is_indexed && !function.failed && *symbol.name && symbol.start < symbol.end)
            vector_push(&symbols->symbols, symbol);
    }
}

bool add_go_functions(struct symbol_table *symbols, const struct elf_file *file)
{
    /* Before Go 1.26, the moduledata lies somewhere among other variables. */
    const struct elf_section *home =
        elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");
    if (!home)
        return false;
    OWNED(vector) pointers words = {0};
    read_pointers(file, home->header.sh_addr, home->header.sh_size / word_size(file), &words);
    struct go_table table = {.file = file};
    size_t at = 0;
    while (at + MODULE_WORDS <= words.count && !read_header(&table, words.items + at))
        at++;
    bool is_found =
        at + MODULE_WORDS <= words.count && find_parts(&table, words.items + at, words.count - at);
    if (is_found)
        add_functions(symbols, &table);
    vector_free(&table.parts);
    return is_found;
}
