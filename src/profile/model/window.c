#include "profile/model/window.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/clock.h"
#include "symbolize/live_jit.h"

enum { STACK_BYTES_A_SECOND = 8 << 20, COMM_BYTES = 32 };

/* The start of a slice's key. The stack's locations follow, root first. */
struct window_origin {
    char comm[COMM_BYTES];
    int32_t pid, tid;
    uint32_t event, end;
};

struct window_slice {
    uint64_t second, lost, cut;
    struct intern_table keys;
    size_t key_bytes;
    VECTOR(struct weight) weights; /* by key id */
};

struct window {
    pthread_mutex_t mutex;
    VECTOR(struct window_slice) slices; /* a ring, by second */
    byte_vector key;
    struct live_jits jits;
};

struct window *window_new(uint32_t seconds)
{
    struct window window = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    vector_at(&window.slices, seconds); /* one more, for the second that has just begun */
    return xmemdup(&window, sizeof(window));
}

static void slice_clear(struct window_slice *slice, uint64_t second)
{
    intern_cleanup(&slice->keys);
    vector_free(&slice->weights);
    *slice = (struct window_slice){.second = second};
}

void window_free(struct window *window)
{
    if (!window)
        return;
    vector_each(slice, &window->slices)
        slice_clear(slice, 0);
    vector_free(&window->slices);
    vector_free(&window->key);
    live_jits_cleanup(&window->jits);
    free(window);
}

static struct window_slice *slice_at(struct window *window, uint64_t time)
{
    uint64_t second = time / NS_PER_S;
    struct window_slice *slice = &window->slices.items[second % window->slices.count];
    if (slice->second < second)
        slice_clear(slice, second);
    return slice;
}

/* JIT code is kept by address: its name may not have been written yet. */
static void add_frame(byte_vector *key, const struct frame *frame)
{
    struct location location = frame->location;
    if (frame->kind == FRAME_JIT)
        location.offset = frame->address - frame->is_caller;
    vector_append(key, &location, sizeof(location));
}

void window_add(struct window *window, const struct sample *sample)
{
    LOCK_SCOPE(&window->mutex);
    struct window_slice *slice = slice_at(window, sample->time);
    struct window_origin origin = {.pid = sample->thread->pid,
                                   .tid = sample->thread->tid,
                                   .event = sample->event->index,
                                   .end = sample->stack->end};
    memcpy(origin.comm, sample->comm, strnlen(sample->comm, COMM_BYTES - 1));
    bool is_full = slice->key_bytes > STACK_BYTES_A_SECOND;
    window->key.count = 0;
    vector_append(&window->key, &origin, sizeof(origin));
    if (is_full || sample->stack->end != STACK_WHOLE)
        add_frame(&window->key, &(struct frame){0});
    for (size_t i = is_full ? 0 : sample->stack->frames.count, first = sample_first_caller(sample);
         i > first; i--)
        add_frame(&window->key, &sample->stack->frames.items[i - 1]);
    add_frame(&window->key, &sample->own);
    uint32_t id = intern(&slice->keys, window->key.items, window->key.count);
    slice->key_bytes += id >= slice->weights.count ? window->key.count : 0;
    slice->cut += is_full;
    weight_add(vector_at(&slice->weights, id), (struct weight){1, sample->period});
}

void window_add_lost(struct window *window, uint64_t time, uint64_t count)
{
    LOCK_SCOPE(&window->mutex);
    slice_at(window, time)->lost += count;
}

struct window_reading {
    struct profile *profile;
    struct live_jits *jits;
    uint64_t slice_start;
    struct map bucket_numbers;
    VECTOR(struct map) frames_by_module;
};

static uint32_t frame_id(struct window_reading *reading, struct location location)
{
    if (!location.module)
        return TRUNCATED_FRAME;
    if (module_is_jit(location.module))
        location = live_jits_locate(reading->jits, location.module, location.offset,
                                    reading->slice_start, reading->slice_start + NS_PER_S);
    uint32_t *id =
        map_slot(vector_at(&reading->frames_by_module, location.module->id), location.offset);
    if (!*id) {
        *id = (uint32_t)reading->profile->frames.count;
        vector_push(&reading->profile->frames, location);
    }
    return *id;
}

static void read_stack(struct window_reading *reading, const struct interned *key,
                       struct weight weight)
{
    struct profile *profile = reading->profile;
    const struct window_origin *origin = key->bytes;
    struct labels labels = {.event = origin->event};
    labels_put(&labels, LABEL_COMM, label_text_id(&profile->labels, LABEL_COMM, origin->comm));
    labels_put(&labels, LABEL_PID, (uint32_t)origin->pid);
    labels_put(&labels, LABEL_TID, (uint32_t)origin->tid);
    struct bucket bucket = {label_sets_add(&profile->labels, &labels), 0, weight};
    const struct location *locations = (const struct location *)(origin + 1);
    for (size_t i = 0; i < (key->size - sizeof(*origin)) / sizeof(*locations); i++)
        bucket.stack = tree_extend(&profile->stacks, bucket.stack, frame_id(reading, locations[i]));
    profile_add_bucket(profile, &reading->bucket_numbers, bucket);
    weight_add(&profile->events.items[origin->event].weight, weight);
    profile->events.items[origin->event].period_by_end[origin->end] += weight.period;
}

void window_read(struct window *window, uint64_t time, const struct header *header,
                 struct profile *profile, string_vector *notes)
{
    LOCK_SCOPE(&window->mutex);
    struct window_reading reading = {profile, .jits = &window->jits};
    live_jits_start_round(&window->jits);
    uint64_t lost = 0, cut = 0;
    profile_init(profile);
    vector_each(event, &header->events)
        vector_at(&profile->events, (*event)->index)->event = *event;
    vector_each(slice, &window->slices) {
        if (slice->second + window->slices.count <= time / NS_PER_S)
            continue;
        reading.slice_start = slice->second * NS_PER_S;
        lost += slice->lost;
        cut += slice->cut;
        for (size_t id = 1; id < slice->weights.count; id++)
            read_stack(&reading, &slice->keys.values.items[id - 1], slice->weights.items[id]);
    }
    if (lost)
        note_add(notes, "%s samples were lost; a lower -F helps", text_of_count(lost).text);
    if (cut)
        note_add(notes, "%s samples lost their callers, to bound memory; a lower -F helps",
                 text_of_count(cut).text);
    vector_each(ids, &reading.frames_by_module)
        map_cleanup(ids);
    vector_free(&reading.frames_by_module);
    tree_seal(&profile->stacks);
    map_cleanup(&reading.bucket_numbers);
}
