#include "record/events/event_names.h"

#include "base/text.h"
#include "os/library.h"

#include <ctype.h>
#include <perfmon/pfmlib_perf_event.h>

/* In the order of the kernel's numbers. The first of each row is the usual spelling. */
static const char *const caches[] = {
    "L1-dcache l1-d l1d L1-data",
    "L1-icache l1-i l1i L1-instruction",
    "LLC L2",
    "dTLB d-tlb Data-TLB",
    "iTLB i-tlb Instruction-TLB",
    "branch bpu btb bpc",
    "node",
};
static const char *const operations[] = {"loads load read", "stores store write",
                                         "prefetches prefetch speculative-read speculative-load"};
static const char *const results[] = {"refs Reference ops access", "misses miss"};

/* Steps over one of a table's words and the dash after it. Returns its row, or -1. */
static int take_word(const char **name, const char *const *table, size_t rows)
{
    for (size_t row = 0; row < rows; row++)
        for (const char *word = table[row]; *word;) {
            size_t length = strcspn(word, " ");
            if (strncasecmp(*name, word, length) == 0 &&
                (!(*name)[length] || ((*name)[length] == '-' && (*name)[length + 1]))) {
                *name += length + ((*name)[length] == '-');
                return (int)row;
            }
            word += length + (word[length] == ' ');
        }
    return -1;
}

static bool cache_has_operation(int cache, int operation)
{
    if (cache == PERF_COUNT_HW_CACHE_ITLB || cache == PERF_COUNT_HW_CACHE_BPU)
        return operation == PERF_COUNT_HW_CACHE_OP_READ;
    return cache != PERF_COUNT_HW_CACHE_L1I || operation != PERF_COUNT_HW_CACHE_OP_WRITE;
}

static bool cache_event_parse(const char *name, struct perf_event_attr *attr)
{
    int cache = take_word(&name, caches, ARRAY_SIZE(caches));
    int operation = take_word(&name, operations, ARRAY_SIZE(operations));
    int result = take_word(&name, results, ARRAY_SIZE(results));
    if (cache < 0 || *name || !cache_has_operation(cache, MAX(operation, 0)))
        return false;
    attr->type = PERF_TYPE_HW_CACHE;
    attr->config = (unsigned)(cache | MAX(operation, 0) << 8 | MAX(result, 0) << 16);
    return true;
}

bool generic_event_parse(const char *name, struct perf_event_attr *attr)
{
    if (strchr(name, ':'))
        return false;
    if (succeeded(attr_parse(name, attr)))
        return true;
    OWNED(free) char *lower = xstrdup(name);
    for (char *letter = lower; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    /* "REF" is no raw code. */
    return (succeeded(attr_parse(lower, attr)) && attr->type != PERF_TYPE_RAW) ||
           cache_event_parse(name, attr);
}

void cache_event_names(string_vector *names)
{
    static const char *const endings[][2] = {
        {"loads", "load-misses"}, {"stores", "store-misses"}, {"prefetches", "prefetch-misses"}};
    for (int cache = 0; cache < (int)ARRAY_SIZE(caches); cache++)
        for (int operation = 0; operation < (int)ARRAY_SIZE(endings); operation++)
            for (int result = 0; result < 2 && cache_has_operation(cache, operation); result++)
                vector_push(names, xformat("%.*s-%s", (int)strcspn(caches[cache], " "),
                                           caches[cache], endings[operation][result]));
}

#define FUNCTIONS(each)                                                                            \
    each(pfm_initialize) each(pfm_strerror) each(pfm_get_os_event_encoding) each(pfm_get_pmu_info) \
        each(pfm_get_event_info) each(pfm_get_event_attr_info) each(pfm_get_event_next)
/* Relocating its tables takes longer than a whole `sonde stat true`. */
DEFINE_LIBRARY(pfm, PFM_SONAME, "libpfm", FUNCTIONS);

static struct error *load_pfm(void)
{
    TRY(library_load(&pfm_library));
    /* It does its work only the first time. */
    int result = pfm.pfm_initialize();
    return result == PFM_SUCCESS ? NULL
                                 : error_new(ERROR_ABSENT, "libpfm4: %s", pfm.pfm_strerror(result));
}

struct error *why_model_events_are_missing(void)
{
    OWNED(error_free) struct error *error = library_load(&pfm_library);
    return error ? error_new(error->kind, "this CPU model's own events are not known, since %s",
                             error->message)
                 : NULL;
}

/* Intel and Arm each define some events for all of their cores. */
static bool is_architectural(const pfm_pmu_info_t *pmu, uint64_t code)
{
    enum { ARM_COMMON_EVENTS = 0x40, ARM_COMMON_EXTENSION = 0x4000 };
    return pmu->pmu == PFM_PMU_INTEL_X86_ARCH ||
           (pmu->type == PFM_PMU_TYPE_CORE && text_starts(pmu->name, "arm_") &&
            (code & ~(uint64_t)ARM_COMMON_EXTENSION) < ARM_COMMON_EVENTS);
}

/* Returns libpfm4's result. */
static int encode(const char *name, model_events *events)
{
    struct perf_event_attr attr = {.size = PERF_ATTR_SIZE_VER7};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof(request)};
    int result =
        pfm.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (result != PFM_SUCCESS)
        return result;
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
    bool is_known = pfm.pfm_get_event_info(request.idx, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS &&
                    pfm.pfm_get_pmu_info(event.pmu, &pmu) == PFM_SUCCESS;
    vector_push(events, {{.type = attr.type,
                          .config = attr.config,
                          .config1 = attr.config1,
                          .config2 = attr.config2,
                          .exclude_user = attr.exclude_user,
                          .exclude_kernel = attr.exclude_kernel,
                          .precise_ip = attr.precise_ip},
                         .is_on_all_cores = is_known && is_architectural(&pmu, attr.config)});
    return PFM_SUCCESS;
}

struct error *model_event_parse(const char *name, model_events *events)
{
    TRY(load_pfm());
    int result = encode(name, events);
    /* libpfm4 stops at the first model that has the name, and a hybrid CPU is several models. */
    for (int number = 0; number < PFM_PMU_MAX && !strstr(name, "::"); number++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (pfm.pfm_get_pmu_info((pfm_pmu_t)number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        OWNED(free) char *qualified = xformat("%s::%s", pmu.name, name);
        encode(qualified, events);
    }
    return events->count ? NULL
                         : error_new(result == PFM_ERR_NOTFOUND ? ERROR_ABSENT : ERROR_USAGE,
                                     "libpfm4: %s", pfm.pfm_strerror(result));
}

static void visit_event(const char *pmu, int index, model_event_visitor *visit, void *context)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    if (pfm.pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) != PFM_SUCCESS)
        return;
    bool has_masks = false;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};
        if (pfm.pfm_get_event_attr_info(index, i, PFM_OS_PERF_EVENT, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        OWNED(free) char *name = xformat("%s::%s:%s", pmu, event.name, mask.name);
        visit(context, name, mask.desc);
        has_masks = true;
    }
    OWNED(free) char *name = xformat("%s::%s", pmu, event.name);
    if (!has_masks)
        visit(context, name, event.desc);
}

void model_events_each(model_event_visitor *visit, void *context)
{
    if (!succeeded(load_pfm()))
        return;
    for (int number = 0; number < PFM_PMU_MAX; number++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (pfm.pfm_get_pmu_info((pfm_pmu_t)number, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        for (int index = pmu.first_event; index != -1; index = pfm.pfm_get_event_next(index))
            visit_event(pmu.name, index, visit, context);
    }
}
