#include "klog/render/explainer.h"

#include "base/format/columns.h"
#include "klog/render/explained.h"
#include "klog/repeats.h"

/* Bounds the text that waits for its count. Later repeats are told at the end. */
enum { MAX_HELD_BYTES = 4 << 20, LIVE_GROWTH = 10, MAX_LIVE_QUEUES = 20, NAMED_TASKS = 6 };

struct fold {
    const char *heading, *time;
    char *body;                     /* NULL once printed */
    const char *tasks[NAMED_TASKS]; /* the first few that differ */
    uint64_t first_line, last_line, count, printed_count;
};

struct explainer {
    FILE *out;
    struct resolver *resolver;
    struct explainer_options options;
    struct cqe_counts cqes;
    VECTOR(struct fold) folds;
    struct map folds_by_key;
    size_t printed_folds, held_bytes, live_queues;
    uint64_t count, listed_count, unshown_count;
    struct arena arena;
};

struct explainer *explainer_new(FILE *out, struct resolver *resolver,
                                struct explainer_options options)
{
    struct explainer explainer = {out, resolver, options,
                                  .cqes.expected_statuses = options.expected_statuses};
    if (options.as_json)
        fputs("{\"reports\": [", out);
    return xmemdup(&explainer, sizeof(explainer));
}

void explainer_free(struct explainer *explainer)
{
    if (!explainer)
        return;
    vector_each(fold, &explainer->folds)
        free(fold->body);
    vector_free(&explainer->folds);
    map_cleanup(&explainer->folds_by_key);
    cqe_counts_cleanup(&explainer->cqes);
    arena_cleanup(&explainer->arena);
    free(explainer);
}

static void write_json(FILE *out, const char *before, json_t *owned)
{
    fputs(before, out);
    json_print(out, owned, JSON_COMPACT);
    json_decref(owned);
}

static void add_as_json(struct explainer *explainer, const struct klog_report *report,
                        const struct cqe_row *cause)
{
    OWNED(resolved_report) struct resolved_report resolved = {0};
    if (report->kind != KLOG_CQE)
        resolver_resolve(explainer->resolver, report, &resolved);
    write_json(explainer->out, explainer->listed_count++ ? ",\n" : "\n",
               report->kind == KLOG_CQE ? cqe_to_json(report, cause)
                                        : kernel_report_to_json(report, &resolved));
}

static void print_held(struct explainer *explainer)
{
    for (; explainer->printed_folds < explainer->folds.count; explainer->printed_folds++) {
        struct fold *fold = &explainer->folds.items[explainer->printed_folds];
        OWNED(free) char *body = TAKE(fold->body);
        OWNED(free)
        char *repeats = xformat("; %s times, the last at line %" PRIu64,
                                text_of_count(fold->count).text, fold->last_line);
        text_line(explainer->out, "%s (line %" PRIu64 "%s%s%s)", fold->heading, fold->first_line,
                  fold->time ? ", time " : "", fold->time ?: "", fold->count > 1 ? repeats : "");
        fputs(body, explainer->out);
        for (size_t i = 1; i < NAMED_TASKS && fold->tasks[i]; i++)
            field_print(explainer->out, FACT_COLUMN, i == 1 ? "Also in" : "", "%s%s",
                        fold->tasks[i], i + 1 == NAMED_TASKS ? ", and maybe more" : "");
        fputc('\n', explainer->out);
        fold->printed_count = fold->count;
    }
    explainer->held_bytes = 0;
}

static void print_repeats(struct explainer *explainer, uint64_t least_growth)
{
    vector_each(fold, &explainer->folds) {
        if (fold->count == fold->printed_count || fold->count < fold->printed_count * least_growth)
            continue;
        text_line(explainer->out, "Again: %s (line %" PRIu64 "); %s times in all", fold->heading,
                  fold->first_line, text_of_count(fold->count).text);
        fold->printed_count = fold->count;
    }
}

static void note_task(struct explainer *explainer, struct fold *fold, const char *task)
{
    for (size_t i = 0; task && i < NAMED_TASKS; i++) {
        fold->tasks[i] = fold->tasks[i] ?: arena_string(&explainer->arena, task);
        if (text_equal(fold->tasks[i], task))
            return;
    }
}

static void add_fold(struct explainer *explainer, const struct klog_report *report)
{
    OWNED(arena) struct arena scratch = {0};
    struct fold fold = {.first_line = report->log_line, .last_line = report->log_line, .count = 1};
    size_t size = 0;
    FILE *body = checked(open_memstream(&fold.body, &size));
    if (report->kind == KLOG_CQE) {
        fold.heading = cqe_heading(&report->cqe, &scratch);
        cqe_print(body, report);
    } else {
        OWNED(resolved_report) struct resolved_report resolved = {0};
        resolver_resolve(explainer->resolver, report, &resolved);
        fold.heading = kernel_report_heading(report, &scratch);
        kernel_report_print(body, report, &resolved, resolver_sources(explainer->resolver));
    }
    fclose(body);
    fold.heading = arena_string(&explainer->arena, fold.heading);
    fold.time = report->time ? arena_string(&explainer->arena, report->time) : NULL;
    note_task(explainer, &fold, report->task);
    vector_push(&explainer->folds, fold);
    if ((explainer->held_bytes += size) > MAX_HELD_BYTES)
        print_held(explainer);
}

/* Whoever watches should not have to wait for the table to learn of another QP. */
static void announce_queue(struct explainer *explainer, const struct klog_report *report)
{
    OWNED(arena) struct arena scratch = {0};
    print_held(explainer);
    if (explainer->live_queues++ < MAX_LIVE_QUEUES)
        text_line(explainer->out, "Again: %s, on %s", cqe_heading(&report->cqe, &scratch),
                  cqe_queue_text(&report->cqe, &scratch));
}

static void add_as_text(struct explainer *explainer, const struct klog_report *report,
                        bool is_new_queue)
{
    uint64_t key = repeat_key(report);
    uint32_t number = map_get(&explainer->folds_by_key, key);
    if (number) {
        if (is_new_queue && explainer->options.is_live)
            announce_queue(explainer, report);
        note_task(explainer, &explainer->folds.items[number - 1], report->task);
        explainer->folds.items[number - 1].count++;
        explainer->folds.items[number - 1].last_line = report->log_line;
    } else if (explainer->folds.count < MAX_DIFFERENT_REPORTS) {
        add_fold(explainer, report);
        *map_slot(&explainer->folds_by_key, key) = (uint32_t)explainer->folds.count;
    } else {
        explainer->unshown_count++;
    }
}

void explainer_add(void *context, const struct klog_report *report)
{
    struct explainer *explainer = context;
    struct cqe_verdict verdict = {0};
    explainer->count++;
    if (report->kind == KLOG_CQE)
        verdict = cqe_counts_add(&explainer->cqes, report);
    if (verdict.is_expected)
        return;
    if (explainer->options.as_json)
        add_as_json(explainer, report, verdict.cause);
    else if (!verdict.cause)
        add_as_text(explainer, report, verdict.is_new);
}

void explainer_flush(void *context)
{
    struct explainer *explainer = context;
    print_held(explainer);
    print_repeats(explainer, LIVE_GROWTH);
    explainer->live_queues = 0;
    fflush(explainer->out);
}

uint64_t explainer_finish(struct explainer *explainer)
{
    FILE *out = explainer->out;
    if (explainer->options.as_json) {
        write_json(out, "\n],\n\"queues\": ", cqe_rows_to_json(&explainer->cqes));
        write_json(out, ",\n\"expected\": ", cqe_expected_to_json(&explainer->cqes));
        fputs("}\n", out);
        return explainer->count;
    }
    print_held(explainer);
    print_repeats(explainer, 1);
    cqe_counts_print(out, &explainer->cqes);
    if (explainer->unshown_count)
        fprintf(out, "Not shown: %s reports after the first %s different ones; --json lists all.\n",
                text_of_count(explainer->unshown_count).text,
                text_of_count(MAX_DIFFERENT_REPORTS).text);
    return explainer->count;
}
