/* One ELF file, mapped. It inflates and relocates a section only when asked for it. Thread-safe. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"
#include "base/vector.h"

#include <gelf.h>

struct elf_section {
    const char *name;
    GElf_Shdr header; /* in a kernel module, sh_addr is the offset at which the kernel loads it */
    struct bytes content;
    void *owned_content;
    bool is_loaded;
    bool is_past_limit; /* it claims to inflate so far that it was left empty */
    pthread_mutex_t mutex;
};

/* The fields are read-only. */
struct elf_file {
    char *path;
    struct bytes image; /* after decompression, for a compressed module */
    struct build_id build_id;
    uint64_t entry;
    uint16_t type, machine;
    bool is_64bit, big_endian, is_go;
    VECTOR(GElf_Phdr) segments;
    VECTOR(struct elf_section) sections;

    Elf *elf;
    struct bytes owned_mapping;
    void *owned_image;
};

/* Both also take a file compressed with xz, zstd or gzip. */
struct error *elf_file_open(const char *path, struct elf_file **file);
/* The image must outlive the file. `path` is for messages. */
struct error *elf_file_from_image(const char *path, struct bytes image, struct elf_file **file);
void elf_file_close(struct elf_file *file);
/* False also if it cannot be read. */
bool elf_file_is_32bit(const char *path);
DEFINE_CLEANUP(struct elf_file, elf_file_close)

/* NULL if absent or without content, and for a NULL file. ".debug_x" also finds ".zdebug_x". */
struct elf_section *elf_file_section(const struct elf_file *file, const char *name);
struct elf_section *elf_file_section_of_type(const struct elf_file *file, uint32_t type);
/* Valid as long as the file. Empty for a NULL section or one that is damaged. */
struct bytes elf_section_content(const struct elf_file *file, struct elf_section *section);

static inline struct bytes elf_file_content(const struct elf_file *file, const char *section_name)
{
    return elf_section_content(file, elf_file_section(file, section_name));
}

/* Whether the pages of its image can be given back and read again. */
static inline bool elf_file_is_mapped(const struct elf_file *file)
{
    return !file->owned_image;
}

bool elf_file_has_text(const struct elf_file *file, const char *section_name, const char *text);

bool elf_section_holds_code(const struct elf_section *section);
/* Whether an address lies in an executable section, or segment if there are no sections. */
bool elf_file_is_code(const struct elf_file *file, uint64_t address);
/* Where in the file the code at an address lies; 0 if no executable segment has it. */
uint64_t elf_file_code_offset(const struct elf_file *file, uint64_t address);
/* The file's bytes from an address to the end of its segment or section. */
struct bytes elf_file_bytes_at(const struct elf_file *file, uint64_t address);

/* The symbols of one table, by index. */
struct elf_symbols {
    const struct elf_file *file;
    struct bytes entries, names;
    size_t count;
};

struct elf_symbols elf_file_symbols(const struct elf_file *file, struct elf_section *table);
/* Returns the name, "" if there is none. In a module, st_value includes its section's address. */
const char *elf_symbols_get(const struct elf_symbols *symbols, size_t index, GElf_Sym *symbol);
/* Whether a program imports the function or, if it is static and has symbols, contains it. */
bool elf_file_links_function(const struct elf_file *file, const char *name);

/* Reads the next entry of a SHT_RELA or SHT_REL section. */
GElf_Rela elf_read_relocation(const struct elf_file *file, struct cursor *entries, bool has_addend);

/* How much a file can name, for choosing among copies: a symbol table and DWARF both count. */
enum { RICHEST_FILE = 3 };
int elf_file_richness(const struct elf_file *file);
/* A separate debug file: its sections of code are empty. */
bool elf_file_is_debug_only(const struct elf_file *file);
