/* The parts of the perf.data format that the kernel's header does not define. */
#pragma once

#include <linux/perf_event.h>

#define PERF_MAGIC "PERFILE2"
#define PERF_MAGIC_BIG_ENDIAN "2ELIFREP"
#define PERF_MAGIC_V1 "PERFFILE"
#define EARLY_FEATURES_MAGIC "SONDEFT1"
#define KERNEL_PATH "[kernel.kallsyms]"

enum {
    PIPE_HEADER_SIZE = 16,
    FILE_HEADER_SIZE = 104,
    RECORD_HEADER_SIZE = 8,
    RECORD_MAX_SIZE = 65528,
    MAX_RECORD_WITH_PAYLOAD = 64 << 20, /* with its payload, such as tracepoint formats */
    MAX_STACK_DUMP_SIZE = 65528,
    FEATURE_COUNT = 256,
    BRANCH_ENTRY_SIZE = 24,
    BUILD_ID_HAS_SIZE = 1 << 15, /* in a build-id record's misc */
};

#define BRANCH_COUNTERS (1U << 19) /* in branch_sample_type, since Linux 6.8 */

/* Since Linux 6.19. In a call chain, a cookie follows the marker. */
#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
enum { RECORD_CALLCHAIN_DEFERRED = 22, RECORD_LAST_OF_KERNEL = RECORD_CALLCHAIN_DEFERRED };

/* The made-up time from which `perf record --off-cpu` numbers its sums of waits. */
#define SUMMED_WAITS_TIME (UINT64_MAX << 32)

enum tool_record_type {
    RECORD_ATTR = 64,
    RECORD_EVENT_TYPE = 65,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_ID_INDEX = 69,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
    RECORD_LAST_OF_TOOL = 86,
    RECORD_SIMPLEPERF_FIRST = 32768,
    RECORD_SIMPLEPERF_SPLIT = 32772,
    RECORD_SIMPLEPERF_SPLIT_END = 32773,
    RECORD_SIMPLEPERF_EVENT_ID = 32774,
    RECORD_SIMPLEPERF_TRACING_DATA = 32777,
};

enum feature {
    FEATURE_TRACING_DATA = 1,
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_VERSION = 5,
    FEATURE_ARCH = 6,
    FEATURE_NRCPUS = 7,
    FEATURE_CPUDESC = 8,
    FEATURE_CPUID = 9,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_BRANCH_STACK = 15,
    FEATURE_SAMPLE_TIME = 21,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_CLOCK_DATA = 29,
    /* Sonde's own JSON document. perf skips it; simpleperf's features start at 128. */
    FEATURE_SONDE = 240,
};

enum { MAX_EVENTS = 65536 };
