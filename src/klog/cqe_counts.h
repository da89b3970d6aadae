/* Counts error completions by QP and syndrome, and ties flush errors to the error before them. */
#pragma once

#include "base/map.h"
#include "klog/report.h"
#include "rdma/spec/status.h"

/* Completions that would need more rows are only counted. */
enum { MAX_CQE_ROWS = 1 << 16 };

struct cqe_row {
    struct klog_cqe first;
    uint64_t log_line; /* of the first */
    uint64_t count, flush_count;
    uint64_t cause_line; /* of the last */
};

/* Zero-initialised is empty. */
struct cqe_counts {
    uint32_t expected_statuses; /* a bit for each; set by the caller */
    VECTOR(struct cqe_row) rows;
    uint64_t count, count_without_row; /* neither includes the expected */
    uint64_t expected_counts[32], expected_flush_count;
    struct map rows_by_key, causes_by_queue;
    struct arena arena;
};

struct cqe_verdict {
    bool is_expected;            /* by its status, or as the consequence of such an error */
    bool is_new;                 /* the first of its QP and syndrome */
    const struct cqe_row *cause; /* of a flush error, or NULL; valid until the next call */
};

struct cqe_verdict cqe_counts_add(struct cqe_counts *counts, const struct klog_report *report);
void cqe_counts_cleanup(struct cqe_counts *counts);
bool cqe_row_is_expected(const struct cqe_counts *counts, const struct cqe_row *row);

static inline bool cqe_is_flush(const struct klog_cqe *cqe)
{
    return cqe->status == RDMA_STATUS_WR_FLUSH_ERR;
}
