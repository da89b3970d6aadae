/* The flame graph, with callers above their callees. Its items are boxes, each before its callees.
 */
#include "view/tui/state.h"

#include <math.h>

enum { ROOT_PATH = SCREEN_FLAME };

/* The nodes from the root to the one with that path. False if there is none. */
static bool find_path(const struct browser *browser, uint32_t id, uint64_t path, u32_vector *nodes)
{
    const struct call_node *all = browser->top_down.items, *node = &all[id];
    vector_push(nodes, id);
    if (path == browser->at.flame_root)
        return true;
    for (uint32_t child = node->first_child; child < node->first_child + node->child_count; child++)
        if (find_path(browser, child,
                      path_key(path, browser_function(browser, all[child].function)), nodes))
            return true;
    nodes->count--;
    return false;
}

static void add_box(struct browser *browser, const struct call_node *node, uint64_t path, int depth,
                    int column, int width)
{
    vector_push(&browser->items,
                {path, node->function, .total = node->weight, .text = node->function ? NULL : "all",
                 .depth = depth, .column = column, .width = width});
}

static void add_boxes(struct browser *browser, const struct call_node *node, uint64_t path,
                      int depth, double left, double scale)
{
    int column = (int)lround(left),
        width = (int)lround(left + (double)node->weight.period * scale) - column;
    if (width < 1)
        return;
    add_box(browser, node, path, depth, column, width);
    const struct call_node *child = &browser->top_down.items[node->first_child];
    for (uint32_t i = 0; i < node->child_count && (double)child->weight.period * scale >= 0.5;
         i++, child++) {
        add_boxes(browser, child, path_key(path, browser_function(browser, child->function)),
                  depth + 1, left, scale);
        left += (double)child->weight.period * scale;
    }
}

static void build_flame(struct browser *browser)
{
    const struct call_node *nodes = browser_top_down(browser)->items;
    OWNED(vector) u32_vector spine = {0};
    if (!browser->at.flame_root || !find_path(browser, 0, ROOT_PATH, &spine))
        vector_push(&spine, 0);
    uint64_t path = ROOT_PATH;
    for (size_t depth = 0; depth < spine.count; depth++) {
        const struct call_node *node = &nodes[spine.items[depth]];
        path = depth ? path_key(path, browser_function(browser, node->function)) : path;
        if (depth + 1 < spine.count)
            add_box(browser, node, path, (int)depth, 0, terminal_width());
        else if (node->weight.period)
            add_boxes(browser, node, path, (int)depth, 0,
                      terminal_width() / (double)node->weight.period);
    }
}

static enum style box_style(const struct browser *browser, const struct item *item)
{
    const struct function *function = browser_function(browser, item->function);
    return item == browser_selected(browser) ? STYLE_SELECTED
           : item_matches(browser, item)     ? STYLE_MATCH
           : !function->module               ? (terminal_has_colors() ? STYLE_BAR : STYLE_PLAIN)
           : function->is_inlined            ? STYLE_INLINED_BOX
           : module_in_kernel(function->module)
               ? STYLE_KERNEL_BOX
               : STYLE_BOX + hash_bytes(function->name, strlen(function->name)) % BOX_SHADES;
}

static void draw_box(const struct browser *browser, const struct item *item, int row)
{
    enum style style = box_style(browser, item);
    OWNED(free)
    char *name = text_printable(item->text ?: browser_function(browser, item->function)->name);
    terminal_fill(row, item->column, item->width, style, terminal_has_colors() ? " " : "_");
    terminal_put(row, item->column, 1, style, terminal_glyph("▏", "|"));
    int end = terminal_put(row, item->column + 1, item->width - 1, style, name);
    /* A cut name must not pass for a whole one. */
    if (item->width > 1 && text_columns(name) >= (size_t)item->width)
        terminal_put(row, MAX(end - 1, item->column + 1), 1, style, terminal_glyph("…", "~"));
}

static uint64_t matched_period(const struct browser *browser, const struct call_node *node)
{
    if (item_matches(browser, &(struct item){.function = node->function}))
        return node->weight.period;
    uint64_t sum = 0;
    for (uint32_t i = 0; i < node->child_count; i++)
        sum += matched_period(browser, &browser->top_down.items[node->first_child + i]);
    return sum;
}

static void draw_flame(struct browser *browser)
{
    size_t *scroll = &browser->at.scrolls[SCREEN_FLAME], rows = (size_t)body_height(),
           depth = (size_t)browser_selected(browser)->depth;
    *scroll = MIN(MAX(*scroll + rows, depth + 1 + rows / 3) - rows, depth);
    vector_each(item, &browser->items)
        if ((size_t)item->depth - *scroll < rows)
            draw_box(browser, item, BODY_TOP + item->depth - (int)*scroll);
    if (!browser->items.count)
        draw_items(browser, body_height(), draw_box);
    OWNED(free)
    char *title = *browser->at.search
                      ? xformat(" Matches have %.2f%%",
                                percent_of(matched_period(browser, browser->top_down.items),
                                           browser->part.weight.period))
                      : xstrdup(" Callers are above their callees; width is share");
    draw_titles(title, false);
}

/* The nearest box before or after the cursor that is `levels` deeper. */
static void step(struct browser *browser, int direction, int levels)
{
    int depth = browser_selected(browser)->depth + levels;
    for (size_t i = browser->cursor + (size_t)direction; i < browser->items.count;
         i += (size_t)direction) {
        if (browser->items.items[i].depth == depth) {
            browser_select(browser, i);
            return;
        }
        if (levels > 0)
            return;
    }
}

static bool press_in_flame(struct browser *browser, int key)
{
    if (key == PRESS_UP || key == PRESS_DOWN) {
        step(browser, key == PRESS_UP ? -1 : 1, key == PRESS_UP ? -1 : 1);
    } else if (key == PRESS_LEFT || key == PRESS_RIGHT) {
        step(browser, key == PRESS_LEFT ? -1 : 1, 0);
    } else if (key == ' ') {
        browser_push(browser);
        memcpy(browser->at.search, vector_last(&browser->history)->search, NAME_BYTES);
        browser->at.flame_root = browser_selected(browser)->key;
    } else {
        return false;
    }
    return true;
}

const struct screen flame_screen = {"Flame",
                                    "Arrows move  Space widen  Enter annotate  z zoom  / search",
                                    build_flame, draw_flame, press_in_flame};
