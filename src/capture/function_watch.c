#include "capture/function_watch.h"

#include "base/text.h"
#include "capture/function_sites.h"
#include "capture/task_memory.h"

#include <errno.h>
#include <stdatomic.h>

/* An outermost call of the function. All is 0 for none. */
struct call {
    uint64_t return_address, entry_sp;
};

/* A call on a fiber that swapcontext has left. Any thread of the process may go on with it. */
struct paused_call {
    struct call call;
    uint64_t resume_sp, number;
};

struct watched_process {
    unsigned threads;
    struct function_sites sites;
    VECTOR(struct paused_call) paused;
    bool has_fibers; /* a call has been paused */
};

struct watched_thread {
    struct watched_process *process;
    struct call call;
    /* A jump that is under way. Only where it lands does the stack pointer tell what it left. */
    struct {
        uint64_t target, from_sp;
        enum far_jump kind;
    } jump;
    uint64_t armed[BREAKPOINT_COUNT];
    bool missed_loader; /* its hook had no breakpoint for a while */
};

struct function_watch {
    struct trace_observer observer;
    const char *name;
    void (*deliver)(void *context, const struct mark_record *mark);
    void *context;
    struct site_finder finder;
    uint64_t pauses;
    atomic_bool was_called;
    atomic_int refusal;          /* errno */
    atomic_uint unwatched_jumps; /* a bit for each kind */
};

static void find_sites(struct function_watch *watch, struct tracee *tracee)
{
    struct function_sites sites = site_finder_search(&watch->finder, tracee);
    struct watched_process *process = tracee->watched->process;
    if (memcmp(&process->sites, &sites, sizeof(sites)) != 0)
        tracer_interrupt_siblings(tracee);
    process->sites = sites;
    tracee->watched->missed_loader = false;
}

/* False if there is no room. */
static bool add_breakpoint(uint64_t addresses[static BREAKPOINT_COUNT], uint64_t address)
{
    if (!address)
        return true;
    for (size_t i = 0; i < BREAKPOINT_COUNT; i++)
        if (!addresses[i] || addresses[i] == address) {
            addresses[i] = address;
            return true;
        }
    return false;
}

static bool needs_watching(const struct watched_thread *thread, enum far_jump kind)
{
    return thread->call.return_address ||
           (thread->process->has_fibers && (kind == JUMP_SWAPCONTEXT || kind == JUMP_SETCONTEXT));
}

/* Inside the function only the ways out are watched, so recursion costs nothing. */
static void choose_breakpoints(struct function_watch *watch, struct watched_thread *thread,
                               uint64_t wanted[static BREAKPOINT_COUNT])
{
    const struct function_sites *sites = &thread->process->sites;
    add_breakpoint(wanted, thread->call.return_address);
    for (size_t i = 0; i < MAX_ENTRIES && !thread->call.return_address; i++)
        add_breakpoint(wanted, sites->entries[i]);
    add_breakpoint(wanted, thread->jump.target);
    bool is_settled = !thread->jump.target;
    for (const struct jump_site *site = sites->jumps; site < sites->jumps + MAX_JUMP_SITES; site++)
        if (site->kind != JUMP_THREAD_EXIT && needs_watching(thread, site->kind) &&
            !add_breakpoint(wanted, site->address) && is_settled)
            watch->unwatched_jumps |= 1U << site->kind;
    thread->missed_loader |= !add_breakpoint(wanted, sites->loader_hook) && is_settled;
    /* Last, since without it the call ends with its thread, and is shown as never ended. */
    for (const struct jump_site *site = sites->jumps; site < sites->jumps + MAX_JUMP_SITES; site++)
        if (site->kind == JUMP_THREAD_EXIT && needs_watching(thread, site->kind))
            add_breakpoint(wanted, site->address);
}

static void arm(void *context, struct tracee *tracee)
{
    struct function_watch *watch = context;
    struct watched_thread *thread = tracee->watched;
    uint64_t wanted[BREAKPOINT_COUNT] = {0};
    choose_breakpoints(watch, thread, wanted);
    if (memcmp(thread->armed, wanted, sizeof(wanted)) == 0)
        return;
    memcpy(thread->armed, wanted, sizeof(wanted));
    if (!tracee_set_breakpoints(tracee, wanted) && errno != ESRCH)
        watch->refusal = errno;
}

static void mark(const struct function_watch *watch, const struct tracee *tracee,
                 enum mark_kind kind, uint64_t paused_call)
{
    const char *name = kind == MARK_REGION_BEGIN ? watch->name : "";
    watch->deliver(watch->context,
                   &(struct mark_record){kind, tracee->pid, tracee->tid, name, paused_call});
}

/* `pause` is the number of the pause that this ends, or 0 for a new call. */
static void begin(struct function_watch *watch, struct tracee *tracee, struct call call,
                  uint64_t pause)
{
    tracee->watched->call = call;
    watch->was_called = true;
    mark(watch, tracee, MARK_THREAD_ON, 0);
    mark(watch, tracee, MARK_REGION_BEGIN, pause);
}

static void end(struct function_watch *watch, struct tracee *tracee, uint64_t pause)
{
    tracee->watched->call = (struct call){0};
    mark(watch, tracee, MARK_REGION_END, pause);
    mark(watch, tracee, MARK_THREAD_OFF, 0);
    if (tracee->watched->missed_loader)
        find_sites(watch, tracee);
}

static size_t word_size(const struct thread_registers *registers)
{
    return registers->is_32bit ? 4 : 8;
}

/* A fiber that was never resumed has given its stack to another. */
static void forget_overwritten(struct watched_process *process, uint64_t sp)
{
    size_t kept = 0;
    vector_each(paused, &process->paused)
        if (sp < paused->resume_sp || sp > paused->call.entry_sp)
            process->paused.items[kept++] = *paused;
    process->paused.count = kept;
}

static void enter(struct function_watch *watch, struct tracee *tracee,
                  const struct thread_registers *registers)
{
    struct call call = {.entry_sp = registers->sp};
    if (!task_read_memory(tracee->tid, registers->sp, &call.return_address, word_size(registers)))
        return;
    forget_overwritten(tracee->watched->process, call.entry_sp);
    begin(watch, tracee, call, 0);
}

static void pause_call(struct function_watch *watch, struct tracee *tracee, uint64_t resume_sp)
{
    struct watched_process *process = tracee->watched->process;
    /* The others need to watch for the switch back only from now on. */
    if (!process->has_fibers)
        tracer_interrupt_siblings(tracee);
    process->has_fibers = true;
    vector_push(&process->paused, {tracee->watched->call, resume_sp, ++watch->pauses});
    end(watch, tracee, watch->pauses);
}

static void resume_call(struct function_watch *watch, struct tracee *tracee, uint64_t sp)
{
    struct watched_process *process = tracee->watched->process;
    for (size_t i = process->paused.count; i-- > 0;) {
        struct paused_call paused = process->paused.items[i];
        if (paused.resume_sp != sp)
            continue;
        process->paused.items[i] = process->paused.items[--process->paused.count];
        begin(watch, tracee, paused.call, paused.number);
        return;
    }
}

static bool jump_stays_inside(const struct watched_thread *thread, uint64_t sp)
{
    uint64_t from = thread->jump.from_sp, entry = thread->call.entry_sp;
    /* Only a signal handler's own stack can lie above the call's first frame. */
    return from <= entry ? sp >= from && sp <= entry : sp <= entry || sp >= from;
}

static void land(struct function_watch *watch, struct tracee *tracee,
                 const struct thread_registers *registers)
{
    struct watched_thread *thread = tracee->watched;
    thread->jump.target = 0;
    if (thread->call.return_address && jump_stays_inside(thread, registers->sp))
        return;
    if (thread->call.return_address && thread->jump.kind == JUMP_SWAPCONTEXT)
        pause_call(watch, tracee, thread->jump.from_sp + word_size(registers));
    else if (thread->call.return_address)
        end(watch, tracee, 0);
    resume_call(watch, tracee, registers->sp);
}

static void follow_jump(struct tracee *tracee, const struct thread_registers *registers,
                        enum far_jump kind)
{
    struct watched_thread *thread = tracee->watched;
    uint64_t target = far_jump_target(kind, tracee->tid, registers);
    if (kind != JUMP_THREAD_EXIT)
        thread->jump = (__typeof__(thread->jump)){target, registers->sp, kind};
    else if (target) /* The call will never return, and there may be landing pads on the way. */
        thread->call.return_address = target;
}

static void on_trap(void *context, struct tracee *tracee)
{
    struct function_watch *watch = context;
    struct watched_thread *thread = tracee->watched;
    const struct function_sites *sites = &thread->process->sites;
    struct thread_registers registers;
    if (!tracee_get_registers(tracee, &registers))
        return;
    /* One address can be several of these, as when the function is a fiber's first. */
    if (registers.ip == thread->jump.target)
        land(watch, tracee, &registers);
    if (registers.ip == thread->call.return_address && registers.sp > thread->call.entry_sp)
        end(watch, tracee, 0);
    if (registers.ip == sites->loader_hook)
        find_sites(watch, tracee);
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        if (registers.ip == sites->entries[i] && !thread->call.return_address)
            enter(watch, tracee, &registers);
    for (const struct jump_site *site = sites->jumps; site < sites->jumps + MAX_JUMP_SITES; site++)
        if (registers.ip == site->address && needs_watching(thread, site->kind))
            follow_jump(tracee, &registers, site->kind);
    arm(watch, tracee);
}

static void on_birth(void *context, struct tracee *tracee, const struct tracee *creator)
{
    struct watched_thread *thread = tracee->watched = xcalloc(1, sizeof(*thread));
    if (creator && creator->pid == tracee->pid) {
        thread->process = creator->watched->process;
        thread->process->threads++;
        if (creator->watched->call.return_address) /* or it would inherit being measured */
            mark(context, tracee, MARK_THREAD_OFF, 0);
        return;
    }
    thread->process = xcalloc(1, sizeof(*thread->process));
    if (creator) {
        const struct watched_process *parent = creator->watched->process;
        thread->process->sites = parent->sites;
        thread->process->has_fibers = parent->has_fibers;
        vector_append(&thread->process->paused, parent->paused.items, parent->paused.count);
        thread->call = creator->watched->call;
    }
    thread->process->threads = 1;
}

static void on_exec(void *context, struct tracee *tracee)
{
    if (tracee->watched->call.return_address)
        end(context, tracee, 0);
    tracee->watched->jump.target = 0;
    tracee->watched->process->paused.count = 0;
    tracee->watched->process->has_fibers = false;
    memset(tracee->watched->armed, 0, sizeof(tracee->watched->armed));
    find_sites(context, tracee);
    arm(context, tracee);
}

static void on_end(void *context, struct tracee *tracee, bool has_exited)
{
    (void)context, (void)has_exited;
    if (--tracee->watched->process->threads == 0) {
        vector_free(&tracee->watched->process->paused);
        free(tracee->watched->process);
    }
    free(TAKE(tracee->watched));
}

struct function_watch *
function_watch_new(const char *name, void (*deliver)(void *context, const struct mark_record *mark),
                   void *context)
{
    struct function_watch *watch = xmalloc(sizeof(*watch));
    *watch = (struct function_watch){.observer = {.context = watch,
                                                  .born = on_birth,
                                                  .executed = on_exec,
                                                  .paused = arm,
                                                  .trapped = on_trap,
                                                  .ended = on_end},
                                     .name = name,
                                     .finder.name = name,
                                     .deliver = deliver,
                                     .context = context};
    return watch;
}

void function_watch_free(struct function_watch *watch)
{
    if (!watch)
        return;
    site_finder_cleanup(&watch->finder);
    free(watch);
}

const struct trace_observer *function_watch_observer(const struct function_watch *watch)
{
    return &watch->observer;
}

static char *unwatched_jumps_problem(const struct function_watch *watch)
{
    OWNED(strings) string_vector names = {0};
    for (enum far_jump kind = 0; kind < JUMP_KINDS; kind++)
        if (watch->unwatched_jumps >> kind & 1)
            vector_push(&names, xstrdup(far_jump_name(kind)));
    OWNED(free) char *list = text_join(&names, " or ");
    return xformat(
        "no hardware breakpoint was left for %s, which the program or a library may use; "
        "if that left a call of %s, what followed was measured too",
        list, watch->name);
}

char *function_watch_problem(const struct function_watch *watch)
{
    if (watch->refusal)
        return xformat("calls of %s were missed: the kernel refused a hardware breakpoint (%s)",
                       watch->name, strerror(watch->refusal));
    if (watch->finder.is_indirect && !watch->was_called)
        return xformat("nothing was measured: %s is an IFUNC, which picks one of several versions "
                       "as the program loads; watch a function that calls it",
                       watch->name);
    if (!watch->finder.max_found)
        return xformat("nothing was measured: neither the program nor its libraries have a "
                       "function %s; it may be inlined or stripped",
                       watch->name);
    if (watch->finder.max_found > MAX_ENTRIES)
        return xformat("%zu functions are named %s, and only the first %d were watched; give the "
                       "name that `nm` shows",
                       (size_t)watch->finder.max_found, watch->name, MAX_ENTRIES);
    if (!watch->was_called)
        return xformat("nothing was measured: %s was never called, unless inlined", watch->name);
    return watch->unwatched_jumps ? unwatched_jumps_problem(watch) : NULL;
}
