#include "process/branch_stack.h"

enum { MAX_BLOCK_LENGTH = 1 << 20, NEARBY = 4096, NOT_HANDLER = 1, HANDLER = 2 };

const char *branch_fault_text(enum branch_fault fault)
{
    static const char *const texts[BRANCH_FAULT_KINDS] = {
        "sound",
        "of the interrupt handler",
        "with kernel addresses in a user-only recording",
        "that cannot follow their neighbours",
        "on a path that was never retired",
    };
    return texts[fault];
}

static bool is_kernel_address(const struct machine *machine, const struct thread *thread,
                              uint64_t address)
{
    /* A 32-bit kernel is told by its mapping, which old perf let start at 0. */
    bool is_32bit_kernel =
        machine->modules->kernel->start && machine->modules->kernel->start <= UINT32_MAX;
    return address >> 63 ||
           (is_32bit_kernel && address >= machine->modules->kernel->start / (1 << 30) * (1 << 30) &&
            !address_space_find(thread->process->space, address));
}

static struct location locate(struct machine *machine, const struct thread *thread,
                              uint64_t address, uint64_t time)
{
    if (!address)
        return (struct location){0};
    return is_kernel_address(machine, thread, address)
               ? machine_locate_kernel(machine, address)
               : machine_locate_user(machine, thread->process, address, time);
}

static bool is_interrupt(const struct branch *branch)
{
    return branch->type == PERF_BR_IRQ || branch->type == PERF_BR_SERROR ||
           branch->type == BRANCH_TYPE_EXTENDED + PERF_BR_NEW_ARCH_1;
}

static bool is_handler_function(struct branch_checker *checker, struct location location,
                                uint64_t address)
{
    static const char *const parts[] = {"pmu_handle_irq",
                                        "pmu_v2_handle_irq",
                                        "armpmu_dispatch_irq",
                                        "perf_event_nmi",
                                        "exc_nmi",
                                        "do_nmi",
                                        "nmi_handle",
                                        "brbe_",
                                        "pmu_lbr_",
                                        "pmu_disable_all",
                                        "armv8pmu_stop",
                                        "amd_brs_"};
    if (!module_is_vmlinux(location.module))
        return false;
    uint32_t *verdict = map_slot(&checker->name_verdicts, address);
    if (!*verdict) {
        const char *name = location_symbol(location).name;
        *verdict = NOT_HANDLER;
        for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
            *verdict = strstr(name, parts[i]) ? HANDLER : *verdict;
    }
    return *verdict == HANDLER;
}

/* A precise sample's address may be that of the newest branch, or just before it. */
static bool leads_to(const located_branches *branches, uint64_t ip)
{
    const struct branch *newest = &branches->items[0].branch;
    return ip - newest->to < NEARBY || newest->from - ip < NEARBY;
}

/*
 * How many of the newest entries ran after a sample in the kernel was due. Its address alone says
 * little, since with a frozen buffer it lies some way past the newest entry.
 */
static size_t handler_entries_in_kernel(struct branch_checker *checker,
                                        const located_branches *branches, uint64_t ip)
{
    size_t known = 0;
    for (size_t i = 0; i < branches->count; i++) {
        const struct located_branch *entry = &branches->items[i];
        const struct branch *branch = &entry->branch;
        bool leaves_ip = branch->from == ip &&
                         (is_interrupt(branch) ||
                          (branch->type == PERF_BR_UNKNOWN &&
                           branch->to - ip + NEARBY > 2 * NEARBY && !leads_to(branches, ip)));
        if (leaves_ip || (is_interrupt(branch) && ip - branch->from + NEARBY < 2 * NEARBY))
            return i + 1;
        /* The sampled code itself, or a handler that has finished. */
        if (ip - branch->to < NEARBY || branch->from - ip < NEARBY ||
            branch->type == PERF_BR_ERET || !(branch->to >> 63))
            break;
        if ((known == i && map_get(&checker->handler_sources, branch->from)) ||
            is_handler_function(checker, entry->to, branch->to))
            known = i + 1;
    }
    return known;
}

static void mark_handler(struct branch_checker *checker, const struct machine *machine,
                         const struct thread *thread, const struct sample_record *sample,
                         located_branches *branches)
{
    size_t count = 0;
    if (sample_mode(sample) == PERF_RECORD_MISC_KERNEL) {
        count = handler_entries_in_kernel(checker, branches, sample->ip);
    } else {
        /* The thread was in user code, so whatever entered the kernel last is the interrupt. */
        while (count < branches->count &&
               is_kernel_address(machine, thread, branches->items[count].branch.to)) {
            const struct branch *branch = &branches->items[count++].branch;
            if (!is_kernel_address(machine, thread, branch->from))
                break;
            *map_slot(&checker->handler_sources, branch->from) = 1;
        }
    }
    for (size_t i = 0; i < count; i++)
        branches->items[i].fault = BRANCH_OF_HANDLER;
}

static bool records_level(const struct perf_event_attr *attr, uint64_t level, bool is_excluded)
{
    uint64_t levels = attr->branch_sample_type & PERF_SAMPLE_BRANCH_PLM_ALL;
    return levels ? levels & level : !is_excluded;
}

static bool can_run_between(const struct located_branch *older, const struct located_branch *newer)
{
    return newer->branch.from - older->branch.to < MAX_BLOCK_LENGTH &&
           older->to.module == newer->from.module;
}

static bool is_break(const located_branches *branches, size_t newer_index)
{
    if (newer_index + 1 >= branches->count)
        return false;
    const struct located_branch *newer = &branches->items[newer_index], *older = newer + 1;
    return !newer->fault && !older->fault && newer->from.module && older->to.module &&
           !can_run_between(older, newer);
}

/* An entry that fits neither neighbour is the odd one; at a lone break, the older may be stale. */
static void mark_breaks(located_branches *branches)
{
    for (size_t i = 0; i < branches->count; i++) {
        if (!is_break(branches, i))
            continue;
        bool newest_is_odd = (i == 0 || branches->items[i - 1].fault == BRANCH_OF_HANDLER) &&
                             branches->count > i + 2 && !is_break(branches, i + 1);
        branches->items[newest_is_odd ? i : i + 1].fault = BRANCH_OUT_OF_ORDER;
    }
}

static void count_faults(struct branch_checker *checker, const located_branches *branches)
{
    unsigned seen = 0;
    vector_each(entry, branches) {
        checker->entries_by_fault[entry->fault]++;
        checker->samples_by_fault[entry->fault] += !(seen >> entry->fault & 1);
        seen |= 1U << entry->fault;
    }
    checker->samples++;
}

void branch_stack_resolve(struct branch_checker *checker, struct machine *machine,
                          const struct thread *thread, const struct sample_record *sample,
                          located_branches *branches)
{
    const struct perf_event_attr *attr = &sample->event->attr;
    bool has_kernel = records_level(attr, PERF_SAMPLE_BRANCH_KERNEL, attr->exclude_kernel);
    branches->count = 0;
    for (size_t i = 0, count = sample_branch_count(sample); i < count; i++) {
        struct branch branch = sample_branch(sample, i);
        struct located_branch entry = {branch, locate(machine, thread, branch.from, sample->time),
                                       locate(machine, thread, branch.to, sample->time),
                                       BRANCH_SOUND, false};
        if (!has_kernel && (is_kernel_address(machine, thread, branch.from) ||
                            is_kernel_address(machine, thread, branch.to)))
            entry.fault = BRANCH_OF_KERNEL;
        else if (branch.speculation == BRANCH_WRONG_PATH)
            entry.fault = BRANCH_NEVER_RETIRED;
        vector_push(branches, entry);
    }
    if (!branches->count)
        return;
    if (!attr_has_lbr_call_stack(attr))
        mark_handler(checker, machine, thread, sample, branches);
    /* With a filter on types, neighbours have unrecorded branches between them. */
    if (attr_has_every_branch(attr)) {
        mark_breaks(branches);
        for (struct located_branch *older = branches->items + 1;
             older < branches->items + branches->count; older++)
            older->runs_to_next = older->to.module && can_run_between(older, older - 1);
    }
    count_faults(checker, branches);
}

void branch_checker_cleanup(struct branch_checker *checker)
{
    map_cleanup(&checker->handler_sources);
    map_cleanup(&checker->name_verdicts);
}

void branch_stack_as_calls(const struct sample_record *sample, struct stack *stack)
{
    enum { MAX_LBR_CALLS = 32 };
    frame_vector *frames = &stack->frames;
    stack_clear(stack);
    chain_decode(sample->callchain, frames);
    size_t user_part = frames_find_user(frames, 0), count = sample_branch_count(sample);
    uint64_t user_ip = sample_mode(sample) == PERF_RECORD_MISC_USER ? sample->ip : 0;
    user_ip = user_ip ?: user_part < frames->count ? frames->items[user_part].address : 0;
    user_ip = user_ip ?: count ? sample_branch(sample, 0).to : 0;
    frames->count = user_part;
    if (!user_ip)
        return;
    frames_add(frames, user_ip, false);
    /* A caller has a return address, which is looked up one byte earlier. */
    for (size_t i = 0; i < count; i++)
        frames_add(frames, sample_branch(sample, i).from + 1, true);
    stack->end = count >= MAX_LBR_CALLS ? STACK_LBR_FULL : STACK_WHOLE;
}
