/* The screens of functions, threads and objects, and of one function's callers and callees. */
#include "view/tui/state.h"

#include <inttypes.h>

enum { BAR_COLUMNS = 10, SHORTEST_BODY_WITH_PANE = 16, TALLEST_PANE = 9 };

static int by_self(const void *first, const void *second)
{
    const struct item *a = first, *b = second;
    return COMPARE(b->self.period, a->self.period) ?: COMPARE(b->total.period, a->total.period) ?: COMPARE(a->function, b->function) ?: COMPARE(a->key, b->key);
}

static int by_total(const void *first, const void *second)
{
    const struct item *a = first, *b = second;
    return COMPARE(b->total.period, a->total.period) ?: by_self(a, b);
}

static void build_functions(struct browser *browser)
{
    vector_each(row, &browser->part.table.rows) {
        uint32_t id = browser->part.functions.frames.items[row->frame].function;
        const struct function *function = browser_function(browser, id);
        if (browser_matches(browser, function->name))
            vector_push(&browser->items,
                        {function_key(function), id, row->self, .total = row->total});
    }
    vector_sort(&browser->items, browser->sorts_by_total ? by_total : by_self);
}

static int draw_shares(const struct browser *browser, const struct item *item, int row)
{
    struct weight whole = browser->part.weight;
    int column = draw_share(row, draw_share(row, 0, item->self, whole), item->total, whole);
    return draw_bar(row, column, BAR_COLUMNS, browser->sorts_by_total ? item->total : item->self,
                    whole);
}

static void draw_sorted_titles(const struct browser *browser, const char *name, bool with_object)
{
    const char *mark = terminal_glyph("▾", "v");
    OWNED(free)
    char *titles = xformat("  %sSelf  %sTotal %*s %s", browser->sorts_by_total ? " " : mark,
                           browser->sorts_by_total ? mark : " ", BAR_COLUMNS, "", name);
    draw_titles(titles, with_object);
}

static void draw_function_row(const struct browser *browser, const struct item *item, int row)
{
    draw_function(browser, item, row, draw_shares(browser, item, row));
}

static void draw_pane(const struct browser *browser, enum tree_direction direction, int top,
                      int height)
{
    int width = terminal_width() / 2, left = direction == TREE_CALLEES ? width : 0;
    terminal_put(top, left + 2, width, STYLE_ACCENT,
                 direction == TREE_CALLEES ? " Callees " : " Callers ");
    OWNED(vector) neighbours found = {0};
    neighbours_find(&found, &browser->part.table, browser_selected(browser)->function, direction);
    for (int i = 0; i < height - 1 && (size_t)i < found.count; i++) {
        int column = draw_share(top + 1 + i, left, found.items[i].weight, browser->part.weight);
        draw_name(browser, &(struct item){.function = found.items[i].function}, top + 1 + i, column,
                  width - SHARE_COLUMNS - 1);
    }
}

static void draw_functions(struct browser *browser)
{
    const struct event *event = browser->part.profile.events.items[browser->event].event;
    int pane = body_height() >= SHORTEST_BODY_WITH_PANE && event->has_stacks
                   ? MIN(body_height() / 3, TALLEST_PANE)
                   : 0,
        top = BODY_TOP + body_height() - pane;
    draw_sorted_titles(browser, "Function", true);
    draw_items(browser, body_height() - pane, draw_function_row);
    if (pane) {
        terminal_fill(top, 0, terminal_width(), STYLE_FAINT, terminal_glyph("─", "-"));
        draw_pane(browser, TREE_CALLERS, top, pane);
        draw_pane(browser, TREE_CALLEES, top, pane);
    }
}

static bool press_to_follow(struct browser *browser, int key)
{
    uint32_t function = browser_selected(browser)->function;
    if (key == PRESS_RIGHT && function &&
        !(browser->at.screen == SCREEN_CALLS &&
          function_key(browser_function(browser, function)) == browser->at.subject))
        browser_open(browser, SCREEN_CALLS, function);
    return key == PRESS_RIGHT;
}

static void add_neighbours(struct browser *browser, uint32_t function,
                           enum tree_direction direction)
{
    OWNED(vector) neighbours found = {0};
    neighbours_find(&found, &browser->part.table, function, direction);
    const char *title = direction == TREE_CALLEES ? "Callees" : "Callers";
    vector_push(
        &browser->items,
        {.text = title, .detail = found.count ? NULL : "none sampled", .style = STYLE_ACCENT});
    vector_each(other, &found)
        vector_push(&browser->items,
                    {path_key(direction, browser_function(browser, other->function)),
                     other->function, .total = other->weight, .depth = 1});
}

static void build_calls(struct browser *browser)
{
    uint32_t function = function_with_key(&browser->part.functions, browser->at.subject);
    if (!function)
        return;
    struct row row = row_of_function(&browser->part.table, function);
    vector_free(&row.nodes);
    add_neighbours(browser, function, TREE_CALLERS);
    vector_push(&browser->items, {.text = ""});
    browser->cursor = browser->items.count;
    vector_push(&browser->items,
                {browser->at.subject, function, row.self, row.total, .style = STYLE_STRONG});
    vector_push(&browser->items, {.text = ""});
    add_neighbours(browser, function, TREE_CALLEES);
}

static void draw_call_row(const struct browser *browser, const struct item *item, int row)
{
    struct weight whole = browser->part.weight;
    int column = draw_share(row, draw_share(row, 0, item->self, whole), item->total, whole);
    draw_function(browser, item, row,
                  draw_bar(row, column, BAR_COLUMNS, item->total, whole) + 2 * item->depth);
}

static void draw_calls(struct browser *browser)
{
    draw_titles("   Self   Total            Function", true);
    draw_items(browser, body_height(), draw_call_row);
}

static void build_threads(struct browser *browser)
{
    const struct profile *profile = &browser->part.profile;
    OWNED(free)
    struct weight *weights = xcalloc(label_sets_end(&profile->labels), sizeof(*weights));
    OWNED(map) struct map numbers = {0};
    vector_each(bucket, &profile->buckets)
        weight_add(&weights[bucket->labels], bucket->weight);
    for (uint32_t id = 1; id < label_sets_end(&profile->labels); id++) {
        const char *comm = label_text(&profile->labels, id, LABEL_COMM);
        if (!weights[id].samples || !browser_matches(browser, comm))
            continue;
        uint32_t *number = map_slot(&numbers, thread_key(profile, id));
        if (!*number) {
            vector_push(
                &browser->items,
                {thread_key(profile, id), .text = browser_keep(browser, comm),
                 .detail = arena_format(&browser->text, "tid %d, pid %d",
                                        (int)label_value(&profile->labels, id, LABEL_TID),
                                        (int)label_value(&profile->labels, id, LABEL_PID))});
            *number = (uint32_t)browser->items.count;
        }
        weight_add(&browser->items.items[*number - 1].self, weights[id]);
    }
    vector_sort(&browser->items, by_self);
}

static void draw_thread_row(const struct browser *browser, const struct item *item, int row)
{
    struct weight whole = browser->part.weight;
    int column =
        draw_bar(row, draw_share(row, 0, item->self, whole), BAR_COLUMNS, item->self, whole);
    draw_name(browser, item, row, column, terminal_width() - column);
}

static void draw_threads(struct browser *browser)
{
    draw_titles("  Share            Thread", false);
    draw_items(browser, body_height(), draw_thread_row);
}

static void build_objects(struct browser *browser)
{
    OWNED(table) struct table table;
    table_build(&table, &browser->part.functions, browser->event,
                &(struct sort_keys){{SORT_DSO}, 1});
    vector_each(row, &table.rows) {
        const struct function *function = frame_function(table.functions, row->frame);
        if (function->module && browser_matches(browser, function->module->name))
            vector_push(&browser->items,
                        {object_key(function), 0, row->self, row->total,
                         browser_keep(browser, function->module->name),
                         .detail = text_equal(function->module->path, function->module->name)
                                       ? NULL
                                       : browser_keep(browser, function->module->path)});
    }
    vector_sort(&browser->items, browser->sorts_by_total ? by_total : by_self);
}

static void draw_object_row(const struct browser *browser, const struct item *item, int row)
{
    int column = draw_shares(browser, item, row);
    draw_name(browser, item, row, column, terminal_width() - column);
}

static void draw_objects(struct browser *browser)
{
    draw_sorted_titles(browser, "Object", false);
    draw_items(browser, body_height(), draw_object_row);
}

const struct screen functions_screen = {"Functions",
                                        "Enter annotate  Right calls  z zoom  / search  s sort",
                                        build_functions, draw_functions, press_to_follow};
const struct screen calls_screen = {"Calls", "Right follow  Enter annotate  z zoom  Esc back",
                                    build_calls, draw_calls, press_to_follow};
const struct screen threads_screen = {"Threads", "Enter zoom  / search", build_threads,
                                      draw_threads, NULL};
const struct screen objects_screen = {"Objects", "Enter zoom  / search  s sort", build_objects,
                                      draw_objects, NULL};
