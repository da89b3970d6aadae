#include "record/events/pmu.h"

#include "base/format/choice.h"
#include "base/format/ranges.h"
#include "base/text.h"
#include "os/cpu_list.h"
#include "os/file.h"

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

void pmu_hybrid_names(string_vector *names)
{
    OWNED(strings) string_vector all = {0}, cores = {0};
    pmu_names(&all);
    vector_each(name, &all) {
        OWNED(free) char *cpus = pmu_read(*name, "cpus");
        if (cpus && *cpus)
            vector_push(&cores, TAKE(*name));
    }
    vector_each(name, &cores)
        if (cores.count > 1)
            vector_push(names, TAKE(*name));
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

char *pmu_event_terms(const char *pmu, const char *event)
{
    return strpbrk(event, "./") ? NULL : pmu_read(pmu, "events/%s", event);
}

void pmu_adopt(const char *pmu, struct event_spec *spec)
{
    OWNED(free) char *type = pmu_read(pmu, "type");
    spec->attr.type = type ? (uint32_t)strtoul(type, NULL, 10) : UINT32_MAX;
    OWNED(free) char *socket_cpus = pmu_read(pmu, "cpumask");
    OWNED(free) char *core_cpus = pmu_read(pmu, "cpus");
    error_free(cpu_list_parse(socket_cpus ?: core_cpus ?: "", &spec->cpus));
    spec->is_uncore = socket_cpus != NULL;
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
    struct perf_event_attr raw = {0};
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
    } else if (pmu && !text && succeeded(attr_parse(term, &raw)) && raw.type == PERF_TYPE_RAW) {
        spec->attr.config = raw.config;
    } else if (pmu && !text && spec->core_pmu && succeeded(attr_parse(term, &raw)) &&
               raw.type == PERF_TYPE_HARDWARE) {
        spec->attr.type = raw.type;
        spec->attr.config = raw.config | (uint64_t)spec->core_pmu << PERF_PMU_TYPE_SHIFT;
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
static struct error *apply_named_event(const char *pmu, const char *event, const char *definition,
                                       const string_vector *given, struct event_spec *spec)
{
    OWNED(strings) string_vector terms = {0};
    text_split(definition, ", ", &terms);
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

struct error *pmu_apply_terms(const char *pmu, const char *list, struct event_spec *spec)
{
    OWNED(strings) string_vector terms = {0}, plain = {0};
    text_split(list, ", ", &terms);
    vector_each(term, &terms) {
        OWNED(free) char *definition = pmu ? pmu_event_terms(pmu, *term) : NULL;
        if (definition)
            TRY(apply_named_event(pmu, *term, definition, &terms, spec));
        else
            vector_push(&plain, xstrdup(*term));
    }
    vector_each(term, &plain)
        TRY(apply_term(pmu, *term, spec));
    return NULL;
}
