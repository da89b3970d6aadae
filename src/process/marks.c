#include "process/marks.h"

enum { MAX_PATH_LENGTH = 4096 };

static struct marked_task known_task(const struct marks *marks, int32_t tid)
{
    uint32_t number = map_get(&marks->task_numbers, (uint32_t)tid);
    return number ? marks->tasks.items[number - 1] : (struct marked_task){0};
}

static struct marked_task *task_of(struct marks *marks, int32_t tid)
{
    uint32_t *number = map_slot(&marks->task_numbers, (uint32_t)tid);
    *number = *number ?: (uint32_t)marks->tasks.count + 1;
    return vector_at(&marks->tasks, *number - 1);
}

static uint32_t inner_region(struct marks *marks, uint32_t outer, const char *name)
{
    OWNED(free) char *key = xformat("%u %s", outer, name);
    uint32_t id = intern_string(&marks->region_keys, key);
    struct region *region = vector_at(&marks->regions, id);
    if (!region->name) {
        const char *outer_path = outer ? marks->regions.items[outer].path : NULL;
        *region = (struct region){outer, arena_string(&marks->text, name), outer_path};
        if (!outer_path || strlen(outer_path) < MAX_PATH_LENGTH)
            region->path =
                outer_path ? arena_format(&marks->text, "%s/%s", outer_path, name) : region->name;
    }
    return id;
}

static void apply_mark(struct marks *marks, const struct mark_record *mark)
{
    struct mark_switch now = {++marks->serial, mark->kind == MARK_THREAD_OFF ||
                                                   mark->kind == MARK_PROCESS_OFF ||
                                                   mark->kind == MARK_ALL_OFF};
    uint32_t region = marks_region(marks, mark->tid);
    switch (mark->kind) {
    case MARK_REGION_BEGIN:
        task_of(marks, mark->tid)->region = inner_region(marks, region, mark->name);
        break;
    case MARK_REGION_END:
        task_of(marks, mark->tid)->region = region ? marks->regions.items[region].outer : 0;
        break;
    case MARK_THREAD_ON:
    case MARK_THREAD_OFF:
        task_of(marks, mark->tid)->thread = now;
        break;
    case MARK_PROCESS_ON:
    case MARK_PROCESS_OFF:
        task_of(marks, mark->pid)->process = now;
        break;
    default:
        marks->all = now;
    }
}

/* A new task is switched as its creator was. Only a forked process is still in its regions. */
static void apply_fork(struct marks *marks, const struct task_record *fork)
{
    struct marked_task child = known_task(marks, fork->parent_tid);
    child.process = known_task(marks, fork->parent_pid).process;
    child.region = fork->pid == fork->tid ? child.region : 0;
    *task_of(marks, fork->tid) = child;
}

void marks_apply(struct marks *marks, const struct record *record)
{
    struct mark_record mark;
    struct task_record fork;
    struct comm_record comm;
    if (mark_decode(record, &mark))
        apply_mark(marks, &mark);
    else if (marks->tasks.count && record->type == PERF_RECORD_FORK && task_decode(record, &fork))
        apply_fork(marks, &fork);
    else if (marks->tasks.count && record->type == PERF_RECORD_COMM && comm_decode(record, &comm) &&
             comm.is_exec)
        task_of(marks, comm.tid)->region = 0;
}

static struct mark_switch later(struct mark_switch a, struct mark_switch b)
{
    return a.serial > b.serial ? a : b;
}

bool marks_is_measured(const struct marks *marks, int32_t pid, int32_t tid)
{
    return !later(marks->all, later(known_task(marks, pid).process, known_task(marks, tid).thread))
                .is_off;
}

uint32_t marks_region(const struct marks *marks, int32_t tid)
{
    return known_task(marks, tid).region;
}

void marks_cleanup(struct marks *marks)
{
    map_cleanup(&marks->task_numbers);
    vector_free(&marks->tasks);
    vector_free(&marks->regions);
    intern_cleanup(&marks->region_keys);
    arena_cleanup(&marks->text);
}
