#include "object/function_index.h"

#include "object/symbols/demangle.h"

static void add_name(struct function_index *index, const char *name, size_t length,
                     const struct symbol_entry *symbol)
{
    uint32_t *first = vector_at(&index->firsts, intern(&index->names, name, length));
    if (*first && index->functions.items[*first - 1].symbol->start == symbol->start)
        return;
    vector_push(&index->functions, {symbol, *first});
    *first = (uint32_t)index->functions.count;
}

static void add(struct function_index *index, const char *name, const struct symbol_entry *symbol)
{
    /* Without the version of a name such as memcpy@@GLIBC_2.14. */
    const char *version = strchrnul(name, '@');
    add_name(index, name, strcmp(version, "@plt") == 0 ? strlen(name) : (size_t)(version - name),
             symbol);
}

/* gcc may keep only changed copies of a function, such as parse.isra.0, which gdb calls parse. */
static void add_clones(struct function_index *index)
{
    uint32_t exact_count = (uint32_t)index->firsts.count;
    vector_each(symbol, &object_symbols(index->object)->symbols) {
        bool is_clone = strstr(symbol->name, ".isra.") || strstr(symbol->name, ".constprop.");
        size_t length = strcspn(symbol->name, ".");
        if (!is_clone || strstr(symbol->name, ".cold"))
            continue;
        uint32_t id = intern_find(&index->names, symbol->name, length);
        if (!id || id >= exact_count)
            add_name(index, symbol->name, length, symbol);
    }
}

static void add_all(struct function_index *index, bool is_demangled)
{
    const struct symbol_table *table = object_symbols(index->object);
    OWNED(arena) struct arena text = {0};
    for (size_t i = table->symbols.count; i--;) {
        const struct symbol_entry *symbol = &table->symbols.items[i];
        if (!is_demangled)
            add(index, symbol->name, symbol);
        else if (is_mangled(symbol->name))
            add(index, demangle(&text, symbol->name), symbol);
    }
}

void function_index_find(struct function_index *index, const char *name, symbol_list *found)
{
    if (!index->has_stored_names)
        add_all(index, false);
    index->has_stored_names = true;
    if (!index->has_demangled_names && !intern_find(&index->names, name, strlen(name))) {
        add_all(index, true);
        add_clones(index);
        index->has_demangled_names = true;
    }
    uint32_t id = intern_find(&index->names, name, strlen(name));
    for (uint32_t number = id ? index->firsts.items[id] : 0; number;
         number = index->functions.items[number - 1].next_namesake)
        vector_push(found, index->functions.items[number - 1].symbol);
}

void function_index_cleanup(struct function_index *index)
{
    intern_cleanup(&index->names);
    vector_free(&index->firsts);
    vector_free(&index->functions);
}
