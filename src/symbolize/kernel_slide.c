#include "symbolize/kernel_slide.h"

enum { KASLR_STEP = 2 << 20, ENOUGH_PERCENT = 80, ROOTS_TRIED = 8 };

static const char *name_at(const struct symbol_table *functions, uint64_t address)
{
    const struct symbol_entry *symbol = symbol_table_find(functions, address).best;
    return symbol ? symbol->name : "";
}

/* Every kernel stack starts in one of a few functions. */
static bool is_entry_point(const char *name)
{
    static const char *const prefixes[] = {
        "entry_SYS", "asm_",     "ret_from_", "secondary_startup_64", "common_startup_64",
        "el0t_",     "el0_sync", "el0_irq",   "__secondary_switched", "__primary_switched"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (text_starts(name, prefixes[i]))
            return true;
    return false;
}

/* How the name of the function that an x86 entry point calls starts. NULL if that varies. */
static const char *expected_callee(const char *entry)
{
    if (text_equal(entry, "entry_SYSCALL_64_after_hwframe"))
        return "do_syscall_64";
    return text_equal(entry, "asm_exc_page_fault") ? "exc_page_fault" : NULL;
}

/* The expected callees end by jumping to these, which then take their place in a chain. */
static bool is_exit_path(const char *name)
{
    return text_starts(name, "syscall_exit") || text_starts(name, "irqentry_exit");
}

bool kernel_slide_is_refuted(const struct symbol_table *functions, const struct prescan *prescan,
                             uint64_t slide)
{
    size_t right = 0, wrong = 0;
    for (size_t i = 0; i < prescan->kernel_callees.count; i++) {
        const char *expected =
            expected_callee(name_at(functions, prescan->kernel_roots.items[i] - slide));
        if (!expected || !prescan->kernel_callees.items[i])
            continue;
        const char *callee = name_at(functions, prescan->kernel_callees.items[i] - slide);
        right += text_starts(callee, expected);
        wrong += !text_starts(callee, expected) && !is_exit_path(callee);
    }
    return wrong > right;
}

static size_t count_named(const struct symbol_table *functions, const u64_vector *addresses,
                          uint64_t slide)
{
    size_t count = 0;
    vector_each(address, addresses)
        count += *name_at(functions, *address - slide) != 0;
    return count;
}

size_t kernel_slide_names(const struct symbol_table *functions, const struct prescan *prescan,
                          uint64_t slide)
{
    return count_named(functions, &prescan->kernel_addresses, slide);
}

/* 0 if it does not fit. Entry points 2 MB apart both fit the roots, so the rest must decide. */
static size_t fit_of(const struct symbol_table *functions, const struct prescan *prescan,
                     uint64_t slide)
{
    size_t entries = 0;
    vector_each(root, &prescan->kernel_roots)
        entries += is_entry_point(name_at(functions, *root - slide));
    if (entries * 100 < prescan->kernel_roots.count * ENOUGH_PERCENT ||
        kernel_slide_is_refuted(functions, prescan, slide))
        return 0;
    return entries + count_named(functions, &prescan->kernel_callees, slide) +
           kernel_slide_names(functions, prescan, slide);
}

static void list_candidates(const struct symbol_table *functions, const u64_vector *roots,
                            struct map *slides)
{
    vector_each(entry, &functions->symbols) {
        if (!is_entry_point(entry->name))
            continue;
        for (size_t i = 0; i < roots->count; i += roots->count / ROOTS_TRIED + 1) {
            uint64_t slide = (roots->items[i] - entry->start) / KASLR_STEP * KASLR_STEP;
            if (roots->items[i] - slide < entry->end)
                *map_slot(slides, slide) = 1;
        }
    }
}

/* Whether most of the functions that the roots call lie in the kernel at all. */
static bool holds_callees(const struct symbol_table *functions, const struct prescan *prescan,
                          uint64_t slide)
{
    size_t known = 0;
    vector_each(callee, &prescan->kernel_callees)
        known += *callee != 0;
    return count_named(functions, &prescan->kernel_callees, slide) * 100 >= known * ENOUGH_PERCENT;
}

bool kernel_slide_infer(const struct symbol_table *functions, const struct prescan *prescan,
                        uint64_t *slide)
{
    OWNED(map) struct map candidates = {0};
    list_candidates(functions, &prescan->kernel_roots, &candidates);
    size_t best = 0;
    bool is_tied = false;
    map_each(candidate, &candidates) {
        size_t fit = fit_of(functions, prescan, candidate->key);
        if (fit < best || !holds_callees(functions, prescan, candidate->key))
            continue;
        is_tied = fit == best;
        best = fit;
        *slide = candidate->key;
    }
    return best && !is_tied;
}
