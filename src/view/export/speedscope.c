#include "view/export/exports.h"

/* It names the format, and is never fetched. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

static void write_frames(FILE *out, const struct outline *outline)
{
    size_t count = outline->functions.values.count;
    OWNED(free) uint32_t *files = xcalloc(count + 1, sizeof(*files));
    for (uint32_t id = 1; id <= outline->sites.values.count; id++) {
        const struct outline_site *site = outline_site(outline, id);
        if (site->line && !files[site->function])
            files[site->function] = site->file;
    }
    for (uint32_t id = 1; id <= count; id++) {
        const struct outline_function *function = outline_function(outline, id);
        fputs(id > 1 ? ",\n{\"name\":" : "\n{\"name\":", out);
        json_print_text(out, outline_text(outline, function->name));
        fputs(",\"file\":", out);
        json_print_text(out, outline_text(outline, files[id] ?: function->object));
        fputc('}', out);
    }
}

static void write_stack(FILE *out, const struct outline *outline, uint32_t stack, u32_vector *path)
{
    for (; stack; stack = tree_caller(&outline->stacks, stack))
        vector_push(path, outline_leaf(outline, stack)->function - 1);
    for (char before = '['; path->count; before = ',')
        fprintf(out, "%c%u", before, path->items[--path->count]);
    fputc(']', out);
}

static void write_thread(FILE *out, const struct outline *outline,
                         const struct outline_sample *samples, size_t count)
{
    const struct outline_thread *thread = &outline->threads.items[samples->thread];
    OWNED(free) char *name = xformat("%s (%d)", outline_text(outline, thread->name), thread->tid);
    OWNED(vector) u32_vector path = {0};
    uint64_t total = 0;
    fputs("\n{\"type\":\"sampled\",\"name\":", out);
    json_print_text(out, name);
    fprintf(out, ",\"unit\":\"%s\",\"samples\":[", outline->is_time ? "nanoseconds" : "none");
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "," : "", out);
        write_stack(out, outline, samples[i].stack, &path);
    }
    fputs("],\"weights\":[", out);
    for (size_t i = 0; i < count; i++) {
        fprintf(out, "%s%" PRIu64, i ? "," : "", samples[i].weight.period);
        total += samples[i].weight.period;
    }
    fprintf(out, "],\"startValue\":0,\"endValue\":%" PRIu64 "}", total);
}

void speedscope_write(FILE *out, const struct outline *outline, const struct caption *caption)
{
    fputs("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"sonde@" SONDE_VERSION "\",\"name\":", out);
    json_print_text(out, caption->title);
    fputs(",\"shared\":{\"frames\":[", out);
    write_frames(out, outline);
    fputs("]},\"profiles\":[", out);
    const struct outline_sample *samples = outline->samples.items;
    uint32_t busiest = 0;
    for (size_t first = 0, end = 0, most = 0; first < outline->samples.count; first = end) {
        while (end < outline->samples.count && samples[end].thread == samples[first].thread)
            end++;
        fputs(first ? "," : "", out);
        write_thread(out, outline, &samples[first], end - first);
        if (end - first > most) {
            most = end - first;
            busiest = samples[first].thread;
        }
    }
    fprintf(out, "],\"activeProfileIndex\":%u}\n", busiest);
}
