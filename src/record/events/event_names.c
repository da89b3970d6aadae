#include "record/events/event_names.h"

#include "base/text.h"
#include "os/library.h"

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

bool cache_event_parse(const char *name, struct perf_event_attr *attr)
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

struct error *model_event_parse(const char *name, struct perf_event_attr *attr)
{
    TRY(load_pfm());
    struct perf_event_attr found = {.size = PERF_ATTR_SIZE_VER7};
    pfm_perf_encode_arg_t request = {.attr = &found, .size = sizeof(request)};
    int result =
        pfm.pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (result != PFM_SUCCESS)
        return error_new(result == PFM_ERR_NOTFOUND ? ERROR_ABSENT : ERROR_USAGE, "libpfm4: %s",
                         pfm.pfm_strerror(result));
    attr->type = found.type;
    attr->config = found.config;
    attr->config1 = found.config1;
    attr->config2 = found.config2;
    attr->exclude_user = found.exclude_user;
    attr->exclude_kernel = found.exclude_kernel;
    return NULL;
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
