#include "record/file/series.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>

enum { STAMPS_PER_S = 100, MAX_OPEN_FILES = 64 };

/* As perf names them: the local time, to a hundredth of a second. No two are the same. */
static char *next_name(struct series *series, const char *output)
{
    series->last_stamp =
        MAX(clock_ns(CLOCK_REALTIME) / (NS_PER_S / STAMPS_PER_S), series->last_stamp + 1);
    time_t seconds = (time_t)(series->last_stamp / STAMPS_PER_S);
    struct tm local;
    char date[32];
    strftime(date, sizeof(date), "%Y%m%d%H%M%S", localtime_r(&seconds, &local));
    return xformat("%s.%s%02d", path_base(output), date, (int)(series->last_stamp % STAMPS_PER_S));
}

struct error *series_name(struct series *series, struct output_file *file,
                          const struct record_settings *settings)
{
    for (;;) {
        OWNED(free) char *name = next_name(series, settings->output);
        if (kept_file_rename(file, name))
            return NULL;
        if (errno != EEXIST) /* which means that another recorder has this date */
            return error_errno("cannot rename %s to %s", file->path, name);
    }
}

void series_add(struct series *series, const struct output_file *file,
                const struct record_settings *settings)
{
    vector_push(&series->files, {fcntl(file->fd, F_DUPFD_CLOEXEC, 0), .path = xstrdup(file->path)});
    if (series->files.count > MAX_OPEN_FILES)
        close_cleanup(&series->files.items[series->files.count - MAX_OPEN_FILES - 1].fd);
    if (settings->max_files && series->files.count > settings->max_files) {
        unlink(series->files.items[0].path);
        output_file_cleanup(&series->files.items[0]);
        vector_drop_front(&series->files, 1);
    }
}

static void rescue(struct output_file *file, const struct destination *destination,
                   const struct record_settings *settings)
{
    OWNED(free) char *was = xstrdup(file->path);
    OWNED(error_free) struct error *error = NULL;
    if (!kept_file_locate(file))
        error = kept_file_rescue(file, destination, path_base(was), file->fd);
    if (error)
        settings->notify(error->message);
    else if (!text_equal(file->path, was))
        note_tell(settings->notify, "%s was moved or removed, and is now %s", was, file->path);
}

void series_check(struct series *series, const struct destination *destination,
                  const struct record_settings *settings, bool rescues)
{
    /* Whoever removed the current file may not have got to the others by the last check. */
    bool has_just_rescued = series->has_just_rescued;
    series->has_just_rescued = rescues;
    rescues |= has_just_rescued;
    vector_each(file, &series->files) {
        if (file->fd >= 0 && rescues)
            rescue(file, destination, settings);
        else if (file->fd >= 0 && access(file->path, F_OK) != 0)
            close_cleanup(&file->fd);
    }
}

void series_forget(struct series *series, const struct output_file *file)
{
    if (series->files.count && text_equal(vector_last(&series->files)->path, file->path))
        close_cleanup(&vector_last(&series->files)->fd);
}

void series_cleanup(struct series *series)
{
    vector_each(file, &series->files)
        output_file_cleanup(file);
    vector_free(&series->files);
}
