#include "object/code_targets.h"

#include "object/symbols/demangle.h"

#include <inttypes.h>

static void add_relocations(struct code_targets *targets, const struct elf_file *file,
                            struct elf_section *section)
{
    const GElf_Shdr *header = &section->header;
    if (header->sh_link >= file->sections.count || header->sh_info >= file->sections.count)
        return;
    const GElf_Shdr *patched = &file->sections.items[header->sh_info].header;
    if (file->type == ET_REL ? !(patched->sh_flags & SHF_EXECINSTR)
                             : !(header->sh_flags & SHF_ALLOC))
        return;
    /* The loader fills these slots once. Any other pointer may change as the program runs. */
    const struct elf_section *table = elf_file_section(file, ".got"),
                             *lazy_table = elf_file_section(file, ".got.plt");
    struct elf_symbols symbols = elf_file_symbols(file, &file->sections.items[header->sh_link]);
    struct cursor entries = cursor_over(elf_section_content(file, section), file->big_endian);
    while (cursor_left(&entries)) {
        GElf_Rela entry = elf_read_relocation(file, &entries, true);
        if (file->type != ET_REL &&
            !(table && entry.r_offset - table->header.sh_addr < table->header.sh_size) &&
            !(lazy_table &&
              entry.r_offset - lazy_table->header.sh_addr < lazy_table->header.sh_size))
            continue;
        GElf_Sym symbol;
        size_t index = GELF_R_SYM(entry.r_info);
        bool is_address = GELF_R_TYPE(entry.r_info) == R_X86_64_RELATIVE;
        vector_push(
            &targets->relocations,
            {index && index < symbols.count ? elf_symbols_get(&symbols, index, &symbol) : "",
             is_address ? (uint64_t)entry.r_addend : 0});
        *map_slot(&targets->numbers,
                  entry.r_offset + (file->type == ET_REL ? patched->sh_addr : 0)) =
            (uint32_t)targets->relocations.count;
    }
}

void code_targets_load(struct code_targets *targets, struct object *object)
{
    *targets = (struct code_targets){.object = object};
    const struct elf_file *file = object_file(object);
    vector_each(section, &file->sections)
        if (section->header.sh_type == SHT_RELA)
            add_relocations(targets, file, section);
}

void code_targets_cleanup(struct code_targets *targets)
{
    map_cleanup(&targets->numbers);
    vector_free(&targets->relocations);
}

static char *name_of_address(struct object *object, uint64_t address)
{
    struct function_entry function;
    if (!elf_file_is_code(object_file(object), address) ||
        !object_function(object, address, &function) || !function.name)
        return NULL;
    return address == function.start
               ? xstrdup(function.name)
               : xformat("%s+0x%" PRIx64, function.name, address - function.start);
}

static char *name_of_relocation(const struct code_targets *targets, uint32_t number)
{
    const struct relocated *relocated = &targets->relocations.items[number - 1];
    if (!*relocated->symbol)
        return relocated->addend ? name_of_address(targets->object, relocated->addend) : NULL;
    OWNED(arena) struct arena text = {0};
    return xstrdup(demangle(&text, relocated->symbol));
}

char *code_targets_name(const struct code_targets *targets, struct instruction *instruction)
{
    bool is_unlinked = object_file(targets->object)->type == ET_REL;
    for (unsigned i = 0; is_unlinked && i < instruction->size; i++) {
        uint32_t number = map_get(&targets->numbers, instruction->address + i);
        if (number) {
            instruction->has_target = instruction->has_memory = false;
            return name_of_relocation(targets, number);
        }
    }
    if (instruction->has_target)
        return name_of_address(targets->object, instruction->target);
    if (!instruction->has_memory || is_unlinked)
        return NULL;
    uint32_t number = map_get(&targets->numbers, instruction->memory);
    return number ? name_of_relocation(targets, number)
                  : name_of_address(targets->object, instruction->memory);
}
