/* The finished files of --switch-output and --overwrite, which have dates in their names. */
#pragma once

#include "record/file/kept_file.h"
#include "record/settings/settings.h"

/* Zero-initialised is empty. */
struct series {
    VECTOR(struct output_file) files; /* oldest first; only the latest are still open */
    uint64_t last_stamp;
    bool has_just_rescued;
};

/* Gives the file a dated name. */
struct error *series_name(struct series *series, struct output_file *file,
                          const struct record_settings *settings);
/* For a file that has its dated name. Removes the oldest if there are too many. */
void series_add(struct series *series, const struct output_file *file,
                const struct record_settings *settings);
/*
 * Finished files are there to be taken away, so one that has gone is let go. But those that went
 * with the current file or the folder were not meant, and `rescues` brings them back.
 */
void series_check(struct series *series, const struct destination *destination,
                  const struct record_settings *settings, bool rescues);
/* Leaves the file to the caller, if it is the latest of the series. */
void series_forget(struct series *series, const struct output_file *file);
void series_cleanup(struct series *series);
