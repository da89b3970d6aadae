#include "record/events/pmu.h"

#include "base/format/choice.h"
#include "base/format/ranges.h"
#include "base/text.h"
#include "os/cpu_list.h"
#include "os/file.h"
#include "record/events/event_names.h"
#include "record/events/event_open.h"

#include <fnmatch.h>

static char *pmu_path(const char *pmu, const char *file)
{
    return xformat("%s/bus/event_source/devices/%s/%s", getenv("SYSFS_PATH") ?: "/sys", pmu, file);
}

static PRINTF_LIKE(2) char *pmu_read(const char *pmu, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED(free) char *file = xvformat(format, args);
    va_end(args);
    OWNED(free) char *path = pmu_path(pmu, file);
    return file_first_line(path);
}

void pmu_names(string_vector *names)
{
    OWNED(free) char *folder = pmu_path("", "");
    directory_list(folder, names);
}

void pmu_core_names(string_vector *names)
{
    OWNED(strings) string_vector all = {0};
    pmu_names(&all);
    vector_each(name, &all) {
        OWNED(free) char *cpus = pmu_read(*name, "cpus");
        if ((cpus && *cpus) || text_equal(*name, "cpu"))
            vector_push(names, TAKE(*name));
    }
}

void pmu_hybrid_names(string_vector *names)
{
    OWNED(strings) string_vector cores = {0};
    pmu_core_names(&cores);
    vector_each(name, &cores)
        if (cores.count > 1)
            vector_push(names, TAKE(*name));
}

static uint32_t pmu_type(const char *pmu)
{
    OWNED(free) char *type = pmu_read(pmu, "type");
    return type ? (uint32_t)strtoul(type, NULL, 10) : UINT32_MAX;
}

char *pmu_of_type(uint32_t type)
{
    OWNED(strings) string_vector all = {0};
    pmu_names(&all);
    vector_each(name, &all)
        if (pmu_type(*name) == type)
            return TAKE(*name);
    return NULL;
}

static bool is_instance_of(const char *pmu, const char *glob)
{
    OWNED(free) char *numbered = xformat("%s_[0-9]*", glob);
    return fnmatch(glob, pmu, 0) == 0 || fnmatch(numbered, pmu, 0) == 0;
}

void pmu_match(const char *glob, string_vector *names)
{
    OWNED(strings) string_vector all = {0};
    pmu_names(&all);
    vector_each(name, &all)
        if (is_instance_of(*name, glob) ||
            (text_starts(*name, "uncore_") && is_instance_of(*name + strlen("uncore_"), glob)))
            vector_push(names, TAKE(*name));
}

void pmu_event_names(const char *pmu, string_vector *names)
{
    OWNED(free) char *folder = pmu_path(pmu, "events");
    OWNED(strings) string_vector files = {0};
    directory_list(folder, &files);
    vector_each(file, &files)
        if (!strchr(*file, '.')) /* NAME.unit and its like describe NAME */
            vector_push(names, TAKE(*file));
}

/* As sysfs spells it, to be freed; NULL if the PMU has no such event. Case does not matter. */
static char *find_event(const char *pmu, const char *event)
{
    OWNED(free) char *exact = strpbrk(event, "./") ? NULL : pmu_read(pmu, "events/%s", event);
    if (exact)
        return xstrdup(event);
    OWNED(strings) string_vector names = {0};
    pmu_event_names(pmu, &names);
    vector_each(name, &names)
        if (strcasecmp(*name, event) == 0)
            return TAKE(*name);
    return NULL;
}

char *pmu_event_terms(const char *pmu, const char *event)
{
    OWNED(free) char *name = find_event(pmu, event);
    return name ? pmu_read(pmu, "events/%s", name) : NULL;
}

/* Arm's PMUs list offline CPUs too, on which nothing opens. */
static void drop_offline(u32_vector *cpus)
{
    OWNED(vector) u32_vector online = {0};
    online_cpus(&online);
    size_t kept = 0;
    vector_each(cpu, cpus)
        if (vector_has(&online, *cpu))
            cpus->items[kept++] = *cpu;
    cpus->count = kept ?: cpus->count; /* an empty list would mean all */
}

void pmu_adopt(const char *pmu, struct event_spec *spec)
{
    spec->attr.type = pmu_type(pmu);
    OWNED(free) char *socket_cpus = pmu_read(pmu, "cpumask");
    OWNED(free) char *core_cpus = pmu_read(pmu, "cpus");
    error_free(cpu_list_parse(socket_cpus ?: core_cpus ?: "", &spec->cpus));
    drop_offline(&spec->cpus);
    spec->is_uncore = socket_cpus != NULL;
    spec->is_of_core_pmu = core_cpus || text_equal(pmu, "cpu");
    OWNED(strings) string_vector hybrid = {0};
    if (core_cpus)
        pmu_hybrid_names(&hybrid);
    spec->core_pmu = hybrid.count ? spec->attr.type : 0;
}

static bool is_config_field(const char *name)
{
    return text_equal(name, "config") || text_equal(name, "config1") || text_equal(name, "config2");
}

static __u64 *config_field(struct perf_event_attr *attr, const char *name)
{
    return text_ends(name, "1")   ? &attr->config1
           : text_ends(name, "2") ? &attr->config2
                                  : &attr->config;
}

/* `format` is such as "config:0-7,32-35": the value's bits go there, lowest first. */
static struct error *deposit(char *format, const char *term, uint64_t value,
                             struct perf_event_attr *attr)
{
    const char *name = strsep(&format, ":");
    OWNED(vector) ranges bits = {0};
    if (!is_config_field(name) || !format || !succeeded(ranges_parse(format, &bits)))
        return error_new(ERROR_UNSUPPORTED, "sysfs gives '%s' a format that Sonde cannot set",
                         term);
    __u64 *field = config_field(attr, name);
    unsigned width = 0;
    for (unsigned bit = 0; bit < 64; bit++)
        if (ranges_contain(&bits, bit)) {
            *field = (*field & ~(1ULL << bit)) | (value & 1) << bit;
            value >>= 1;
            width++;
        }
    return value ? error_new(ERROR_USAGE, "'%s' has only %u bits", term, width) : NULL;
}

static struct error *unknown_term(const char *pmu, const char *term)
{
    OWNED(strings) string_vector known = {0};
    if (pmu) {
        OWNED(free) char *folder = pmu_path(pmu, "format");
        directory_list(folder, &known);
    }
    text_split("config config1 config2 period freq name", " ", &known);
    return choice_unknown("term", term, &known);
}

static struct error *apply_term(const char *pmu, char *text, struct event_spec *spec)
{
    const char *term = strsep(&text, "=");
    struct perf_event_attr generic = {0};
    bool is_generic = pmu && !text && generic_event_parse(term, &generic);
    uint64_t value = 1;
    if (text_equal(term, "name") && text && *text) {
        bool is_quoted = strlen(text) > 2 && *text == '\'' && text_ends(text, "'");
        replace_string(&spec->name, xstrndup(text + is_quoted, strlen(text) - 2 * is_quoted));
        return NULL;
    }
    if (text && !text_to_u64(text, &value))
        return error_new(ERROR_USAGE, "'%s' takes a number, not '%s'", term, text);
    OWNED(free) char *format = pmu ? pmu_read(pmu, "format/%s", term) : NULL;
    if (text_equal(term, "period") || text_equal(term, "freq")) {
        spec->attr.freq = text_equal(term, "freq");
        spec->attr.sample_period = value;
    } else if (is_config_field(term)) {
        *config_field(&spec->attr, term) = value;
    } else if (format) {
        return deposit(format, term, value, &spec->attr);
    } else if (is_generic && generic.type == PERF_TYPE_RAW) {
        spec->attr.config = generic.config;
    } else if (is_generic && spec->is_of_core_pmu && attr_is_generic_hardware(&generic)) {
        spec->attr.type = generic.type;
        spec->attr.config = generic.config | (uint64_t)spec->core_pmu << PERF_PMU_TYPE_SHIFT;
    } else {
        return unknown_term(pmu, term);
    }
    return NULL;
}

static bool sets_term(const string_vector *terms, const char *open_term)
{
    vector_each(term, terms)
        if (strncmp(*term, open_term, strlen(open_term) - 1) == 0)
            return true;
    return false;
}

/* A term of "?" is one that the user has to give. */
static struct error *apply_named_event(const char *pmu, const char *event,
                                       const string_vector *given, struct event_spec *spec)
{
    OWNED(strings) string_vector terms = {0};
    OWNED(free) char *definition = pmu_event_terms(pmu, event);
    text_split(definition ?: "", ", ", &terms);
    vector_each(term, &terms)
        if (!text_ends(*term, "=?"))
            TRY(apply_term(pmu, *term, spec));
        else if (!sets_term(given, *term))
            return error_new(ERROR_USAGE, "%s needs a value for %s", event, *term);
    OWNED(free) char *scale = pmu_read(pmu, "events/%s.scale", event);
    if (!scale || !text_to_double(scale, &spec->scale))
        spec->scale = 1;
    replace_string(&spec->unit, pmu_read(pmu, "events/%s.unit", event));
    return NULL;
}

/* The event that a term such as "mem-loads" or "event=mem-loads" names, to be freed; or NULL. */
static char *event_of_term(const char *pmu, const char *term)
{
    size_t key = strlen("event=");
    if (strncasecmp(term, "event=", key) == 0)
        return text_to_u64(term + key, &(uint64_t){0}) ? NULL : find_event(pmu, term + key);
    OWNED(free) char *format = pmu_read(pmu, "format/%s", term);
    return format ? NULL : find_event(pmu, term);
}

struct error *pmu_apply_terms(const char *pmu, const char *list, struct event_spec *spec)
{
    OWNED(strings) string_vector terms = {0}, plain = {0};
    text_split(list, ", ", &terms);
    vector_each(term, &terms) {
        OWNED(free) char *event = pmu ? event_of_term(pmu, *term) : NULL;
        if (event)
            TRY(apply_named_event(pmu, event, &terms, spec));
        else
            vector_push(&plain, xstrdup(*term));
    }
    vector_each(term, &plain)
        TRY(apply_term(pmu, *term, spec));
    return NULL;
}
