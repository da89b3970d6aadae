/*
 * Takes the folders out of paths and names. Where only folders tell two files apart, four hex
 * digits stand in for them, so that different names stay different. The same folders get the same
 * digits in other archives too, which lets those be compared.
 */
#pragma once

#include "base/format/paths.h"

/* Zero-initialised is empty. */
struct folder_hider {
    struct path_set paths;
    string_vector short_paths; /* by id in `paths`; once given, they stay */
    struct intern_table tagged;
    u32_vector tags; /* by id in `tagged` */
    struct map taken_tags;
    struct intern_table folder_names;
};

void folder_hider_cleanup(struct folder_hider *hider);

/* These tell of what will be hidden later, so that the results do not depend on their order. */
void folder_hider_note_path(struct folder_hider *hider, const char *path);
void folder_hider_note_symbol(struct folder_hider *hider, const char *symbol);
/* Makes the folders of a path known, to be recognised in labels. */
void folder_hider_note_folders(struct folder_hider *hider, const char *path);

/* The results are to be freed. */
char *folder_hider_path(struct folder_hider *hider, const char *path);
/* For an ending of a path that is already as short as tells it from others. */
char *folder_hider_ending(struct folder_hider *hider, const char *ending);
char *folder_hider_symbol(struct folder_hider *hider, const char *symbol);
/* For the name of a thread, a region or an event, which is cut off at `max_length`. */
char *folder_hider_label(struct folder_hider *hider, const char *label, size_t max_length);
