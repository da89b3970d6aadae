#include "unwind/frame.h"

/* A JIT can make new code for as long as it runs. */
enum { MAX_GUESSES = 1 << 17, NO_RECIPE = INT32_MAX };

static void forget_guesses(struct step_caches *caches)
{
    map_cleanup(&caches->reaches);
    map_cleanup(&caches->recipe_numbers);
    vector_free(&caches->recipes);
}

void step_caches_cleanup(struct step_caches *caches)
{
    rule_cache_cleanup(&caches->rules);
    code_cache_cleanup(&caches->code);
    map_cleanup(&caches->landings);
    map_cleanup(&caches->runtimes);
    map_cleanup(&caches->frame_layouts);
    map_cleanup(&caches->roots);
    forget_guesses(caches);
}

void frame_find_code(struct step_caches *caches, const struct unwind_frame *frame, uint64_t address,
                     struct process_code *code)
{
    process_code_find(code, &caches->code, frame->process, frame->state.architecture->elf_machine,
                      address, frame->sample->time);
}

const struct frame_recipe *recipe_at(struct step_caches *caches, struct process_code *code,
                                     bool is_caller, enum recipe_kind kind)
{
    if (!code->is_readable || !process_code_decodes(code))
        return NULL;
    if (caches->recipe_numbers.count + caches->reaches.count > MAX_GUESSES)
        forget_guesses(caches);
    uint32_t *number = map_slot(&caches->recipe_numbers, code->key + 2 * kind + is_caller);
    if (!*number) {
        struct frame_recipe *recipe = vector_reserve(&caches->recipes, 1) + caches->recipes.count;
        *number =
            frame_recipe_derive(&code->source, code->address + is_caller, is_caller, kind, recipe)
                ? (uint32_t)++caches->recipes.count
                : NO_RECIPE;
    }
    return *number == NO_RECIPE ? NULL : &caches->recipes.items[*number - 1];
}

static enum landing judge_landing(struct step_caches *caches, const struct unwind_frame *frame,
                                  uint64_t return_address)
{
    struct process_code code;
    struct unwind_rule rule;
    frame_find_code(caches, frame, return_address - 1, &code);
    if (!code.is_readable)
        return code.is_past_file ? LANDING_NOWHERE : LANDING_UNCHECKED;
    if (object_unwind_rule(code.object, code.address++, &rule) && rule.is_signal_frame)
        return LANDING_TRAMPOLINE;
    if (is_signal_trampoline(&code))
        return LANDING_TRAMPOLINE;
    if (code_follows_call(&code.source, code.address))
        return LANDING_AFTER_CALL;
    if (go_role_at(code.object, code.address - 1) == GO_ROOT)
        return LANDING_GO_ROOT;
    return is_fiber_exit(&code) ? LANDING_FIBER_EXIT : LANDING_NOWHERE;
}

enum landing landing_at(struct step_caches *caches, const struct unwind_frame *frame,
                        uint64_t return_address)
{
    const struct mapping *mapping = address_space_find(frame->process->space, return_address - 1);
    if (!mapping)
        return LANDING_NOWHERE;
    struct location location = {mapping->module, return_address - 1 + mapping->bias};
    if (!may_have_rule(location))
        return LANDING_UNCHECKED;
    uint32_t *landing = map_slot(&caches->landings, rule_key(location));
    return *landing = *landing ?: judge_landing(caches, frame, return_address);
}

static enum reach judge_reach(struct process_code *caller, const struct process_code *callee,
                              uint64_t callee_address)
{
    struct call_site call = code_call_before(&caller->source, caller->address + 1);
    bool is_live = process_code_is_jit(caller);
    /* An interpreter that a JIT made may push an address of its own, and jump. */
    enum reach reach =
        call.is_indirect || (is_live && !call.is_direct) ? REACH_POSSIBLE : REACH_NEVER;
    if (!call.is_direct)
        return reach;
    if (!process_code_decodes(caller))
        return REACH_POSSIBLE;
    uint64_t goal = is_live                            ? callee_address
                    : caller->object == callee->object ? callee->address
                                                       : 0;
    enum reach direct = code_reaches(&caller->source, call.destination, goal);
    /* A JIT may have pointed the call at newer code since. */
    return MAX(direct, is_live ? REACH_POSSIBLE : reach);
}

enum reach call_reach(struct step_caches *caches, const struct unwind_frame *frame,
                      const struct process_code *callee, uint64_t return_address)
{
    enum landing landing = landing_at(caches, frame, return_address);
    if (landing == LANDING_NOWHERE)
        return REACH_NEVER;
    struct process_code caller;
    frame_find_code(caches, frame, return_address - 1, &caller);
    if (!caller.is_readable || (landing != LANDING_AFTER_CALL && landing != LANDING_UNCHECKED))
        return REACH_POSSIBLE;
    uint32_t *known = map_slot(&caches->reaches, hash_word(caller.key) ^ callee->key);
    *known = *known ?: 1 + judge_reach(&caller, callee, frame_address(frame));
    return *known - 1;
}
