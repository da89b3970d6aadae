/* A stack of the running kernel as a report, so that it gets its lines as a log's does. */
#pragma once

#include "klog/report.h"
#include "object/elf/kallsyms.h"
#include "os/host.h"

/* Zero-initialised is ready. */
struct live_symbols {
    struct kallsyms *table; /* NULL while addresses are hidden */
    host_modules modules;   /* those that the table was read with */
};

/* Fills a zeroed report from return addresses that end at a 0. One without a name stays bare. */
void live_stack_report(struct live_symbols *symbols, const uint64_t *addresses, size_t room,
                       struct klog_report *report);
void live_symbols_cleanup(struct live_symbols *symbols);
