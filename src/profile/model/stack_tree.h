/*
 * Stacks that share their callers. Each node is one stack: a key, called from a shorter stack. The
 * keys are frames in a profile, and functions, lines or names in the trees that are made from it.
 */
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct weight {
    uint64_t samples, period;
};

static inline void weight_add(struct weight *sum, struct weight more)
{
    sum->samples += more.samples;
    sum->period += more.period;
}

static inline void weight_subtract(struct weight *sum, struct weight less)
{
    weight_add(sum, (struct weight){-less.samples, -less.period});
}

/* Node 0 is the empty stack. A caller has a lower id than its callees. */
struct stack_node {
    uint32_t caller, key;
};

/* The newest callee comes first. 0 means none. */
struct stack_links {
    uint32_t first_callee, next_sibling;
};

/* Zero-initialised, then given its root by tree_init. */
struct stack_tree {
    VECTOR(struct stack_node) nodes;
    /* Until the tree is sealed. Most nodes have one callee, and that needs no place in the map. */
    u32_vector oldest_callees; /* by node */
    struct map ids;            /* of the others, by caller and key */
    struct stack_links *links; /* by node; NULL until it is linked */
};

void tree_init(struct stack_tree *tree);
/* Frees what only adding needs. */
void tree_seal(struct stack_tree *tree);
/* Seals it, and lets it be walked from the root. */
void tree_link(struct stack_tree *tree);
void tree_cleanup(struct stack_tree *tree);

/* The node of that stack, which is added if it is new. */
static inline uint32_t tree_extend(struct stack_tree *tree, uint32_t caller, uint32_t key)
{
    uint32_t *id = vector_at(&tree->oldest_callees, caller);
    if (*id && tree->nodes.items[*id].key != key)
        id = map_slot(&tree->ids, pair_key(caller, key));
    if (!*id) {
        *id = (uint32_t)tree->nodes.count;
        vector_push(&tree->nodes, {caller, key});
    }
    return *id;
}

static inline uint32_t tree_size(const struct stack_tree *tree)
{
    return (uint32_t)tree->nodes.count;
}

static inline uint32_t tree_caller(const struct stack_tree *tree, uint32_t id)
{
    return tree->nodes.items[id].caller;
}

static inline uint32_t tree_key(const struct stack_tree *tree, uint32_t id)
{
    return tree->nodes.items[id].key;
}

/* Adds each node's weight to those of all its callers. */
void tree_sum(const struct stack_tree *tree, struct weight *weights);
/*
 * Seals the tree, and renumbers it so that each node is followed by all that extend it. Appends to
 * `ends`, by new id, where those end. Returns the new ids by the old ones, to be freed.
 */
uint32_t *tree_order_depth_first(struct stack_tree *tree, u32_vector *ends);

/* For a linked tree: the next node depth first, or 0 after the last. */
uint32_t tree_next(const struct stack_tree *tree, uint32_t id);
/* A number below the count that was given; 0 for a node that does not count. */
typedef uint32_t node_class(const void *context, uint32_t id);
/*
 * For a linked tree: appends the nodes that have a class, and no caller of the same. Summing over
 * those counts recursion once.
 */
void tree_find_outermost(const struct stack_tree *tree, node_class *class_of, const void *context,
                         size_t class_count, u32_vector *found);

struct projected {
    uint32_t root, node;
};

/* Maps stacks of one tree into another, each once. Starts with the first three set. */
struct projection {
    const struct stack_tree *from;
    /* Extends a node of the other tree by what stands for one key there. */
    uint32_t (*extend)(void *context, uint32_t node, uint32_t key);
    void *context;
    /* By stack, for the first root that had it: most stacks have only one. */
    VECTOR(struct projected) firsts;
    struct map others; /* by root and stack */
    u32_vector path;
};

/* The node that stands for `stack` under `root`. */
uint32_t projection_node(struct projection *projection, uint32_t root, uint32_t stack);
void projection_cleanup(struct projection *projection);
