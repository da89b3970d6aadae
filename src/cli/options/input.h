/* The options of every command that reads a recording. */
#pragma once

#include "cli/command.h"
#include "profile/input/sources.h"
#include "profile/model/merge.h"
#include "profile/tree/coverage.h"
#include "profile/tree/event_notes.h"

struct input {
    struct input_options options;
    VECTOR(const char *) more_paths; /* after the first -i */
    bool keeps_files;                /* for the `file` sort key, when merging */
    bool joins_core_kinds;           /* see profile_join_core_kinds */
    struct filter filter;
    string_vector filter_words; /* the options that set it, as the user would type them */
};

enum input_filters { WITHOUT_FILTERS, WITH_FILTERS };

/* parse_arguments, with the options that fill `input` beside the command's own. */
void input_parse_arguments(const struct argp *parser, int argc, char **argv, void *options,
                           struct input *input, enum input_filters filters);
/* input_cleanup, then finish. */
int input_finish(struct input *input, struct error *error);
void input_cleanup(struct input *input);

/* A recording that has been played and named. */
struct loaded_input {
    struct recording *recording; /* of several, the first */
    struct merger *merger;       /* NULL for one recording */
    string_vector merged_notes;
    struct profile profile;
    struct functions functions;
    struct coverage coverage;
};

/* `output` may be NULL. */
struct error *input_must_not_be(const struct input *input, const char *output);
/* Such as "--comms app --time 10%/2"; NULL if nothing is left out. To be freed. */
char *input_filter_text(const struct input *input);
/* For commands that cannot merge. */
struct error *input_must_be_one(const struct input *input);
struct error *input_open(const struct input *input, struct recording **recording);
/* Opens the recording unless `loaded` has one. Sets the options' filter and progress itself. */
struct error *input_load(struct input *input, struct profile_options options,
                         struct function_options functions, struct loaded_input *loaded);
/* What stacks were cut, and what lacks names, as shares of these events. See note_options. */
void loaded_input_notes(const struct loaded_input *loaded, const u32_vector *events,
                        bool counts_hidden, string_vector *notes);
/* The event with that name or, for NULL, the first with samples. */
struct error *loaded_input_event(const struct loaded_input *loaded, const char *name,
                                 uint32_t *event);
void loaded_input_cleanup(struct loaded_input *loaded);
