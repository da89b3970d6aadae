#include "capture/recorder.h"

#include "base/output_file.h"
#include "capture/intake.h"
#include "capture/workload.h"
#include "store/host.h"

static void warn_of_hidden_kernel(const struct record_settings *settings,
                                  const struct sampler *sampler)
{
    if (!sampler->samples_kernel || host_shows_kernel_addresses())
        return;
    OWNED(free) char *why = host_why_addresses_are_hidden();
    settings_notify(settings, "kernel names will be missing: %s", why);
}

static struct error *record_until_end(const struct record_settings *settings,
                                      struct workload *workload, struct record_summary *summary,
                                      bool *was_stopped)
{
    OWNED(sampler) struct sampler sampler = {0};
    OWNED(output_file) struct output_file file = OUTPUT_FILE_INIT;
    OWNED(scribe_free) struct scribe *scribe = NULL;
    OWNED(intake) struct intake intake = {0};
    TRY(output_file_open(&file, settings->output));
    TRY(sampler_open(&sampler, settings, workload->pid));
    warn_of_hidden_kernel(settings, &sampler);
    TRY(scribe_new(settings, &sampler.live, file.fd, &scribe));
    intake_start(&intake, &sampler, scribe);
    TRY(workload_start(workload));
    /* Only now, so that a mistyped command does not push an earlier recording aside. */
    TRY(output_file_publish(&file, KEEP_OLD));
    while (!*was_stopped && !scribe_has_failed(scribe)) {
        intake_step(&intake, workload->signals);
        *was_stopped = workload_check(workload);
    }
    intake_finish(&intake);
    *summary = (struct record_summary){.lost_in_kernel = intake.lost_in_kernel,
                                       .lost_in_queue = intake.lost_in_queue};
    return scribe_finish(scribe, &intake.jit_files, summary);
}

struct error *record_program(const struct record_settings *settings, struct record_summary *summary,
                             int *status)
{
    OWNED(workload) struct workload workload = WORKLOAD_INIT;
    TRY(workload_prepare(&workload, settings->command));
    bool was_stopped = false;
    struct error *error = record_until_end(settings, &workload, summary, &was_stopped);
    if (error && workload.has_started && !was_stopped)
        settings_notify(settings, "recording has stopped (%s); %s runs on", error->message,
                        workload.name);
    *status = workload.has_started ? workload_wait(&workload, was_stopped) : workload.status;
    return error;
}
