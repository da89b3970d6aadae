#include "object/symbols/folding.h"

#include "base/text.h"
#include "object/symbols/demangle.h"

enum { NAMES_SHOWN = 2 };

/* Constructors and destructors have variants that differ in one digit, such as C1 and C2. */
static bool are_variants(const char *a, const char *b)
{
    size_t same = 0;
    while (a[same] && a[same] == b[same])
        same++;
    return same && a[same] && b[same] && strchr("CD", a[same - 1]) && strchr("0125", a[same]) &&
           text_equal(a + same + 1, b + same + 1);
}

static size_t bare_length(const char *name)
{
    const char *local_alias = strstr(name, ".localalias");
    return local_alias ? (size_t)(local_alias - name) : strcspn(name, "@");
}

static bool is_same_symbol(const struct symbol_entry *a, const struct symbol_entry *b)
{
    size_t length = bare_length(a->name);
    return length == bare_length(b->name) && strncmp(a->name, b->name, length) == 0;
}

/* Without the suffix of a compiler's clone, such as ".constprop.0". */
static bool has_body(struct debug_info *info, const struct symbol_entry *symbol)
{
    OWNED(free) char *name = xstrndup(symbol->name, strcspn(symbol->name, ".@"));
    return info && debug_info_defines(info, name);
}

/* The group's symbol that stands for the code itself: `best`, unless that is a mere alias. */
static const struct symbol_entry *defining_symbol(struct symbol_group group,
                                                  struct debug_info *info)
{
    for (const struct symbol_entry *other = group.first; other < group.first + group.count; other++)
        if (group.best->is_ifunc && !other->is_ifunc && !other->is_unsized)
            group.best = other;
    if (is_mangled(group.best->name))
        return group.best;
    bool is_alone = true;
    for (const struct symbol_entry *other = group.first; other < group.first + group.count; other++)
        is_alone &= other->is_unsized || is_same_symbol(group.best, other);
    /* Asking for a body reads all of the DWARF. */
    if (is_alone || has_body(info, group.best))
        return group.best;
    for (const struct symbol_entry *other = group.first; other < group.first + group.count; other++)
        if (other->end == group.best->end && has_body(info, other))
            return other;
    return group.best;
}

static bool is_alias(const struct symbol_entry *best, const struct symbol_entry *other,
                     struct debug_info *info)
{
    if (other->is_unsized || other->is_ifunc || other->end != best->end ||
        is_same_symbol(best, other))
        return true;
    if (is_mangled(best->name))
        return text_starts(other->name, "_Z") && are_variants(best->name, other->name);
    /* Only real functions have a body in DWARF. Without it, go by the conventions of libc. */
    if (has_body(info, best) || has_body(info, other))
        return !has_body(info, best) || !has_body(info, other);
    return best->binding == BINDING_WEAK || other->binding == BINDING_WEAK ||
           (other->name[0] == '_' && other->name[1] != 'Z');
}

static bool is_listed(const linkage_names *names, const char *name)
{
    vector_each(listed, names)
        if (text_equal(*listed, name) || are_variants(*listed, name))
            return true;
    return false;
}

const char *folded_name(struct symbol_group group, const struct folded_functions *folded,
                        const char *name, struct debug_info *info, struct arena *text)
{
    OWNED(vector) linkage_names others = {0};
    vector_each(other, &folded->names)
        if (!is_listed(&others, *other))
            vector_push(&others, *other);
    size_t repeats = folded->names.count - others.count;
    const struct symbol_entry *defining = defining_symbol(group, info);
    for (const struct symbol_entry *other = group.first; other < group.first + group.count;
         other++) {
        bool is_repeat = false; /* exported functions are in two tables */
        for (const struct symbol_entry *earlier = other;
             earlier > group.first && other - earlier < 64 && !is_repeat;)
            is_repeat = is_same_symbol(--earlier, other);
        if (!is_repeat && !is_alias(defining, other, info))
            vector_push(&others, other->name);
    }
    const char *list = NULL;
    for (size_t i = 0; i < MIN(others.count, NAMES_SHOWN); i++) {
        const char *other = demangle(text, others.items[i]);
        list = list ? arena_format(text, "%s, %s", list, other) : other;
    }
    size_t count = MAX(others.count + 1, folded->count - repeats) - 1,
           unlisted = count - MIN(others.count, NAMES_SHOWN);
    if (unlisted)
        list = list ? arena_format(text, "%s and %zu more", list, unlisted)
                    : arena_format(text, "%zu other function%s", unlisted, unlisted > 1 ? "s" : "");
    return list ? arena_format(text, "%s [ambiguous: %s]", name, list) : NULL;
}
