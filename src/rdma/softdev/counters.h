/* What a device counts, for the user to see. */
#pragma once

#include <stdint.h>

/* COUNTER(name, words) */
#define ROCE_COUNTERS(COUNTER)                         \
    COUNTER(sent, "packets sent")                      \
    COUNTER(received, "received")                      \
    COUNTER(resent, "sent again")                      \
    COUNTER(timeouts, "timed out")                     \
    COUNTER(not_ready, "met with an RNR NAK")          \
    COUNTER(out_of_sequence, "out of sequence")        \
    COUNTER(malformed, "malformed")                    \
    COUNTER(stray, "for no ready queue pair")          \
    COUNTER(bad_pkey, "with a wrong P_Key")            \
    COUNTER(bad_qkey, "with a wrong Q_Key")            \
    COUNTER(discarded, "UC or UD messages discarded")  \
    COUNTER(overflowed, "lost to a full socket")       \
    COUNTER(unsendable, "refused by the network")      \
    COUNTER(fault_dropped, "dropped by --fault")       \
    COUNTER(fault_reordered, "reordered by --fault")   \
    COUNTER(fault_duplicated, "duplicated by --fault") \
    COUNTER(fault_delayed, "delayed by --fault")

struct roce_counters {
#define COUNTER(name, words) uint64_t name;
    ROCE_COUNTERS(COUNTER)
#undef COUNTER
};
