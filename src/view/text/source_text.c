#include "view/text/source_text.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/clock.h"
#include "store/source/tree.h"

#include <sys/stat.h>

/* The file in use may be a later copy, and the one at the recorded path a later build. */
static uint64_t built_by(const struct module *module, const struct object *object)
{
    const char *const paths[] = {module->path, object ? object_file(object)->path : NULL};
    uint64_t time = module->owner->recorded_until ?: UINT64_MAX;
    struct stat status;
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        if (paths[i] && strchr(paths[i], '/') && stat(paths[i], &status) == 0)
            time = MIN(time, timespec_ns(status.st_mtim));
    return time;
}

char *source_warning(struct module *module, const char *path, const struct source_file *file)
{
    struct object *object = module_object(module);
    const uint8_t *md5 = object ? object_file_md5(object, path) : NULL;
    if (md5 && !source_has_checksum(&file->text, md5))
        return xformat("%s fails the checksum that %s has for it", path, module->name);
    if (!md5 && file->modified_at > built_by(module, object))
        return xformat("%s is newer than %s", path, module->name);
    return NULL;
}

static void load(struct source_text *sources, struct source_lines *lines)
{
    struct annotation *annotation = sources->annotation;
    struct module *module = annotation->function->module;
    struct recording live = {.store = module->owner->store, .is_own = true};
    const struct recording *recording = sources->recording ?: &live;
    OWNED(error_free)
    struct error *error = recording_source(recording, module, lines->path, &lines->file);
    if (error) {
        note_add(&annotation->notes, "no source: %s%s", error->message,
                 recording->is_own ? "; --source-dir DIR also looks under DIR" : "");
        return;
    }
    OWNED(free) char *warning = source_warning(module, lines->path, &lines->file);
    if (warning)
        note_add(&annotation->notes, "the source may not match: %s", warning);
    source_line_starts(&lines->file.text, &lines->starts);
}

static const struct source_lines *lines_of(struct source_text *sources, const char *path)
{
    vector_each(lines, &sources->files)
        if (text_equal(lines->path, path))
            return lines;
    vector_push(&sources->files, {.path = path});
    load(sources, vector_last(&sources->files));
    return vector_last(&sources->files);
}

const char *source_text_line(struct source_text *sources, const char *path, uint32_t line)
{
    const struct source_lines *lines = path && line ? lines_of(sources, path) : NULL;
    if (!lines || line > lines->starts.count)
        return NULL;
    return source_line_shown(&sources->annotation->text,
                             lines->file.text.items + lines->starts.items[line - 1]);
}

void source_text_cleanup(struct source_text *sources)
{
    vector_each(lines, &sources->files) {
        source_file_cleanup(&lines->file);
        vector_free(&lines->starts);
    }
    vector_free(&sources->files);
}
