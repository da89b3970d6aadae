/* What the commands that write a view to a file share. */
#pragma once

#include "cli/options/input.h"
#include "os/output_file.h"
#include "view/export/exports.h"

#define ARGUMENTS_HELP "Put the recorded program's arguments into the title, not just its name"

/* Both also print the notes. */
void caption_describe(struct caption *caption, const struct input *input,
                      const struct loaded_input *loaded, uint32_t event, bool shows_arguments);
PRINTF_LIKE(2) void caption_add_note(struct caption *caption, const char *format, ...);
void caption_set_filter(struct caption *caption, const struct input *input);
void caption_cleanup(struct caption *caption);

/* Starts as VIEW_OUTPUT_INIT. */
struct view_output {
    FILE *stream;
    struct output_file file;
};

#define VIEW_OUTPUT_INIT         \
    {                            \
        .file = OUTPUT_FILE_INIT \
    }

/* NULL and "-" are standard output. A file appears only with view_output_finish. */
struct error *view_output_open(struct view_output *output, const char *path);
struct error *view_output_finish(struct view_output *output);
void view_output_cleanup(struct view_output *output);

/* For -o: exits if the name promises a picture format that Sonde does not write. */
const char *usage_graph_name(const struct argp_state *state, const char *path);

static inline bool is_standard_output(const char *path)
{
    return !path || text_equal(path, "-");
}

static inline bool is_svg_name(const char *path)
{
    return text_ends(path, ".svg") || text_ends(path, ".SVG");
}
