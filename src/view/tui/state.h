/*
 * What the browser's files share. Every screen is a list of items, made anew whenever something
 * changes. What the user chose is held as keys, so it lasts while a live profile is replaced.
 */
#pragma once

#include "base/text.h"
#include "profile/tree/neighbours.h"
#include "profile/tree/zoom.h"
#include "view/text/listing.h"
#include "view/tui/input.h"
#include "view/tui/terminal.h"

enum screen_id {
    SCREEN_FUNCTIONS,
    SCREEN_CALLS,
    SCREEN_TOP_DOWN,
    SCREEN_BOTTOM_UP,
    SCREEN_FLAME,
    SCREEN_THREADS,
    SCREEN_OBJECTS,
    SCREEN_TABS,
    SCREEN_SOURCE = SCREEN_TABS,
    SCREEN_INSTRUCTIONS,
    SCREEN_HELP,
    SCREEN_WARNINGS,
    SCREEN_COUNT,
};

enum { BODY_TOP = 3, BODY_MARGINS = BODY_TOP + 2, SHARE_COLUMNS = 8, NAME_BYTES = 128 };

struct item {
    uint64_t key; /* 0: the cursor does not stop here */
    uint32_t function;
    struct weight self, total;
    const char *text, *detail; /* printable; without a text, the function's name is shown */
    enum style style;
    int depth;
    int column, width; /* in the flame graph */
    bool can_open, is_open;
    const struct annotated_instruction *instruction;
};

/* Where the user is. Esc returns to the spot before. */
struct spot {
    enum screen_id screen;
    struct zoom zoom;
    char thread_name[NAME_BYTES], object_name[NAME_BYTES], function_name[NAME_BYTES];
    uint64_t subject;    /* the function whose calls or code are shown */
    uint64_t flame_root; /* a path */
    uint64_t cursors[SCREEN_COUNT];
    size_t scrolls[SCREEN_COUNT];
    char search[NAME_BYTES];
};

struct browser {
    const struct browser_input *input;
    struct spot at;
    VECTOR(struct spot) history;
    uint32_t event;
    bool sorts_by_total, hides_inlined, is_typing, is_paused, is_done;
    enum instruction_syntax syntax;
    struct map foldings; /* by path, where the user opened or closed a tree's node */
    const char *message; /* shown until the next key */

    /* Follows from the profile, the event and the zoom. */
    struct zoomed part;
    call_tree top_down; /* empty until needed */
    struct annotation annotation;

    /* Follows from those and the spot. */
    VECTOR(struct item) items;
    size_t cursor;
    struct arena text;
};

struct screen {
    const char *name, *hints;
    void (*build)(struct browser *browser);
    void (*draw)(struct browser *browser);
    /* May be NULL. False for a key that it leaves to the browser. */
    bool (*press)(struct browser *browser, int key);
};

extern const struct screen functions_screen, calls_screen, top_down_screen, bottom_up_screen,
    flame_screen, threads_screen, objects_screen, source_screen, instructions_screen, help_screen,
    warnings_screen;

/* browser_state.c */

void browser_load_part(struct browser *browser);
void browser_drop_part(struct browser *browser);
/* Remembers the spot, for Esc. */
void browser_push(struct browser *browser);
/* Opens a screen about one function. */
void browser_open(struct browser *browser, enum screen_id screen, uint32_t function);
void browser_select(struct browser *browser, size_t index);
void browser_move(struct browser *browser, long steps);
/* To the next or previous item that passes, going round. False if there is none. */
bool browser_seek(struct browser *browser, int direction,
                  bool (*passes)(const struct browser *browser, const struct item *item));
/* An empty item if there is none. */
const struct item *browser_selected(const struct browser *browser);
bool browser_matches(const struct browser *browser, const char *text);
bool item_matches(const struct browser *browser, const struct item *item);
const char *browser_keep(struct browser *browser, const char *text); /* made printable */
/* The tree with the zoomed function as its root, or else the whole tree. */
const call_tree *browser_top_down(struct browser *browser);
uint64_t path_key(uint64_t parent, const struct function *function);

static inline const struct function *browser_function(const struct browser *browser,
                                                      uint32_t function)
{
    return &browser->part.functions.all.items[function];
}

/* browser_draw.c */

typedef void item_drawer(const struct browser *browser, const struct item *item, int row);

int body_height(void);
/* Scrolls to keep the cursor in sight. */
void draw_items(struct browser *browser, int height, item_drawer *draw);
/* These return the next column. */
int draw_share(int row, int column, struct weight part, struct weight whole);
int draw_bar(int row, int column, int width, struct weight part, struct weight whole);
void draw_name(const struct browser *browser, const struct item *item, int row, int column,
               int width);
/* The name, then the object at the right edge. */
void draw_function(const struct browser *browser, const struct item *item, int row, int column);
void draw_titles(const char *left, bool with_object);
