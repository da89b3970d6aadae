#include "object/elf/elf_functions.h"

#include "base/text.h"

static bool names_code(const struct elf_file *file, const GElf_Sym *symbol, const char *name)
{
    unsigned type = GELF_ST_TYPE(symbol->st_info);
    if (!*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx >= file->sections.count)
        return false;
    if (type == STT_FUNC || type == STT_GNU_IFUNC)
        return !text_ends(name, "$plt") && !text_ends(name, "$pltgot"); /* mold's names for stubs */
    /*
     * Assembly often leaves the type out. "$x" and ".L" mark places, not functions, as do NASM's
     * local labels, such as "copy.loop" and "..@12.done".
     */
    if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL && !symbol->st_size && strchr(name, '.') &&
        file->type != ET_REL)
        return false;
    return type == STT_NOTYPE &&
           (file->sections.items[symbol->st_shndx].header.sh_flags & SHF_EXECINSTR) &&
           name[0] != '$' && !text_starts(name, ".L") && !text_starts(name, ".annobin");
}

static uint8_t binding_of(const GElf_Sym *symbol)
{
    unsigned binding = GELF_ST_BIND(symbol->st_info);
    return binding == STB_LOCAL  ? BINDING_LOCAL
           : binding == STB_WEAK ? BINDING_WEAK
                                 : BINDING_GLOBAL;
}

bool add_elf_symbols(struct symbol_table *table, const struct elf_file *file, uint32_t type)
{
    struct elf_symbols symbols = elf_file_symbols(file, elf_file_section_of_type(file, type));
    const char *source_file = NULL;
    for (size_t i = 1; i < symbols.count; i++) {
        GElf_Sym entry;
        const char *name = elf_symbols_get(&symbols, i, &entry);
        if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
            source_file = *name ? name : NULL;
        if (!names_code(file, &entry, name))
            continue;
        const GElf_Shdr *section = &file->sections.items[entry.st_shndx].header;
        struct symbol_entry symbol = {.start = entry.st_value,
                                      .name = name,
                                      .binding = binding_of(&entry),
                                      .is_ifunc = GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC,
                                      .is_unsized = !entry.st_size};
        symbol.is_label = symbol.is_unsized && symbol.binding == BINDING_LOCAL &&
                          GELF_ST_TYPE(entry.st_info) == STT_NOTYPE;
        if (file->machine == EM_ARM)
            symbol.start &= ~UINT64_C(1); /* the Thumb bit */
        symbol.end =
            entry.st_size ? symbol.start + entry.st_size : section->sh_addr + section->sh_size;
        symbol.source_file = symbol.binding == BINDING_LOCAL ? source_file : NULL;
        vector_push(&table->symbols, symbol);
    }
    return symbols.count > 1;
}

const char *elf_file_soname(const struct elf_file *file)
{
    struct cursor entries = cursor_over(elf_file_content(file, ".dynamic"), file->big_endian);
    size_t word = file->is_64bit ? 8 : 4;
    while (cursor_left(&entries)) {
        uint64_t tag = cursor_uint(&entries, word), value = cursor_uint(&entries, word);
        struct cursor name = cursor_from(elf_file_content(file, ".dynstr"), value, false);
        if (tag == DT_SONAME && cursor_left(&name))
            return cursor_string(&name);
    }
    return NULL;
}

/* What follows the prefix in a line of .comment; NULL if no line has it. */
static const char *comment_after(const struct elf_file *file, const char *prefix)
{
    for (struct cursor comments = cursor_over(elf_file_content(file, ".comment"), false);
         cursor_left(&comments);) {
        const char *comment = cursor_string(&comments);
        if (text_starts(comment, prefix))
            return comment + strlen(prefix);
    }
    return NULL;
}

bool elf_file_may_be_folded(const struct elf_file *file)
{
    return elf_file_section(file, ".note.gnu.gold-version") || comment_after(file, "Linker: ") ||
           comment_after(file, "mold ");
}

bool elf_file_may_hide_folding(const struct elf_file *file)
{
    /* 1.10 keeps the symbols, and 2.37 does not. */
    const char *version = comment_after(file, "mold ");
    return version && strverscmp(version, "1.11") >= 0;
}
