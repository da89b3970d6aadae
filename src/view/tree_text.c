#include "view/tree_text.h"

#include "base/pack.h"

enum { SHARE_COLUMNS = 9, NARROWEST_NAME = 24, LEVEL_COLUMNS = 3 };
/* A callee with this much of its caller's time goes on the caller's line. */
static const double same_line_share = 0.9;

struct printer {
    FILE *out; /* NULL: only count the lines */
    const struct call_node *nodes;
    const struct labels *labels;
    uint64_t whole, least;
    size_t columns, lines;
    bool joins_runs;
    byte_vector margin;
};

char *label_text(const struct label *label)
{
    OWNED(free) char *name = text_printable(label->name_alone);
    return xformat("%s%s", name, label->is_inlined ? " (inlined)" : "");
}

static uint32_t shown_children(const struct printer *printer, const struct call_node *node)
{
    uint32_t count = 0;
    while (count < node->child_count &&
           printer->nodes[node->first_child + count].weight.period >= printer->least)
        count++;
    return count;
}

static const struct call_node *end_of_run(const struct printer *printer,
                                          const struct call_node *first)
{
    const struct call_node *last = first;
    while (printer->joins_runs && shown_children(printer, last) == 1 &&
           (double)printer->nodes[last->first_child].weight.period >=
               same_line_share * (double)first->weight.period)
        last = &printer->nodes[last->first_child];
    return last;
}

/* "first > ... > next to last > last", with as many of the last names as fit. */
static char *run_text(const struct printer *printer, const struct call_node *node,
                      const struct call_node *last, size_t columns)
{
    OWNED(strings) string_vector names = {0};
    for (;; node = &printer->nodes[node->first_child]) {
        vector_push(&names, label_text(&printer->labels->all.items[node->label]));
        if (node == last)
            break;
    }
    size_t tail = names.count - 1, used = text_columns(names.items[0]) + strlen(" > ...") + 3 +
                                          text_columns(names.items[tail]);
    while (tail > 1 && (used += 3 + text_columns(names.items[tail - 1])) <=
                           columns + (tail == 2 ? strlen(" > ...") : 0))
        tail--;
    const string_vector end = {names.items + tail, names.count - tail, 0};
    OWNED(free) char *ending = text_join(&end, " > ");
    OWNED(free)
    char *text = tail ? xformat("%s > %s%s", names.items[0], tail > 1 ? "... > " : "", ending)
                      : xstrdup(ending);
    return text_shortened(text, columns);
}

static void print_line(struct printer *printer, const struct call_node *node,
                       const struct call_node *last, const char *branch)
{
    printer->lines++;
    if (!printer->out)
        return;
    size_t indent = SHARE_COLUMNS + printer->margin.count + strlen(branch);
    size_t columns =
        printer->columns ? MAX(printer->columns, indent + NARROWEST_NAME) - indent : SIZE_MAX / 2;
    OWNED(free) char *text = run_text(printer, node, last, columns);
    fprintf(printer->out, "%6.1f%%  %.*s%s%s\n", percent_of(node->weight.period, printer->whole),
            (int)printer->margin.count,
            printer->margin.count ? (const char *)printer->margin.items : "", branch, text);
}

/* An only child stays under its parent, so that deep stacks do not run off the screen. */
static void print_below(struct printer *printer, const struct call_node *node, bool is_top)
{
    uint32_t count;
    while ((count = shown_children(printer, node)) == 1 && (is_top || !printer->joins_runs)) {
        const struct call_node *child = &printer->nodes[node->first_child];
        node = end_of_run(printer, child);
        print_line(printer, child, node, "");
        is_top = false;
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct call_node *child = &printer->nodes[node->first_child + i],
                               *last = end_of_run(printer, child);
        print_line(printer, child, last, i + 1 < count ? "|- " : "`- ");
        pack_bytes(&printer->margin, i + 1 < count ? "|  " : "   ", LEVEL_COLUMNS);
        print_below(printer, last, false);
        printer->margin.count -= LEVEL_COLUMNS;
    }
}

void tree_print(FILE *out, const call_tree *tree, const struct labels *labels, uint64_t whole,
                size_t columns)
{
    struct printer printer = {out, tree->items, labels, whole, .columns = columns};
    pack_bytes(&printer.margin, "        ", 8);
    print_below(&printer, tree->items, true);
    vector_free(&printer.margin);
}

void tree_print_overview(FILE *out, const call_tree *tree, const struct labels *labels,
                         uint64_t whole, size_t lines, size_t columns)
{
    struct printer printer = {NULL,
                              tree->items,
                              labels,
                              whole,
                              .least = whole / 200,
                              .columns = columns,
                              .joins_runs = true};
    for (;; printer.least += printer.least / 16 + 1) {
        printer.lines = 0;
        print_below(&printer, tree->items, true);
        if (printer.lines <= lines)
            break;
    }
    printer.out = out;
    print_below(&printer, tree->items, true);
    vector_free(&printer.margin);
}
