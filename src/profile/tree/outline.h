/*
 * One event's samples as a tree of named calls, without addresses. Pictures,
 * exports and comparisons are made from it. Ids count from 1, and all text is printable.
 */
#pragma once

#include "profile/model/functions.h"

/* The page's model.js has the same numbers. */
enum function_kind {
    KIND_USER,
    KIND_KERNEL,
    KIND_JIT,
    KIND_UNNAMED,
    KIND_GROUP,   /* not code: a thread's name, or the root of cut stacks */
    KIND_OFF_CPU, /* not code: the leaf of a stack that waited */
};

enum { NO_TEXT = 1 }; /* the id of "" */

struct outline_function {
    uint32_t name, object; /* ids in `texts` */
    uint16_t kind;
    bool is_inlined;
    bool waits_for_its_caller; /* "[blocked]" and, in a comparison, as in profile/input/waiter.h */
};

/* A line of a function; line 0 if it is not known. */
struct outline_site {
    uint32_t function, file, line;
};

struct outline_thread {
    int32_t pid, tid;
    uint32_t name, side;
};

struct outline_sample {
    uint32_t thread, time_slice, stack;
    struct weight weight;
};

/* Zero-initialised is empty. */
struct outline {
    struct intern_table texts, functions, sites;
    struct stack_tree stacks; /* its keys are sites */
    u32_vector ends;          /* by stack: those that extend it follow it, up to here */
    VECTOR(struct outline_thread) threads; /* from 0 */
    VECTOR(struct outline_sample) samples;
    VECTOR(struct module *) built_from; /* by a source file's text: a module that has its code */
    uint32_t event_name;
    bool is_time; /* periods are nanoseconds */
    bool is_comparison;
    struct weight sides[2];   /* all samples; of a comparison, those before and after */
    struct weight running[2]; /* those that were on the CPU */
};

struct outline_options {
    bool inlines, lines;
    bool hides_objects;  /* so the names must tell them apart */
    bool groups_by_comm; /* where threads have several names, these become the roots */
};

void outline_build(struct outline *outline, const struct functions *functions, uint32_t event,
                   struct outline_options options);
/* Both profiles in one tree, matched across builds. A thread's `side` tells which it is of. */
void outline_build_comparison(struct outline *outline,
                              const struct functions *const functions[static 2],
                              const uint32_t events[static 2]);
void outline_cleanup(struct outline *outline);

/* Orders the samples by thread and time, after joining every `factor` time slices into one. */
void outline_order_samples(struct outline *outline, uint32_t factor);
/* Shares the number of samples out by period. Leaves them out of order. */
void outline_apportion_samples(struct outline *outline);
/* By stack, the time off the CPU in it or in what it calls, on both sides. To be freed. */
uint64_t *outline_waits(const struct outline *outline);
/* By stack, the weight of one side's samples in it or in what it calls. To be freed. */
struct weight *outline_totals(const struct outline *outline, uint32_t side);
/* A period with its unit. */
struct short_text outline_amount(const struct outline *outline, double period);

static inline const char *outline_text(const struct outline *outline, uint32_t id)
{
    return intern_get(&outline->texts, id);
}

static inline const struct outline_function *outline_function(const struct outline *outline,
                                                              uint32_t id)
{
    return intern_get(&outline->functions, id);
}

static inline const struct outline_site *outline_site(const struct outline *outline, uint32_t id)
{
    return intern_get(&outline->sites, id);
}

static inline const struct outline_site *outline_leaf(const struct outline *outline, uint32_t stack)
{
    return outline_site(outline, tree_key(&outline->stacks, stack));
}

static inline const struct outline_function *outline_leaf_function(const struct outline *outline,
                                                                   uint32_t stack)
{
    return outline_function(outline, outline_leaf(outline, stack)->function);
}

static inline bool outline_is_off_cpu(const struct outline *outline, uint32_t stack)
{
    return outline_leaf_function(outline, stack)->kind == KIND_OFF_CPU;
}
