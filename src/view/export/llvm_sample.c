/* LLVM's text sample profile: counts by line within each function, nested as it was inlined. */
#include "object/disasm/instruction.h"
#include "profile/branches/execution.h"
#include "view/export/optimizers.h"

enum node_kind { NODE_LINE, NODE_CALL_TARGET, NODE_FUNCTION };

/* Lines and inlined functions hang under a function, and call targets under a line. */
struct node_key {
    uint32_t parent, kind, line, discriminator, name;
};

struct node {
    struct node_key key;
    uint32_t first_child, next_sibling;
    uint64_t count; /* of a function: bytes executed, which LLVM's inlining thresholds expect */
    uint64_t entries;
};

struct llvm_builder {
    struct object *object;
    struct decoder *decoder;
    struct execution execution;
    struct intern_table keys, names;
    VECTOR(struct node) nodes; /* 0 is the root */
    struct map counted_functions;
    source_frames frames;
};

static uint32_t node_id(struct llvm_builder *builder, struct node_key key)
{
    uint32_t id = intern(&builder->keys, &key, sizeof(key));
    if (id == builder->nodes.count) {
        vector_push(&builder->nodes,
                    {key, .next_sibling = builder->nodes.items[key.parent].first_child});
        builder->nodes.items[key.parent].first_child = id;
    }
    return id;
}

/* LLVM packs several numbers into a discriminator, each in 1, 7 or 14 bits. This takes the first.
 */
static uint32_t take_component(uint32_t *packed)
{
    uint32_t bits = *packed >> 1;
    bool is_zero = *packed & 1, is_long = bits & 0x20;
    *packed >>= is_zero ? 1 : is_long ? 14 : 7;
    return is_zero ? 0 : (is_long ? bits >> 1 & 0xfe0 : 0) | (bits & 0x1f);
}

struct position {
    uint32_t function, line; /* nodes; 0 where the debug data has none */
    uint32_t copies;         /* how many times the line was unrolled */
};

static struct position position_of(struct llvm_builder *builder, uint64_t address)
{
    builder->frames.count = 0;
    object_linkage_frames(builder->object, address, &builder->frames);
    struct position position = {0};
    struct node_key key = {0};
    for (size_t i = builder->frames.count; i-- > 0;) {
        const struct source_frame *frame = &builder->frames.items[i];
        if (!frame->function)
            return position;
        key.kind = NODE_FUNCTION;
        key.name = intern_string(&builder->names, frame->function);
        position.function = node_id(builder, key);
        if (!frame->line)
            return position;
        uint32_t packed = frame->discriminator;
        key = (struct node_key){position.function, NODE_LINE,
                                (frame->line - frame->function_line) & 0xffff,
                                take_component(&packed), 0};
        position.copies = take_component(&packed) ?: 1;
    }
    position.line = position.function ? node_id(builder, key) : 0;
    return position;
}

/* All of it: a line that never ran must say 0, or the compiler guesses. */
static void count_function(struct llvm_builder *builder, struct location inside)
{
    uint64_t address;
    struct function_entry function, next;
    if (!location_object(inside, &address) || !object_function(builder->object, address, &function))
        return;
    uint32_t *is_counted = map_slot(&builder->counted_functions, function.start);
    if (*is_counted)
        return;
    *is_counted = 1;
    uint64_t to_offset = inside.offset - address;
    struct instruction instruction;
    for (address = function.start;
         object_function(builder->object, address, &next) && next.start == function.start &&
         decoder_read(builder->decoder, elf_file_bytes_at(object_file(builder->object), address),
                      address, &instruction);
         address += instruction.size) {
        struct position at = position_of(builder, address);
        uint64_t count = execution_count(&builder->execution, address + to_offset);
        struct node *nodes = builder->nodes.items;
        if (at.function)
            nodes[at.function].count += count * instruction.size;
        if (at.line)
            nodes[at.line].count = MAX(nodes[at.line].count, count * at.copies);
    }
}

static void count_call(struct llvm_builder *builder, const struct profile *profile,
                       const struct flow_edge *edge, const struct module *binary)
{
    struct location from = profile->frames.items[edge->from], to = profile->frames.items[edge->to];
    uint64_t source, target;
    struct function_entry callee, caller;
    if (to.module != binary || !location_object(to, &target) ||
        !object_function(builder->object, target, &callee) || callee.start != target)
        return;
    bool is_from_here = from.module == binary && location_object(from, &source);
    if (is_from_here && edge->type != PERF_BR_CALL &&
        object_function(builder->object, source, &caller) && caller.start == target)
        return; /* a loop at the function's very start */
    builder->frames.count = 0;
    object_linkage_frames(builder->object, target, &builder->frames);
    if (!builder->frames.count || !vector_last(&builder->frames)->function)
        return;
    uint32_t name = intern_string(&builder->names, vector_last(&builder->frames)->function);
    uint32_t function = node_id(builder, (struct node_key){.kind = NODE_FUNCTION, .name = name});
    builder->nodes.items[function].entries += edge->count;
    uint32_t line = is_from_here ? position_of(builder, source).line : 0;
    if (line) {
        uint32_t id = node_id(builder, (struct node_key){line, NODE_CALL_TARGET, .name = name});
        builder->nodes.items[id].count += edge->count;
    }
}

/* The format has no quoting, so a name with a space or a control character cannot be written. */
static const char *name_of(const struct llvm_builder *builder, const struct node *node)
{
    const char *name = intern_get(&builder->names, node->key.name);
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f)
            return "_unwritable_name";
    return name;
}

static void print_children(FILE *out, const struct llvm_builder *builder, uint32_t parent,
                           int depth)
{
    const struct node *nodes = builder->nodes.items;
    /* LLVM's reader wants a function's own lines before what is inlined into it. */
    for (uint32_t kind = NODE_LINE; kind <= NODE_FUNCTION; kind += NODE_FUNCTION) {
        for (uint32_t id = nodes[parent].first_child; id; id = nodes[id].next_sibling) {
            const struct node *node = &nodes[id];
            if (node->key.kind != kind || (!depth && !node->count))
                continue;
            if (depth)
                fprintf(out, node->key.discriminator ? "%*s%u.%u: " : "%*s%u: ", depth, "",
                        node->key.line, node->key.discriminator);
            if (kind == NODE_FUNCTION) {
                fprintf(out, depth ? "%s:%" PRIu64 "\n" : "%s:%" PRIu64 ":%" PRIu64 "\n",
                        name_of(builder, node), node->count, node->entries);
                print_children(out, builder, id, depth + 1);
                continue;
            }
            fprintf(out, "%" PRIu64, node->count);
            for (uint32_t target = node->first_child; target; target = nodes[target].next_sibling)
                fprintf(out, " %s:%" PRIu64, name_of(builder, &nodes[target]), nodes[target].count);
            fputc('\n', out);
        }
    }
}

static void builder_cleanup(struct llvm_builder *builder)
{
    decoder_free(builder->decoder);
    execution_cleanup(&builder->execution);
    intern_cleanup(&builder->keys);
    intern_cleanup(&builder->names);
    vector_free(&builder->nodes);
    map_cleanup(&builder->counted_functions);
    vector_free(&builder->frames);
}

struct error *export_llvm_sample(FILE *out, const struct profile *profile, struct module *binary)
{
    OWNED(builder) struct llvm_builder builder = {.object = module_object(binary)};
    if (!builder.object || !object_has_code(builder.object) || !object_debug_file(builder.object))
        return error_new(ERROR_ABSENT,
                         "%s: this format needs the recorded build with its source lines; compile "
                         "with -g, or -gline-tables-only -fdebug-info-for-profiling",
                         binary->path);
    TRY(decoder_open(object_file(builder.object)->machine, SYNTAX_DEFAULT, &builder.decoder));
    execution_measure(&builder.execution, profile, binary);
    vector_at(&builder.nodes, 0);
    vector_each(block, &profile->flow.blocks)
        if (profile->frames.items[block->first].module == binary)
            count_function(&builder, profile->frames.items[block->first]);
    vector_each(edge, &profile->flow.edges)
        count_call(&builder, profile, edge, binary);
    struct node *nodes = builder.nodes.items;
    for (size_t id = builder.nodes.count - 1; id > 0; id--)
        if (nodes[id].key.kind == NODE_FUNCTION)
            nodes[nodes[id].key.parent].count += nodes[id].count;
    if (!nodes[0].count)
        return error_new(ERROR_UNSUPPORTED,
                         "%s: no straight-line code with source lines was recorded; record with "
                         "-b, which takes every kind of branch",
                         binary->path);
    print_children(out, &builder, 0, 0);
    return NULL;
}
