#include "base/format/json.h"

#include "base/limits.h"

/* DEL is the one control character that Jansson leaves as it is. */
static int put_escaping_delete(const char *text, size_t size, void *out)
{
    for (const char *at = text; at < text + size; at++) {
        if (*at == '\177')
            fputs("\\u007F", out);
        else
            fputc_unlocked(*at, out);
    }
    return 0;
}

void json_print(FILE *out, const json_t *document, size_t flags)
{
    bool is_compact = flags & JSON_COMPACT;
    json_dump_callback(document, put_escaping_delete, out,
                       flags | JSON_INDENT(is_compact ? 0 : 1) | JSON_ENSURE_ASCII);
    if (!is_compact)
        fputc('\n', out);
}

void json_print_text(FILE *out, const char *text)
{
    json_auto_t *string = json_text(text);
    json_print(out, string, JSON_COMPACT | JSON_ENCODE_ANY);
}

struct error *json_parse(struct bytes text, json_t **document)
{
    if (text.size > MAX_JSON_SIZE)
        return error_new(ERROR_UNSUPPORTED, "larger than the limit of 256 MiB");
    json_error_t failure;
    *document = json_loadb((const char *)text.data, text.size, 0, &failure);
    return *document
               ? NULL
               : error_new(ERROR_CORRUPT, "%s", *failure.text ? failure.text : "out of memory");
}
