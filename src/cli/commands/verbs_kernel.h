/* `sonde verbs --kernel`: joins the probes, the statistics and the kernel's names. */
#pragma once

#include "cli/options/verbs_output.h"
#include "record/workload/workload.h"
#include "store/kernel_files.h"

struct kernel_watch_options {
    bool is_chosen;
    uint64_t duration_ns; /* 0 for no limit */
    struct kernel_paths places;
};

extern const struct argp kernel_watch_parser;

/* With a NULL command, watches until a signal. */
struct error *watch_kernel_verbs(const struct kernel_watch_options *options, char **command,
                                 const struct verbs_output *output, struct workload *workload,
                                 struct verbs_summary *summary);
