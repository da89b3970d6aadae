#include "record/events/tracing_data.h"

#include "base/notes.h"
#include "base/pack.h"
#include "base/text.h"
#include "os/file.h"
#include "record/events/tracefs.h"

#define MAGIC_AND_VERSION "\027\010Dtracing0.6"

static struct error *pack_file(byte_vector *out, size_t size_bytes, const char *root,
                               const char *name)
{
    OWNED(free) char *path = xformat("%s/%s", root, name);
    OWNED(vector) byte_vector content = {0};
    struct error *error = file_read(path, &content);
    pack_bytes(out, &(uint64_t){content.count}, size_bytes);
    pack_bytes(out, content.items, content.count);
    return error;
}

static struct error *pack_system(byte_vector *out, const char *root, const char *system,
                                 const event_specs *events)
{
    OWNED(free) char *prefix = xformat("%s/", system);
    OWNED(strings) string_vector formats = {0};
    vector_each(event, events)
        if (event->tracepoint && text_starts(event->tracepoint, prefix))
            note_add(&formats, "events/%s/format", event->tracepoint);
    pack_u32(out, (uint32_t)formats.count);
    vector_each(format, &formats)
        TRY(pack_file(out, 8, root, *format));
    return NULL;
}

struct error *tracing_data_write(const event_specs *events, byte_vector *out)
{
    OWNED(strings) string_vector systems = {0};
    vector_each(event, events)
        if (event->tracepoint)
            note_add(&systems, "%.*s", (int)strcspn(event->tracepoint, "/"), event->tracepoint);
    if (!systems.count)
        return NULL;
    const char *root;
    TRY(tracefs_root(&root));
    pack_string(out, MAGIC_AND_VERSION, 1);
    pack_bytes(out, (uint8_t[]){false /* big-endian */, sizeof(long)}, 2);
    pack_u32(out, (uint32_t)getpagesize());
    pack_string(out, "header_page", 1);
    TRY(pack_file(out, 8, root, "events/header_page"));
    pack_string(out, "header_event", 1);
    TRY(pack_file(out, 8, root, "events/header_event"));
    pack_u32(out, 0); /* ftrace's own events go with the others */
    pack_u32(out, (uint32_t)systems.count);
    vector_each(system, &systems) {
        pack_string(out, *system, 1);
        TRY(pack_system(out, root, *system, events));
    }
    pack_u32(out, 0);                                      /* kallsyms */
    error_free(pack_file(out, 4, root, "printk_formats")); /* only constant strings need it */
    pack_u64(out, 0);                                      /* the names of tasks */
    return NULL;
}
