#include "object/types/pointer_trace.h"

#include <dwarf.h>

enum { VISIT_LIMIT = 20000, LOAD_CHAIN_LIMIT = 4, WORD = sizeof(uint64_t) };
enum { X86_STACK = 7, ARM64_FRAME = 29, ARM64_STACK = 31, RESULT_REGISTER = 0 };

struct pointer_tracer {
    const struct traced_function *function;
    struct pointer_trace *trace;
    int *visits_left;
    unsigned loads;
    VECTOR(struct traced_value) queue;
    struct map queued; /* positions in the queue from 1, by step and place */
};

static void follow(struct pointer_tracer tracer, struct traced_value value);

static bool frame_address_at(const struct traced_function *function, uint64_t address,
                             struct value_place *place)
{
    struct unwind_rule rule;
    if (!object_unwind_rule(function->object, address, &rule) || rule.cfa.expression)
        return false;
    *place = (struct value_place){.base = rule.cfa.number, .offset = (uint64_t)rule.cfa.operand};
    return true;
}

static bool points_into_frame(const struct traced_function *function, uint64_t address,
                              uint8_t base)
{
    struct value_place frame;
    if (object_file(function->object)->machine == EM_AARCH64)
        return base == ARM64_STACK || base == ARM64_FRAME;
    return base == X86_STACK || (frame_address_at(function, address, &frame) && frame.base == base);
}

static void add_origin(struct pointer_tracer *tracer, struct pointer_origin origin)
{
    vector_each(known, &tracer->trace->origins)
        if (dwarf_entry_equal(known->target, origin.target) && known->offset == origin.offset) {
            if (origin.nearness > known->nearness)
                *known = origin;
            return;
        }
    if (origin.target.unit)
        vector_push(&tracer->trace->origins, origin);
    else
        tracer->trace->is_partial = true;
}

static bool find_variables(struct pointer_tracer *tracer, struct traced_value value)
{
    uint64_t address = value.step->address;
    bool found = false;
    vector_each(variable, &tracer->function->pointers.variables) {
        struct value_place place = variable->place, frame;
        if (address < variable->start || address >= variable->end ||
            place.is_in_memory != value.place.is_in_memory)
            continue;
        if (place.base == FRAME_ADDRESS && frame_address_at(tracer->function, address, &frame)) {
            place.base = frame.base;
            place.offset += frame.offset;
        }
        if (place.base != value.place.base ||
            (place.is_in_memory && place.offset != value.place.offset))
            continue;
        uint64_t bias = place.is_in_memory ? 0 : place.offset;
        /* A pointer to something else nearby says nothing about these bytes. */
        if (bias && value.addend - bias >= dwarf_type_size(variable->target))
            continue;
        add_origin(tracer, (struct pointer_origin){variable->target, value.addend - bias,
                                                   dwarf_entry_name(variable->variable),
                                                   variable->nearness});
        found = true;
    }
    return found;
}

/* What a global variable holds, or a function returns. */
static void add_global(struct pointer_tracer *tracer, const char *name, uint32_t tag,
                       uint64_t offset)
{
    struct dwarf_unit *unit = tracer->function->entry.unit;
    struct pointer_origin origin = {.offset = offset};
    for (struct dwarf_walk walk = dwarf_walk_below((struct dwarf_entry){unit, unit->root});
         name && !origin.name && dwarf_walk_next_child(&walk);) {
        if (walk.die.abbrev->tag != tag || strcmp(dwarf_entry_name(walk.entry) ?: "", name) != 0)
            continue;
        origin.target = dwarf_type_target(dwarf_entry_type(walk.entry));
        origin.name =
            arena_format(tracer->function->arena, "%s%s", name, tag == DW_TAG_variable ? "" : "()");
    }
    add_origin(tracer, origin);
}

/* The value was read from a member of another struct, whose type then gives its own. */
static void add_loaded(struct pointer_tracer *tracer, struct traced_value holder, uint64_t offset)
{
    struct pointer_trace outer = {0};
    struct arena *arena = tracer->function->arena;
    bool is_indexed = holder.step->effect.memory.index != NO_REGISTER, found = false;
    if (tracer->loads < LOAD_CHAIN_LIMIT)
        follow((struct pointer_tracer){.function = tracer->function,
                                       .trace = &outer,
                                       .visits_left = tracer->visits_left,
                                       .loads = tracer->loads + 1},
               holder);
    vector_each(origin, &outer.origins) {
        OWNED(vector) dwarf_members members = {0};
        dwarf_type_members(origin->target, (struct byte_range){origin->offset, WORD, is_indexed},
                           arena, &members);
        found |= members.count;
        vector_each(member, &members)
            add_origin(
                tracer,
                (struct pointer_origin){
                    dwarf_type_target(member->type), offset,
                    origin->name ? arena_format(arena, "%s->%s", origin->name, member->path) : NULL,
                    origin->nearness});
    }
    tracer->trace->is_partial |= outer.is_partial || is_indexed || !found;
    vector_free(&outer.origins);
}

static void enqueue(struct pointer_tracer *tracer, struct traced_value value)
{
    uint64_t step = (uint64_t)(value.step - tracer->function->code.items);
    uint64_t key = step << 40 | (uint64_t)value.place.base << 34 | (uint64_t)value.is_shadow << 33 |
                   (uint64_t)value.place.is_in_memory << 32 | (uint32_t)value.place.offset;
    uint32_t *number = map_slot(&tracer->queued, key);
    if (!*number) {
        vector_push(&tracer->queue, value);
        *number = (uint32_t)tracer->queue.count;
    }
    /* It moves, as a pointer does that a loop steps on. */
    tracer->trace->is_partial |= tracer->queue.items[*number - 1].addend != value.addend;
}

/* These take a value as it is after its step, and return false if they lose track of it. */

static bool undo_load(struct pointer_tracer *tracer, struct traced_value value)
{
    const struct effect *effect = &value.step->effect;
    const struct memory_operand *memory = &effect->memory;
    uint64_t displacement = memory->displacement + (value.place.base == effect->second ? WORD : 0);
    if (memory->index == NO_REGISTER &&
        points_into_frame(tracer->function, value.step->address, memory->base)) {
        value.place = (struct value_place){memory->base, true, displacement};
        enqueue(tracer, value);
    } else if (value.is_shadow || (memory->base == NO_REGISTER && memory->index != NO_REGISTER)) {
        return false;
    } else if (memory->base == NO_REGISTER) {
        add_global(tracer, value.step->symbol, DW_TAG_variable, value.addend);
    } else {
        add_loaded(tracer,
                   (struct traced_value){value.step, {.base = memory->base}, displacement, false},
                   value.addend);
    }
    return true;
}

static bool undo_in_register(struct pointer_tracer *tracer, struct traced_value value)
{
    const struct effect *effect = &value.step->effect;
    uint8_t number = value.place.base;
    if (effect->written & register_bit(number)) {
        if (value.step->flow == FLOW_CALL && number == RESULT_REGISTER && !value.is_shadow) {
            add_global(tracer, value.step->symbol, DW_TAG_subprogram, value.addend);
            return true;
        }
        if (effect->kind == EFFECT_LOAD && (number == effect->target || number == effect->second))
            return undo_load(tracer, value);
        if (effect->kind == EFFECT_SHADOW && value.is_shadow)
            value = (struct traced_value){.step = value.step};
        else if (effect->kind == EFFECT_COPY)
            value.addend += effect->addend;
        else
            return false;
        value.place.base = effect->source;
    }
    enqueue(tracer, value);
    return true;
}

static bool undo_in_memory(struct pointer_tracer *tracer, struct traced_value value)
{
    const struct effect *effect = &value.step->effect;
    const struct memory_operand *memory = &effect->memory;
    if (effect->written & register_bit(value.place.base))
        return false;
    uint64_t into = value.place.offset - memory->displacement;
    uint64_t size = memory->size * (effect->second == NO_REGISTER ? 1 : 2);
    if (memory->size && memory->is_write && memory->base == value.place.base &&
        (into < size || -into < WORD)) {
        if (effect->kind != EFFECT_STORE || memory->index != NO_REGISTER || into % WORD)
            return false;
        value.place = (struct value_place){.base = into ? effect->second : effect->target};
    }
    enqueue(tracer, value);
    return true;
}

static void step_back(struct pointer_tracer *tracer, struct traced_value value,
                      const struct code_step *earlier)
{
    value.step = earlier;
    if (!(value.place.is_in_memory ? undo_in_memory : undo_in_register)(tracer, value))
        tracer->trace->is_partial = true;
}

static void follow(struct pointer_tracer tracer, struct traced_value value)
{
    const struct code_step *steps = tracer.function->code.items;
    enqueue(&tracer, value);
    for (size_t i = 0; i < tracer.queue.count; i++) {
        value = tracer.queue.items[i];
        if (!value.is_shadow && find_variables(&tracer, value))
            continue;
        const struct code_step *step = value.step;
        if (--*tracer.visits_left < 0 || value.place.base == NO_REGISTER ||
            (!step->is_fallen_into && !step->first_jump)) {
            tracer.trace->is_partial = true;
            continue;
        }
        if (step->is_fallen_into)
            step_back(&tracer, value, step - 1);
        for (uint32_t jump = step->first_jump; jump; jump = steps[jump - 1].next_jump)
            step_back(&tracer, value, &steps[jump - 1]);
    }
    vector_free(&tracer.queue);
    map_cleanup(&tracer.queued);
}

void pointer_trace_follow(const struct traced_function *function, struct traced_value value,
                          struct pointer_trace *trace)
{
    int visits_left = VISIT_LIMIT;
    follow(
        (struct pointer_tracer){.function = function, .trace = trace, .visits_left = &visits_left},
        value);
}
