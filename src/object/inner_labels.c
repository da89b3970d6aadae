#include "object/inner_labels.h"

#include "base/map.h"
#include "object/code_source.h"

/* A local label can be called only from its own source file, whose code lies close by. */
enum { NEIGHBOURHOOD = 64 << 10 };

static struct bytes bytes_at(void *file, uint64_t address)
{
    return elf_file_bytes_at(file, address);
}

/* Adds the destinations of what may be calls. Data that looks like one does no harm. */
static void find_calls(const struct code_source *code, uint64_t from, uint64_t to,
                       struct map *called)
{
    for (uint64_t address = from; address < to; address += code->machine == EM_AARCH64 ? 4 : 1) {
        struct call_site call = code_call_before(code, address);
        if (call.is_direct)
            *map_slot(called, call.destination) = true;
    }
}

struct label_judge {
    struct code_source code;
    bool has_tried_decoder;
    struct map called;
    uint64_t searched_until;
};

/* True for a label that nothing calls, and that the function before it runs or jumps into. */
static bool is_inner(struct label_judge *judge, const struct symbol *function,
                     const struct symbol *label)
{
    struct code_source *code = &judge->code;
    if (!judge->has_tried_decoder && code->machine != EM_AARCH64)
        error_free(decoder_open(code->machine, SYNTAX_DEFAULT, &code->decoder));
    judge->has_tried_decoder = true;
    if (code_reaches(code, function->start, label->start) != REACH_PROVEN)
        return false;
    uint64_t from = label->start - MIN(label->start, NEIGHBOURHOOD);
    find_calls(code, MAX(from, judge->searched_until), label->start + NEIGHBOURHOOD,
               &judge->called);
    judge->searched_until = label->start + NEIGHBOURHOOD;
    return !map_get(&judge->called, label->start);
}

void drop_inner_labels(struct symbol_table *table, const struct elf_file *file)
{
    if (file->type == ET_REL || elf_file_is_debug_only(file) ||
        (file->machine != EM_X86_64 && file->machine != EM_386 && file->machine != EM_AARCH64))
        return;
    struct label_judge judge = {
        .code = {file->machine, .context = (void *)file, .bytes_at = bytes_at}};
    struct symbol *kept = table->symbols.items;
    vector_each(symbol, &table->symbols) {
        struct symbol *before = kept > table->symbols.items ? kept - 1 : NULL;
        /* The kernel's entry code is known by its labels. */
        bool may_be_inner =
            symbol->is_label && before && before->is_unsized && before->end == symbol->start &&
            !(symbol->start >> 63) &&
            (symbol == vector_last(&table->symbols) || symbol[1].start > symbol->start);
        if (!may_be_inner || !is_inner(&judge, before, symbol)) {
            *kept++ = *symbol;
            continue;
        }
        for (struct symbol *alias = kept;
             alias > table->symbols.items && alias[-1].start == before->start; alias--)
            alias[-1].end = alias[-1].is_unsized ? symbol->end : alias[-1].end;
    }
    table->symbols.count = (size_t)(kept - table->symbols.items);
    decoder_free(judge.code.decoder);
    map_cleanup(&judge.called);
}
