/* Turns overlapping address ranges into a flat table for binary search. */
#pragma once

#include "base/vector.h"

/* From start up to, but without, end. The owner is not 0. */
struct dwarf_span {
    uint64_t start, end;
    uint32_t owner;
};

typedef VECTOR(struct dwarf_span) dwarf_spans;

struct dwarf_boundary {
    uint64_t start;
    uint32_t owner;
} __attribute__((packed, aligned(4)));

typedef VECTOR(struct dwarf_boundary) dwarf_span_table;

enum span_winner { LOWEST_OWNER_WINS, HIGHEST_OWNER_WINS };

/* By start; spans that start together keep their order. */
void dwarf_spans_sort(dwarf_spans *spans);
/* Sorts the spans too. The caller frees the table. */
dwarf_span_table dwarf_spans_flatten(dwarf_spans *spans, enum span_winner winner);

/* 0 if no span holds the address. */
static inline uint32_t dwarf_span_owner(const dwarf_span_table *table, uint64_t address)
{
    size_t rank = vector_rank(table, start, address);
    return rank ? table->items[rank - 1].owner : 0;
}

/* For tables that are complete and long-lived. */
#define dwarf_table_trim(v)              \
    ((v)->capacity = MAX((v)->count, 1), \
     (v)->items = xreallocarray((v)->items, (v)->capacity, vector_item_size(v)))
