#include "profile/archive/scrub_names.h"

#include "os/file.h"

enum text_kind { TEXT_SYMBOL, TEXT_PATH };
enum { FRAME_FILE = 1, FRAME_FUNCTION_FILE = 4 };

typedef void text_visitor(struct folder_hider *hider, json_t *text, enum text_kind kind);

static void set_text(json_t *text, char *owned)
{
    json_string_set(text, owned);
    free(owned);
}

static void note_text(struct folder_hider *hider, json_t *text, enum text_kind kind)
{
    if (json_is_string(text))
        (kind == TEXT_PATH ? folder_hider_note_path
                           : folder_hider_note_symbol)(hider, json_string_value(text));
}

static void hide_text(struct folder_hider *hider, json_t *text, enum text_kind kind)
{
    if (json_is_string(text))
        set_text(text, (kind == TEXT_PATH ? folder_hider_path
                                          : folder_hider_symbol)(hider, json_string_value(text)));
}

static void visit_range(json_t *range, text_visitor *visit, struct folder_hider *hider)
{
    json_t *site, *frame, *field;
    size_t i, j, k;
    visit(hider, json_object_get(range, "name"), TEXT_SYMBOL);
    visit(hider, json_object_get(range, "distinct_name"), TEXT_SYMBOL);
    visit(hider, json_object_get(range, "signature"), TEXT_SYMBOL);
    json_array_foreach(json_object_get(range, "sites"), i, site)
        json_array_foreach(site, j, frame)
            json_array_foreach(frame, k, field)
                visit(hider, field,
                      k == FRAME_FILE || k == FRAME_FUNCTION_FILE ? TEXT_PATH : TEXT_SYMBOL);
}

/* An origin is "FILE" or "FILE#RANK/COUNT", and the distinct name has that file in parentheses. */
static char *origin_file(const json_t *range)
{
    const char *origin = json_string_value(json_object_get(range, "origin")) ?: "";
    const char *rank = strrchr(origin, '#');
    bool has_rank = rank && !rank[strspn(rank, "#/0123456789")];
    return xstrndup(origin, has_rank ? (size_t)(rank - origin) : strlen(origin));
}

/* Cuts the file and what follows off the distinct name, and returns that without folders. */
static char *take_origin(json_t *range, struct folder_hider *hider)
{
    OWNED(free) char *file = origin_file(range);
    if (!strchr(file, '/'))
        return NULL;
    OWNED(free) char *hidden = folder_hider_ending(hider, file);
    json_t *origin = json_object_get(range, "origin"),
           *name = json_object_get(range, "distinct_name");
    set_text(origin, xformat("%s%s", hidden, json_string_value(origin) + strlen(file)));
    OWNED(free) char *opening = xformat(" (%s", file);
    const char *text = json_string_value(name), *at = text ? strstr(text, opening) : NULL;
    if (!at)
        return NULL;
    char *ending = xformat(" (%s%s", hidden, at + strlen(opening));
    set_text(name, xstrndup(text, (size_t)(at - text)));
    return ending;
}

void scrub_names(json_t *names, struct folder_hider *hider)
{
    OWNED(vector) VECTOR(json_t *) ranges = {0};
    OWNED(strings) string_vector origins = {0};
    json_t *table, *range;
    const char *key;
    size_t i;
    json_object_foreach(names, key, table)
        json_array_foreach(table, i, range) {
            vector_push(&ranges, range);
            vector_push(&origins, take_origin(range, hider));
            visit_range(range, note_text, hider);
        }
    for (i = 0; i < ranges.count; i++) {
        visit_range(ranges.items[i], hide_text, hider);
        json_t *name = json_object_get(ranges.items[i], "distinct_name"),
               *file = json_object_get(ranges.items[i], "file");
        if (origins.items[i])
            set_text(name, xformat("%s%s", json_string_value(name), origins.items[i]));
        if (json_is_string(file))
            set_text(file, xstrdup(path_base(json_string_value(file))));
    }
}
