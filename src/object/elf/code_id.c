#include "object/elf/code_id.h"

#include "base/text.h"
#include "object/elf/cfi.h"

#include <libdeflate.h>

/* A recorder asks as each file is mapped, so of much code only a few pieces are read. */
enum { MAX_READ_WHOLE = 128 << 10, PIECES = 8, PIECE_SIZE = 512, PAGE_BITS = 12 };

static bool has_section(const struct elf_file *file, const char *name)
{
    vector_each(section, &file->sections)
        if (text_equal(section->name, name))
            return true;
    return false;
}

bool elf_file_is_rewritten(const struct elf_file *file)
{
    return has_section(file, ".note.bolt_info") || has_section(file, ".bolt.org.text") ||
           has_section(file, ".bolt.org.eh_frame");
}

static uint32_t hash_code(uint32_t hash, struct bytes code, bool reads_all)
{
    if (reads_all || code.size <= MAX_READ_WHOLE)
        return code.size ? libdeflate_crc32(hash, code.data, code.size) : hash;
    for (size_t piece = 0; piece < PIECES; piece++)
        hash = libdeflate_crc32(hash, code.data + (code.size - PIECE_SIZE) / (PIECES - 1) * piece,
                                PIECE_SIZE);
    return hash;
}

uint64_t elf_file_code_id(const struct elf_file *file)
{
    uint32_t hash = 0;
    uint64_t pages = 0;
    bool has_code = false, is_rewritten = elf_file_is_rewritten(file);
    vector_each(section, &file->sections) {
        const GElf_Shdr *header = &section->header;
        if (!elf_section_holds_code(section) || header->sh_type == SHT_NOBITS || !header->sh_size)
            continue;
        struct cursor rest = cursor_from(file->image, header->sh_offset, false);
        uint64_t extent[] = {htole64(header->sh_addr), htole64(header->sh_size)};
        /* A sum, since patchelf sorts the table of sections. */
        hash += hash_code(libdeflate_crc32(0, extent, sizeof(extent)),
                          cursor_bytes(&rest, header->sh_size), is_rewritten);
        pages = MAX(pages, header->sh_offset >> PAGE_BITS);
        has_code = true;
    }
    uint64_t code = UINT64_C(1) << 32 | hash;
    return has_code ? code << CODE_ID_PLACE_BITS | pages % (1 << CODE_ID_PLACE_BITS) : 0;
}

static bool has_code_section_like(const struct elf_file *file, const struct elf_section *wanted)
{
    vector_each(section, &file->sections)
        if (section->header.sh_addr == wanted->header.sh_addr &&
            section->header.sh_size == wanted->header.sh_size)
            return true;
    return false;
}

/* Two arrangements may fill the same sections, but not with functions of the same extents. */
static bool has_same_functions(const struct elf_file *binary, const struct elf_file *debug)
{
    struct cfi *cfi = cfi_from_eh_frame(binary);
    struct elf_symbols symbols =
        elf_file_symbols(debug, elf_file_section_of_type(debug, SHT_SYMTAB));
    const struct elf_section *text = elf_file_section(binary, ".text");
    bool is_same = true;
    for (size_t i = 1; text && is_same && i < symbols.count; i++) {
        GElf_Sym symbol;
        struct frame_description described;
        elf_symbols_get(&symbols, i, &symbol);
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size &&
            symbol.st_value - text->header.sh_addr < text->header.sh_size &&
            cfi_find(cfi, symbol.st_value, &described))
            is_same = symbol.st_value + symbol.st_size <= described.end &&
                      (symbol.st_value > described.start ||
                       symbol.st_value + symbol.st_size == described.end);
    }
    cfi_free(cfi);
    return is_same;
}

bool elf_file_describes(const struct elf_file *binary, const struct elf_file *debug)
{
    uint64_t own = elf_file_code_id(binary), other = elf_file_code_id(debug);
    if (!own || other)
        return !own || code_ids_match(own, other);
    vector_each(section, &binary->sections)
        if (elf_section_holds_code(section) && section->header.sh_size &&
            !has_code_section_like(debug, section))
            return false;
    return !elf_file_is_rewritten(binary) || has_same_functions(binary, debug);
}
