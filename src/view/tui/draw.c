#include "view/text/tree_text.h"
#include "view/tui/state.h"

#include <limits.h>

enum { HOT_PERCENT = 10, WARM_PERCENT = 1 };

int body_height(void)
{
    return MAX(terminal_height() - BODY_MARGINS, 1);
}

void draw_items(struct browser *browser, int height, item_drawer *draw)
{
    size_t *scroll = &browser->at.scrolls[browser->at.screen], rows = (size_t)height,
           margin = MIN(3, (rows - 1) / 2), cursor = browser->cursor;
    if (cursor >= *scroll + rows || cursor < *scroll)
        *scroll = cursor - MIN(cursor, rows / 2);
    *scroll = MIN(*scroll, cursor - MIN(cursor, margin));
    *scroll = MAX(*scroll + rows, cursor + margin + 1) - rows;
    *scroll = MIN(*scroll, browser->items.count - MIN(browser->items.count, rows));
    for (size_t i = *scroll; i < MIN(browser->items.count, *scroll + rows); i++) {
        int row = BODY_TOP + (int)(i - *scroll);
        draw(browser, &browser->items.items[i], row);
        if (i == cursor && browser->items.items[i].key)
            terminal_restyle_row(row, STYLE_SELECTED);
    }
    if (!browser->items.count)
        terminal_put(BODY_TOP + 1, 2, INT_MAX, STYLE_FAINT,
                     *browser->at.search       ? "Nothing matches."
                     : browser->input->refresh ? "Waiting for samples."
                                               : "No samples.");
}

static enum style heat_of(double percent)
{
    return percent >= HOT_PERCENT ? STYLE_HOT : percent >= WARM_PERCENT ? STYLE_WARM : STYLE_PLAIN;
}

int draw_share(int row, int column, struct weight part, struct weight whole)
{
    double percent = percent_of(part.period, whole.period);
    OWNED(free) char *text = xformat("%6.2f%%", percent);
    if (part.samples)
        terminal_put(row, column, SHARE_COLUMNS, heat_of(percent), text);
    return column + SHARE_COLUMNS;
}

int draw_bar(int row, int column, int width, struct weight part, struct weight whole)
{
    static const char *const eighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    double percent = MIN(percent_of(part.period, whole.period), 100);
    int length = (int)(percent * width * 8 / 100 + 0.5);
    terminal_fill(row, column, length / 8, heat_of(percent), terminal_glyph("█", "#"));
    terminal_put(row, column + length / 8, 1, heat_of(percent),
                 terminal_glyph(eighths[length % 8], ""));
    return column + width + 1;
}

static enum style style_of(const struct function *function)
{
    return function->is_inlined                              ? STYLE_INLINED
           : !function->module || !function->symbol.is_named ? STYLE_FAINT
           : module_in_kernel(function->module)              ? STYLE_KERNEL
                                                             : STYLE_PLAIN;
}

void draw_name(const struct browser *browser, const struct item *item, int row, int column,
               int width)
{
    const struct function *function = item->text ? NULL : browser_function(browser, item->function);
    OWNED(free) char *name = function ? function_text(function) : xstrdup(item->text);
    OWNED(free) char *shown = text_shortened(name, (size_t)MAX(width, 0));
    enum style style = item_matches(browser, item) ? STYLE_MATCH
                       : item->style || !function  ? item->style
                                                   : style_of(function);
    int end = terminal_put(row, column, width, style, shown) + 2;
    terminal_put(row, end, column + width - end, STYLE_FAINT, item->detail ?: "");
}

static int object_width(void)
{
    return MIN(terminal_width() / 5, 26);
}

void draw_function(const struct browser *browser, const struct item *item, int row, int column)
{
    int object_at = terminal_width() - object_width();
    draw_name(browser, item, row, column, object_at - column - 1);
    if (!item->function)
        return;
    OWNED(free)
    char *object = text_printable(function_object(browser_function(browser, item->function)));
    OWNED(free) char *shown = text_shortened(object, (size_t)object_width());
    terminal_put(row, object_at, object_width(), STYLE_FAINT, shown);
}

void draw_titles(const char *left, bool with_object)
{
    terminal_put(BODY_TOP - 1, 0, INT_MAX, STYLE_STRONG, left);
    if (with_object)
        terminal_put(BODY_TOP - 1, terminal_width() - object_width(), INT_MAX, STYLE_STRONG,
                     "Object");
}
