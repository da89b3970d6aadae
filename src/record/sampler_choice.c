#include "record/sampler_choice.h"

#include "base/notes.h"
#include "record/events/pmu_probe.h"
#include "record/ptrace_probe.h"
#include "record/samplers/perf/perf_sampler.h"
#include "record/samplers/ptrace/ptrace_sampler.h"

static const struct sampler_type *const types[] = {
    [SAMPLER_PERF] = &perf_sampler_type,
    [SAMPLER_PTRACE] = &ptrace_sampler_type,
};

/* To be freed; NULL if perf events are to be used. */
static char *why_to_fall_back(const struct record_settings *settings)
{
    if (ptrace_sampler_type.obstacle(settings))
        return NULL;
    OWNED(error_free) struct error *refusal = why_perf_is_forbidden();
    /* Tasks that Sonde did not start are traced only if nothing else could give what is asked. */
    if (targets_has_tasks(&settings->targets) && !settings->branch_sample_type) {
        if (refusal && succeeded(ptrace_probe()))
            note_tell(settings->notify, "--sampler ptrace can attach without perf events");
        return NULL;
    }
    if (refusal)
        return xformat("falling back to ptrace: %s", refusal->message);
    if (!settings->branch_sample_type || has_branch_hardware())
        return NULL;
    return xformat("%s, so branches are followed in software",
                   pmu_sampling_state() == PMU_NEVER_INTERRUPTS
                       ? "this machine's PMU never interrupts"
                       : "this machine has no LBR or BRBE");
}

struct error *sampler_choose(const struct record_settings *settings,
                             const struct sampler_type **type, char **fallback)
{
    bool follows_branches = settings->branch_sampler == BRANCHES_BY_SOFTWARE;
    enum sampler_choice choice = follows_branches ? SAMPLER_PTRACE : settings->sampler;
    *fallback = choice == SAMPLER_AUTO ? why_to_fall_back(settings) : NULL;
    if (choice == SAMPLER_AUTO)
        choice = *fallback ? SAMPLER_PTRACE : SAMPLER_PERF;
    *type = types[choice];
    const char *obstacle = (*type)->obstacle(settings);
    if (!obstacle)
        return NULL;
    return choice == settings->sampler
               ? error_new(ERROR_USAGE, "--sampler %s cannot record with %s", (*type)->name,
                           obstacle)
               : error_new(ERROR_USAGE, "--branch-sampler software cannot record with %s",
                           obstacle);
}

struct error *sampler_fallback_failure(struct error *error)
{
    OWNED(error_free) struct error *refusal = why_perf_is_forbidden();
    OWNED(free)
    char *context =
        refusal ? xformat("%s; and ptrace cannot stand in", refusal->message)
                : xstrdup("this machine records no branches, and following them in software fails");
    return error_in(context, error);
}
