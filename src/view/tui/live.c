#include "view/tui/live.h"

#include "base/notes.h"
#include "base/text.h"
#include "os/clock.h"
#include "os/parallel.h"
#include "profile/model/core_kinds.h"
#include "profile/tree/event_notes.h"
#include "view/text/report.h"
#include "view/tui/browser.h"
#include "view/tui/terminal.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>

enum { TABLE_ROWS = 15, TABLE_COLUMNS = 100, TICK_MS = 50, IDLE_FOR_EACH_BUSY = 4 };
#define FIRST_LOOK (250 * NS_PER_MS)

struct live_view {
    struct window *window;
    const struct header *header;
    struct live_options options;
    pthread_t thread;
    atomic_bool must_end;

    /* The thread's own while it runs. */
    struct profile profile;
    struct functions functions;
    string_vector notes;
    uint64_t due_at;
    bool was_left;
    struct error *failure;
};

static void drop_profile(struct live_view *view)
{
    strings_cleanup(&view->notes);
    functions_cleanup(&view->functions);
    profile_cleanup(&view->profile);
    view->profile = (struct profile){0};
}

static void take_profile(struct live_view *view)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC), worked = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    drop_profile(view);
    window_read(view->window, now, view->header, &view->profile, &view->notes);
    profile_join_core_kinds(&view->profile);
    functions_load(&view->functions, &view->profile,
                   (struct function_options){.inlines = view->options.browses});
    OWNED(vector) u32_vector events = {0};
    sampled_events(&view->profile, &events);
    events_add_notes(&view->functions, &events,
                     (struct note_options){.stack_dump_size = view->options.stack_dump_size},
                     &view->notes);
    view->options.add_notes(&view->notes);
    /* A profile that takes long to make comes less often, to leave the machine to its work. */
    worked = clock_ns(CLOCK_THREAD_CPUTIME_ID) - worked;
    uint64_t delay = view->options.browses && !events.count ? FIRST_LOOK : view->options.delay_ns;
    view->due_at = now + MAX(delay, MIN(worked * IDLE_FOR_EACH_BUSY, 5 * delay));
}

static enum live_change refresh(void *context, bool is_paused)
{
    struct live_view *view = context;
    if (view->must_end)
        return LIVE_ENDED;
    if (is_paused || clock_ns(CLOCK_MONOTONIC) < view->due_at)
        return LIVE_SAME;
    take_profile(view);
    return LIVE_REPLACED;
}

static void print_largest_rows(struct table table, const struct profile_event *event,
                               const struct report_options *options)
{
    OWNED(vector) row_list rows = {0};
    table_sorted_rows(&table, options->sorts_by_total ? BY_TOTAL_PERIOD : BY_SELF_PERIOD, &rows);
    memset(&table.rows, 0, sizeof(table.rows));
    for (size_t i = 0; i < MIN(rows.count, TABLE_ROWS); i++)
        vector_push(&table.rows, *rows.items[i]);
    report_print_text(stdout, &table, event, options);
    vector_free(&table.rows);
}

static void print_tables(const struct live_view *view)
{
    const struct report_options options = {{{SORT_SYMBOL, SORT_DSO, SORT_COMM}, 3},
                                           .shows_totals = true,
                                           .sorts_by_total = view->options.sorts_by_total,

                                           .columns = TABLE_COLUMNS};
    vector_each(event, &view->profile.events) {
        if (event->event->role == EVENT_SIDEBAND)
            continue;
        OWNED(table) struct table table;
        table_build(&table, &view->functions, (uint32_t)(event - view->profile.events.items),
                    &options.keys);
        report_print_heading(stdout, &view->profile, event);
        print_largest_rows(table, event, &options);
        fputc('\n', stdout);
    }
    fflush(stdout);
}

/* ncurses redraws in its handlers of these, so only the thread that uses it may take them. */
static void mask_screen_signals(const struct live_view *view, int how)
{
    if (!view->options.browses)
        return;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTSTP);
    sigaddset(&signals, SIGWINCH);
    pthread_sigmask(how, &signals, NULL);
}

static struct error *browse(struct live_view *view)
{
    TRY(terminal_open(STDIN_FILENO, STDOUT_FILENO));
    browser_run(&(struct browser_input){&view->functions, &view->notes, view->options.title,
                                        .sorts_by_total = view->options.sorts_by_total,
                                        .refresh = refresh, .context = view});
    terminal_close();
    return NULL;
}

static void *run(void *argument)
{
    struct live_view *view = argument;
    mask_screen_signals(view, SIG_UNBLOCK);
    take_profile(view);
    if (view->options.browses)
        view->failure = browse(view);
    while (!view->options.browses && !view->must_end && !ferror(stdout)) {
        poll(NULL, 0, TICK_MS);
        if (refresh(view, false) == LIVE_REPLACED)
            print_tables(view);
    }
    view->was_left = !view->must_end;
    if (view->was_left)
        view->options.on_leave();
    return NULL;
}

struct live_view *live_view_start(struct window *window, const struct header *header,
                                  const struct live_options *options)
{
    struct live_view *view =
        xmemdup(&(struct live_view){window, header, .options = *options}, sizeof(*view));
    mask_screen_signals(view, SIG_BLOCK);
    view->thread = thread_start(run, view);
    return view;
}

struct error *live_view_finish(struct live_view *view, string_vector *notes)
{
    view->must_end = true;
    pthread_join(view->thread, NULL);
    mask_screen_signals(view, SIG_UNBLOCK);
    if (!view->was_left) {
        take_profile(view);
        print_tables(view);
    }
    struct error *failure = view->failure;
    vector_each(note, &view->notes)
        note_add(notes, "%s", *note);
    drop_profile(view);
    free(view);
    return failure;
}
