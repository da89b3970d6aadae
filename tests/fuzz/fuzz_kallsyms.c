/* /proc/kallsyms and System.map. */
#include "fuzz.h"

#include "object/elf/kallsyms.h"

static void check_functions(const struct symbol_table *functions)
{
    if (!functions)
        return;
    vector_each(symbol, &functions->symbols) {
        const struct symbol_entry *found = symbol_table_find(functions, symbol->start).best;
        FUZZ_CHECK(!found || (*found->name && found->start <= symbol->start));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes text = {data, size};
    OWNED(kallsyms_free) struct kallsyms *table = NULL;
    kallsyms_fingerprint(text);
    if (!succeeded(kallsyms_parse(text, &table)))
        return 0;
    kallsyms_address(table, "_text");
    check_functions(kallsyms_functions(table, NULL));
    for (size_t i = 0; kallsyms_module(table, i); i++)
        check_functions(kallsyms_functions(table, kallsyms_module(table, i)));
    return 0;
}
