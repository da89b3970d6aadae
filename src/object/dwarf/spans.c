#include "object/dwarf/spans.h"

#include "base/radix_sort.h"

void dwarf_spans_sort(dwarf_spans *spans)
{
    vector_radix_sort(spans, start);
}

static bool beats(const struct dwarf_span *a, const struct dwarf_span *b, enum span_winner winner)
{
    return winner == LOWEST_OWNER_WINS ? a->owner < b->owner : a->owner > b->owner;
}

static void heap_push(dwarf_spans *heap, struct dwarf_span span, enum span_winner winner)
{
    size_t at = heap->count;
    vector_push(heap, span);
    for (; at && beats(&span, &heap->items[(at - 1) / 2], winner); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = span;
}

static void heap_pop(dwarf_spans *heap, enum span_winner winner)
{
    struct dwarf_span last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child = 1; child < heap->count; at = child, child = 2 * at + 1) {
        if (child + 1 < heap->count && beats(&heap->items[child + 1], &heap->items[child], winner))
            child++;
        if (!beats(&heap->items[child], &last, winner))
            break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
}

dwarf_span_table dwarf_spans_flatten(dwarf_spans *spans, enum span_winner winner)
{
    dwarf_spans_sort(spans);
    dwarf_span_table table = {0};
    OWNED(vector) dwarf_spans started = {0};
    uint32_t previous_owner = 0;
    for (size_t next = 0; next < spans->count || started.count;) {
        uint64_t address = next < spans->count ? spans->items[next].start : UINT64_MAX;
        if (started.count)
            address = MIN(address, started.items[0].end);
        while (next < spans->count && spans->items[next].start == address)
            heap_push(&started, spans->items[next++], winner);
        while (started.count && started.items[0].end <= address)
            heap_pop(&started, winner);
        uint32_t owner = started.count ? started.items[0].owner : 0;
        if (owner != previous_owner)
            vector_push(&table, (struct dwarf_boundary){address, owner});
        previous_owner = owner;
    }
    dwarf_table_trim(&table);
    return table;
}
