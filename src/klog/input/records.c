#include "klog/input/records.h"

#include "base/format/json.h"
#include "klog/scan.h"

static const char *skip_indent(const char *line)
{
    while (*line == ' ' || *line == '\t')
        line++;
    return line;
}

static const char *message_value(const char *line)
{
    const char *at = *line == '{' ? strstr(line, "\"MESSAGE\"") : line;
    return at && (scan(&at, "\"MESSAGE\" : ") || scan(&at, "\"msg\" : ")) ? at : NULL;
}

char *record_message(const char *line)
{
    line = skip_indent(line);
    const char *at = *line == '{' || *line == '"' ? message_value(line) : NULL;
    json_t *value = at ? json_loads(at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    char *message = json_is_string(value) ? xformat("kernel: %s", json_string_value(value)) : NULL;
    json_decref(value);
    return message;
}

bool record_is_other_field(const char *line)
{
    line = skip_indent(line);
    if (*line == '{' || *line == '}')
        return !line[strspn(line, "{}, ")];
    const char *end = line + (*line == '"');
    while (*end == '_' || is_digit(*end) || (is_letter(*end) && (*line == '"' || *end < 'a')))
        end++;
    if (*line == '"')
        return scan(&end, "\" :");
    return *end == '=' && end - line > 2 && !is_digit(*line) && !text_starts(line, "MESSAGE=");
}
