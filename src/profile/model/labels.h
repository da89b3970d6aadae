/*
 * What a profile knows of a sample besides its stack: an event and a set of labels, each a key and
 * a value. A sample has only the labels that were asked for and that apply to it. A new one needs a
 * key here, its type in labels.c, and a labels_put in profile.c.
 */
#pragma once

#include "base/intern.h"

enum label_key {
    LABEL_COMM,
    LABEL_PID,
    LABEL_TID,
    LABEL_CPU,
    LABEL_STATE, /* an enum thread_state */
    LABEL_REGION,
    LABEL_FILE,
    LABEL_TIME_SLICE, /* counted from the first sample */
    LABEL_BRANCH_FROM,
    LABEL_BRANCH_CYCLES,
    LABEL_BRANCH_PREDICTION,
    LABEL_BRANCH_TYPE,
    LABEL_BRANCH_PRIVILEGE,
    LABEL_BRANCH_IN_TRANSACTION,
    LABEL_BRANCH_ABORT,
    LABEL_KEYS,
};

enum label_type {
    LABEL_IS_NUMBER,
    LABEL_IS_CHOICE, /* a number that has a word */
    LABEL_IS_TEXT,   /* an id from label_text_id */
    LABEL_IS_FRAME,  /* an id in the profile's frames */
};

struct label {
    uint32_t key, value;
};

/* One set. Equal sets must be given their labels in the same order. */
struct labels {
    uint32_t event; /* an index in the profile's events */
    uint32_t count;
    struct label items[LABEL_KEYS];
};

/* A label that is absent has the value 0, so that value takes no room. */
static inline void labels_put(struct labels *labels, enum label_key key, uint32_t value)
{
    if (value)
        labels->items[labels->count++] = (struct label){key, value};
}

/* Of the part that is in use. */
static inline size_t labels_size(const struct labels *labels)
{
    return offsetof(struct labels, items) + labels->count * sizeof(*labels->items);
}

/* The distinct sets of a profile, with ids from 1. Zero-initialised is empty. */
struct label_sets {
    struct intern_table sets;
    u32_vector events; /* by id. They may be renumbered, so this counts and not the set's own */
    struct intern_table texts[LABEL_KEYS];
};

uint32_t label_sets_add(struct label_sets *sets, const struct labels *labels);
struct labels label_sets_get(const struct label_sets *sets, uint32_t id);
void label_sets_cleanup(struct label_sets *sets);

/* One more than the highest id. */
static inline uint32_t label_sets_end(const struct label_sets *sets)
{
    return (uint32_t)sets->sets.values.count + 1;
}

enum label_type label_type(enum label_key key);
uint32_t label_text_id(struct label_sets *sets, enum label_key key, const char *text);
/* These two are of the set with that id. The text is NULL for a number or a frame. */
uint32_t label_value(const struct label_sets *sets, uint32_t id, enum label_key key);
const char *label_text(const struct label_sets *sets, uint32_t id, enum label_key key);
