/* Finds the regions in a range of the process's addresses, without a lock or an allocation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Its memory must never be freed, since a search may still be on it. */
struct address_span {
    _Atomic uint64_t start, end; /* `end` is 0 while it is not in the index */
    struct address_span *_Atomic next, *previous;
};

extern _Atomic uint64_t span_levels; /* 0 until a span is added */

/* One thread at a time may change the index. A search at that time may miss spans. */
void span_add(struct address_span *span, uint64_t start, uint64_t length);
void span_remove(struct address_span *span);
/* Calls `visit` for each span that overlaps the range. */
void spans_visit(uint64_t start, uint64_t end,
                 void (*visit)(struct address_span *span, void *context), void *context);
void spans_forget(void);
