#include "base/format/choice.h"
#include "base/format/columns.h"
#include "cli/command.h"
#include "os/clock.h"
#include "store/cache_check.h"

enum { OPTION_MAX_SIZE = 256, OPTION_ALL, OPTION_JSON };

struct cache_arguments {
    struct error *(*act)(const struct cache_arguments *options);
    VECTOR(const char *) files;
    uint64_t size_limit;
    bool as_json;
};

/* What a user would call the file. To be freed. */
static char *describe(const struct cache_file *file)
{
    if (text_equal(file->role, ROLE_KALLSYMS))
        return xstrdup("[kernel.kallsyms]");
    OWNED(free) char *recorded = cache_recorded_path(file->key);
    return text_printable(recorded ?: "");
}

static struct error *list(const struct cache_arguments *options)
{
    OWNED(cache_files) cache_files files = {0};
    cache_list(&files);
    static const struct column columns[] = {
        {0, 40, ALIGN_LEFT}, {2, 8, ALIGN_LEFT}, {2, 9, ALIGN_RIGHT}, {.gap = 2}, {.gap = 2}};
    json_auto_t *entries = json_array();
    uint64_t total = 0;
    vector_each(file, &files) {
        OWNED(free) char *name = describe(file);
        char day[16] = "";
        struct tm used;
        strftime(day, sizeof(day), "%F", localtime_r(&(time_t){(time_t)file->used_at}, &used));
        OWNED(free) char *key = text_printable(file->key);
        OWNED(free) char *role = text_printable(file->role);
        if (!options->as_json)
            COLUMNS_PRINT(stdout, columns, key, role, text_of_size(file->size).text, day, name);
        json_array_append_new(entries, json_pack("{sssssososs}", "key", key, "role", role, "size",
                                                 json_count(file->size), "used",
                                                 json_count(file->used_at), "name", name));
        total += file->size;
    }
    OWNED(free) char *directory = cache_directory();
    if (options->as_json)
        print_json(json_pack("{sO}", "files", entries));
    else
        say("%zu files, %s of at most %s, in %s", files.count, text_of_size(total).text,
            text_of_size(cache_size_limit()).text, directory ?: "no folder");
    return NULL;
}

static struct error *add(const struct cache_arguments *options)
{
    size_t failures = 0;
    vector_each(path, &options->files) {
        OWNED(free) char *key = NULL;
        OWNED(free) char *printable = text_printable(*path);
        OWNED(error_free) struct error *error = cache_add_file(*path, &key);
        if (error && options->files.count == 1)
            return TAKE(error);
        if (error)
            say("%s", error->message);
        else
            printf("%s  %s\n", key, printable);
        failures += error != NULL;
    }
    cache_prune(cache_size_limit());
    return failures ? error_new(ERROR_UNSUPPORTED, "%zu of %zu files were not added", failures,
                                options->files.count)
                    : NULL;
}

static void print_fault(const char *fault)
{
    OWNED(free) char *printable = text_printable(fault);
    printf("bad: %s\n", printable);
}

static struct error *verify(const struct cache_arguments *options)
{
    (void)options;
    OWNED(cache_files) cache_files files = {0};
    cache_list(&files);
    size_t bad = 0;
    vector_each(file, &files) {
        OWNED(error_free) struct error *fault = cache_check_file(file);
        if (fault && fault->kind != ERROR_ABSENT) {
            print_fault(fault->message);
            bad++;
        }
    }
    OWNED(strings) string_vector faults = {0};
    size_t perf_files = perf_cache_check(&faults);
    vector_each(fault, &faults)
        print_fault(*fault);
    printf("Sonde's cache: %zu files, %zu bad%s\n", files.count, bad,
           bad ? "; `sonde cache prune` removes them" : "");
    printf("perf's ~/.debug: %zu files, %zu bad%s\n", perf_files, faults.count,
           faults.count ? "; Sonde ignores them, but perf trusts them until you delete them" : "");
    return bad || faults.count ? error_new(ERROR_CORRUPT, "bad files: %zu", bad + faults.count)
                               : NULL;
}

static struct error *prune(const struct cache_arguments *options)
{
    OWNED(cache_files) cache_files files = {0};
    cache_list(&files);
    uint64_t freed = 0;
    vector_each(file, &files)
        if (!succeeded(cache_check_file(file)) && cache_remove(file))
            freed += file->size;
    printf("freed %s\n", text_of_size(freed + cache_prune(options->size_limit)).text);
    return NULL;
}

static const struct {
    const char *name;
    struct error *(*run)(const struct cache_arguments *options);
} actions[] = {{"list", list}, {"add", add}, {"verify", verify}, {"prune", prune}};

static void parse_word(struct argp_state *state, struct cache_arguments *options, const char *word)
{
    size_t index = 0;
    if (options->act == add) {
        vector_push(&options->files, word);
    } else if (options->act) {
        usage_fail(state, "unexpected '%s'; only `add` takes files", word);
    } else {
        usage_check(state, CHOICE_FIND("action", word, actions, &index));
        options->act = actions[index].run;
    }
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct cache_arguments *options = state->input;
    switch (key) {
    case OPTION_MAX_SIZE:
        if (!text_to_size(argument, &options->size_limit))
            usage_fail(state, "--max-size takes a size such as 500M, not '%s'", argument);
        break;
    case OPTION_ALL:
        options->size_limit = 0;
        break;
    case OPTION_JSON:
        options->as_json = true;
        break;
    case ARGP_KEY_ARG:
        parse_word(state, options, argument);
        break;
    case ARGP_KEY_END:
        if (!options->act || (options->act == add && !options->files.count))
            usage_fail(state, "use `sonde cache list`, `add FILE..`, `verify` or `prune`");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void list_actions(string_vector *names)
{
    CHOICE_LIST(actions, names);
}

DECLARE_VALUES(parse_option, {ARGP_KEY_ARG, "", .list = list_actions});

static int run(int argc, char **argv)
{
    static const struct argp_option option_list[] = {
        {"json", OPTION_JSON, NULL, 0, "list: print one JSON document", 0},
        {"max-size", OPTION_MAX_SIZE, "SIZE", 0,
         "prune: down to this size (default: $SONDE_CACHE_SIZE, or 4G)", 0},
        {"all", OPTION_ALL, NULL, 0, "prune: remove everything", 0},
        {0},
    };
    static const struct argp parser = {
        option_list,
        parse_option,
        "list\nadd FILE...\nverify\nprune",
        .doc = "Manage the copies of sampled programs that keep old recordings readable. `verify` "
               "also checks perf's ~/.debug, and `prune` removes bad files and those unused "
               "longest.\vExamples:\n"
               "  sonde cache add ./server ./server.debug\n  sonde cache prune --max-size 500M",
    };
    struct cache_arguments options = {.size_limit = cache_size_limit()};
    parse_arguments(&parser, argc, argv, &options);
    int status = finish(options.act(&options));
    vector_free(&options.files);
    return status;
}

COMMAND(70, "cache", "List, add, verify or prune cached programs", run);
