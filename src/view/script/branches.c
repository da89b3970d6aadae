#include "view/script/branches.h"

#include "view/script/fields.h"

static void print_end(FILE *out, unsigned fields, uint64_t address, struct location location)
{
    const struct module *module =
        location.module && !module_is_unknown(location.module) ? location.module : NULL;
    if (fields & FIELD_BRSTACK) {
        fprintf(out, "0x%" PRIx64, address);
    } else if (fields & FIELD_BRSTACKSYM) {
        /* Slashes part the fields, so perf's "[unknown]" stays; brstackoff has the offsets. */
        struct symbol symbol = module ? location_symbol(location) : (struct symbol){0};
        text_print(out, symbol.is_named ? symbol.name : "[unknown]");
        if (symbol.is_named)
            fprintf(out, "+0x%" PRIx64, location.offset - symbol.start);
    } else {
        fprintf(out, "0x%" PRIx64, module && !module_is_jit(module) ? location.offset : address);
    }
    if (fields & FIELD_DSO) {
        fputc('(', out);
        text_print(out, module ? module->path : "[unknown]");
        fputc(')', out);
    }
    fputc('/', out);
}

void script_print_branches(FILE *out, unsigned fields, const located_branches *branches)
{
    static const char *const speculations[] = {"-", "SPEC_WRONG_PATH", "NON_SPEC_CORRECT_PATH",
                                               "SPEC_CORRECT_PATH"};
    vector_each(entry, branches) {
        const struct branch *branch = &entry->branch;
        if ((fields & FIELD_BRSTACK) || !(fields & FIELD_BRSTACKSYM))
            fputc(' ', out);
        print_end(out, fields, branch->from, entry->from);
        print_end(out, fields, branch->to, entry->to);
        fprintf(out, "%c/%c/%c/%u/%s/%s ", "-PM"[branch->prediction],
                branch -> in_transaction ? 'X' : '-', branch->is_abort ? 'A' : '-', branch->cycles,
                branch_type_name(branch->type), speculations[branch->speculation]);
    }
}
