#include "unwind/frame_record.h"

#include "object/symbols/namesakes.h"
#include "unwind/jit_frames.h"

const struct register_rule *rule_saves(const struct unwind_rule *rule, unsigned number)
{
    for (const struct register_rule *saved = rule->registers; saved < rule->registers + rule->count;
         saved++)
        if (saved->number == number && saved->source == SOURCE_AT_OFFSET)
            return saved;
    return NULL;
}

/* A program may have C code too, whose names have no package. */
static bool is_go_function(const struct process_code *code)
{
    const char *name = object_file(code->object)->is_go ? process_code_function(code) : "";
    return memchr(name, '.', length_without_clone(name));
}

static bool rule_has_record(const struct process_code *code, const struct unwind_rule *rule)
{
    const struct calling_convention *convention = calling_convention_of(code->source.machine);
    bool has_link_register = convention->link_register != NO_REGISTER;
    if (rule->is_signal_frame)
        return false;
    /* Go keeps a frame pointer in every function that has a frame, but its CFI does not tell. */
    if (is_go_function(code))
        return rule->cfa.operand > (has_link_register ? 0 : convention->word_size);
    if (rule->cfa.source != SOURCE_REGISTER)
        return rule->count > 1; /* a realigned stack has a record, and a PLT stub none */
    if (!has_link_register)
        return rule->cfa.number == convention->frame_register;
    const struct register_rule *frame = rule_saves(rule, convention->frame_register),
                               *link = rule_saves(rule, convention->link_register);
    return frame && link && link->operand == frame->operand + convention->word_size;
}

static bool is_by_record(const struct frame_recipe *recipe, const struct architecture *architecture)
{
    return recipe && formula_equal(recipe->pc, (struct formula){architecture->frame_register,
                                                                1,
                                                                {architecture->word_size}});
}

static enum frame_layout judge_instructions(struct step_caches *caches,
                                            const struct unwind_frame *frame,
                                            struct process_code *code)
{
    const struct architecture *architecture = frame->state.architecture;
    bool is_caller = !frame->was_interrupted;
    if (is_by_record(recipe_at(caches, code, is_caller, RECIPE_BY_FRAME_REGISTER), architecture))
        return LAYOUT_HAS_RECORD;
    const struct frame_recipe *recipe = recipe_at(caches, code, is_caller, RECIPE_TO_RETURN);
    if (is_by_record(recipe, architecture))
        return LAYOUT_HAS_RECORD;
    if (!recipe || !recipe->is_sure)
        recipe = recipe_at(caches, code, is_caller, RECIPE_BY_STACK_POINTER);
    /* From a known entry, the setting up of a record would have been seen. */
    bool has_entry = code->source.decoder && code_function_at(&code->source, code->address);
    return has_entry || (recipe && recipe->is_sure) ? LAYOUT_LACKS_RECORD : LAYOUT_UNKNOWN;
}

static enum frame_layout judge_frame(struct step_caches *caches, const struct unwind_frame *frame)
{
    struct process_code code;
    struct unwind_rule rule;
    frame_find_code(caches, frame, frame_address(frame), &code);
    if (process_code_is_jit(&code))
        return jit_always_has_records(caches, frame, &code) && !frame->was_interrupted
                   ? LAYOUT_HAS_RECORD
                   : judge_instructions(caches, frame, &code);
    if (!code.object)
        return code.mapping ? LAYOUT_UNCHECKED : LAYOUT_UNKNOWN;
    enum go_role role = go_role_at(code.object, code.address);
    if (role == GO_ROOT || (role == GO_LEAVES_GOROUTINE && !frame->was_interrupted))
        return LAYOUT_IS_ROOT;
    bool has_rule =
        role != GO_SWITCHES_STACK && object_unwind_rule(code.object, code.address, &rule);
    if (!frame->was_interrupted && landing_at(caches, frame, frame->state.pc) == LANDING_FIBER_EXIT)
        return LAYOUT_IS_FIBER_EXIT;
    if (!has_rule)
        return is_entry_code(&code) ? LAYOUT_IS_ROOT : judge_instructions(caches, frame, &code);
    if (rule.is_outermost)
        return LAYOUT_IS_ROOT;
    return rule_has_record(&code, &rule) ? LAYOUT_HAS_RECORD : LAYOUT_LACKS_RECORD;
}

enum frame_layout frame_layout_of(struct step_caches *caches, const struct unwind_frame *frame)
{
    const struct mapping *mapping = address_space_find(frame->process->space, frame_address(frame));
    struct location location = {mapping ? mapping->module : NULL,
                                frame_address(frame) + (mapping ? mapping->bias : 0)};
    if (!mapping || !may_have_rule(location))
        return judge_frame(caches, frame);
    uint32_t *kind =
        map_slot(&caches->frame_layouts, frame_layout_key(location, !frame->was_interrupted));
    return *kind = *kind ?: judge_frame(caches, frame);
}
