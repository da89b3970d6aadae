#include "record/file/file_sink.h"

#include "base/notes.h"
#include "os/clock.h"
#include "record/file/trailer.h"

/* A shorter run is not held up, and has nothing to lose. */
#define KERNEL_CACHED_AFTER (500 * NS_PER_MS)

void rotation_cleanup(struct rotation *rotation)
{
    cache_queue_free(rotation->cache_queue);
    record_files_cleanup(&rotation->files);
    sampled_code_cleanup(&rotation->sampled);
    synthesizer_cleanup(&rotation->synthesizer);
    vector_free(&rotation->switch_times);
    jit_files_cleanup(&rotation->jit_files);
}

void rotation_note(struct rotation *rotation, const struct record *record)
{
    if (rotation->settings->overwrite_size || settings_switch_output(rotation->settings))
        synthesizer_note(&rotation->synthesizer, record);
}

bool rotation_take_switch(struct rotation *rotation, uint64_t time, uint64_t *asked_for)
{
    if (!rotation->switch_times.count || rotation->switch_times.items[0] > time)
        return false;
    *asked_for = rotation->switch_times.items[0];
    vector_drop_front(&rotation->switch_times, 1);
    return true;
}

static void describe_file(struct rotation *rotation)
{
    if (rotation->waits->is_approximate)
        json_put(rotation->header->sonde, "off_cpu_stacks",
                 json_string(rotation->waits->has_peeked ? "approximate" : "absent"));
    LOCK_SCOPE(&rotation->jit_mutex);
    describe_sampled_code(rotation->header, rotation->machine->modules, &rotation->sampled,
                          &rotation->jit_files);
}

static struct cache_queue *cache_queue_of(struct rotation *rotation)
{
    return rotation->cache_queue = rotation->cache_queue ?: cache_queue_new(rotation->settings);
}

static void cache_file(struct rotation *rotation, bool is_last)
{
    struct cache_queue *queue = cache_queue_of(rotation);
    cache_sampled_code(queue, rotation->machine->modules, &rotation->sampled, is_last);
    cache_kernel_table(queue, rotation->machine->modules, rotation->kernel_table);
    cache_queue_prune(queue);
}

static struct error *finish_file(struct rotation *rotation, uint64_t time, bool is_last)
{
    waits_write_until(rotation->waits, time);
    /* Naming can take long, and the samples must not wait for it. */
    TRY(record_files_flush(&rotation->files));
    describe_file(rotation);
    return record_files_finish(&rotation->files, is_last);
}

static void synthesize_records(struct rotation *rotation, byte_vector *out)
{
    synthesizer_write(&rotation->synthesizer, rotation->machine, rotation->marks, rotation->attr,
                      out);
}

struct error *rotation_switch(struct rotation *rotation, uint64_t time)
{
    struct record_files *files = &rotation->files;
    TRY(finish_file(rotation, time, false));
    cache_file(rotation, false);
    note_tell(rotation->settings->notify, "wrote %s: %s samples, %s", files->file.path,
              text_of_count(files->totals.samples).text, text_of_size(files->finished_size).text);
    forget_sampled_code(rotation->header, &rotation->sampled);
    OWNED(vector) byte_vector synthesized = {0};
    synthesize_records(rotation, &synthesized);
    return record_files_restart(files, &synthesized);
}

/* A file that is never finished carries no kernel names, and must still get them after a reboot. */
static void cache_kernel_once(struct rotation *rotation, uint64_t time)
{
    if (rotation->has_cached_kernel ||
        time < rotation->header->reference_clock_time + KERNEL_CACHED_AFTER)
        return;
    rotation->has_cached_kernel = true;
    cache_kernel_table(cache_queue_of(rotation), rotation->machine->modules,
                       rotation->kernel_table);
}

struct error *rotation_advance(struct rotation *rotation, uint64_t time)
{
    cache_kernel_once(rotation, time);
    if (record_files_is_full(&rotation->files))
        return rotation_switch(rotation, time);
    if (record_files_segment_is_full(&rotation->files)) {
        waits_write_until(rotation->waits, time);
        synthesize_records(rotation, record_files_next_segment(&rotation->files));
    }
    return record_files_flush_if_due(&rotation->files);
}

struct error *rotation_finish(struct rotation *rotation, uint64_t time)
{
    return finish_file(rotation, time, true);
}

void rotation_end(struct rotation *rotation)
{
    cache_file(rotation, true);
    cache_queue_free(TAKE(rotation->cache_queue));
}
