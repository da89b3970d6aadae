#include "view/tui/state.h"

enum { MAX_HISTORY_LENGTH = 256 };

void browser_drop_part(struct browser *browser)
{
    annotation_cleanup(&browser->annotation);
    browser->annotation = (struct annotation){0};
    vector_free(&browser->top_down);
    zoomed_cleanup(&browser->part);
}

void browser_load_part(struct browser *browser)
{
    browser_drop_part(browser);
    zoomed_build(&browser->part, browser->input->functions, browser->event, browser->at.zoom,
                 !browser->hides_inlined);
}

void browser_push(struct browser *browser)
{
    if (browser->history.count == MAX_HISTORY_LENGTH) {
        browser->history.items[1] = browser->history.items[0];
        vector_drop_front(&browser->history, 1);
    }
    vector_push(&browser->history, browser->at);
    browser->at.search[0] = '\0';
}

void browser_open(struct browser *browser, enum screen_id screen, uint32_t function)
{
    browser_push(browser);
    browser->at.screen = screen;
    browser->at.subject = function ? function_key(browser_function(browser, function)) : 0;
    browser->at.cursors[screen] = browser->at.scrolls[screen] = 0;
}

void browser_select(struct browser *browser, size_t index)
{
    browser->cursor = index;
    browser->at.cursors[browser->at.screen] = browser->items.items[index].key;
}

void browser_move(struct browser *browser, long steps)
{
    size_t direction = steps < 0 ? SIZE_MAX : 1, left = (size_t)labs(steps);
    for (size_t i = browser->cursor + direction; i < browser->items.count; i += direction) {
        left -= left > 0;
        if (!browser->items.items[i].key)
            continue;
        browser_select(browser, i);
        if (!left)
            break;
    }
}

bool browser_seek(struct browser *browser, int direction,
                  bool (*passes)(const struct browser *browser, const struct item *item))
{
    size_t count = browser->items.count;
    for (size_t step = 1; step <= count; step++) {
        size_t i = (browser->cursor + (direction > 0 ? step : count - step)) % count;
        if (browser->items.items[i].key && passes(browser, &browser->items.items[i])) {
            browser_select(browser, i);
            return true;
        }
    }
    return false;
}

const struct item *browser_selected(const struct browser *browser)
{
    static const struct item none;
    return browser->cursor < browser->items.count ? &browser->items.items[browser->cursor] : &none;
}

bool browser_matches(const struct browser *browser, const char *text)
{
    return strcasestr(text, browser->at.search);
}

bool item_matches(const struct browser *browser, const struct item *item)
{
    return *browser->at.search && (item->text || item->function) &&
           browser_matches(browser, item->text ?: browser_function(browser, item->function)->name);
}

const char *browser_keep(struct browser *browser, const char *text)
{
    OWNED(free) char *printable = text_printable(text);
    return arena_string(&browser->text, printable);
}

const call_tree *browser_top_down(struct browser *browser)
{
    if (!browser->top_down.count) {
        uint32_t function = function_with_key(&browser->part.functions, browser->at.zoom.function);
        struct row row = row_of_function(&browser->part.table, function);
        bool has_root = row.nodes.count;
        call_tree_build(&browser->top_down, &browser->part.table, has_root ? &row : NULL,
                        TREE_CALLEES, 0);
        browser->top_down.items[0].function = has_root ? function : 0;
        vector_free(&row.nodes);
    }
    return &browser->top_down;
}

uint64_t path_key(uint64_t parent, const struct function *function)
{
    uint64_t parts[] = {parent, function_key(function)};
    return hash_bytes(parts, sizeof(parts)) ?: 1;
}
