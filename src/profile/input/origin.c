#include "profile/input/origin.h"

#include "os/clock.h"
#include "os/file.h"
#include "os/host.h"
#include "os/output_file.h"

#include <fcntl.h>

#define NOT_RECORDED_HERE "the recording is a copy, or was not made here"

/* File times are coarser than the clock. */
#define FILE_TIME_SLACK (20 * NS_PER_MS)
#define SHORTEST_RECORDING (10 * NS_PER_MS)
/* perf's clock starts a little before the monotonic one, and NTP steers only the latter. */
#define CLOCK_SLACK (10 * NS_PER_S)
enum { SLOWEST_DRIFT = 2000 };

static bool status_of(const char *path, struct statx *status)
{
    unsigned wanted = STATX_BASIC_STATS | STATX_BTIME;
    if (text_equal(path, "-"))
        return statx(STDIN_FILENO, "", AT_EMPTY_PATH, wanted, status) == 0;
    OWNED(free) char *first_part = xformat("%s/data", path); /* of perf record --threads */
    return statx(AT_FDCWD, first_part, 0, wanted, status) == 0 ||
           statx(AT_FDCWD, path, 0, wanted, status) == 0;
}

/* Whether a time of the recording's clock was a certain wall time, in this boot. */
static bool was_at(uint64_t time, uint64_t wall_time)
{
    uint64_t now = clock_ns(CLOCK_REALTIME), awake = clock_ns(CLOCK_MONOTONIC),
             up = clock_ns(CLOCK_BOOTTIME), slack = CLOCK_SLACK + up / SLOWEST_DRIFT;
    /* The machine may have slept before that time or after it. */
    return time <= up + slack && now - up + time <= wall_time + slack &&
           wall_time <= now - awake + time + slack;
}

/* A recorder writes its file while the samples are taken. A copy is made later, and at once. */
static bool grew_with_samples(const struct recording *recording, const struct statx *status)
{
    const struct header *header = recording->header;
    uint64_t first = recording->totals.first_time, last = recording->totals.last_time;
    uint64_t born = file_birth_time(status), written = statx_ns(status->stx_mtime);
    if (!first || last < first || written > statx_ns(status->stx_ctime) ||
        (born && written < born + MAX((last - first) / 2, SHORTEST_RECORDING)))
        return false;
    uint64_t wall = header->reference_wall_time, clock = header->reference_clock_time;
    /* perf reads the clocks only after it has created its file, and Sonde just before. */
    if (wall && born && (born + CLOCK_SLACK < wall || born > wall + last - clock + FILE_TIME_SLACK))
        return false;
    bool is_of_earlier_boot = written < clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
    if (is_of_earlier_boot)
        return born;
    return wall ? was_at(clock, wall) : was_at(last, written) || was_at(first, born);
}

static const char *why_not_own(const struct recording *recording)
{
    struct statx status;
    if (recording->bundle)
        return "an archive may be anyone's";
    if (!status_of(recording->path, &status) || !S_ISREG(status.stx_mode))
        return "a recording from a pipe may be anyone's";
    if (!recording->hostname || !text_equal(recording->hostname, host_names().nodename))
        return "the recording is not from this host";
    if (!is_own_or_root(status.stx_uid) || (status.stx_mode & S_IWOTH))
        return "the recording is another user's, or anyone may write to it";
    uint64_t wanted = recording->header->facts.file_stamp;
    if (!wanted)
        return grew_with_samples(recording, &status) ? NULL : NOT_RECORDED_HERE;
    /* Root may have handed its recording over since. */
    return wanted == file_stamp(&status, status.stx_uid) || wanted == file_stamp(&status, 0)
               ? NULL
               : NOT_RECORDED_HERE;
}

void recording_judge_origin(struct recording *recording)
{
    recording->why_not_own = why_not_own(recording);
    recording->is_own = !recording->why_not_own;
}
