/* What can be settled only when a report's last line has been read. */
#include "klog/frames.h"
#include "klog/parse/rules.h"
#include "klog/shadow.h"

#include "base/text.h"

bool draft_is_complete(const struct draft *draft)
{
    const struct klog_report *report = &draft->report;
    if (draft->has_end)
        return true;
    if (report->kind == KLOG_KASAN)
        return report->kasan.shadow_count == KLOG_SHADOW_ROWS;
    return report->kind != KLOG_CQE && draft->has_bottom && draft->open_markers <= 0;
}

static bool is_cut_short(const struct draft *draft)
{
    const struct klog_report *report = &draft->report;
    if (draft_is_complete(draft))
        return false;
    /* These do not always have a stack, and have no end marker. */
    bool may_be_bare = report->kind == KLOG_BUG ||
                       (report->kind == KLOG_LOCKUP && strstr(report->headline, "INFO: rcu_"));
    return !may_be_bare || report->frames.count || draft->has_cpu_line;
}

static bool is_release_before(const char *release, unsigned major, unsigned minor)
{
    uint64_t found_major, found_minor;
    return release && scan(&release, "%d.%d", &found_major, &found_minor) &&
           (found_major < major || (found_major == major && found_minor < minor));
}

static void finish_cqe(struct klog_cqe *cqe)
{
    if (cqe->error.syndrome != MLX5_UNKNOWN)
        cqe->status = (int)mlx5_status_of_syndrome((unsigned)cqe->error.syndrome);
    else if (cqe->status != MLX5_UNKNOWN)
        cqe->error.syndrome = mlx5_syndrome_of_status((unsigned)cqe->status);
}

static enum klog_access_kind access_of_fault(const struct klog_report *report)
{
    uint64_t code = report->fault_code, class = code >> 26 & 0x3f;
    if (report->architecture != KLOG_ARM64)
        return code & 0x10 ? KLOG_EXECUTE : code & 2 ? KLOG_WRITE : KLOG_READ;
    if (class == 0x21)
        return KLOG_EXECUTE;
    return class != 0x25 ? KLOG_ACCESS_UNKNOWN : code & 0x40 ? KLOG_WRITE : KLOG_READ;
}

/* Of a stall's stacks, the main one is that of the first CPU whose registers were printed. */
static void choose_main_stack(struct draft *draft)
{
    struct klog_report *report = &draft->report;
    if (report->kind != KLOG_LOCKUP || !draft->has_pc || draft->pc_stack >= report->stacks.count)
        return;
    vector_each(stack, &report->stacks) {
        bool is_main = stack == report->stacks.items + draft->pc_stack;
        stack->role = is_main ? KLOG_STACK_MAIN : KLOG_STACK_OTHER;
        stack->title = stack->title ?: is_main ? NULL : "Another stack";
    }
}

static void finish_warning(struct draft *draft)
{
    struct klog_report *report = &draft->report;
    /* Since then, WARN is a trap, and prints its message first. */
    bool is_old = is_release_before(report->release, 4, 12);
    if (!report->detail && is_release_before(report->release, 4, 15))
        report->detail = draft->late_message;
    report->site.is_exact = draft->has_pc ? report->is_code_at_site : !is_old && !draft->has_trace;
}

static bool has_body(const struct draft *draft)
{
    return draft->has_cpu_line || draft->report.frames.count;
}

/* People put a report's first line above it, as a title. */
static bool is_title(const struct drafts *drafts, const struct draft *draft)
{
    if (draft->is_header_stamped || draft->report.kind == KLOG_CQE || has_body(draft))
        return false;
    vector_each(later, &drafts->queue)
        if (has_body(*later) && text_starts((*later)->report.headline, draft->report.headline))
            return true;
    return false;
}

bool draft_finish(const struct drafts *drafts, struct draft *draft)
{
    struct klog_report *report = &draft->report;
    if (draft->is_tentative ? draft->needs_die_line || !has_body(draft) : is_title(drafts, draft))
        return false;
    report->is_cut_short = is_cut_short(draft);
    if (report->kind == KLOG_CQE) {
        finish_cqe(&report->cqe);
        return true;
    }
    if (!report->release && drafts->banner_release[0])
        report->release = arena_string(&report->arena, drafts->banner_release);
    if (draft->modules.count)
        report->modules =
            keep_text(&report->arena, (struct span){draft->modules.items, draft->modules.count});
    if (draft->is_32_bit) {
        report->architecture = KLOG_ARCHITECTURE_UNKNOWN;
        report->code = (struct klog_code){0};
        report->has_fault_code = false;
    }
    if (report->kind == KLOG_OOPS && report->has_fault_code)
        report->access.kind = access_of_fault(report);
    if (report->kind == KLOG_WARNING)
        finish_warning(draft);
    if (report->kind == KLOG_KASAN)
        shadow_measure_object(report);
    choose_main_stack(draft);
    frames_classify(report);
    return true;
}
