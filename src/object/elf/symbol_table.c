#include "object/elf/symbol_table.h"

#include "base/radix_sort.h"
#include "base/text.h"

/* How many symbols may lie inside a function before it is no longer found behind them. */
enum { NESTED_SYMBOLS = 32 };

void symbol_table_sort(struct symbol_table *table)
{
    vector_radix_sort(&table->symbols, start);
    struct symbol_entry *symbols = table->symbols.items;
    uint64_t next_start = UINT64_MAX;
    for (size_t i = table->symbols.count; i-- > 0;) {
        if (i + 1 < table->symbols.count && symbols[i + 1].start > symbols[i].start)
            next_start = symbols[i + 1].start;
        if (symbols[i].is_unsized)
            symbols[i].end = MIN(symbols[i].end, next_start);
    }
    uint64_t reach = 0;
    vector_each(symbol, &table->symbols) {
        symbol->is_clear = reach <= symbol->start;
        reach = MAX(reach, symbol->end);
    }
}

/* The kernel's linker script labels the ends of sections, which is where functions start too. */
static bool is_section_label(const char *name)
{
    return name[0] == '_' &&
           (text_ends(name, "text") || text_ends(name, "_start") || text_ends(name, "_end")) &&
           !text_equal(name, "_start");
}

static bool is_old_version(const char *name)
{
    const char *at = strchr(name, '@');
    return at && at[1] != '@';
}

static bool is_more_public(const struct symbol_entry *a, const struct symbol_entry *b)
{
    int order = COMPARE(a->is_unsized, b->is_unsized);
    order = order ?: COMPARE(is_section_label(a->name), is_section_label(b->name));
    order = order ?: COMPARE(a->binding == BINDING_LOCAL, b->binding == BINDING_LOCAL);
    order = order ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order ?: COMPARE(is_old_version(a->name), is_old_version(b->name));
    order = order ?: COMPARE(a->binding, b->binding);
    order = order ?: COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
    return (order ?: strcmp(a->name, b->name)) < 0;
}

static struct symbol_group group_ending_at(const struct symbol_entry *symbols, size_t end,
                                           uint64_t address)
{
    struct symbol_group group = {.first = symbols + end};
    bool has_size = false;
    while (group.first > symbols && group.first[-1].start == symbols[end - 1].start) {
        const struct symbol_entry *symbol = --group.first;
        group.count++;
        has_size |= !symbol->is_unsized;
        if (address < symbol->end && (!group.best || is_more_public(symbol, group.best)))
            group.best = symbol;
    }
    if (group.best && group.best->is_unsized && has_size)
        group.best = NULL; /* a label on a function that has ended */
    return group;
}

struct symbol_group symbol_table_find(const struct symbol_table *table, uint64_t address)
{
    struct symbol_group label = {0};
    size_t end = vector_rank(&table->symbols, start, address);
    for (int tried = 0; end && tried < NESTED_SYMBOLS; tried++) {
        struct symbol_group group = group_ending_at(table->symbols.items, end, address);
        if (group.best && !group.best->is_unsized)
            return group;
        if (group.best)
            label = group; /* unless it lies inside a function with a size */
        end = group.first->is_clear ? 0 : end - group.count;
    }
    return label;
}

void symbol_table_cleanup(struct symbol_table *table)
{
    vector_free(&table->symbols);
}
