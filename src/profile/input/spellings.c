#include "profile/input/spellings.h"

#include "os/file.h"

void symbol_spellings(const struct symbol *symbol, string_vector *names)
{
    const char *name = symbol_name(symbol), *signature = symbol_distinction(symbol).signature;
    const char *rivals = symbol->is_ambiguous ? strstr(symbol->name, " [ambiguous") : NULL;
    vector_push(names, xstrdup(name));
    vector_push(names, xstrndup(symbol->name, rivals ? (size_t)(rivals - symbol->name) : SIZE_MAX));
    if (!symbol->is_named || !symbol->module)
        return;
    vector_push(names, xstrdup(symbol->name));
    vector_push(names, xformat("%s (%s)", name, symbol->module->name));
    if (signature)
        vector_push(names, xstrdup(signature));
    if (symbol->source_file) {
        const char *file = path_base(symbol->source_file);
        vector_push(names, xformat("%s (%s)", signature ?: symbol->name, file));
        vector_push(names, xformat("%s (%s at 0x%" PRIx64 ")", symbol->name, file, symbol->start));
    } else {
        vector_push(names, xformat("%s (at 0x%" PRIx64 ")", symbol->name, symbol->start));
    }
    symbol_aliases(symbol, names);
}
