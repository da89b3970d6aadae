#include "record/sampler_choice.h"

#include "base/notes.h"
#include "record/samplers/perf/event_plan.h"
#include "record/samplers/perf/perf_sampler.h"
#include "record/samplers/ptrace/ptrace_sampler.h"

static const struct sampler_type *const types[] = {
    [SAMPLER_PERF] = &perf_sampler_type,
    [SAMPLER_PTRACE] = &ptrace_sampler_type,
};

static bool must_fall_back(const struct record_settings *settings)
{
    if (ptrace_sampler_type.obstacle(settings))
        return false;
    OWNED(error_free) struct error *refusal = why_perf_is_forbidden();
    /* Tasks that Sonde did not start are traced only if nothing else could give what is asked. */
    if (targets_has_tasks(&settings->targets) && !settings->branch_sample_type) {
        if (refusal)
            note_tell(settings->notify, "--sampler ptrace can attach without perf events");
        return false;
    }
    if (refusal)
        note_tell(settings->notify, "falling back to ptrace: %s", refusal->message);
    else if (settings->branch_sample_type && !has_branch_hardware())
        note_tell(settings->notify,
                  "this machine has no LBR or BRBE, so branches are followed in software");
    else
        return false;
    return true;
}

struct error *sampler_choose(const struct record_settings *settings,
                             const struct sampler_type **type)
{
    bool follows_branches = settings->branch_sampler == BRANCHES_BY_SOFTWARE;
    enum sampler_choice choice = follows_branches ? SAMPLER_PTRACE : settings->sampler;
    if (choice == SAMPLER_AUTO)
        choice = must_fall_back(settings) ? SAMPLER_PTRACE : SAMPLER_PERF;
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
