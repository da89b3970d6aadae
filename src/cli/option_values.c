#include "cli/option_values.h"

#include "base/text.h"

#include <fnmatch.h>

/* The linker's names for the ends of the section. */
extern const struct declared_values *const first_values[] __asm__("__start_sonde_values");
extern const struct declared_values *const values_end[] __asm__("__stop_sonde_values");

static const struct option_values *find_values(const struct option_values *values, int key,
                                               const char *operands)
{
    for (; values->list || values->words; values++)
        if (values->key == key && (!values->after || fnmatch(values->after, operands, 0) == 0))
            return values;
    return NULL;
}

void option_values_list(argp_parser_t parser, int key, const char *operands, string_vector *names)
{
    for (const struct declared_values *const *entry = first_values; entry < values_end; entry++) {
        const struct option_values *values =
            (*entry)->parser == parser ? find_values((*entry)->values, key, operands) : NULL;
        if (values && values->list)
            values->list(names);
        else if (values)
            text_split(values->words, " ", names);
    }
}
