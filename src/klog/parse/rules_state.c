/* The lines that describe the task, the kernel and the processor. */
#include "klog/parse/rules.h"

#include "base/text.h"

enum { MAX_REGISTER_NAME_LENGTH = 8, MAX_MODULE_LIST_LENGTH = 16 << 10, NEARBY_STRAYS = 3 };

static bool starts_release(const char *at)
{
    return is_digit(*at) && scan(&at, "%d.%d", NULL, NULL);
}

/* `Tainted: G  W  6.1.0-18-amd64 #1 Debian 6.1.76-1 BUILD-ID` */
static bool scan_kernel(const char **at, struct klog_report *report)
{
    char letters[32];
    size_t count = 0;
    const char *next = *at;
    if (!scan(&next, "Not tainted ")) {
        if (!scan(&next, "Tainted: "))
            return false;
        /* After dashes come flags that only a distribution defines. */
        for (bool is_standard = true; *next && !is_digit(*next); next++) {
            is_standard &= *next != '-';
            if (*next == '[' || (is_standard && *next >= 'a'))
                return false;
            if (is_standard && is_letter(*next) && *next != 'G' && count < sizeof(letters))
                letters[count++] = *next;
        }
    }
    *at = next;
    if (report->release)
        return true;
    report->taint = arena_copy(&report->arena, letters, count);
    if (!starts_release(next))
        return true;
    const char *end = word_end(next);
    if (*end == BREAK_WRAP && end[1] != '#' && *skip_spaces(word_end(end + 1)) == '#')
        end = word_end(end + 1);
    report->release = keep_name(&report->arena, span_between(next, end));
    *at = end;
    if (*(next = skip_spaces_and_breaks(end)) != '#')
        return true;
    for (end = next; !ends_line(*end);) {
        end = word_end(end);
        *at = skip_spaces_and_breaks(end);
        if (scan_build_id(at, &report->build_id))
            break;
        *at = end = skip_spaces(end);
    }
    report->version = keep_text(&report->arena, span_between(next, end));
    return true;
}

static bool lacks_cpu_line(const struct draft *draft)
{
    return !draft->has_cpu_line && draft->report.kind != KLOG_HUNG_TASK;
}

static bool is_ready_for_cpu_line(const struct draft *draft)
{
    return lacks_cpu_line(draft) && (draft->report.kind != KLOG_OOPS || draft->has_die_line);
}

static struct draft *owner_of_cpu_line(struct drafts *drafts, int cpu, int pid)
{
    for (size_t i = drafts->queue.count; i--;) {
        struct draft *draft = drafts->queue.items[i];
        const struct klog_report *report = &draft->report;
        if (report->kind != KLOG_CQE && draft_listens(drafts, draft) && lacks_cpu_line(draft) &&
            (report->pid == pid || report->cpu == cpu) && (report->pid < 0 || report->pid == pid) &&
            (report->cpu < 0 || report->cpu == cpu))
            return draft;
    }
    struct draft *draft = draft_latest(drafts, NULL);
    if (!draft)
        return NULL;
    if (!lacks_cpu_line(draft) || draft->overlaps) {
        struct draft *waiting = draft_next_in_turn(drafts, is_ready_for_cpu_line)
                                    ?: draft_next_in_turn(drafts, lacks_cpu_line);
        draft = waiting && waiting->report.pid < 0 ? waiting : draft;
    }
    bool is_near = drafts->stray_count - draft->last_stray <= NEARBY_STRAYS;
    if (lacks_cpu_line(draft) && (draft->report.pid < 0 || is_near))
        return draft;
    /* Another task's dump begins. Only a lockup has several, and a hung task's can be followed by
     * the panic that it causes. */
    if (draft->report.kind != KLOG_LOCKUP && (draft->has_trace || !is_near))
        draft_end(drafts, draft, DRAFT_ENDED);
    return NULL;
}

static bool read_cpu_line(struct drafts *drafts, const char **at)
{
    uint64_t cpu = UINT64_MAX, pid;
    if (scan(at, "CPU: %d ", &cpu))
        scan(at, "UID: %d ", NULL);
    if (!scan(at, "PID: %d Comm: ", &pid) && !scan(at, "Pid: %d, comm: ", &pid))
        return false;
    struct draft *draft = owner_of_cpu_line(drafts, (int)cpu, (int)pid);
    if (!draft)
        return true;
    struct klog_report *report = &draft->report;
    draft_touch(drafts, draft);
    draft->has_cpu_line = true;
    draft->takes_detail = draft->takes_modules = false;
    report->cpu = (int)cpu;
    report->pid = (int)pid;
    const char *task = *at, *end = task;
    for (int words = 0; *end && words < 6; words++) {
        const char *next = skip_spaces_and_breaks(end = word_end(end));
        scan(&next, "Kdump: loaded ");
        if (scan_kernel(&next, report)) {
            *at = next;
            break;
        }
        end = skip_spaces_and_breaks(end);
    }
    if (*at == task)
        *at = end = word_end(task);
    report->task = keep_text(&report->arena, span_between(task, end));
    return true;
}

static bool read_hung_task_kernel(struct drafts *drafts, const char **at)
{
    struct draft *draft = draft_latest(drafts, NULL);
    if (!draft || (!scan_kernel(at, &draft->report) && !scan(at, "Tainted: [")))
        return false;
    draft_touch(drafts, draft);
    return true;
}

static bool read_labelled_text(struct drafts *drafts, const char **at)
{
    bool is_hardware = scan(at, "Hardware name:");
    if (!is_hardware && !scan(at, "Workqueue:"))
        return false;
    struct draft *draft = draft_latest(drafts, NULL);
    struct span text = span_between(*at, line_end(*at));
    *at += text.length;
    if (!draft)
        return true;
    const char **field = is_hardware ? &draft->report.hardware : &draft->report.workqueue;
    draft_touch(drafts, draft);
    if (!*field && !draft->has_trace)
        *field = keep_text(&draft->report.arena, text);
    return true;
}

static void add_modules(struct draft *draft, const char **at)
{
    const char *start = *at;
    size_t length = strcspn(start, "[\n\v");
    *at = line_end(start);
    draft->takes_modules = start[length] != '[';
    if (draft->modules.count + length < MAX_MODULE_LIST_LENGTH) {
        vector_append(&draft->modules, start, length);
        vector_push(&draft->modules, ' ');
    }
}

static bool lacks_modules(const struct draft *draft)
{
    return !draft->modules.count;
}

static bool read_modules(struct drafts *drafts, const char **at)
{
    if (!scan(at, "Modules linked in:"))
        return false;
    struct draft *draft = draft_latest(drafts, lacks_modules);
    if (draft) {
        draft_touch(drafts, draft);
        draft->takes_detail = false;
        add_modules(draft, at);
    }
    return true;
}

static bool is_module_list(const char *at)
{
    for (; !ends_line(*at) && *at != '['; at++)
        if (!is_letter(*at) && !is_digit(*at) && !strchr("_ ()+->", *at))
            return false;
    return true;
}

/* UBSAN's second line, an old WARN's message, and the rest of a list of modules. */
bool read_free_text(struct drafts *drafts, const char **at)
{
    struct draft *draft = draft_latest(drafts, NULL);
    if (!draft || draft->last_stray != drafts->stray_count)
        return false;
    struct klog_report *report = &draft->report;
    if (draft->takes_modules && is_module_list(*at)) {
        add_modules(draft, at);
    } else if (draft->takes_detail && !draft->has_cpu_line && !report->frames.count) {
        const char *text = keep_text(&report->arena, scan_rest(at));
        bool is_more = report->detail && report->kind == KLOG_UBSAN;
        draft->takes_detail = report->kind == KLOG_UBSAN && !is_more;
        if (report->kind == KLOG_WARNING)
            draft->late_message = text;
        else if (!is_more)
            report->detail = text;
        else if (!drafts->line->is_stamped || text_starts(text, "which ") ||
                 text_starts(text, "for an object") || strstr(text, "cannot be represented"))
            report->detail = arena_format(&report->arena, "%s %s", report->detail, text);
    } else {
        return false;
    }
    draft_touch(drafts, draft);
    return true;
}

static bool is_oops(const struct draft *draft)
{
    return draft->report.kind == KLOG_OOPS && !draft->has_trace;
}

static bool read_fault_detail(struct drafts *drafts, const char **at)
{
    const char *start = *at;
    uint64_t code;
    bool is_x86 = scan(at, "#PF: error_code(%x)", &code);
    bool is_arm64 = scan(at, "ESR = %x", &code) || scan(at, "ESR 0x%x", &code);
    if (!is_x86 && !is_arm64 && !scan(at, "KASAN: ") && !scan(at, "#PF"))
        return false;
    struct draft *draft = draft_latest(drafts, is_oops);
    if (!draft)
        return false;
    struct klog_report *report = &draft->report;
    draft_touch(drafts, draft);
    if (is_x86 || is_arm64) {
        report->architecture = is_x86 ? KLOG_X86_64 : KLOG_ARM64;
        report->has_fault_code = true;
        report->fault_code = code;
    } else if (scan_past(at, NULL, "in range [%x-%x]", &code, NULL)) {
        report->is_shadow_fault = report->access.has_address = true;
        report->access.address = code;
        report->detail = keep_text(&report->arena, span_between(start, *at));
    }
    return true;
}

static bool takes_registers(const struct draft *draft)
{
    return draft->takes_registers;
}

static void note_holders_of_address(struct klog_access *access, const char *line)
{
    static const char names[][4] = {"RAX", "RDX", "RCX", "RBX", "RSI", "RDI", "RBP", "RSP",
                                    "R08", "R09", "R10", "R11", "R12", "R13", "R14", "R15"};
    enum { ADDRESS_BITS = 48 };
    if (!access->has_address || !((access->address + (1ULL << (ADDRESS_BITS - 1))) >> ADDRESS_BITS))
        return;
    for (unsigned number = 0; number < ARRAY_SIZE(names); number++) {
        const char *at = strstr(line, names[number]);
        uint64_t value;
        if (at && (at += strlen(names[number]), scan(&at, ": %x", &value)) &&
            value == access->address)
            access->held_by |= 1U << number;
    }
}

/* `RAX: 0000000000000001` or `x9 : 0000000000000001`. The line mostly shows that a report goes on.
 */
bool read_registers(struct drafts *drafts, const char **at)
{
    const char *name = *at, *next = name;
    while (next - name < MAX_REGISTER_NAME_LENGTH && (is_letter(*next) || is_digit(*next)))
        next++;
    /* Rows of a hex dump also have a colon, but start with a digit. */
    if (!is_letter(*name) || next - name < 2 || next[*next == ' '] != ':')
        return false;
    next = skip_spaces_and_breaks(next + (*next == ' ') + 1);
    if (hex_digit(*next) < 0)
        return false;
    struct draft *draft = draft_latest(drafts, takes_registers);
    if (draft) {
        draft_touch(drafts, draft);
        note_holders_of_address(&draft->report.access, name);
    }
    *at = next;
    return true;
}

/* x86 marks a byte as <48>, and arm64 a word as (f9400000). Gives the mark, or 0. */
static char scan_code(const char **at, struct klog_code *code)
{
    char mark = 0;
    for (;;) {
        const char *start = skip_spaces_and_breaks(*at);
        bool is_marked = *start == '<' || *start == '(';
        const char *next = start + is_marked;
        uint8_t bytes[4];
        size_t size = scan_byte(&next, bytes) ? 1 : scan_hex_word(&next, bytes) ? 4 : 0;
        next += is_marked && *next == BREAK_WRAP;
        if (!size || code->size + size > sizeof(code->bytes) ||
            (is_marked && *next != (size == 1 ? '>' : ')')))
            return mark;
        if (is_marked) {
            code->trap = code->size;
            mark = *start;
        }
        while (size)
            code->bytes[code->size++] = bytes[--size];
        *at = next + is_marked;
    }
}

static bool takes_code(const struct draft *draft)
{
    return draft->takes_code;
}

static bool read_code(struct drafts *drafts, const char **at)
{
    if (!scan(at, "Code:"))
        return false;
    struct draft *draft = draft_latest(drafts, takes_code);
    struct klog_code code = {0};
    if (!draft)
        return true;
    char mark = scan_code(at, &code);
    if (mark)
        draft->report.code = code;
    if (mark == '(')
        draft->report.architecture = KLOG_ARM64;
    draft->takes_code = false;
    draft_touch(drafts, draft);
    return true;
}

static bool read_banner(struct drafts *drafts, const char **at)
{
    struct span release;
    if (!scan(at, "Linux version %w (", &release) || !starts_release(release.at))
        return false;
    snprintf(drafts->banner_release, sizeof(drafts->banner_release), "%.*s", (int)release.length,
             release.at);
    return true;
}

const struct line_rule state_rules[] = {
    {"CPU:", read_cpu_line},
    {"Pid:", read_cpu_line},
    {"Tainted", read_hung_task_kernel},
    {"Not tainted", read_hung_task_kernel},
    {"Hardware", read_labelled_text},
    {"Workqueue", read_labelled_text},
    {"Modules", read_modules},
    {"#PF", read_fault_detail},
    {"ESR", read_fault_detail},
    {"KASAN", read_fault_detail},
    {"Code:", read_code},
    {"Linux version", read_banner},
    {NULL, NULL},
};
