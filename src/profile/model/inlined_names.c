#include "profile/model/inlined_names.h"

struct inlined_namesake {
    struct inlined_function *function;
    uint32_t family;
    char *signature; /* gcc gives a static function no symbol, so it may have none */
};

DEFINE_ORDER(by_family, struct inlined_namesake, family)

static uint32_t family_of(struct inlined_names *names, const struct module *module,
                          const char *name)
{
    OWNED(free) char *key = xformat("%u %s", module->id, name);
    return intern_string(&names->families, key);
}

uint32_t inlined_names_add(struct inlined_names *names, struct module *module,
                           const struct source_frame *frame)
{
    /* Most frames repeat the very strings of an earlier one, so their addresses are the key. */
    uintptr_t key[] = {(uintptr_t)module, (uintptr_t)frame->function, (uintptr_t)frame->symbol,
                       (uintptr_t)frame->function_file, frame->function_line};
    uint32_t index = intern(&names->keys, key, sizeof(key)) - 1;
    const char *name = frame->function ?: "[unknown]";
    if (index == names->all.count)
        vector_push(&names->all,
                    {module, name, frame->symbol,
                     frame->function_file ? path_set_add(&names->files, frame->function_file) : 0,
                     frame->function_line, family_of(names, module, name), name});
    return index;
}

void inlined_names_add_compiled(struct inlined_names *names, const struct symbol *symbol)
{
    if (names->all.count && symbol_distinction(symbol).needs_signature)
        *map_slot(&names->overloaded_families, family_of(names, symbol->module, symbol->name)) =
            true;
}

static bool have_one_symbol(const struct inlined_namesake *first,
                            const struct inlined_namesake *end)
{
    for (const struct inlined_namesake *other = first; other < end; other++)
        if (!other->function->symbol ||
            !text_equal(other->function->symbol, first->function->symbol))
            return false;
    return true;
}

/* Units that share their entries do not say in which file these are. Another unit may. */
static void fill_files(struct inlined_namesake *first, const struct inlined_namesake *end)
{
    for (struct inlined_namesake *member = first; member < end; member++)
        for (const struct inlined_namesake *other = first; other < end && !member->function->file;
             other++)
            if (other->function->line == member->function->line)
                member->function->file = other->function->file;
}

/* NULL if the plain name will do. To be freed. */
static char *name_by_position(const struct inlined_names *names, const struct inlined_function *own,
                              const struct inlined_namesake *first,
                              const struct inlined_namesake *end)
{
    bool has_rival = false, shares_file = false;
    for (const struct inlined_namesake *other = first; other < end; other++) {
        const struct inlined_function *rival = other->function;
        if (other->signature || (rival->file == own->file && rival->line == own->line))
            continue;
        has_rival = true;
        shares_file |= rival->file == own->file;
    }
    if (!has_rival || !own->file)
        return has_rival && own->line ? xformat("%s (line %u)", own->plain_name, own->line) : NULL;
    const char *file = path_set_ending(&names->files, own->file);
    return shares_file ? xformat("%s (%s:%u)", own->plain_name, file, own->line)
                       : xformat("%s (%s)", own->plain_name, file);
}

static void name_family(struct inlined_names *names, struct inlined_namesake *first,
                        const struct inlined_namesake *end, struct intern_table *texts)
{
    bool is_overloaded = map_get(&names->overloaded_families, first->family);
    if (!is_overloaded && have_one_symbol(first, end))
        return;
    const char *seen = NULL;
    for (struct inlined_namesake *member = first; member < end; member++) {
        const char *symbol = member->function->symbol;
        member->signature = symbol ? symbol_signature(symbol) : NULL;
        is_overloaded |= seen && member->signature && !text_equal(seen, member->signature);
        seen = seen ?: member->signature;
    }
    fill_files(first, end);
    for (struct inlined_namesake *member = first; member < end; member++) {
        OWNED(free)
        char *name = !member->signature ? name_by_position(names, member->function, first, end)
                     : is_overloaded    ? xstrdup(member->signature)
                                        : NULL;
        if (name)
            member->function->name = intern_get(texts, intern_string(texts, name));
    }
}

void inlined_names_settle(struct inlined_names *names, struct intern_table *texts)
{
    OWNED(vector) VECTOR(struct inlined_namesake) members = {0};
    vector_each(function, &names->all)
        vector_push(&members, {function, .family = function->family});
    vector_sort(&members, by_family);
    for (size_t first = 0, end = 0; first < members.count; first = end) {
        while (end < members.count && members.items[end].family == members.items[first].family)
            end++;
        name_family(names, members.items + first, members.items + end, texts);
    }
    vector_each(member, &members)
        free(member->signature);
}

void inlined_names_cleanup(struct inlined_names *names)
{
    vector_free(&names->all);
    intern_cleanup(&names->keys);
    intern_cleanup(&names->families);
    map_cleanup(&names->overloaded_families);
    path_set_cleanup(&names->files);
}
