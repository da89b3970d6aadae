#include "base/format/choice.h"

#include "base/text.h"

#include <ctype.h>

enum { MAX_WORD_LENGTH = 64, SHORTEST_PART = 3 };

static bool is_alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Letters added, dropped, replaced or swapped with a neighbour. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    uint8_t edits[MAX_WORD_LENGTH + 1][MAX_WORD_LENGTH + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            int best = (int)(i + j);
            if (i && j)
                best = MIN(MIN(edits[i - 1][j], edits[i][j - 1]) + 1,
                           edits[i - 1][j - 1] + !is_alike(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && is_alike(a[i - 1], b[j - 2]) && is_alike(a[i - 2], b[j - 1]))
                best = MIN(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)best;
        }
    return edits[a_length][b_length];
}

const char *choice_nearest(const char *word, const string_vector *names)
{
    const char *nearest = NULL;
    size_t length = strlen(word), least = SIZE_MAX;
    vector_each(name, names) {
        size_t name_length = strlen(*name), shorter = MIN(length, name_length),
               longer = MAX(length, name_length);
        if (longer > MAX_WORD_LENGTH)
            continue;
        size_t distance = edit_distance(word, length, *name, name_length);
        bool is_start = shorter >= SHORTEST_PART && strncasecmp(word, *name, shorter) == 0;
        bool is_slip = distance < shorter && distance <= MIN(MAX((longer + 1) / 3, 1), 3);
        if ((is_start || is_slip) && distance < least) {
            nearest = *name;
            least = distance;
        }
    }
    return nearest;
}

struct error *choice_unknown(const char *what, const char *word, const string_vector *names)
{
    const char *nearest = choice_nearest(word, names);
    OWNED(free) char *guess = nearest ? xformat(" (did you mean '%s'?)", nearest) : NULL;
    OWNED(free) char *list = text_join(names, ", ");
    return error_new(ERROR_USAGE, "unknown %s '%s'%s; choose from %s", what, word, guess ?: "",
                     list);
}

struct error *choice_find(const char *what, const char *word, const char *const *first_name,
                          size_t count, size_t stride, size_t *index)
{
    OWNED(vector) string_vector names = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = *(const char *const *)((const char *)first_name + i * stride);
        if (text_equal(word, name)) {
            *index = i;
            return NULL;
        }
        vector_push(&names, (char *)name);
    }
    return choice_unknown(what, word, &names);
}
