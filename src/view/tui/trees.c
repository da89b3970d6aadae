/* The top-down and bottom-up trees. */
#include "view/tui/state.h"

enum { OPENED = 1, CLOSED };
enum { OPEN_FROM_PERCENT = 10, SMALLEST_CALLER_PARTS = 10000 };

struct tree_walk {
    struct browser *browser;
    const call_tree *tree;
    const bool *leads_to_match; /* by node; NULL unless searching */
};

static bool is_open(const struct browser *browser, uint64_t path, bool by_default)
{
    uint32_t folding = map_get(&browser->foldings, path);
    return folding ? folding == OPENED : by_default;
}

static bool opens_by_itself(const struct tree_walk *walk, uint32_t id)
{
    if (walk->leads_to_match)
        return walk->leads_to_match[id];
    return percent_of(walk->tree->items[id].weight.period, walk->tree->items[0].weight.period) >=
           OPEN_FROM_PERCENT;
}

static void add_node(const struct tree_walk *walk, uint32_t id, uint64_t parent, int depth);

static void add_children(const struct tree_walk *walk, uint32_t id, uint64_t path, int depth)
{
    const struct call_node *node = &walk->tree->items[id];
    for (uint32_t i = 0; i < node->child_count; i++)
        add_node(walk, node->first_child + i, path, depth);
}

static void add_node(const struct tree_walk *walk, uint32_t id, uint64_t parent, int depth)
{
    struct browser *browser = walk->browser;
    const struct call_node *node = &walk->tree->items[id];
    struct item item = {path_key(parent, browser_function(browser, node->function)),
                        node->function,
                        node->weight,
                        node->weight,
                        .depth = depth,
                        .can_open = node->child_count};
    for (uint32_t i = 0; i < node->child_count; i++) {
        item.self.samples -= walk->tree->items[node->first_child + i].weight.samples;
        item.self.period -= walk->tree->items[node->first_child + i].weight.period;
    }
    item.is_open = item.can_open && is_open(browser, item.key, opens_by_itself(walk, id));
    vector_push(&browser->items, item);
    if (item.is_open)
        add_children(walk, id, item.key, depth + 1);
}

/* By node: whether a match is somewhere below it. To be freed. */
static bool *find_matches(const struct browser *browser, const call_tree *tree)
{
    bool *leads = xcalloc(tree->count, sizeof(*leads));
    for (size_t id = tree->count; id--;) {
        const struct call_node *node = &tree->items[id];
        for (uint32_t child = node->first_child;
             !leads[id] && child < node->first_child + node->child_count; child++)
            leads[id] =
                leads[child] ||
                item_matches(browser, &(struct item){.function = tree->items[child].function});
    }
    return leads;
}

static void build_top_down(struct browser *browser)
{
    const call_tree *tree = browser_top_down(browser);
    OWNED(free) bool *leads = *browser->at.search ? find_matches(browser, tree) : NULL;
    struct tree_walk walk = {browser, tree, leads};
    if (tree->items[0].function)
        add_node(&walk, 0, SCREEN_TOP_DOWN, 0);
    else
        add_children(&walk, 0, SCREEN_TOP_DOWN, 0);
}

static void build_bottom_up(struct browser *browser)
{
    const struct table *table = &browser->part.table;
    OWNED(vector) row_list rows = {0};
    OWNED(vector) call_tree tree = {0};
    table_sorted_rows(table, BY_SELF_PERIOD, &rows);
    vector_each(row, &rows) {
        uint32_t id = table->functions->frames.items[(*row)->frame].function;
        const struct function *function = browser_function(browser, id);
        if (!browser_matches(browser, function->name))
            continue;
        struct item item = {path_key(SCREEN_BOTTOM_UP, function), id, .total = (*row)->self};
        vector_each(node, &(*row)->nodes)
            item.can_open |= table_calling_function(table, *node) != 0;
        item.is_open = item.can_open && is_open(browser, item.key, false);
        vector_push(&browser->items, item);
        if (item.is_open) {
            call_tree_build(&tree, table, *row, TREE_CALLERS_OF_SELF,
                            item.total.period / SMALLEST_CALLER_PARTS);
            add_children(&(struct tree_walk){browser, &tree, NULL}, 0, item.key, 1);
        }
    }
}

static void draw_node(const struct browser *browser, const struct item *item, int row)
{
    int column = draw_share(row, 0, item->total, browser->part.weight);
    if (browser->at.screen == SCREEN_TOP_DOWN)
        column = draw_share(row, column, item->self, browser->part.weight);
    /* In a deep tree the levels slide left, so that those near the cursor keep room for names. */
    int levels = MAX(terminal_width() / 7, 1),
        hidden = MAX(browser_selected(browser)->depth - levels * 2 / 3, 0) / 4 * 4,
        level = item->depth - hidden;
    if (level < 0 || level > levels)
        terminal_put(row, column + 2 * MIN(MAX(level, 0), levels), 1, STYLE_FAINT,
                     level < 0 ? "<" : ">");
    column += 2 * MIN(MAX(level, 0), levels) + (level < 0 || level > levels);
    terminal_put(row, column, 1, STYLE_FAINT,
                 item->is_open    ? terminal_glyph("▾", "-")
                 : item->can_open ? terminal_glyph("▸", "+")
                                  : "");
    draw_function(browser, item, row, column + 2);
}

static void draw_tree(struct browser *browser)
{
    draw_titles(browser->at.screen == SCREEN_TOP_DOWN
                    ? "  Total    Self   Function, then its callees"
                    : "   Self   Function, then its callers",
                true);
    draw_items(browser, body_height(), draw_node);
}

static void select_parent(struct browser *browser)
{
    for (size_t i = browser->cursor; i--;) {
        if (browser->items.items[i].depth < browser_selected(browser)->depth) {
            browser_select(browser, i);
            return;
        }
    }
}

static bool press_in_tree(struct browser *browser, int key)
{
    const struct item *item = browser_selected(browser);
    if (key != PRESS_LEFT && key != PRESS_RIGHT && key != ' ')
        return false;
    if (key == PRESS_LEFT && !item->is_open)
        select_parent(browser);
    else if (key == PRESS_RIGHT && item->is_open)
        browser_move(browser, 1);
    else if (item->can_open)
        *map_slot(&browser->foldings, item->key) = item->is_open ? CLOSED : OPENED;
    return true;
}

#define TREE_HINTS "Right open  Left close  Enter annotate  z zoom  / search"

const struct screen top_down_screen = {"Top-down", TREE_HINTS, build_top_down, draw_tree,
                                       press_in_tree};
const struct screen bottom_up_screen = {"Bottom-up", TREE_HINTS, build_bottom_up, draw_tree,
                                        press_in_tree};
