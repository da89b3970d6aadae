#include "object/elf/elf_file.h"

#include "base/format/inflate.h"
#include "base/text.h"
#include "os/file.h"

bool elf_section_holds_code(const struct elf_section *section)
{
    return (section->header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_EXECINSTR);
}

/* The kernel puts a module's lasting code first, in section order. The rest goes out of its way. */
static void place_module_sections(struct elf_file *file)
{
    uint64_t next_text = 0, next_other = UINT64_C(1) << 30;
    vector_each(section, &file->sections) {
        if (!(section->header.sh_flags & SHF_ALLOC))
            continue;
        uint64_t *next = elf_section_holds_code(section) && !text_starts(section->name, ".init")
                             ? &next_text
                             : &next_other;
        uint64_t alignment = MAX(section->header.sh_addralign, 1);
        section->header.sh_addr = roundup(*next, alignment);
        *next = section->header.sh_addr + section->header.sh_size;
    }
}

static struct bytes image_part(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_from(file->image, offset, false);
    return cursor_bytes(&cursor, size);
}

static void take_build_id(struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (!file->build_id.size)
        file->build_id =
            build_id_from_notes(cursor_over(image_part(file, offset, size), file->big_endian));
}

static struct error *read_tables(struct elf_file *file)
{
    elf_version(EV_CURRENT);
    file->elf = elf_memory((char *)file->image.data, file->image.size);
    GElf_Ehdr header;
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF || !gelf_getehdr(file->elf, &header))
        return error_new(ERROR_UNSUPPORTED, "%s: not an ELF file", file->path);
    file->entry = header.e_entry;
    file->type = header.e_type;
    file->machine = header.e_machine;
    file->is_64bit = header.e_ident[EI_CLASS] == ELFCLASS64;
    file->big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;

    size_t section_count = 0, segment_count = 0, names_index = 0;
    elf_getshdrnum(file->elf, &section_count);
    elf_getphdrnum(file->elf, &segment_count);
    elf_getshdrstrndx(file->elf, &names_index);
    for (size_t i = 0; i < section_count; i++) {
        struct elf_section section = {.mutex = PTHREAD_MUTEX_INITIALIZER};
        if (!gelf_getshdr(elf_getscn(file->elf, i), &section.header))
            return error_new(ERROR_CORRUPT, "%s: %s", file->path, elf_errmsg(-1));
        section.name = elf_strptr(file->elf, names_index, section.header.sh_name) ?: "";
        vector_push(&file->sections, section);
        if (section.header.sh_type == SHT_NOTE)
            take_build_id(file, section.header.sh_offset, section.header.sh_size);
    }
    GElf_Phdr segment;
    for (size_t i = 0; i < segment_count && gelf_getphdr(file->elf, (int)i, &segment); i++) {
        vector_push(&file->segments, segment);
        if (segment.p_type == PT_NOTE)
            take_build_id(file, segment.p_offset, segment.p_filesz);
    }
    file->is_go = elf_file_section(file, ".go.buildinfo");
    if (file->type == ET_REL)
        place_module_sections(file);
    return NULL;
}

struct error *elf_file_from_image(const char *path, struct bytes image, struct elf_file **result)
{
    OWNED(elf_file_close) struct elf_file *file = xcalloc(1, sizeof(*file));
    file->path = xstrdup(path);
    file->image = image;
    if (is_compressed_file(image)) {
        OWNED(vector) byte_vector inflated = {0};
        TRY(error_in(path, inflate_file(image, &inflated)));
        file->image = (struct bytes){inflated.items, inflated.count};
        file->owned_image = TAKE(inflated.items);
    }
    TRY(read_tables(file));
    *result = TAKE(file);
    return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **file)
{
    OWNED(mapped) struct bytes image = {0};
    TRY(file_map_path(path, &image));
    TRY(elf_file_from_image(path, image, file));
    (*file)->owned_mapping = (struct bytes){TAKE(image.data), image.size};
    return NULL;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_end(file->elf);
    vector_each(section, &file->sections)
        free(section->owned_content);
    vector_free(&file->sections);
    vector_free(&file->segments);
    mapped_cleanup(&file->owned_mapping);
    free(file->owned_image);
    free(file->path);
    free(file);
}

struct elf_section *elf_file_section(const struct elf_file *file, const char *name)
{
    if (!file)
        return NULL;
    vector_each(section, &file->sections) {
        bool is_named =
            text_equal(section->name, name) ||
            (text_starts(section->name, ".zdebug") && text_equal(section->name + 2, name + 1));
        if (is_named && section->header.sh_type != SHT_NOBITS && section->header.sh_size)
            return section;
    }
    return NULL;
}

struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
    if (file)
        vector_each(section, &file->sections)
            if (section->header.sh_type == type)
                return section;
    return NULL;
}

static void inflate_section(const struct elf_file *file, struct elf_section *section)
{
    enum { ELF_COMPRESSION_ZSTD = 2 };
    struct cursor cursor = cursor_over(section->content, file->big_endian);
    uint32_t method = ELFCOMPRESS_ZLIB;
    uint64_t size;
    if (section->header.sh_flags & SHF_COMPRESSED) {
        size_t word = file->is_64bit ? 8 : 4;
        method = cursor_u32(&cursor);
        cursor_take(&cursor, word - 4);
        size = cursor_uint(&cursor, word);
        cursor_take(&cursor, word);
    } else {
        cursor_take(&cursor, strlen("ZLIB"));
        cursor.big_endian = true;
        size = cursor_u64(&cursor);
    }
    struct bytes packed = cursor_bytes(&cursor, cursor_left(&cursor));
    section->is_past_limit = !is_within_inflation_limit(packed.size, size);
    section->owned_content =
        inflate_exactly(method == ELF_COMPRESSION_ZSTD ? PACKED_ZSTD : PACKED_ZLIB, packed, size);
    section->content = (struct bytes){section->owned_content, section->owned_content ? size : 0};
    if (file->owned_mapping.data && packed.size)
        file_release_pages(packed);
}

/* Debug sections use only absolute addresses and offsets. 0 for any other kind. */
static size_t absolute_relocation_size(uint16_t machine, uint64_t type)
{
    if (machine == EM_X86_64)
        return type == R_X86_64_64 ? 8 : type == R_X86_64_32 || type == R_X86_64_32S ? 4 : 0;
    if (machine == EM_AARCH64)
        return type == R_AARCH64_ABS64 ? 8 : type == R_AARCH64_ABS32 ? 4 : 0;
    return 0;
}

static void relocate_section(const struct elf_file *file, struct elf_section *section)
{
    vector_each(table, &file->sections) {
        const GElf_Shdr *header = &table->header;
        if (header->sh_type != SHT_RELA ||
            header->sh_info != (size_t)(section - file->sections.items) ||
            header->sh_link >= file->sections.count || file->big_endian)
            continue;
        if (!section->owned_content)
            section->content.data = section->owned_content =
                xmemdup(section->content.data, section->content.size);
        struct elf_symbols symbols = elf_file_symbols(file, &file->sections.items[header->sh_link]);
        for (struct cursor entries = cursor_over(elf_section_content(file, table), false);
             cursor_left(&entries);) {
            GElf_Rela relocation = elf_read_relocation(file, &entries, true);
            size_t size = absolute_relocation_size(file->machine, GELF_R_TYPE(relocation.r_info));
            GElf_Sym symbol;
            elf_symbols_get(&symbols, GELF_R_SYM(relocation.r_info), &symbol);
            uint64_t value = symbol.st_value + (uint64_t)relocation.r_addend;
            if (size && size <= section->content.size &&
                relocation.r_offset <= section->content.size - size)
                memcpy((uint8_t *)section->owned_content + relocation.r_offset, &value, size);
        }
    }
}

struct bytes elf_section_content(const struct elf_file *file, struct elf_section *section)
{
    if (!section || section->header.sh_type == SHT_NOBITS)
        return (struct bytes){0};
    LOCK_SCOPE(&section->mutex);
    if (!section->is_loaded) {
        section->is_loaded = true;
        section->content = image_part(file, section->header.sh_offset, section->header.sh_size);
        bool is_gnu_compressed = text_starts(section->name, ".zdebug");
        if ((section->header.sh_flags & SHF_COMPRESSED) || is_gnu_compressed)
            inflate_section(file, section);
        if (file->type == ET_REL && section->header.sh_type == SHT_PROGBITS &&
            (is_gnu_compressed || text_starts(section->name, ".debug")))
            relocate_section(file, section);
    }
    return section->content;
}

bool elf_file_is_code(const struct elf_file *file, uint64_t address)
{
    vector_each(section, &file->sections)
        if (elf_section_holds_code(section) &&
            address - section->header.sh_addr < section->header.sh_size)
            return true;
    if (file->sections.count <= 1)
        vector_each(segment, &file->segments)
            if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
                address - segment->p_vaddr < segment->p_memsz)
                return true;
    return false;
}

uint64_t elf_file_code_offset(const struct elf_file *file, uint64_t address)
{
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            address - segment->p_vaddr < segment->p_filesz)
            return address - segment->p_vaddr + segment->p_offset;
    return 0;
}

struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address)
{
    vector_each(segment, &file->segments) {
        uint64_t into = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && into < segment->p_filesz)
            return image_part(file, segment->p_offset + into, segment->p_filesz - into);
    }
    if (file->type == ET_REL)
        vector_each(section, &file->sections) {
            uint64_t into = address - section->header.sh_addr;
            if (elf_section_holds_code(section) && section->header.sh_type != SHT_NOBITS &&
                into < section->header.sh_size)
                return image_part(file, section->header.sh_offset + into,
                                  section->header.sh_size - into);
        }
    return (struct bytes){0};
}

static size_t symbol_size(const struct elf_file *file)
{
    return file->is_64bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

struct elf_symbols elf_file_symbols(const struct elf_file *file, struct elf_section *table)
{
    struct elf_symbols symbols = {.file = file};
    if (!table || (table->header.sh_type != SHT_SYMTAB && table->header.sh_type != SHT_DYNSYM) ||
        table->header.sh_link >= file->sections.count)
        return symbols;
    struct elf_section *names = &file->sections.items[table->header.sh_link];
    if (names->header.sh_type != SHT_STRTAB)
        return symbols;
    symbols.entries = elf_section_content(file, table);
    symbols.names = elf_section_content(file, names);
    /* With a zero at the end of the table, every name in it is terminated. */
    if (symbols.names.size && !symbols.names.data[symbols.names.size - 1])
        symbols.count = symbols.entries.size / symbol_size(file);
    return symbols;
}

const char *elf_symbols_get(const struct elf_symbols *symbols, size_t index, GElf_Sym *symbol)
{
    *symbol = (GElf_Sym){0};
    if (index >= symbols->count)
        return "";
    const struct elf_file *file = symbols->file;
    struct cursor entry =
        cursor_from(symbols->entries, index * symbol_size(file), file->big_endian);
    symbol->st_name = cursor_u32(&entry);
    if (!file->is_64bit) {
        symbol->st_value = cursor_u32(&entry);
        symbol->st_size = cursor_u32(&entry);
    }
    symbol->st_info = cursor_u8(&entry);
    symbol->st_other = cursor_u8(&entry);
    symbol->st_shndx = cursor_u16(&entry);
    if (file->is_64bit) {
        symbol->st_value = cursor_u64(&entry);
        symbol->st_size = cursor_u64(&entry);
    }
    if (file->type == ET_REL && symbol->st_shndx < file->sections.count)
        symbol->st_value += file->sections.items[symbol->st_shndx].header.sh_addr;
    return symbol->st_name < symbols->names.size
               ? (const char *)symbols->names.data + symbol->st_name
               : "";
}

bool elf_file_has_text(const struct elf_file *file, const char *section_name, const char *text)
{
    struct bytes content = elf_file_content(file, section_name);
    return content.size && memmem(content.data, content.size, text, strlen(text));
}

bool elf_file_links_function(const struct elf_file *file, const char *name)
{
    /* A static PIE has a dynamic table too, but an empty one. */
    uint32_t type = elf_file_section(file, ".interp") ? SHT_DYNSYM : SHT_SYMTAB;
    struct elf_symbols symbols = elf_file_symbols(file, elf_file_section_of_type(file, type));
    GElf_Sym symbol;
    for (size_t i = 0; i < symbols.count; i++)
        if (strcmp(elf_symbols_get(&symbols, i, &symbol), name) == 0)
            return true;
    return false;
}

GElf_Rela elf_read_relocation(const struct elf_file *file, struct cursor *entries, bool has_addend)
{
    size_t word = file->is_64bit ? 8 : 4;
    GElf_Rela relocation = {.r_offset = cursor_uint(entries, word)};
    uint64_t info = cursor_uint(entries, word);
    relocation.r_info = file->is_64bit ? info : GELF_R_INFO(ELF32_R_SYM(info), ELF32_R_TYPE(info));
    relocation.r_addend = has_addend ? (int64_t)cursor_uint(entries, word) : 0;
    return relocation;
}

int elf_file_richness(const struct elf_file *file)
{
    return (elf_file_section(file, ".debug_line") ? 2 : 0) +
           (elf_file_section(file, ".symtab") ? 1 : 0);
}

bool elf_file_is_debug_only(const struct elf_file *file)
{
    vector_each(section, &file->sections)
        if (elf_section_holds_code(section) && section->header.sh_size)
            return section->header.sh_type == SHT_NOBITS;
    return false;
}

bool elf_file_is_32bit(const char *path)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    return succeeded(elf_file_open(path, &file)) && !file->is_64bit;
}
