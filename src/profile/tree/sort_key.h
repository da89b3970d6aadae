/* What a report's rows can be grouped by. */
#pragma once

#include "profile/model/functions.h"

enum sort_key {
    SORT_COMM,
    SORT_PID,
    SORT_TID,
    SORT_CPU,
    SORT_DSO,
    SORT_SYMBOL,
    SORT_SRCLINE,
    SORT_REGION,
    SORT_STATE,
    SORT_FILE,
    /* From here on, the keys of branch entries. */
    SORT_DSO_FROM,
    SORT_SYMBOL_FROM,
    SORT_SRCLINE_FROM,
    SORT_ADDRESS_FROM,
    SORT_DSO_TO,
    SORT_SYMBOL_TO,
    SORT_SRCLINE_TO,
    SORT_ADDRESS_TO,
    SORT_MISPREDICT,
    SORT_CYCLES,
    SORT_IN_TX,
    SORT_ABORT,
    SORT_BRANCH_TYPE,
    SORT_BRANCH_PRIVILEGE,
    SORT_KEY_COUNT
};

struct sort_keys {
    enum sort_key keys[SORT_KEY_COUNT];
    size_t count;
};

/* Appends the name of each key. */
void sort_key_names(string_vector *names);
/* "comm,dso,symbol". */
struct error *sort_keys_parse(const char *list, struct sort_keys *keys);
bool sort_keys_have(const struct sort_keys *keys, enum sort_key key);
bool sort_keys_are_of_branches(const struct sort_keys *keys);
bool sort_keys_need_lines(const struct sort_keys *keys);
const char *sort_key_name(enum sort_key key);
const char *sort_key_title(enum sort_key key);
/* Otherwise it is one of the sample's labels. */
bool sort_key_is_of_frame(enum sort_key key);

/* A key's value is text or, if `text` is NULL, a number. Equal `identity` means the same row. */
struct sort_value {
    const char *text;
    int64_t number;
    uint64_t identity;
};

struct sort_value sort_key_value(enum sort_key key, const struct functions *functions,
                                 uint32_t labels, uint32_t frame);
