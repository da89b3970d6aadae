#include "stat/thread_counters.h"

#include "record/tasks/running.h"

#include <errno.h>
#include <signal.h>

enum { DEEPEST_REGION = 64, FIRST_SWEEP = 32 };

struct open_region {
    size_t row;
    bool is_measured;
    readings start;
    readings earlier; /* what the call counted before it was paused */
};

struct paused_region {
    uint64_t number;
    size_t row;
    readings counted;
};

struct marking_thread {
    int pid, tid;
    uint64_t start_time;
    struct counter_set set;
    readings last;
    bool is_on, process_is_on; /* equal unless it has switched itself */
    VECTOR(struct open_region) stack;
    size_t depth; /* regions beyond DEEPEST_REGION are not on the stack */
};

static void read_thread(const struct thread_counters *counters, const struct marking_thread *thread,
                        readings *now)
{
    readings_reset(now, counters->processes->events->count);
    counter_set_read(&thread->set, now);
}

static void book(struct thread_counters *counters, struct marking_thread *thread, readings *now)
{
    corrections_book(counters->processes->corrections, &thread->last, now, thread->is_on,
                     thread->process_is_on);
}

static void settle(struct thread_counters *counters, struct marking_thread *thread)
{
    OWNED(vector) readings now = {0};
    if (thread->is_on == thread->process_is_on)
        return;
    read_thread(counters, thread, &now);
    book(counters, thread, &now);
}

/* Takes the path. */
static size_t region_row(struct thread_counters *counters, char *path)
{
    count_rows *rows = counters->regions;
    struct intern_table *paths = &counters->region_paths;
    size_t row = intern_string(paths, path) - 1;
    if (row == rows->count)
        count_rows_add(rows, path, counters->processes->events->count);
    else
        free(path);
    return row;
}

static bool is_measured(const struct thread_counters *counters, const struct marking_thread *thread)
{
    return thread->is_on != thread->process_is_on
               ? thread->is_on
               : process_counters_is_on(counters->processes, thread->pid);
}

static void begin_region(struct thread_counters *counters, struct marking_thread *thread,
                         const struct mark_record *mark, const readings *now)
{
    if (++thread->depth > DEEPEST_REGION)
        return;
    const char *name = mark->name;
    char *path =
        thread->stack.count
            ? xformat("%s/%s", counters->regions->items[vector_last(&thread->stack)->row].name,
                      name)
            : xstrdup(name);
    vector_push(&thread->stack,
                {region_row(counters, path), is_measured(counters, thread), {0}, {0}});
    vector_append(&vector_last(&thread->stack)->start, now->items, now->count);
    vector_each(paused, &counters->paused)
        if (paused->number == mark->paused_call) {
            vector_last(&thread->stack)->earlier = paused->counted;
            *paused = counters->paused.items[--counters->paused.count];
            break;
        }
}

static void add_call(struct thread_counters *counters, size_t index, const readings *counted,
                     bool is_finished)
{
    struct count_row *row = &counters->regions->items[index];
    row->calls++;
    row->unfinished_calls += !is_finished;
    for (size_t i = 0; i < counted->count; i++)
        count_add(&row->counts.items[i],
                  readings_estimate(counters->processes->events, counted, i, true));
}

/* Without a mark, the region was never ended. */
static void end_region(struct thread_counters *counters, struct marking_thread *thread,
                       const readings *now, const struct mark_record *mark)
{
    if (!thread->depth || thread->depth-- > DEEPEST_REGION)
        return;
    struct open_region *region = &thread->stack.items[--thread->stack.count];
    readings_add_change(&region->earlier, &region->start, now);
    vector_free(&region->start);
    if (mark && mark->paused_call) {
        vector_push(&counters->paused, {mark->paused_call, region->row, region->earlier});
        return;
    }
    if (region->is_measured || is_measured(counters, thread))
        add_call(counters, region->row, &region->earlier, mark);
    vector_free(&region->earlier);
}

static void retire(struct thread_counters *counters, struct marking_thread *thread)
{
    OWNED(vector) readings now = {0};
    read_thread(counters, thread, &now);
    book(counters, thread, &now);
    while (thread->depth)
        end_region(counters, thread, &now, NULL);
    counter_set_cleanup(&thread->set);
    vector_free(&thread->last);
    vector_free(&thread->stack);
}

/* Gives back the descriptors of threads that have ended. */
static void sweep(struct thread_counters *counters)
{
    size_t kept = 0;
    map_cleanup(&counters->thread_numbers);
    vector_each(thread, &counters->threads) {
        if (tgkill(thread->pid, thread->tid, 0) != 0 && errno == ESRCH) {
            retire(counters, thread);
            continue;
        }
        counters->threads.items[kept++] = *thread;
        *map_slot(&counters->thread_numbers, (uint32_t)thread->tid) = (uint32_t)kept;
    }
    counters->threads.count = kept;
    counters->sweep_at = 2 * kept + FIRST_SWEEP;
}

static struct marking_thread *thread_of(struct thread_counters *counters, int tid)
{
    if (counters->threads.count >= counters->sweep_at)
        sweep(counters);
    uint32_t *number = map_slot(&counters->thread_numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)counters->threads.count + 1;
    return vector_at(&counters->threads, *number - 1);
}

/*
 * Counters that stood still since the last mark belong to an earlier thread with this tid, unless
 * both marks come from one stop, as those of a traced function do.
 */
static bool is_tid_reused(const struct marking_thread *thread, const readings *now)
{
    for (size_t i = 0; i < now->count && i < thread->last.count; i++)
        if (now->items[i].enabled != thread->last.items[i].enabled)
            return false;
    return thread_stat(thread->tid).start_time != thread->start_time;
}

struct error *thread_counters_mark(struct thread_counters *counters, const struct mark_record *mark)
{
    struct marking_thread *thread = thread_of(counters, mark->tid);
    OWNED(vector) readings now = {0};
    read_thread(counters, thread, &now);
    if (!thread->tid || is_tid_reused(thread, &now)) {
        retire(counters, thread);
        *thread = (struct marking_thread){
            .pid = mark->pid, .tid = mark->tid, .start_time = thread_stat(mark->tid).start_time};
        readings_reset(&now, now.count);
        TRY(counter_set_open(&thread->set, counters->processes->events,
                             &(struct target){mark->pid, mark->tid, -1, false}, -1, START_NOW));
    }
    book(counters, thread, &now);
    if (mark->kind == MARK_REGION_BEGIN) {
        begin_region(counters, thread, mark, &now);
    } else if (mark->kind == MARK_REGION_END) {
        end_region(counters, thread, &now, mark);
    } else {
        thread->is_on = mark->kind == MARK_THREAD_ON;
        thread->process_is_on = process_counters_is_on(counters->processes, mark->pid);
    }
    return NULL;
}

void thread_counters_overrule(struct thread_counters *counters, int pid)
{
    vector_each(thread, &counters->threads)
        if (pid < 0 || thread->pid == pid) {
            settle(counters, thread);
            thread->is_on = thread->process_is_on;
        }
}

void thread_counters_settle(struct thread_counters *counters)
{
    vector_each(thread, &counters->threads)
        settle(counters, thread);
}

void thread_counters_cleanup(struct thread_counters *counters)
{
    vector_each(thread, &counters->threads)
        retire(counters, thread);
    vector_each(paused, &counters->paused) {
        add_call(counters, paused->row, &paused->counted, false);
        vector_free(&paused->counted);
    }
    vector_free(&counters->paused);
    vector_free(&counters->threads);
    map_cleanup(&counters->thread_numbers);
    intern_cleanup(&counters->region_paths);
}
