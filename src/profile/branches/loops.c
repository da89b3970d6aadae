#include "profile/branches/loops.h"

#include "object/disasm/instruction.h"
#include "profile/branches/execution.h"

/* Without code or types, only a branch this short is taken for a jump. */
enum { NEAR_JUMP = 4096, MAX_CALL_LENGTH = 15, DEEPEST_NESTING = 16, MAX_SEARCH = 20000 };
#define OUTSIDE UINT32_MAX

struct arc {
    uint32_t from, to; /* indexes of steps; `from` may be OUTSIDE */
    uint64_t count;
    const struct flow_edge *jump; /* NULL where code falls through, or goes on after a call */
    uint32_t next_out, next_in;   /* index + 1 */
};

struct vertex {
    uint32_t first_out, first_in;
    uint32_t group;    /* the loop that it was last found in */
    uint32_t next_arc; /* while searching */
    bool is_head, is_seen;
};

/* One module's stretches of straight-line code, and the ways between them. */
struct graph {
    const struct profile *profile;
    struct module *module;
    struct execution execution;
    struct decoder *decoder;
    struct vertex *vertices;
    VECTOR(struct arc) arcs;
    uint32_t groups;
};

static enum instruction_flow flow_of(const struct graph *graph, const struct flow_edge *edge)
{
    struct location from = graph->profile->frames.items[edge->from],
                    to = graph->profile->frames.items[edge->to];
    uint64_t address;
    struct instruction instruction;
    struct object *object = graph->decoder ? location_object(from, &address) : NULL;
    if (object && decoder_read(graph->decoder, elf_file_bytes_at(object_file(object), address),
                               address, &instruction))
        return instruction.flow == FLOW_CONDITIONAL_JUMP ? FLOW_JUMP : instruction.flow;
    if (edge->type == PERF_BR_UNKNOWN)
        return from.module == to.module && from.offset - to.offset + NEAR_JUMP < 2 * NEAR_JUMP
                   ? FLOW_JUMP
                   : FLOW_NEXT;
    if (edge->type == PERF_BR_CALL || edge->type == PERF_BR_IND_CALL)
        return FLOW_CALL;
    return edge->type == PERF_BR_COND || edge->type == PERF_BR_UNCOND || edge->type == PERF_BR_IND
               ? FLOW_JUMP
               : FLOW_RETURN;
}

static uint32_t vertex_at(const struct graph *graph, uint64_t offset)
{
    size_t rank = vector_rank(&graph->execution.steps, offset, offset);
    return rank && graph->execution.steps.items[rank - 1].count ? (uint32_t)rank - 1 : OUTSIDE;
}

static void add_arc(struct graph *graph, struct arc arc)
{
    if (arc.to == OUTSIDE || !arc.count)
        return;
    uint32_t number = (uint32_t)graph->arcs.count + 1;
    arc.next_in = graph->vertices[arc.to].first_in;
    graph->vertices[arc.to].first_in = number;
    if (arc.from != OUTSIDE) {
        arc.next_out = graph->vertices[arc.from].first_out;
        graph->vertices[arc.from].first_out = number;
    }
    vector_push(&graph->arcs, arc);
}

static void add_edge(struct graph *graph, const struct flow_edge *edge, const struct module *module)
{
    struct location from = graph->profile->frames.items[edge->from],
                    to = graph->profile->frames.items[edge->to];
    if (from.module != module)
        return;
    enum instruction_flow flow = flow_of(graph, edge);
    uint32_t source = vertex_at(graph, from.offset),
             target = to.module == module ? vertex_at(graph, to.offset) : OUTSIDE;
    if (flow == FLOW_JUMP && source != OUTSIDE)
        add_arc(graph, (struct arc){source, target, edge->followed, .jump = edge});
    if (flow != FLOW_CALL)
        return;
    add_arc(graph, (struct arc){OUTSIDE, target, .count = edge->followed});
    /* The code after a call is the next that ran, however long the callee took. */
    for (uint64_t after = 2; after <= MAX_CALL_LENGTH && source != OUTSIDE; after++) {
        target = vertex_at(graph, from.offset + after);
        if (target != OUTSIDE) {
            add_arc(graph, (struct arc){source, target, .count = edge->count});
            break;
        }
    }
}

static void build_graph(struct graph *graph, struct module *module)
{
    execution_measure(&graph->execution, graph->profile, module);
    struct object *object = module_object(module);
    if (object)
        error_free(decoder_open(object_file(object)->machine, SYNTAX_DEFAULT, &graph->decoder));
    const struct execution_step *steps = graph->execution.steps.items;
    graph->vertices = xcalloc(graph->execution.steps.count, sizeof(*graph->vertices));
    for (uint32_t i = 0; i + 1 < graph->execution.steps.count; i++)
        add_arc(graph,
                (struct arc){i, i + 1,
                             .count = steps[i].count -
                                      execution_taken(&graph->execution, steps[i + 1].offset - 1)});
    vector_each(edge, &graph->profile->flow.edges)
        add_edge(graph, edge, module);
}

/* Kosaraju's first pass: the group's vertices as a depth-first search leaves them. Arcs to heads
 * are cut. */
static void order_by_finish(struct graph *graph, const u32_vector *group, u32_vector *order)
{
    struct vertex *vertices = graph->vertices;
    OWNED(vector) u32_vector path = {0};
    vector_each(id, group) {
        vertices[*id].is_seen = false;
        vertices[*id].next_arc = vertices[*id].first_out;
    }
    vector_each(root, group) {
        if (!vertices[*root].is_seen)
            vector_push(&path, *root);
        while (path.count) {
            struct vertex *vertex = &vertices[*vector_last(&path)];
            vertex->is_seen = true;
            if (!vertex->next_arc) {
                vector_push(order, path.items[--path.count]);
                continue;
            }
            const struct arc *arc = &graph->arcs.items[vertex->next_arc - 1];
            vertex->next_arc = arc->next_out;
            if (vertices[arc->to].group == vertex->group && !vertices[arc->to].is_seen &&
                !vertices[arc->to].is_head)
                vector_push(&path, arc->to);
        }
    }
}

/* The second pass: all of the old group that can reach `root` form a new one. */
static void collect_component(struct graph *graph, uint32_t root, u32_vector *component)
{
    uint32_t old = graph->vertices[root].group;
    graph->vertices[root].group = ++graph->groups;
    vector_push(component, root);
    for (size_t i = 0; i < component->count; i++) {
        const struct vertex *vertex = &graph->vertices[component->items[i]];
        for (uint32_t number = vertex->is_head ? 0 : vertex->first_in; number;
             number = graph->arcs.items[number - 1].next_in) {
            uint32_t from = graph->arcs.items[number - 1].from;
            if (from != OUTSIDE && graph->vertices[from].group == old) {
                graph->vertices[from].group = graph->groups;
                vector_push(component, from);
            }
        }
    }
}

/*
 * A long loop may never be seen to start, and compilers often put its head in the middle. The code
 * tells where: the first of its instructions that the function's start leads to. OUTSIDE if none.
 */
static uint32_t head_by_code(const struct graph *graph, uint32_t member)
{
    struct location inside = {graph->module, graph->execution.steps.items[member].offset};
    uint64_t address;
    struct object *object = graph->decoder ? location_object(inside, &address) : NULL;
    struct function_entry function;
    if (!object || !object_function(object, address, &function))
        return OUTSIDE;
    uint64_t to_offset = inside.offset - address;
    OWNED(vector) u64_vector reached = {0};
    OWNED(map) struct map seen = {0};
    vector_push(&reached, function.start);
    for (size_t i = 0; i < MIN(reached.count, MAX_SEARCH); i++) {
        address = reached.items[i];
        uint32_t id = vertex_at(graph, address + to_offset);
        if (id != OUTSIDE && graph->vertices[id].group == graph->vertices[member].group)
            return id;
        struct instruction instruction;
        if ((*map_slot(&seen, address))++ ||
            !decoder_read(graph->decoder, elf_file_bytes_at(object_file(object), address), address,
                          &instruction))
            continue;
        if (instruction.has_target && instruction.flow != FLOW_CALL)
            vector_push(&reached, instruction.target);
        if (instruction.flow != FLOW_JUMP && instruction.flow != FLOW_RETURN)
            vector_push(&reached, address + instruction.size);
    }
    return OUTSIDE;
}

static bool is_in_group(const struct graph *graph, uint32_t id, uint32_t group)
{
    return id != OUTSIDE && graph->vertices[id].group == group;
}

/* Adds what enters and leaves the loop at one of its vertices, and returns the former. */
static uint64_t add_crossings(const struct graph *graph, const struct vertex *vertex,
                              struct loop *loop)
{
    const struct arc *arcs = graph->arcs.items;
    uint64_t entries = 0;
    for (uint32_t number = vertex->first_in; number; number = arcs[number - 1].next_in)
        if (!is_in_group(graph, arcs[number - 1].from, vertex->group))
            entries += arcs[number - 1].count;
    for (uint32_t number = vertex->first_out; number; number = arcs[number - 1].next_out)
        if (!is_in_group(graph, arcs[number - 1].to, vertex->group))
            loop->exits += arcs[number - 1].count;
    loop->entries += entries;
    return entries;
}

/* The jump within the loop that lies last; NULL if there is none, and so no cycle. */
static const struct flow_edge *last_jump(const struct graph *graph, const u32_vector *component)
{
    const struct location *frames = graph->profile->frames.items;
    const struct arc *arcs = graph->arcs.items;
    const struct flow_edge *last = NULL;
    vector_each(id, component) {
        const struct vertex *vertex = &graph->vertices[*id];
        for (uint32_t number = vertex->is_head ? 0 : vertex->first_in; number;
             number = arcs[number - 1].next_in) {
            const struct flow_edge *jump = arcs[number - 1].jump;
            if (jump && is_in_group(graph, arcs[number - 1].from, vertex->group) &&
                (!last || frames[jump->from].offset > frames[last->from].offset))
                last = jump;
        }
    }
    return last;
}

/* False if the component has no cycle. Otherwise it marks the head, which cuts the cycle. */
static bool describe_loop(struct graph *graph, const u32_vector *component, struct loop *loop)
{
    const struct flow_edge *last = last_jump(graph, component);
    if (!last)
        return false;
    *loop = (struct loop){.head = last->to, .last = last->from};
    uint32_t head = OUTSIDE;
    uint64_t max_entries = 0;
    vector_each(id, component) {
        uint64_t entries = add_crossings(graph, &graph->vertices[*id], loop);
        if (entries > max_entries || (entries == max_entries && *id < head)) {
            max_entries = entries;
            head = *id;
        }
    }
    uint32_t by_code = max_entries ? OUTSIDE : head_by_code(graph, head);
    head = by_code == OUTSIDE ? head : by_code;
    const struct arc *arcs = graph->arcs.items;
    for (uint32_t number = graph->vertices[head].first_in; number;
         number = arcs[number - 1].next_in)
        loop->head = arcs[number - 1].jump ? arcs[number - 1].jump->to : loop->head;
    loop->iterations = graph->execution.steps.items[head].count;
    graph->vertices[head].is_head = true;
    return true;
}

static void find_loops_in(struct graph *graph, const u32_vector *group, unsigned depth,
                          loops *found)
{
    OWNED(vector) u32_vector order = {0};
    uint32_t own_group = group->count ? graph->vertices[group->items[0]].group : 0;
    order_by_finish(graph, group, &order);
    while (order.count) {
        uint32_t root = order.items[--order.count];
        OWNED(vector) u32_vector component = {0};
        struct loop loop;
        if (graph->vertices[root].group != own_group)
            continue;
        collect_component(graph, root, &component);
        if (!describe_loop(graph, &component, &loop))
            continue;
        vector_push(found, loop);
        if (depth < DEEPEST_NESTING)
            find_loops_in(graph, &component, depth + 1, found);
    }
}

void find_loops(const struct profile *profile, loops *found)
{
    OWNED(map) struct map seen = {0};
    vector_each(block, &profile->flow.blocks) {
        struct module *module = profile->frames.items[block->first].module;
        if ((*map_slot(&seen, module->id))++ || module_is_unknown(module))
            continue;
        struct graph graph = {.profile = profile, .module = module};
        build_graph(&graph, module);
        OWNED(vector) u32_vector all = {0};
        for (uint32_t id = 0; id < graph.execution.steps.count; id++)
            vector_push(&all, id);
        find_loops_in(&graph, &all, 0, found);
        execution_cleanup(&graph.execution);
        decoder_free(graph.decoder);
        free(graph.vertices);
        vector_free(&graph.arcs);
    }
}
