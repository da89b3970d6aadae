#include "unwind/link_search.h"

#include "base/text.h"
#include "unwind/frame_record.h"

enum { INSTRUCTION_SIZE = 4, MAX_FRAME_WORDS = 64, MAX_FUNCTION_SIZE = 4096 };

static bool leads_to(struct step_caches *caches, const struct unwind_frame *leaf,
                     const struct process_code *callee, const struct process_code *caller,
                     uint64_t caller_address, uint64_t destination)
{
    if (caller->object == callee->object)
        return code_reaches(&caller->source, destination, callee->address) == REACH_PROVEN;
    struct process_code stub;
    frame_find_code(caches, leaf, caller_address - caller->address + destination, &stub);
    const char *name = process_code_function(callee), *called = process_code_function(&stub);
    return *name && text_starts(called, name) && text_equal(called + strlen(name), "@plt");
}

/* The address after the only call of the leaf in the function that starts there; else 0. */
static uint64_t find_call(struct step_caches *caches, const struct unwind_frame *leaf,
                          uint64_t function)
{
    struct process_code callee, caller;
    frame_find_code(caches, leaf, leaf->state.pc, &callee);
    frame_find_code(caches, leaf, function, &caller);
    uint64_t found = 0;
    for (uint64_t offset = 0; caller.object && offset < MAX_FUNCTION_SIZE;) {
        if (code_function_at(&caller.source, caller.address + offset) != caller.address)
            return found;
        offset += INSTRUCTION_SIZE;
        struct call_site call = code_call_before(&caller.source, caller.address + offset);
        if (!call.is_direct ||
            !leads_to(caches, leaf, &callee, &caller, function, call.destination))
            continue;
        if (found)
            return 0;
        found = function + offset;
    }
    return 0;
}

/* Whether the CFI at that call finds the return address that the search began with. */
static bool returns_to(struct step_caches *caches, const struct unwind_frame *leaf,
                       struct frame_state caller, uint64_t link, uint64_t stored)
{
    const struct mapping *mapping = address_space_find(leaf->process->space, link - 1);
    const struct unwind_rule *rule = rule_at(
        &caches->rules, (struct location){mapping->module, link - 1 + mapping->bias}, EM_AARCH64);
    return rule && frame_apply_rule(&caller, rule) && caller.pc == stored;
}

void link_search(struct step_caches *caches, const struct unwind_frame *leaf,
                 const struct unwind_rule *rule, struct frame_state *state)
{
    unsigned link_register = state->architecture->link_register;
    if (!link_register || frame_knows(state, link_register) || rule_saves(rule, link_register))
        return;
    struct frame_state caller = *state;
    frame_set(&caller, link_register, 0);
    if (!frame_apply_rule(&caller, rule))
        return;
    uint64_t stored;
    for (uint64_t i = 0;
         i < MAX_FRAME_WORDS && frame_read(&caller, frame_stack_pointer(&caller) + 8 * i, &stored);
         i++) {
        uint64_t after = address_without_signature(leaf->process->space, stored);
        struct process_code outer;
        frame_find_code(caches, leaf, after - 1, &outer);
        if (!outer.object)
            continue;
        struct call_site call = code_call_before(&outer.source, outer.address + 1);
        uint64_t link =
            call.is_direct ? find_call(caches, leaf, after - (outer.address + 1) + call.destination)
                           : 0;
        if (link && returns_to(caches, leaf, caller, link, stored)) {
            frame_set(state, link_register, link);
            return;
        }
    }
}
