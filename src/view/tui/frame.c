#include "view/tui/frame.h"

#include "view/text/report.h"

#include <limits.h>

enum { FEWEST_ROWS = 7, FEWEST_COLUMNS = 40 };

const struct screen *screen_of(enum screen_id id)
{
    static const struct screen *const screens[SCREEN_COUNT] = {
        &functions_screen,    &calls_screen,   &top_down_screen, &bottom_up_screen,
        &flame_screen,        &threads_screen, &objects_screen,  &source_screen,
        &instructions_screen, &help_screen,    &warnings_screen};
    return screens[id];
}

static char *heading_text(const struct browser *browser)
{
    struct profile_event event = browser->part.profile.events.items[browser->event];
    event.weight = browser->part.weight;
    char *text = NULL;
    size_t size;
    FILE *out = checked(open_memstream(&text, &size));
    report_print_heading(out, &browser->part.profile, &event);
    fclose(out);
    text[strcspn(text, "\n")] = '\0';
    return text;
}

/* NULL without a zoom. */
static char *zoom_text(const struct browser *browser)
{
    const struct spot *at = &browser->at;
    OWNED(strings) string_vector parts = {0};
    if (at->zoom.thread)
        vector_push(&parts, xformat("thread %s", at->thread_name));
    if (at->zoom.object)
        vector_push(&parts, xformat("object %s", at->object_name));
    if (at->zoom.function)
        vector_push(&parts, xformat("function %s", at->function_name));
    if (!parts.count)
        return NULL;
    OWNED(free) char *names = text_join(&parts, ", ");
    return xformat(" %.1f%% in %s ",
                   percent_of(browser->part.weight.period,
                              browser->part.profile.events.items[browser->event].weight.period),
                   names);
}

static void draw_title(const struct browser *browser)
{
    OWNED(free) char *heading = heading_text(browser);
    OWNED(free) char *zoom = zoom_text(browser);
    OWNED(free) char *title = text_printable(browser->input->title);
    OWNED(free) char *short_title = text_shortened(title, (size_t)terminal_width() / 3);
    terminal_fill(0, 0, terminal_width(), STYLE_BAR, " ");
    int column = terminal_put(0, 0, INT_MAX, STYLE_MATCH, browser->is_paused ? " Paused " : "");
    column = zoom ? terminal_put(0, column, INT_MAX, STYLE_SELECTED, zoom)
                  : terminal_put(0, column + 1, INT_MAX, STYLE_BAR, short_title);
    terminal_put(0, column + 2, INT_MAX, STYLE_BAR, heading);
}

static void draw_tabs(const struct browser *browser)
{
    int column = 1;
    for (int id = 0; id < SCREEN_TABS; id++) {
        bool is_current = id == (int)browser->at.screen;
        OWNED(free) char *tab = xformat("%d %s", id + 1, screen_of(id)->name);
        column = terminal_put(1, column, INT_MAX, is_current ? STYLE_ACCENT : STYLE_FAINT, tab) + 2;
    }
}

/* The selected function in full, since its line may have had to cut the name. */
static char *selection_text(const struct browser *browser)
{
    const struct item *item = browser_selected(browser);
    if (!item->function)
        return xstrdup("");
    const struct function *function = browser_function(browser, item->function);
    return xformat("%.2f%% (%s samples)  %s%s  %s",
                   percent_of(item->total.period, browser->part.weight.period),
                   text_of_count(item->total.samples).text, function->name,
                   function->is_inlined ? " (inlined)" : "", function_object(function));
}

static void draw_status(const struct browser *browser, int row)
{
    bool shows_code =
        browser->at.screen == SCREEN_SOURCE || browser->at.screen == SCREEN_INSTRUCTIONS;
    const string_vector *notes = &browser->annotation.notes;
    const char *warning = browser->message
                              ?: shows_code && notes->count ? *vector_last(notes)
                                                            : NULL;
    OWNED(free) char *text = warning ? xstrdup(warning) : selection_text(browser);
    OWNED(free) char *printable = text_printable(text);
    OWNED(free) char *shown = text_shortened(printable, (size_t)terminal_width() - 2);
    terminal_put(row, 1, INT_MAX, warning ? STYLE_HOT : STYLE_FAINT, shown);
}

static void draw_hints(const struct browser *browser, int row)
{
    OWNED(free) char *search = text_printable(browser->at.search);
    OWNED(free)
    char *hints = browser->is_typing ? xformat("/%s_", search)
                  : *search          ? xformat("/%s  n next  Esc clear", search)
                                     : xstrdup(screen_of(browser->at.screen)->hints);
    size_t count = browser->input->notes->count + browser->annotation.notes.count;
    OWNED(free)
    char *warnings =
        count ? xformat(" w %zu warning%s ", count, count > 1 ? "s" : "") : xstrdup("");
    static const char always[] = " ? keys  q quit ";
    int right = terminal_width() - (int)(strlen(warnings) + strlen(always));
    /* Whole hints only. */
    for (char *end = hints + strlen(hints);
         !*search && end > hints && strlen(hints) >= (size_t)right; end--)
        if (text_starts(end, "  "))
            *end = '\0';
    terminal_fill(row, 0, terminal_width(), STYLE_BAR, " ");
    terminal_put(row, 1, right - 1, STYLE_BAR, hints);
    terminal_put(row, terminal_put(row, right, INT_MAX, STYLE_MATCH, warnings), INT_MAX, STYLE_BAR,
                 always);
}

void browser_draw(struct browser *browser)
{
    terminal_blank();
    if (terminal_height() < FEWEST_ROWS || terminal_width() < FEWEST_COLUMNS) {
        terminal_put(0, 0, INT_MAX, STYLE_PLAIN, "Too small; q quits");
    } else {
        draw_title(browser);
        draw_tabs(browser);
        screen_of(browser->at.screen)->draw(browser);
        draw_status(browser, terminal_height() - 2);
        draw_hints(browser, terminal_height() - 1);
    }
    terminal_show();
}
