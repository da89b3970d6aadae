#include "profile/input/spellings.h"

#include "os/file.h"

void place_spellings(const struct place *place, string_vector *names)
{
    const char *name = place_name(place), *signature = place_distinction(place).signature;
    const char *rivals = place->is_ambiguous ? strstr(place->name, " [ambiguous") : NULL;
    vector_push(names, xstrdup(name));
    vector_push(names, xstrndup(place->name, rivals ? (size_t)(rivals - place->name) : SIZE_MAX));
    if (!place->is_named || !place->module)
        return;
    vector_push(names, xstrdup(place->name));
    vector_push(names, xformat("%s (%s)", name, place->module->name));
    if (signature)
        vector_push(names, xstrdup(signature));
    if (place->source_file) {
        const char *file = path_base(place->source_file);
        vector_push(names, xformat("%s (%s)", signature ?: place->name, file));
        vector_push(names, xformat("%s (%s at 0x%" PRIx64 ")", place->name, file, place->start));
    } else {
        vector_push(names, xformat("%s (at 0x%" PRIx64 ")", place->name, place->start));
    }
    place_aliases(place, names);
}
