#include "object/symbols/inner_labels.h"

#include "base/map.h"
#include "object/disasm/code_source.h"

/* A local label can be called only from its own source file, whose code lies close by. */
enum { NEIGHBOURHOOD = 64 << 10, MAX_LABELS = 1000 };

static struct bytes bytes_at(void *file, uint64_t address)
{
    return elf_file_bytes_at(file, address);
}

/* Data that looks like a call does no harm, since it hardly ever leads to a label. */
static void find_calls(const struct code_source *code, const struct elf_file *file, uint64_t around,
                       struct map *called)
{
    enum { X86_CALL = 0xe8, X86_CALL_SIZE = 5, ARM64_CALL_SIZE = 4 };
    uint64_t start = around - MIN(around, NEIGHBOURHOOD);
    vector_each(segment, &file->segments)
        if (segment->p_type == PT_LOAD && segment->p_vaddr <= around)
            start = MAX(start, segment->p_vaddr);
    struct bytes near = elf_file_bytes_at(file, start);
    bool is_arm64 = file->machine == EM_AARCH64;
    for (size_t at = 0; at < MIN(near.size, (size_t)2 * NEIGHBOURHOOD); at++) {
        if (is_arm64 ? (start + at) % ARM64_CALL_SIZE : near.data[at] != X86_CALL)
            continue;
        struct call_site call =
            code_call_before(code, start + at + (is_arm64 ? ARM64_CALL_SIZE : X86_CALL_SIZE));
        if (call.is_direct)
            *map_slot(called, call.destination) = true;
    }
}

struct symbol_group function_around_label(const struct symbol_table *table,
                                          const struct elf_file *file, struct symbol_group label)
{
    /* The kernel's entry code is known by its labels. */
    if (!label.best->is_label || label.best->start >> 63 || file->type == ET_REL)
        return label;
    struct symbol_group before = symbol_table_find(table, label.best->start - 1);
    if (!before.best || !before.best->is_unsized)
        return label;
    OWNED(decoder_free) struct decoder *decoder = NULL;
    if (file->machine != EM_AARCH64 &&
        !succeeded(decoder_open(file->machine, SYNTAX_DEFAULT, &decoder)))
        return label;
    struct code_source code = {file->machine, decoder, (void *)file, bytes_at, NULL};
    OWNED(map) struct map called = {0};
    find_calls(&code, file, label.best->start, &called);
    /* Its function is the first that runs or jumps into it, with only uncalled labels between. */
    struct symbol_group function = label;
    before = label;
    for (int i = 0;
         i < MAX_LABELS && before.best->is_label && !map_get(&called, before.best->start); i++) {
        before = symbol_table_find(table, before.best->start - 1);
        if (!before.best || !before.best->is_unsized)
            break;
        if (code_reaches(&code, before.best->start, label.best->start) == REACH_PROVEN)
            function = before;
    }
    return function;
}
