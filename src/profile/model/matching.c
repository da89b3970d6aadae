#include "profile/model/matching.h"

#include "os/file.h"

/* A function's name in parts. The keys are ever more exact, and are owned. */
struct parts {
    struct distinction distinction;
    char *plain, *clone;
    const char *rivals; /* of a function that the linker folded */
    char *name_key, *signature_key, *origin_key;
};

static struct parts parts_of(const char *object, const struct symbol *symbol)
{
    struct parts parts = {.distinction = symbol_distinction(symbol)};
    parts.rivals = (symbol->is_ambiguous ? strstr(symbol->name, " [ambiguous") : NULL)
                       ?: strchr(symbol->name, '\0');
    OWNED(free) char *own = xstrndup(symbol->name, (size_t)(parts.rivals - symbol->name));
    bool is_compiled = symbol->module && !module_is_jit(symbol->module);
    parts.plain = xstrndup(own, is_compiled ? length_without_clone(own) : SIZE_MAX);
    parts.clone = xstrdup(own + strlen(parts.plain));
    if (distinction_is_empty(&parts.distinction) && symbol->source_file && !*parts.clone)
        parts.distinction.origin = path_base(symbol->source_file);
    parts.name_key = xformat("%s\n%s", object, parts.plain);
    parts.signature_key = xformat("%s\n%s", parts.name_key, parts.distinction.signature ?: "");
    parts.origin_key = xformat("%s\n%s", parts.signature_key, parts.distinction.origin ?: "");
    return parts;
}

static void parts_cleanup(struct parts *parts)
{
    free(parts->plain);
    free(parts->clone);
    free(parts->name_key);
    free(parts->signature_key);
    free(parts->origin_key);
}

void matcher_add(struct matcher *matcher, const char *object, const struct symbol *symbol)
{
    struct distinction distinction = symbol_distinction(symbol);
    if (!distinction.needs_signature && !distinction.needs_origin &&
        !distinction_is_by_rank(&distinction))
        return;
    OWNED(parts) struct parts parts = parts_of(object, symbol);
    if (distinction.needs_signature)
        intern_string(&matcher->needs_signature, parts.name_key);
    if (distinction.needs_origin)
        intern_string(&matcher->needs_origin, parts.signature_key);
    if (!distinction_is_by_rank(&distinction))
        return;
    struct ranked_function *ranked =
        vector_at(&matcher->ranked_functions, intern_string(&matcher->ranked, parts.origin_key));
    ranked->name = distinction.name;
    ranked->module = ranked->module ?: symbol->module;
    /* Another compiler gives other hashes, so one counts only if two builds have it. */
    ranked->is_matched |= distinction.needs_origin || ranked->module != symbol->module;
}

static uint32_t find(const struct intern_table *table, const char *key)
{
    return intern_find(table, key, strlen(key));
}

char *matcher_name(const struct matcher *matcher, const char *object, const struct symbol *symbol,
                   enum clones clones)
{
    OWNED(parts) struct parts parts = parts_of(object, symbol);
    const char *clone = clones == CLONES_APART ? parts.clone : "";
    uint32_t ranked = find(&matcher->ranked, parts.origin_key);
    /* A rank or hash means nothing to the user, who is shown the name that the last build has. */
    if (ranked && matcher->ranked_functions.items[ranked].is_matched)
        return xformat("%s%s", matcher->ranked_functions.items[ranked].name, parts.rivals);
    const char *name = find(&matcher->needs_signature, parts.name_key)
                           ? parts.distinction.signature ?: parts.plain
                           : parts.plain;
    if (parts.distinction.origin && find(&matcher->needs_origin, parts.signature_key))
        return xformat("%s%s (%s)%s", name, clone, parts.distinction.origin, parts.rivals);
    return xformat("%s%s%s", name, clone, parts.rivals);
}

void matcher_cleanup(struct matcher *matcher)
{
    intern_cleanup(&matcher->needs_signature);
    intern_cleanup(&matcher->needs_origin);
    intern_cleanup(&matcher->ranked);
    vector_free(&matcher->ranked_functions);
}
