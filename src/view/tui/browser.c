/* The browser's loop, and the keys that all screens share. */
#include "view/tui/browser.h"

#include "view/tui/frame.h"

#include <limits.h>
#include <stdio.h>
#include <wchar.h>
#include <wctype.h>

enum { TICK_MS = 100 };

static void build_items(struct browser *browser)
{
    browser->items.count = browser->cursor = 0;
    arena_cleanup(&browser->text);
    browser->text = (struct arena){0};
    if (browser->at.screen < SCREEN_TABS)
        strings_cleanup(&browser->annotation.notes);
    screen_of(browser->at.screen)->build(browser);
    uint64_t wanted = browser->at.cursors[browser->at.screen];
    for (size_t i = 0; wanted && i < browser->items.count; i++)
        if (browser->items.items[i].key == wanted)
            browser->cursor = i;
    while (browser->cursor + 1 < browser->items.count && !browser_selected(browser)->key)
        browser->cursor++;
}

static void return_to(struct browser *browser, struct spot spot)
{
    bool is_same_part = memcmp(&spot.zoom, &browser->at.zoom, sizeof(spot.zoom)) == 0;
    browser->at = spot;
    if (!is_same_part)
        browser_load_part(browser);
}

static void go_back(struct browser *browser)
{
    if (*browser->at.search)
        browser->at.search[0] = '\0';
    else if (browser->history.count)
        return_to(browser, browser->history.items[--browser->history.count]);
}

/* The id of the function under the cursor, or of the annotated one; 0 if there is none. */
static uint32_t current_function(const struct browser *browser)
{
    bool shows_code =
        browser->at.screen == SCREEN_SOURCE || browser->at.screen == SCREEN_INSTRUCTIONS;
    return shows_code ? function_with_key(&browser->part.functions, browser->at.subject)
                      : browser_selected(browser)->function;
}

static void show_tab(struct browser *browser, enum screen_id screen)
{
    uint32_t function = current_function(browser);
    browser->at.screen = screen;
    if (screen != SCREEN_CALLS)
        return;
    OWNED(vector) row_list rows = {0};
    table_sorted_rows(&browser->part.table, BY_SELF_PERIOD, &rows);
    if (!function && rows.count)
        function = browser->part.functions.frames.items[rows.items[0]->frame].function;
    browser->at.subject = function ? function_key(browser_function(browser, function)) : 0;
    browser->at.cursors[SCREEN_CALLS] = 0;
}

static void zoom_in(struct browser *browser, uint64_t *slot, uint64_t key, char *name_slot,
                    const char *name)
{
    if (!key || *slot == key)
        return;
    browser_push(browser);
    OWNED(free) char *printable = text_printable(name);
    OWNED(free) char *shortened = text_shortened(printable, NAME_BYTES / 4);
    snprintf(name_slot, NAME_BYTES, "%s", shortened);
    *slot = key;
    struct spot *at = &browser->at;
    at->screen = at->screen >= SCREEN_THREADS ? SCREEN_FUNCTIONS : at->screen;
    at->flame_root = 0;
    memset(at->cursors, 0, sizeof(at->cursors));
    browser_load_part(browser);
}

static void zoom_to_selected(struct browser *browser, bool to_object)
{
    struct spot *at = &browser->at;
    const struct item *item = browser_selected(browser);
    uint32_t id = current_function(browser);
    const struct function *function = id ? browser_function(browser, id) : NULL;
    if (at->screen == SCREEN_THREADS)
        zoom_in(browser, &at->zoom.thread, item->key, at->thread_name, item->text);
    else if (at->screen == SCREEN_OBJECTS)
        zoom_in(browser, &at->zoom.object, item->key, at->object_name, item->text);
    else if (function && to_object && function->module)
        zoom_in(browser, &at->zoom.object, object_key(function), at->object_name,
                function_object(function));
    else if (function && !to_object)
        zoom_in(browser, &at->zoom.function, function_key(function), at->function_name,
                function->name);
}

static void unzoom(struct browser *browser)
{
    browser_push(browser);
    struct spot spot = browser->at;
    spot.zoom = (struct zoom){0};
    spot.flame_root = 0;
    return_to(browser, spot);
}

static void enter(struct browser *browser)
{
    uint32_t function = browser_selected(browser)->function;
    function = function ? compiled_function(&browser->part.table, function) : 0;
    if (browser->at.screen == SCREEN_THREADS || browser->at.screen == SCREEN_OBJECTS) {
        zoom_to_selected(browser, false);
    } else if (browser->part.profile.is_merged) {
        browser->message = "Only one recording at a time can be annotated.";
    } else if (function && browser_function(browser, function)->module) {
        browser_open(browser, SCREEN_SOURCE, function);
        browser->at.cursors[SCREEN_INSTRUCTIONS] = 0;
    }
}

static void next_event(struct browser *browser)
{
    const struct profile *profile = browser->input->functions->profile;
    for (size_t step = 1; step < profile->events.count; step++) {
        uint32_t event = (uint32_t)((browser->event + step) % profile->events.count);
        if (profile->events.items[event].weight.samples) {
            browser->event = event;
            browser_load_part(browser);
            return;
        }
    }
    browser->message = "No other event has samples.";
}

static void toggle_page(struct browser *browser, enum screen_id page)
{
    if (browser->at.screen == page)
        go_back(browser);
    else
        browser_open(browser, page, 0);
}

static void type_search(struct browser *browser, int key)
{
    char *search = browser->at.search, encoded[MB_LEN_MAX];
    size_t length = strlen(search);
    if (key == PRESS_ENTER || key == PRESS_ESCAPE) {
        browser->is_typing = false;
        length = key == PRESS_ESCAPE ? 0 : length;
    } else if (key == PRESS_BACKSPACE) {
        while (length && (search[--length] & 0xc0) == 0x80)
            continue;
    } else if (key < PRESS_UP && iswprint((wint_t)key)) {
        size_t size = wcrtomb(encoded, key, &(mbstate_t){0});
        if (size < NAME_BYTES - length) {
            memcpy(search + length, encoded, size);
            length += size;
        }
    }
    search[length] = '\0';
    build_items(browser);
    if (!item_matches(browser, browser_selected(browser)))
        browser_seek(browser, 1, item_matches);
}

static int plain_key(int key)
{
    static const int aliases[][2] = {{'k', PRESS_UP},
                                     {'j', PRESS_DOWN},
                                     {'h', PRESS_LEFT},
                                     {'l', PRESS_RIGHT},
                                     {'g', PRESS_HOME},
                                     {'G', PRESS_END},
                                     {PRESS_BACKSPACE, PRESS_ESCAPE}};
    for (size_t i = 0; i < ARRAY_SIZE(aliases); i++)
        if (aliases[i][0] == key)
            return aliases[i][1];
    return key;
}

/* These keys leave the items as they are. */
static bool move_cursor(struct browser *browser, int key)
{
    long all = (long)browser->items.count;
    const long moves[][2] = {{PRESS_UP, -1},
                             {PRESS_DOWN, 1},
                             {PRESS_PAGE_UP, -body_height() / 2 - 1},
                             {PRESS_PAGE_DOWN, body_height() / 2 + 1},
                             {PRESS_HOME, -all},
                             {PRESS_END, all}};
    for (size_t i = 0; i < ARRAY_SIZE(moves); i++) {
        if (moves[i][0] == key) {
            browser_move(browser, moves[i][1]);
            return true;
        }
    }
    if ((key == 'n' || key == 'N') && !browser_seek(browser, key == 'n' ? 1 : -1, item_matches))
        browser->message = "Nothing matches; / searches.";
    return key == 'n' || key == 'N';
}

static void press_shared_key(struct browser *browser, int key)
{
    int tab = browser->at.screen < SCREEN_TABS ? (int)browser->at.screen : 0;
    switch (key) {
    case '1' ... '0' + SCREEN_TABS:
        show_tab(browser, key - '1');
        break;
    case '\t':
    case PRESS_BACK_TAB:
        show_tab(browser, (tab + (key == '\t' ? 1 : SCREEN_TABS - 1)) % SCREEN_TABS);
        break;
    case PRESS_ENTER:
    case 'a':
        enter(browser);
        break;
    case PRESS_ESCAPE:
    case PRESS_LEFT:
        go_back(browser);
        break;
    case 'z':
    case 'o':
        zoom_to_selected(browser, key == 'o');
        break;
    case 'u':
        unzoom(browser);
        break;
    case '/':
        browser->is_typing = true;
        browser->at.search[0] = '\0';
        break;
    case 's':
        browser->sorts_by_total = !browser->sorts_by_total;
        browser->at.cursors[SCREEN_FUNCTIONS] = 0;
        break;
    case 'i':
        browser->hides_inlined = !browser->hides_inlined;
        browser->message = browser->hides_inlined ? "Inlined functions are hidden."
                                                  : "Inlined functions are shown.";
        browser_load_part(browser);
        break;
    case 'e':
        next_event(browser);
        break;
    case 'p':
        browser->is_paused = browser->input->refresh && !browser->is_paused;
        break;
    case '?':
    case 'w':
        toggle_page(browser, key == '?' ? SCREEN_HELP : SCREEN_WARNINGS);
        break;
    case 'q':
        browser->is_done = true;
        break;
    default:
        break;
    }
}

static void press(struct browser *browser, int key)
{
    const struct screen *screen = screen_of(browser->at.screen);
    browser->message = NULL;
    if (browser->is_typing && (key < PRESS_UP || key == PRESS_RESIZE)) {
        type_search(browser, key);
        return;
    }
    browser->is_typing = false;
    key = plain_key(key);
    if (!screen->press || !screen->press(browser, key)) {
        if (move_cursor(browser, key))
            return;
        press_shared_key(browser, key);
    }
    build_items(browser);
}

/* Whether there is something new to draw. */
static bool refresh_live(struct browser *browser)
{
    const struct browser_input *input = browser->input;
    enum live_change change =
        input->refresh ? input->refresh(input->context, browser->is_paused) : LIVE_SAME;
    browser->is_done |= change == LIVE_ENDED;
    if (change != LIVE_REPLACED)
        return false;
    browser_load_part(browser);
    build_items(browser);
    return true;
}

void browser_run(const struct browser_input *input)
{
    struct browser browser = {input, .event = input->event, .sorts_by_total = input->sorts_by_total,
                              .hides_inlined = input->hides_inlined};
    browser_load_part(&browser);
    build_items(&browser);
    for (bool needs_drawing = true; !browser.is_done;) {
        /* Keys that are already waiting come before drawing. */
        int key = terminal_read_key(needs_drawing ? 0 : TICK_MS);
        if (key == PRESS_HANG_UP)
            break;
        if (key != PRESS_NONE)
            press(&browser, key);
        else if (needs_drawing)
            browser_draw(&browser);
        needs_drawing = refresh_live(&browser) || key != PRESS_NONE;
    }
    browser_drop_part(&browser);
    arena_cleanup(&browser.text);
    vector_free(&browser.items);
    vector_free(&browser.history);
    map_cleanup(&browser.foldings);
}
