/* A word that must be one of a few, and the suggestion when it is mistyped. */
#pragma once

#include "base/error.h"
#include "base/vector.h"

/* The name that `word` was probably meant to be, or NULL if none is near. */
const char *choice_nearest(const char *word, const string_vector *names);

/* "unknown WHAT 'word' (did you mean 'nearest'?); choose from ..", an ERROR_USAGE. */
NEVER_NULL struct error *choice_unknown(const char *what, const char *word,
                                        const string_vector *names);

/* Finds the row of an array whose `name` is `word`, or gives choice_unknown. */
#define CHOICE_FIND(what, word, table, index) \
    choice_find(what, word, &(table)[0].name, ARRAY_SIZE(table), sizeof((table)[0]), index)
/* The names are `stride` bytes apart. */
struct error *choice_find(const char *what, const char *word, const char *const *first_name,
                          size_t count, size_t stride, size_t *index);

/* Appends copies of the names of such an array. */
#define CHOICE_LIST(table, names)                           \
    for (size_t row_ = 0; row_ < ARRAY_SIZE(table); row_++) \
    vector_push(names, xstrdup((table)[row_].name))
