#include "record/samplers/blame.h"

#include "os/clock.h"

/* A smaller gap is within what starting a program and the kernel's rounding account for. */
#define MIN_GAP (20 * NS_PER_MS)
static const double min_gap_percent = 10;

uint64_t clock_period(const struct event *clock)
{
    return clock->attr.freq ? NS_PER_S / clock->attr.sample_freq : clock->attr.sample_period;
}

bool blame_start(struct blame *blame, struct cpu_coverage *coverage, double error)
{
    *blame = (struct blame){coverage, coverage->used - MIN(coverage->sampled, coverage->used)};
    return blame->left >= MIN_GAP && (double)blame->left >= error &&
           percent_of(blame->left, coverage->used) >= min_gap_percent;
}

void blame_on(struct blame *blame, enum gap_cause cause, uint64_t at_most)
{
    uint64_t part = MIN(at_most, blame->left);
    blame->coverage->gaps[cause] += part;
    blame->left -= part;
}

void blame_lost_samples(struct blame *blame, const struct collector *collector)
{
    const struct record_losses *losses = &collector->losses;
    blame_on(blame, GAP_LOST_SAMPLES,
             (losses->in_rings + losses->in_queue) * clock_period(collector->clock));
}
