/* The four rows of hex in which an mlx5 error completion is dumped. */
#include "klog/parse/rules.h"

#include "base/text.h"

enum { EARLY_ROWS = MLX5_ERROR_CQE_SIZE / MLX5_ERROR_CQE_ROW - 1, RESERVED_ROWS = 2 };

struct dump_row {
    bool has_offset;
    bool is_last; /* it can be an error completion's last, and gave `error` */
    struct mlx5_error error;
};

static bool takes_rows(const struct drafts *drafts, const struct draft *draft)
{
    return draft_is_open_cqe(drafts, draft) && draft->cqe_form != CQE_DEBUG &&
           draft->cqe_form != CQE_UCX;
}

/* 2 if what the header said fits the row, 1 if it said nothing, 0 if they differ. */
static int agreement(const struct klog_cqe *cqe, const struct mlx5_error *row)
{
    if (cqe->error.syndrome != MLX5_UNKNOWN)
        return cqe->error.syndrome == row->syndrome && (!row->qpn || cqe->error.qpn == row->qpn)
                   ? 2
                   : 0;
    if (cqe->status == MLX5_UNKNOWN)
        return 1;
    return (unsigned)cqe->status == mlx5_status_of_syndrome((unsigned)row->syndrome) ? 2 : 0;
}

/* Rows of several dumps can be mixed, so the last row is given to the header that fits it best. */
static struct draft *owner_of_last_row(const struct drafts *drafts, const struct mlx5_error *row)
{
    struct draft *best = NULL;
    int best_score = -1;
    vector_each(draft, &drafts->queue) {
        if (!takes_rows(drafts, *draft))
            continue;
        int score = 4 * agreement(&(*draft)->report.cqe, row) + 2 * !(*draft)->is_tentative +
                    ((*draft)->cqe_rows > 0);
        if (score > best_score)
            best = *draft, best_score = score;
    }
    return best;
}

/* Rows do not name their sender, so a header of another host or device may be the true one. */
static void note_rival_senders(struct drafts *drafts, struct draft *owner,
                               const struct mlx5_error *row)
{
    const struct klog_cqe *own = &owner->report.cqe;
    vector_each(other, &drafts->queue) {
        const struct klog_cqe *cqe = &(*other)->report.cqe;
        if (*other != owner && takes_rows(drafts, *other) && !(*other)->is_tentative &&
            agreement(cqe, row) >= agreement(own, row) &&
            !(text_equal(cqe->host ?: "", own->host ?: "") &&
              text_equal(cqe->device ?: "", own->device ?: "")))
            owner->report.is_interleaved = (*other)->report.is_interleaved = true;
    }
}

static void take_last_row(struct drafts *drafts, struct draft *draft, struct mlx5_error row)
{
    struct klog_cqe *cqe = &draft->report.cqe;
    if (cqe->is_ethernet && cqe->error.qpn != MLX5_UNKNOWN)
        row.qpn = cqe->error.qpn;
    note_rival_senders(drafts, draft, &row);
    cqe->error = row;
    draft->cqe_rows++;
    draft->is_tentative = false;
    draft_complete(drafts, draft);
    /* Prose that spoke of this dump must not take the rows that follow it. */
    vector_each(other, &drafts->queue)
        if ((*other)->is_tentative && !(*other)->cqe_rows && draft_is_open_cqe(drafts, *other))
            draft_end(drafts, *other, DRAFT_DROPPED);
}

static struct draft *owner_of_early_row(const struct drafts *drafts)
{
    struct draft *owner = NULL;
    vector_each(draft, &drafts->queue)
        if (takes_rows(drafts, *draft) &&
            (!owner || (owner->is_tentative && !(*draft)->is_tentative) ||
             owner->cqe_rows >= EARLY_ROWS))
            owner = *draft;
    return owner;
}

/* `00000030: 00 00 ...`, or four words. */
static bool scan_row(const char **at, struct dump_row *row)
{
    uint8_t bytes[MLX5_ERROR_CQE_ROW + 1];
    const char *next = *at;
    row->has_offset = strncmp(next, "000000", 6) == 0 && next[6] >= '0' &&
                      next[6] <= '0' + EARLY_ROWS && next[7] == '0' && next[8] == ':';
    if (row->has_offset) {
        bool is_at_end = next[6] == '0' + EARLY_ROWS;
        size_t count = 0;
        /* Only the last row says anything. One that was typed again may have a byte too many. */
        for (next += 9; is_at_end && count < sizeof(bytes) && scan_byte(&next, &bytes[count]);)
            count++;
        row->is_last = (count >= MLX5_ERROR_CQE_ROW && mlx5_error_decode(bytes, &row->error)) ||
                       (count > MLX5_ERROR_CQE_ROW && mlx5_error_decode(bytes + 1, &row->error));
    } else {
        for (size_t i = 0; i < MLX5_ERROR_CQE_ROW; i += 4)
            if (!scan_hex_word(&next, bytes + i))
                return false;
        row->is_last = mlx5_error_decode(bytes, &row->error);
    }
    *at = next;
    return true;
}

static bool has_known_syndrome(const struct dump_row *row)
{
    return row->is_last &&
           mlx5_syndrome_of_status(mlx5_status_of_syndrome((unsigned)row->error.syndrome)) !=
               MLX5_UNKNOWN;
}

bool read_cqe_row(struct drafts *drafts, const char **at)
{
    struct dump_row row;
    const char *next = *at;
    if (!scan_row(&next, &row))
        return false;
    struct draft *draft =
        row.is_last ? owner_of_last_row(drafts, &row.error) : owner_of_early_row(drafts);
    if (!draft)
        return false;
    if (row.is_last &&
        (row.has_offset || has_known_syndrome(&row) || draft->cqe_rows >= EARLY_ROWS) &&
        (!draft->report.cqe.is_ethernet || agreement(&draft->report.cqe, &row.error))) {
        take_last_row(drafts, draft, row.error);
    } else {
        draft->cqe_rows++;
        draft_touch(drafts, draft);
    }
    *at = next;
    return true;
}

/* What is after the digits: nothing, or DPDK's `|`. Other drivers add the bytes as text. */
static bool ends_row(char byte)
{
    return ends_line(byte) || byte == '|';
}

/*
 * One in 160 of any 64 bytes would decode, and any line before them may say what else they are. So
 * the log must start with the rows, and their reserved half must be zero, as it mostly is.
 */
bool read_headless_cqe_row(struct drafts *drafts, const char **at)
{
    struct headless_dump *dump = &drafts->headless_dump;
    struct dump_row row;
    const char *next = *at;
    if (!scan_row(&next, &row) || !ends_row(next[strspn(next, "0123456789abcdefABCDEF ")]))
        return false;
    if (dump->last_line + 1 != drafts->line_count)
        dump->rows = dump->zero_rows = 0;
    if (!dump->rows)
        dump->log_line = drafts->line->number;
    dump->last_line = drafts->line_count;
    bool starts_log = ++dump->all_rows == drafts->line_count;
    if (!has_known_syndrome(&row)) {
        const char *digits = row.has_offset ? next : *at;
        dump->zero_rows += dump->zero_rows == dump->rows && ends_row(digits[strspn(digits, "0 ")]);
        dump->rows++;
        return false;
    }
    bool is_typical = dump->rows == EARLY_ROWS && dump->zero_rows >= RESERVED_ROWS;
    if (is_typical && starts_log) {
        struct draft *draft = draft_open_cqe(drafts, CQE_DUMP, (struct span){0});
        draft->report.log_line = dump->log_line;
        take_last_row(drafts, draft, row.error);
        *at = next;
    } else if ((is_typical || starts_log) && dump->rows <= EARLY_ROWS && !dump->uncertain_line) {
        dump->uncertain_line = drafts->line->number;
    }
    dump->rows = dump->zero_rows = 0;
    return is_typical && starts_log;
}

/* These rows name themselves, so they count even if their header was filtered out. */
bool read_named_cqe_row(struct drafts *drafts, const char **at)
{
    if (!scan(at, "cqe_dump: ") || strncmp(*at, "000000", 6) != 0)
        return false;
    if (!owner_of_early_row(drafts))
        draft_open_cqe(drafts, CQE_DUMP, (struct span){0})->is_tentative = true;
    return read_cqe_row(drafts, at);
}
