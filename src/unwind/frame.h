/* The frame that unwinding has reached, and what can be checked about a step to its caller. */
#pragma once

#include "unwind/frame_state.h"
#include "unwind/rule_cache.h"
#include "unwind/stack_roots.h"

struct unwind_frame {
    struct frame_state state;
    const struct process *process;
    const struct sample_record *sample;
    bool was_interrupted; /* otherwise its pc is a return address */
    bool is_at_trampoline, is_past_signal_stack;
    uint64_t callee_pc; /* 0 for the first frame */
    bool callee_was_interrupted;
    bool is_unconfirmed;      /* it is a guess that only a further step would bear out */
    bool is_by_frame_pointer; /* the step from its callee */
};

static inline struct unwind_frame frame_first(const struct frame_state *state,
                                              const struct process *process,
                                              const struct sample_record *sample)
{
    return (struct unwind_frame){*state, process, sample, .was_interrupted = true};
}

/* An address inside the frame's function: for a caller, inside its call instruction. */
static inline uint64_t frame_address(const struct unwind_frame *frame)
{
    return frame->state.pc - !frame->was_interrupted;
}

/* One for each thread that unwinds. Zero-initialised is empty. */
struct step_caches {
    struct rule_cache rules;
    struct code_cache code;
    struct map landings, reaches, recipe_numbers;
    struct map frame_layouts, roots; /* for chains of frame pointers */
    struct map runtimes;             /* by JIT module: whose code it is */
    VECTOR(struct frame_recipe) recipes;
};

void step_caches_cleanup(struct step_caches *caches);

void frame_find_code(struct step_caches *caches, const struct unwind_frame *frame, uint64_t address,
                     struct process_code *code);
/* NULL if the instructions give none. Valid until the next call. `code` is at frame_address. */
const struct frame_recipe *recipe_at(struct step_caches *caches, struct process_code *code,
                                     bool is_caller, enum recipe_kind kind);

/* What a return address leads to. */
enum landing {
    LANDING_NOWHERE = 1, /* nothing returns there */
    LANDING_AFTER_CALL,
    LANDING_UNCHECKED, /* JIT code, or a file that is missing */
    LANDING_TRAMPOLINE,
    LANDING_GO_ROOT,
    LANDING_FIBER_EXIT,
};

enum landing landing_at(struct step_caches *caches, const struct unwind_frame *frame,
                        uint64_t return_address);
/* Whether the call before a return address can have led to the frame, whose code is `callee`. */
enum reach call_reach(struct step_caches *caches, const struct unwind_frame *frame,
                      const struct process_code *callee, uint64_t return_address);
