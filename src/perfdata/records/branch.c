#include "perfdata/records/branch.h"

#include "base/format/choice.h"
#include "base/pack.h"
#include "base/text.h"

#include <ctype.h>

/* The flags are C bit-fields, which a big-endian compiler lays out from the top. */
static unsigned flag_field(uint64_t flags, bool big_endian, unsigned first, unsigned width)
{
    return (unsigned)(flags >> (big_endian ? 64 - first - width : first)) & ((1U << width) - 1);
}

struct branch sample_branch(const struct sample_record *sample, size_t index)
{
    struct cursor entry = sample->branches;
    cursor_take_array(&entry, index, BRANCH_ENTRY_SIZE);
    struct branch branch = {.from = cursor_u64(&entry)};
    branch.to = cursor_u64(&entry);
    uint64_t flags = cursor_u64(&entry);
    bool big = entry.big_endian;
    branch.prediction = flag_field(flags, big, 0, 1)   ? MISPREDICTED
                        : flag_field(flags, big, 1, 1) ? PREDICTED
                                                       : PREDICTION_UNKNOWN;
    branch.in_transaction = flag_field(flags, big, 2, 1);
    branch.is_abort = flag_field(flags, big, 3, 1);
    branch.cycles = (uint16_t)flag_field(flags, big, 4, 16);
    branch.type = (uint8_t)flag_field(flags, big, 20, 4);
    branch.speculation = (uint8_t)flag_field(flags, big, 24, 2);
    if (branch.type == PERF_BR_EXTEND_ABI)
        branch.type = (uint8_t)(BRANCH_TYPE_EXTENDED + flag_field(flags, big, 26, 4));
    branch.privilege = (uint8_t)flag_field(flags, big, 30, 3);
    return branch;
}

void branch_encode(byte_vector *out, const struct branch *branch)
{
    bool is_extended = branch->type >= BRANCH_TYPE_EXTENDED;
    uint64_t type = is_extended ? PERF_BR_EXTEND_ABI | (branch->type - BRANCH_TYPE_EXTENDED) << 6
                                : branch->type;
    pack_u64(out, branch->from);
    pack_u64(out, branch->to);
    pack_u64(out, (uint64_t)(branch->prediction == MISPREDICTED) |
                      (uint64_t)(branch->prediction == PREDICTED) << 1 |
                      (uint64_t)branch->in_transaction << 2 | (uint64_t)branch->is_abort << 3 |
                      (uint64_t)branch->cycles << 4 | type << 20 |
                      (uint64_t)branch->speculation << 24 | (uint64_t)branch->privilege << 30);
}

const char *branch_type_name(unsigned type)
{
    static const char *const names[] = {
        "",           "COND",    "UNCOND", "IND",       "CALL",       "IND_CALL",
        "RET",        "SYSCALL", "SYSRET", "COND_CALL", "COND_RET",   "ERET",
        "IRQ",        "SERROR",  "NO_TX",  "",          "FAULT_ALGN", "FAULT_DATA",
        "FAULT_INST", "ARCH_1",  "ARCH_2", "ARCH_3",    "ARCH_4",     "ARCH_5",
    };
    return type < ARRAY_SIZE(names) ? names[type] : "";
}

/* By their bit in branch_sample_type. */
static const char *const filter_names[] = {
    "u",        "k",         "hv",        "any",      "any_call", "any_ret", "ind_call",
    "abort_tx", "in_tx",     "no_tx",     "cond",     "stack",    "ind_jmp", "call",
    "no_flags", "no_cycles", "save_type", "hw_index", "priv",     "counter",
};

char *branch_filter_text(uint64_t branch_sample_type)
{
    OWNED(strings) string_vector names = {0};
    for (size_t bit = 0; bit < ARRAY_SIZE(filter_names); bit++)
        if (branch_sample_type >> bit & 1)
            vector_push(&names, xstrdup(filter_names[bit]));
    return text_join(&names, ",");
}

void branch_filter_names(string_vector *names)
{
    for (size_t bit = 0; bit < ARRAY_SIZE(filter_names); bit++)
        vector_push(names, xstrdup(filter_names[bit]));
}

struct error *branch_filter_parse(const char *list, uint64_t *branch_sample_type)
{
    OWNED(strings) string_vector names = {0};
    text_split(list, ",", &names);
    uint64_t mask = 0;
    vector_each(name, &names) {
        size_t bit;
        for (char *letter = *name; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        TRY(choice_find("branch filter", *name, filter_names, ARRAY_SIZE(filter_names),
                        sizeof(*filter_names), &bit));
        mask |= UINT64_C(1) << bit;
    }
    if (!mask)
        return error_new(ERROR_USAGE, "the branch filter is empty; try any");
    *branch_sample_type = mask;
    return NULL;
}
