/* Takes a recording's samples as they come, in place of a file. */
#pragma once

#include "process/locate.h"

/* Valid during the call; its modules until on_end returns. */
struct live_sample {
    const struct sample_record *sample;
    const struct thread *thread;
    const char *comm;
    struct chain_frame own;
    const chain_frames *frames; /* leaf first */
    enum stack_end end;
};

struct sample_sink {
    void *context;
    /* On the main thread, once the program has started. `live` lasts until on_end returns. */
    void (*on_start)(void *context, const struct header *live);
    /* These two on the record writer's thread, in time order. */
    void (*on_sample)(void *context, const struct live_sample *sample);
    void (*on_lost)(void *context, uint64_t count);
    /* On the main thread, after the last sample, whenever on_start has run. */
    void (*on_end)(void *context);
};
