#include "profile/branches/annotation.h"

#include "base/notes.h"
#include "object/code_targets.h"
#include "profile/branches/execution.h"

DEFINE_ORDER(by_offset, struct annotated_instruction, offset)

struct annotated_instruction *annotation_find(const struct annotation *annotation, uint64_t offset)
{
    size_t rank = vector_rank(&annotation->instructions, offset, offset);
    struct annotated_instruction *found = rank ? &annotation->instructions.items[rank - 1] : NULL;
    return found && offset - found->offset < found->size ? found : NULL;
}

static bool is_same_function(struct object *object, uint64_t address, uint64_t start)
{
    struct function_entry function;
    return object_function(object, address, &function) && function.start == start;
}

static void add_decoded(struct annotation *annotation, struct decoder *decoder, uint64_t offset,
                        uint64_t start)
{
    OWNED(code_targets) struct code_targets targets;
    code_targets_load(&targets, annotation->object);
    struct bytes code = elf_file_bytes_at(object_file(annotation->object), start);
    struct instruction read;
    for (uint64_t at = 0; at < code.size && is_same_function(annotation->object, start + at, start);
         at += read.size) {
        decoder_read(decoder, (struct bytes){code.data + at, code.size - at}, start + at, &read);
        OWNED(free) char *name = code_targets_name(&targets, &read);
        vector_push(&annotation->instructions,
                    {offset + at, start + at, read.size, arena_string(&annotation->text, read.text),
                     name ? arena_string(&annotation->text, name) : NULL, read.target,
                     .has_target = read.has_target,
                     .is_conditional = read.flow == FLOW_CONDITIONAL_JUMP});
    }
    vector_each(jump, &annotation->instructions) {
        struct annotated_instruction *target =
            jump->has_target ? annotation_find(annotation, offset + jump->target - start) : NULL;
        if (target && target->address == jump->target && target->address != start)
            jump->jumps_within = target->is_jump_target = true;
    }
}

static struct error *decode(struct annotation *annotation, enum instruction_syntax syntax)
{
    struct location location = {annotation->function->module, annotation->function->symbol.start};
    uint64_t start;
    if (module_is_jit(location.module))
        return error_new(ERROR_ABSENT, "a recording does not hold the code that a JIT made");
    annotation->object = location_object(location, &start);
    if (!annotation->object)
        return error_new(ERROR_ABSENT, "no file of the recorded %s was found; %s gives one",
                         location.module->name,
                         module_is_vmlinux(location.module) ? "--vmlinux" : "--symfs or --archive");
    if (!object_has_code(annotation->object))
        return error_new(
            ERROR_ABSENT,
            "only the debug file of %s was found; --symfs or --archive gives the binary",
            location.module->name);
    if (!is_same_function(annotation->object, start, start))
        return error_new(ERROR_ABSENT, "nothing tells where this function starts");
    OWNED(decoder_free) struct decoder *decoder = NULL;
    TRY(decoder_open(object_file(annotation->object)->machine, syntax, &decoder));
    add_decoded(annotation, decoder, location.offset, start);
    if (module_in_kernel(location.module))
        note_add(&annotation->notes,
                 "these instructions are the file's; a running kernel patches some of them");
    return NULL;
}

/* So that every sample has a line, also where nothing could be decoded. */
static void add_undecoded(struct annotation *annotation, const struct functions *functions,
                          uint32_t function)
{
    OWNED(vector) VECTOR(struct annotated_instruction) more = {0};
    for (uint32_t id = 1; id < functions->frames.count; id++) {
        struct location location = functions->profile->frames.items[id];
        if (functions->frames.items[id].function != function ||
            annotation_find(annotation, location.offset))
            continue;
        uint64_t address;
        vector_push(&more,
                    {location.offset,
                     location_object(location, &address) ? address : location.offset, .size = 1});
    }
    vector_append(&annotation->instructions, more.items, more.count);
    vector_sort(&annotation->instructions, by_offset);
}

/* A sample in a callee belongs to the innermost call, so that recursion counts once. */
static void add_costs(struct annotation *annotation, const struct functions *functions,
                      uint32_t event, uint32_t function)
{
    const struct profile *profile = functions->profile;
    OWNED(free) uint32_t *innermost = xcalloc(tree_size(&profile->stacks), sizeof(*innermost));
    for (uint32_t id = 1; id < tree_size(&profile->stacks); id++) {
        const struct stack_node *stack = &profile->stacks.nodes.items[id];
        innermost[id] = functions->frames.items[stack->key].function == function
                            ? id
                            : innermost[stack->caller];
    }
    vector_each(bucket, &profile->buckets) {
        uint32_t stack = innermost[bucket->stack];
        if (!stack || bucket_event(profile, bucket) != event)
            continue;
        struct cost cost = {0};
        *(stack == bucket->stack ? &cost.self : &cost.calls) = bucket->weight;
        uint64_t offset = profile->frames.items[tree_key(&profile->stacks, stack)].offset;
        cost_add(&annotation_find(annotation, offset)->cost, cost);
        cost_add(&annotation->cost, cost);
    }
}

static void add_jump_counts(struct annotation *annotation, const struct profile *profile)
{
    OWNED(execution) struct execution execution = {0};
    execution_measure(&execution, profile, annotation->function->module);
    vector_each(jump, &annotation->instructions) {
        if (jump->is_conditional) {
            jump->runs = execution_count(&execution, jump->offset);
            jump->taken = execution_taken(&execution, jump->offset);
        }
    }
}

void annotation_build(struct annotation *annotation, const struct functions *functions,
                      uint32_t event, uint32_t function, enum instruction_syntax syntax)
{
    *annotation = (struct annotation){.function = &functions->all.items[function]};
    struct module *module = annotation->function->module;
    OWNED(error_free) struct error *undecoded = decode(annotation, syntax);
    if (undecoded)
        note_add(&annotation->notes, "no instructions: %s", undecoded->message);
    add_undecoded(annotation, functions, function);
    add_costs(annotation, functions, event, function);
    add_jump_counts(annotation, functions->profile);
    vector_each(instruction, &annotation->instructions) {
        instruction->first_frame = (uint32_t)annotation->frames.count;
        location_frames((struct location){module, instruction->offset}, &annotation->frames);
        instruction->frame_count = (uint32_t)annotation->frames.count - instruction->first_frame;
    }
    if (!annotation->frames.count && annotation->object)
        note_add(&annotation->notes,
                 "no source lines: %s has none for this function; build it with -g, or install its "
                 "debug package",
                 module->name);
    if (annotation->function->symbol.is_ambiguous)
        note_add(&annotation->notes,
                 "several functions share this code, so the source lines may be another's");
}

void annotation_cleanup(struct annotation *annotation)
{
    vector_free(&annotation->instructions);
    vector_free(&annotation->frames);
    strings_cleanup(&annotation->notes);
    arena_cleanup(&annotation->text);
}
