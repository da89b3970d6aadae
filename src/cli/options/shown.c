#include "cli/options/shown.h"

#include "os/file.h"

static bool has_thread_named(const struct recording *recording, const char *program)
{
    return intern_find(&recording->machine->comms, program, strnlen(program, MAX_COMM_LENGTH));
}

/*
 * The recorded command, if the recorder's own command line shows where that starts. In
 * `record ./app -- secret` the "--" is the program's, so the word after it must be seen to have
 * run.
 */
static char *title_of(const struct recording *recording, bool shows_arguments)
{
    const string_vector *words = &recording->header->command_line;
    size_t start = 1;
    while (start < words->count && !text_equal(words->items[start - 1], "--"))
        start++;
    if (start < words->count && shows_arguments)
        return text_join(&(string_vector){words->items + start, words->count - start, 0}, " ");
    if (start < words->count && has_thread_named(recording, path_base(words->items[start])))
        return xstrdup(path_base(words->items[start]));
    return shows_arguments && words->count ? text_join(words, " ")
                                           : xstrdup(path_base(recording->path));
}

void caption_add_note(struct caption *caption, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *note = xvformat(format, args);
    va_end(args);
    say("%s", note);
    vector_push(&caption->notes, text_printable(note));
}

static void describe_recording(struct caption *caption, const struct recording *recording,
                               bool shows_arguments)
{
    const struct header *header = recording->header;
    uint64_t start = recording->totals.first_time, end = recording->totals.last_time;
    OWNED(free) char *title = title_of(recording, shows_arguments);
    caption->title = text_printable(title);
    caption->duration_ns = end > start ? end - start : 0;
    if (header->reference_wall_time && start)
        caption->start_wall_ns = header->reference_wall_time + start - header->reference_clock_time;
    vector_each(note, &recording->notes)
        vector_push(&caption->notes, text_printable(*note));
}

void caption_set_filter(struct caption *caption, const struct input *input)
{
    OWNED(free) char *words = input_filter_text(input);
    OWNED(free)
    char *text = words ? xformat("Filtered by %s: shares are of what passes", words) : NULL;
    caption->filter = text ? text_printable(text) : NULL;
}

void caption_describe(struct caption *caption, const struct input *input,
                      const struct loaded_input *loaded, uint32_t event, bool shows_arguments)
{
    caption_set_filter(caption, input);
    if (loaded->merger)
        caption->title = xstrdup("Merged recordings");
    else
        describe_recording(caption, loaded->recording, shows_arguments);
    OWNED(strings) string_vector notes = {0};
    loaded_input_notes(loaded, &(u32_vector){&event, 1, 0}, false, &notes);
    vector_each(note, &notes)
        caption_add_note(caption, "%s", *note);
}

void caption_cleanup(struct caption *caption)
{
    free(caption->title);
    free(caption->filter);
    strings_cleanup(&caption->notes);
}

const char *usage_graph_name(const struct argp_state *state, const char *path)
{
    static const char *const endings[] = {".png",  ".jpg", ".jpeg", ".gif",
                                          ".webp", ".pdf", ".svgz"};
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (strcasecmp(strrchr(path, '.') ?: "", endings[i]) == 0)
            usage_fail(state,
                       "-o writes NAME.html or NAME.svg, not %s; rsvg-convert turns the "
                       "second into PNG or PDF",
                       endings[i]);
    return path;
}

struct error *view_output_open(struct view_output *output, const char *path)
{
    if (is_standard_output(path)) {
        output->stream = stdout;
        return NULL;
    }
    TRY(output_file_open(&output->file, path));
    output->stream = fdopen(output->file.fd, "w");
    if (!output->stream)
        return error_errno("cannot write %s", path);
    output->file.fd = -1;
    return NULL;
}

struct error *view_output_finish(struct view_output *output)
{
    if (output->stream == stdout)
        return NULL;
    TRY(stream_flush(output->stream, output->file.path));
    return output_file_publish(&output->file);
}

void view_output_cleanup(struct view_output *output)
{
    if (output->stream && output->stream != stdout)
        fclose(output->stream);
    output_file_cleanup(&output->file);
}
