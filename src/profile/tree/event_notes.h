/* The warnings under a table, with shares that are weighted like the table's own. */
#pragma once

#include "profile/model/functions.h"

struct note_options {
    uint64_t stack_dump_size;
    bool counts_hidden; /* shares are also of the samples that a filter hid */
    bool skips_names;
};

/* Appends the index of each event that has samples. */
void sampled_events(const struct profile *profile, u32_vector *events);
/* What stacks were cut and what lacks names. With several events, each note names its own. */
void events_add_notes(const struct functions *functions, const u32_vector *events,
                      struct note_options options, string_vector *notes);
/* Only the notes on names, for one event. */
void event_note_names(const struct functions *functions, uint32_t event, bool counts_hidden,
                      string_vector *notes);
/* Whether no earlier note on names had this note's subject, which it then remembers. */
bool is_new_subject(struct intern_table *subjects, const char *note);
