/* The screens of plain text: keys and warnings. */
#include "view/tui/state.h"

#include <limits.h>

enum { KEY_COLUMNS = 20 };

static void add_text(struct browser *browser, const char *text, const char *detail)
{
    vector_push(&browser->items, {browser->items.count + 1, .text = text, .detail = detail});
}

static void build_help(struct browser *browser)
{
    static const char *const keys[][2] = {
        {"1 to 7, Tab", "Choose a screen"},
        {"Up Down, k j", "Move; also PgUp, PgDn, Home or g, End or G"},
        {"Right Left, l h", "Open or close a node; follow a call, or go back"},
        {"Enter", "Annotate the function; zoom into the thread or object"},
        {"Esc, Backspace", "Go back: undo a search, a zoom or a step"},
        {"/  n  N", "Search; next match; previous match"},
        {"z", "Zoom into the function, thread or object"},
        {"o", "Zoom into the function's object"},
        {"u", "Undo all zooms"},
        {"Space", "In the flame graph, widen the box"},
        {"s", "Sort by self or by total"},
        {"i", "Hide or show inlined functions"},
        {"e", "Next event"},
        {"a  M", "In code: source or instructions; AT&T or Intel syntax"},
        {"]  [", "In code: next or previous line with samples"},
        {"p", "In sonde top: pause or resume"},
        {"w", "Warnings"},
        {"q", "Quit"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        add_text(browser, keys[i][1], keys[i][0]);
}

static void add_wrapped(struct browser *browser, const char *note)
{
    size_t width = (size_t)MAX(terminal_width() - 2, 8);
    for (const char *rest = browser_keep(browser, note); *rest; rest += strspn(rest, " ")) {
        size_t length = strlen(rest);
        if (length > width) {
            const char *space = memrchr(rest, ' ', width + 1);
            length = space && space > rest ? (size_t)(space - rest) : width;
            while (length > 1 && (rest[length] & 0xc0) == 0x80) /* inside a character */
                length--;
        }
        add_text(browser, arena_copy(&browser->text, rest, length), NULL);
        rest += length;
    }
    vector_push(&browser->items, {.text = ""});
}

static void build_warnings(struct browser *browser)
{
    vector_each(note, &browser->annotation.notes)
        add_wrapped(browser, *note);
    vector_each(note, browser->input->notes)
        add_wrapped(browser, *note);
    if (!browser->items.count)
        add_text(browser, "There are none.", NULL);
}

static void draw_text(const struct browser *browser, const struct item *item, int row)
{
    terminal_put(row, 1, KEY_COLUMNS, STYLE_ACCENT, item->detail ?: "");
    terminal_put(row, item->detail ? KEY_COLUMNS : 1, INT_MAX,
                 item_matches(browser, item) ? STYLE_MATCH : STYLE_PLAIN, item->text);
}

static void draw_page(struct browser *browser)
{
    draw_titles(browser->at.screen == SCREEN_HELP ? " Keys" : " Warnings", false);
    draw_items(browser, body_height(), draw_text);
}

const struct screen help_screen = {"Keys", "Esc back", build_help, draw_page, NULL};
const struct screen warnings_screen = {"Warnings", "Esc back", build_warnings, draw_page, NULL};
