#include "object/elf/kernel_symbols.h"

#include "base/intern.h"
#include "base/text.h"

enum { SMALLEST_PAGE = 4096, MAX_STUB_AREA_SIZE = 1 << 20 };

struct kernel_symbols {
    VECTOR(struct kernel_symbol) all; /* by address */
    struct map first_by_name;         /* positions from 1 */
};

/* Where the module loader puts the sections of code. */
struct module_layout {
    u64_vector starts; /* by section */
    uint64_t ends[2];  /* by is_init */
};

DEFINE_ORDER(by_address, struct kernel_symbol, address)

static bool is_init(const struct elf_section *section)
{
    return text_starts(section->name, ".init");
}

/* What scripts/kallsyms.c, scripts/mksysmap and the module loader pass over. */
static bool is_hidden(const char *name, bool in_module)
{
    static const char *const prefixes[] = {"__efistub_", "__kvm_nvhe_$", "__kvm_nvhe_.L",
                                           "__pi_$",     "__pi_.L",      "__AArch64ADRPThunk_"};
    if (!*name || *name == '$' || text_starts(name, ".L"))
        return true;
    if (in_module || name[0] != '_')
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_starts(name, prefixes[i]))
            return true;
    return text_ends(name, "_veneer");
}

static struct module_layout lay_out(const struct elf_file *file)
{
    struct module_layout layout = {0};
    vector_each(section, &file->sections) {
        uint64_t *end = &layout.ends[is_init(section)];
        uint64_t start = roundup(*end, MAX(section->header.sh_addralign, 1));
        vector_push(&layout.starts, start);
        if (elf_section_holds_code(section))
            *end = start + section->header.sh_size;
    }
    return layout;
}

static void add_symbols(struct kernel_symbols *symbols, const struct elf_symbols *table,
                        const struct module_layout *layout)
{
    const struct elf_file *file = table->file;
    bool in_module = file->type == ET_REL;
    vector_reserve(&symbols->all, table->count);
    for (size_t i = 1; i < table->count; i++) {
        GElf_Sym raw;
        const char *name = elf_symbols_get(table, i, &raw);
        if (raw.st_shndx >= MIN(file->sections.count, SHN_LORESERVE) || is_hidden(name, in_module))
            continue;
        const struct elf_section *section = &file->sections.items[raw.st_shndx];
        uint64_t into = raw.st_value - section->header.sh_addr;
        if (section->header.sh_flags & SHF_ALLOC)
            vector_push(
                &symbols->all,
                {.name = name,
                 .address = raw.st_value,
                 .size = section->header.sh_size - into,
                 .position = in_module ? layout->starts.items[raw.st_shndx] + into : raw.st_value,
                 .is_code = elf_section_holds_code(section),
                 .is_init = in_module && is_init(section)});
    }
    vector_sort(&symbols->all, by_address);
}

/* Each symbol comes with the distance to the end of its section as its size. */
static void measure(struct kernel_symbols *symbols, const struct elf_file *file,
                    const struct module_layout *layout)
{
    bool in_module = file->type == ET_REL;
    const struct kernel_symbol *followers[2] = {0};
    for (size_t i = symbols->all.count; i--;) {
        struct kernel_symbol *symbol = &symbols->all.items[i];
        if (in_module && !symbol->is_code)
            continue;
        const struct kernel_symbol *next = followers[symbol->is_init];
        followers[symbol->is_init] = symbol;
        if (next && next->position == symbol->position) {
            symbol->size = next->size;
            symbol->size_rule = next->size_rule;
        } else if (in_module && file->machine == EM_AARCH64 &&
                   (!next || next->position - symbol->position >= symbol->size)) {
            symbol->size_rule = SIZE_AT_LEAST;
        } else if (next) {
            symbol->size = next->position - symbol->position;
        } else if (in_module) {
            symbol->size = layout->ends[symbol->is_init] - symbol->position;
            symbol->size_rule = SIZE_TO_PAGE;
        }
    }
}

/* Some kernels print a name without the suffix that link-time optimisation gave it. */
static size_t stem_length(const char *name)
{
    const char *suffix = strstr(name, ".llvm.");
    return suffix ? (size_t)(suffix - name) : strlen(name);
}

struct kernel_symbols *kernel_symbols_read(const struct elf_file *file)
{
    struct elf_symbols table = elf_file_symbols(file, elf_file_section_of_type(file, SHT_SYMTAB));
    if (!table.count)
        return NULL;
    struct kernel_symbols *symbols = xcalloc(1, sizeof(*symbols));
    struct module_layout layout = lay_out(file);
    add_symbols(symbols, &table, &layout);
    measure(symbols, file, &layout);
    vector_free(&layout.starts);
    for (size_t i = symbols->all.count; i--;) {
        struct kernel_symbol *symbol = &symbols->all.items[i];
        uint32_t *first =
            map_slot(&symbols->first_by_name, hash_bytes(symbol->name, stem_length(symbol->name)));
        symbol->next_namesake = *first;
        *first = (uint32_t)i + 1;
    }
    return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    vector_free(&symbols->all);
    map_cleanup(&symbols->first_by_name);
    free(symbols);
}

const struct kernel_symbol *kernel_symbols_named(const struct kernel_symbols *symbols,
                                                 const char *name,
                                                 const struct kernel_symbol *previous)
{
    uint32_t number = previous
                          ? previous->next_namesake
                          : map_get(&symbols->first_by_name, hash_bytes(name, stem_length(name)));
    while (number) {
        const struct kernel_symbol *symbol = &symbols->all.items[number - 1];
        if (text_equal(symbol->name, name) ||
            (text_starts(symbol->name, name) && stem_length(symbol->name) == strlen(name)))
            return symbol;
        number = symbol->next_namesake;
    }
    return NULL;
}

const struct kernel_symbol *kernel_symbols_at(const struct kernel_symbols *symbols,
                                              uint64_t address)
{
    size_t rank = vector_rank(&symbols->all, address, address);
    return rank && symbols->all.items[rank - 1].address == address ? &symbols->all.items[rank - 1]
                                                                   : NULL;
}

bool kernel_symbol_has_size(const struct kernel_symbol *symbol, uint64_t printed)
{
    if (symbol->size_rule == SIZE_AT_LEAST)
        return printed - symbol->size < MAX_STUB_AREA_SIZE;
    return printed == symbol->size ||
           (symbol->size_rule == SIZE_TO_PAGE &&
            symbol->position + printed == roundup(symbol->position + symbol->size, SMALLEST_PAGE));
}
