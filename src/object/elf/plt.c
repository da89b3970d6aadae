#include "object/elf/elf_functions.h"

#include "base/format/ranges.h"
#include "base/map.h"
#include "base/text.h"

/* What each slot of the global offset table will point to. */
struct slot_names {
    struct map numbers; /* slot address -> index + 1 */
    VECTOR(const char *) names;
};

/* An ifunc's slot holds only its resolver's address, where the ifunc's own symbol stands. */
static const char *ifunc_name(const struct symbol_table *table, uint64_t resolver)
{
    const char *best = NULL;
    vector_each(symbol, &table->symbols)
        if (symbol->start == resolver && !text_ends(symbol->name, "_ifunc") &&
            (!best || strspn(symbol->name, "_") < strspn(best, "_")))
            best = symbol->name;
    return best;
}

/* A large library has hundreds of thousands of relative ones in a row. */
static void skip_relocations(struct cursor *entries, uint64_t type)
{
    for (Elf64_Rela next; cursor_left(entries) >= sizeof(next); entries->at += sizeof(next)) {
        memcpy(&next, entries->at, sizeof(next));
        if (ELF64_R_TYPE(next.r_info) != type)
            break;
    }
}

static void read_slots(struct slot_names *slots, const struct symbol_table *table,
                       const struct elf_file *file, struct elf_section *section)
{
    bool is_arm = file->machine == EM_AARCH64;
    struct elf_symbols symbols =
        elf_file_symbols(file, section->header.sh_link < file->sections.count
                                   ? &file->sections.items[section->header.sh_link]
                                   : NULL);
    for (struct cursor entries = cursor_over(elf_section_content(file, section), file->big_endian);
         cursor_left(&entries);) {
        if (file->is_64bit && !file->big_endian)
            skip_relocations(&entries, is_arm ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE);
        GElf_Rela relocation = elf_read_relocation(file, &entries, true);
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        const char *name = NULL;
        GElf_Sym symbol;
        if (type == (is_arm ? R_AARCH64_IRELATIVE : R_X86_64_IRELATIVE))
            name = ifunc_name(table, (uint64_t)relocation.r_addend);
        else if (type == (is_arm ? R_AARCH64_JUMP_SLOT : R_X86_64_JUMP_SLOT) ||
                 type == (is_arm ? R_AARCH64_GLOB_DAT : R_X86_64_GLOB_DAT))
            name = elf_symbols_get(&symbols, GELF_R_SYM(relocation.r_info), &symbol);
        if (name && *name) {
            vector_push(&slots->names, name);
            *map_slot(&slots->numbers, relocation.r_offset) = (uint32_t)slots->names.count;
        }
    }
}

/* The slot of the `jmp *slot(%rip)` at the cursor, or 0. */
static uint64_t x86_slot(struct cursor code, uint64_t address)
{
    if (cursor_u16(&code) != 0x25ff)
        return 0;
    return address + 6 + (uint64_t)(int32_t)cursor_u32(&code);
}

/* The slot of the `adrp x16, page; ldr x17, [x16, offset]` at the cursor, or 0. */
static uint64_t arm64_slot(struct cursor code, uint64_t address)
{
    uint32_t adrp = cursor_u32(&code), load = cursor_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    pages = (pages ^ 0x100000) - 0x100000;
    return (address & ~UINT64_C(0xfff)) + (pages << 12) + (load >> 10 & 0xfff) * 8;
}

static bool has_instruction(struct bytes code, size_t at, uint32_t instruction)
{
    struct cursor cursor = cursor_from(code, at, false);
    return cursor_u32(&cursor) == instruction;
}

/* With branch protection, a stub starts with a landing pad and may check its target's signature. */
static struct range arm64_stub_around(struct bytes code, size_t adrp)
{
    const uint32_t bti_c = 0xd503245f, autia1716 = 0xd503219f;
    return (struct range){adrp - (adrp >= 4 && has_instruction(code, adrp - 4, bti_c) ? 4 : 0),
                          adrp + (has_instruction(code, adrp + 12, autia1716) ? 19 : 15)};
}

static void name_stubs(struct symbol_table *table, const struct elf_file *file,
                       struct elf_section *section, const struct slot_names *slots,
                       struct arena *names)
{
    struct bytes code = elf_section_content(file, section);
    bool is_arm = file->machine == EM_AARCH64;
    uint64_t base = section->header.sh_addr, stub_size = section->header.sh_entsize;
    if (!is_arm && stub_size != 8 && stub_size != 16) /* static programs have 8-byte stubs */
        stub_size = code.size >= 8 && memcmp(code.data + 6, "\x66\x90", 2) == 0 ? 8 : 16;
    for (size_t at = 0; at < code.size; at += is_arm ? 4 : 1) {
        struct cursor cursor = cursor_from(code, at, false);
        uint32_t number = map_get(&slots->numbers, is_arm ? arm64_slot(cursor, base + at)
                                                          : x86_slot(cursor, base + at));
        if (!number)
            continue;
        const char *target = slots->names.items[number - 1];
        size_t start = is_arm ? 0 : at - at % stub_size;
        struct range stub =
            is_arm ? arm64_stub_around(code, at) : (struct range){start, start + stub_size - 1};
        vector_push(&table->symbols,
                    {
                        .start = base + stub.first,
                        .end = base + stub.last + 1,
                        .name = arena_format(names, "%.*s@plt", (int)strcspn(target, "@"), target),
                    });
    }
}

void add_plt_stubs(struct symbol_table *table, const struct elf_file *file, struct arena *names)
{
    if (file->type == ET_REL || (file->machine != EM_X86_64 && file->machine != EM_AARCH64))
        return;
    struct slot_names slots = {0};
    vector_each(section, &file->sections)
        if (section->header.sh_type == SHT_RELA && (section->header.sh_flags & SHF_ALLOC))
            read_slots(&slots, table, file, section);
    vector_each(section, &file->sections)
        if (text_starts(section->name, ".plt") || text_equal(section->name, ".iplt"))
            name_stubs(table, file, section, &slots, names);
    map_cleanup(&slots.numbers);
    vector_free(&slots.names);
}
