/* What Sonde adds to Jansson. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <jansson.h>

/* In printable ASCII. Indented and with a newline, unless Jansson's `flags` have JSON_COMPACT. */
void json_print(FILE *out, const json_t *document, size_t flags);
/* One string of any bytes, for documents that are too large to build. */
void json_print_text(FILE *out, const char *text);
struct error *json_parse(struct bytes text, json_t **document);

/* Any bytes as a JSON string; null for NULL. */
static inline json_t *json_text(const char *text)
{
    char *valid = text ? text_valid(text) : NULL;
    json_t *value = valid ? json_string(valid) : json_null();
    free(valid);
    return value;
}

static inline json_t *json_address(uint64_t address)
{
    return json_sprintf("0x%" PRIx64, address);
}

/* Counts beyond Jansson's signed integers become reals. */
static inline json_t *json_count(uint64_t count)
{
    return count > INT64_MAX ? json_real((double)count) : json_integer((json_int_t)count);
}

/* 0 if the key is absent, or its value is no count. */
static inline uint64_t json_count_at(const json_t *object, const char *key)
{
    return (uint64_t)MAX(json_integer_value(json_object_get(object, key)), 0);
}

static inline void json_put(json_t *object, const char *key, json_t *owned)
{
    json_object_set_new(object, key, owned);
}

/* Leaves the key out for NULL. */
static inline void json_put_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_put(object, key, json_text(text));
}
