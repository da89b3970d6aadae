#include "view/text/tree_text.h"

#include "base/pack.h"

enum { SHARE_COLUMNS = 9, NARROWEST_NAME = 24, LEVEL_COLUMNS = 3, MAX_RUN_LINES = 4 };
/* A callee with this much of its caller's time goes on the caller's line. */
static const double same_line_share = 0.9;

struct printer {
    FILE *out; /* NULL: only count the lines */
    const struct call_node *nodes;
    const struct functions *functions;
    uint64_t whole, least;
    size_t columns, lines;
    bool joins_runs;
    byte_vector margin;
};

char *function_text(const struct function *function)
{
    OWNED(free) char *name = text_printable(function->name_alone);
    return xformat("%s%s", name, function->is_inlined ? " (inlined)" : "");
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

/* One function of a run. */
struct tree_step {
    char *text;
    size_t columns;
    bool is_notable, is_shown;
};

typedef VECTOR(struct tree_step) steps;

static void steps_cleanup(steps *run)
{
    vector_each(step, run)
        free(step->text);
    vector_free(run);
}

/* Between two functions of a script lie many of its interpreter, which say less. */
static bool is_notable(const struct functions *functions, const struct call_node *node)
{
    const struct module *module = functions->all.items[node->function].module;
    return node->repeats.first || module_is_jit(module);
}

static bool has_notable(const struct printer *printer, const struct call_node *node,
                        const struct call_node *last)
{
    while (node != last && !is_notable(printer->functions, node))
        node = &printer->nodes[node->first_child];
    return is_notable(printer->functions, node);
}

static struct tree_step step_of(const struct functions *functions, const struct call_node *node)
{
    const struct function *function = &functions->all.items[node->function];
    char *text = function_text(function);
    struct cycle cycle = node->repeats;
    if (cycle.mark == node->function && !cycle.mark_at) {
        replace_string(&text, xformat("%s [repeats]", text));
    } else if (cycle.mark) {
        const char *lead = cycle.mark_at > 1 ? "..."
                           : cycle.mark_at   ? functions->all.items[cycle.first].name_alone
                                             : "";
        OWNED(free)
        char *start = xformat("%s%s%s", lead, *lead ? " > " : "",
                              functions->all.items[cycle.mark].name_alone);
        OWNED(free) char *printable = text_printable(start);
        replace_string(&text, xformat("%s [repeats from %s]", text, printable));
    }
    return (struct tree_step){text, text_columns(text), .is_notable = is_notable(functions, node)};
}

/* Appends the lines of "first > ... > next to last > last", if `lines` is not NULL. */
static size_t lay_out(const steps *run, size_t columns, string_vector *lines)
{
    size_t count = 0, used = 0;
    vector_each(step, run) {
        if (!step->is_shown)
            continue;
        const char *link = step == run->items ? "" : step[-1].is_shown ? " > " : " > ... > ";
        bool starts_line = !count || used + strlen(link) + step->columns > columns;
        count += starts_line;
        used = (starts_line ? 0 : used) + strlen(link) + step->columns;
        if (lines && starts_line)
            vector_push(lines, xformat("%s%s", link, step->text));
        else if (lines)
            replace_string(vector_last(lines),
                           xformat("%s%s%s", *vector_last(lines), link, step->text));
    }
    return count;
}

static bool try_showing(steps *run, struct tree_step *step, size_t columns, size_t max_lines)
{
    if (step->is_shown)
        return true;
    step->is_shown = true;
    return step->is_shown = lay_out(run, columns, NULL) <= max_lines;
}

static void shorten(struct tree_step *step, size_t columns)
{
    replace_string(&step->text, text_shortened(step->text, columns));
    step->columns = text_columns(step->text);
}

/* Each by itself, since a cut through both would join them into a name that does not exist. */
static void fit_ends(steps *run, size_t columns)
{
    struct tree_step *first = run->items, *last = vector_last(run);
    size_t room = columns - strlen(run->count > 2 ? " > ... > " : " > ");
    shorten(first, MAX(room / 2, room - MIN(room, last->columns)));
    shorten(last, room - first->columns);
}

/* The ends, then notable steps on more lines if need be, then as many of the last as fit. */
static void run_lines(const struct printer *printer, const struct call_node *node,
                      const struct call_node *last, size_t columns, string_vector *lines)
{
    bool may_wrap = has_notable(printer, node, last);
    OWNED(steps) steps run = {0};
    for (;; node = &printer->nodes[node->first_child]) {
        vector_push(&run, step_of(printer->functions, node));
        if (node == last)
            break;
    }
    run.items[0].is_shown = vector_last(&run)->is_shown = true;
    for (size_t i = run.count; i-- > 0;)
        if (run.items[i].is_notable && !try_showing(&run, &run.items[i], columns, MAX_RUN_LINES))
            break;
    if (!may_wrap && run.count > 1)
        fit_ends(&run, columns);
    size_t max_lines = may_wrap ? lay_out(&run, columns, NULL) : 1;
    for (size_t i = run.count; i-- > 0 && try_showing(&run, &run.items[i], columns, max_lines);)
        continue;
    lay_out(&run, may_wrap ? columns : SIZE_MAX, lines);
}

static void print_line(struct printer *printer, const struct call_node *node,
                       const struct call_node *last, const char *branch)
{
    if (!printer->out && !has_notable(printer, node, last)) {
        printer->lines++;
        return;
    }
    size_t indent = SHARE_COLUMNS + printer->margin.count + strlen(branch);
    size_t columns =
        printer->columns ? MAX(printer->columns, indent + NARROWEST_NAME) - indent : SIZE_MAX / 2;
    OWNED(strings) string_vector lines = {0};
    run_lines(printer, node, last, columns, &lines);
    printer->lines += lines.count;
    for (size_t i = 0; printer->out && i < lines.count; i++) {
        OWNED(free) char *text = text_shortened(lines.items[i], columns);
        if (i)
            fprintf(printer->out, "%*s", SHARE_COLUMNS, "");
        else
            fprintf(printer->out, "%6.1f%%  ", percent_of(node->weight.period, printer->whole));
        fprintf(printer->out, "%.*s%s%s\n", (int)printer->margin.count,
                printer->margin.count ? (const char *)printer->margin.items : "",
                !i || !*branch   ? branch
                : *branch == '|' ? "|  "
                                 : "   ",
                text);
    }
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

void tree_print(FILE *out, const call_tree *tree, const struct functions *functions, uint64_t whole,
                size_t columns)
{
    struct printer printer = {out, tree->items, functions, whole, .columns = columns};
    pack_bytes(&printer.margin, "        ", 8);
    print_below(&printer, tree->items, true);
    vector_free(&printer.margin);
}

void tree_print_overview(FILE *out, const call_tree *tree, const struct functions *functions,
                         uint64_t whole, size_t lines, size_t columns)
{
    struct printer printer = {NULL,
                              tree->items,
                              functions,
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
