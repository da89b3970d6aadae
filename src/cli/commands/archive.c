#include "profile/archive/archive.h"
#include "base/format/columns.h"
#include "cli/options/input.h"
#include "os/file.h"

enum { OPTION_SOURCES = 256, OPTION_SYMBOLS_ONLY };

struct archive_arguments {
    struct input input;
    struct archive_options archive;
};

static const struct argp_option option_list[] = {
    {"output", 'o', "FILE", 0, "Where to write (default: the recording's name with .sonde)", 0},
    {"sources", OPTION_SOURCES, NULL, 0, "Add the source files that have samples", 0},
    {"symbols-only", OPTION_SYMBOLS_ONLY, NULL, 0,
     "For a public report: only names and lines; no code, stack bytes, tracepoint data, host name, "
     "command line, folders or KASLR offset",
     0},
    {0},
};

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct archive_arguments *options = state->input;
    switch (key) {
    case 'o':
        options->archive.output = argument;
        break;
    case OPTION_SOURCES:
        options->archive.with_sources = true;
        break;
    case OPTION_SYMBOLS_ONLY:
        options->archive.symbols_only = true;
        break;
    case ARGP_KEY_END:
        if (options->archive.with_sources && options->archive.symbols_only)
            usage_fail(state, "--symbols-only leaves code out, so it cannot go with --sources");
        if (text_equal(options->archive.output ?: "", "-"))
            usage_fail(state, "-o needs a file: an archive is read back to check it");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static void print_safely(const char *format, const char *text)
{
    OWNED(free) char *printable = text_printable(text);
    printf(format, printable);
}

static void print_summary(const struct archive_arguments *options,
                          const struct archive_summary *summary, const struct coverage *coverage)
{
    print_safely("Wrote and verified %s: ", options->archive.output);
    printf("%s (binaries: %zu, debug files: %zu, tables of names: %zu, source files: %zu)"
           "\n\n Samples  Packed\n",
           text_of_size(summary->size).text, summary->binaries, summary->debug_files,
           summary->name_tables, summary->sources);
    static const struct column columns[] = {{0, 8, ALIGN_RIGHT}, {2, 21, ALIGN_LEFT}, {0}};
    vector_each(own, &coverage->modules) {
        OWNED(module_status) struct module_status status = module_status(own->module);
        if (module_is_unknown(own->module) && !own->own_samples)
            continue;
        COLUMNS_PRINT(stdout, columns,
                      short_format("%.2f%%", percent_of(own->own_samples, coverage->samples)).text,
                      naming_level_text(status.level), own->module->name);
    }
    if (coverage->unnamed_own_samples)
        printf("\nMissing: the names of %.2f%% of samples\n",
               percent_of(coverage->unnamed_own_samples, coverage->samples));
    OWNED(strings) string_vector notes = {0};
    coverage_add_notes(coverage, &notes);
    vector_each(note, &notes)
        print_safely("%s\n", *note);
    if (summary->missing_sources.count) {
        printf("Missing: %zu source files, such as ", summary->missing_sources.count);
        print_safely("%s\n", summary->missing_sources.items[0]);
    }
}

static void print_disclosures(const struct archive_arguments *options,
                              const struct archive_summary *summary,
                              const struct recording *recording)
{
    const string_vector *withheld = &summary->withheld_sources;
    if (withheld->count) {
        OWNED(free)
        char *text = withheld_sources_text(recording, withheld->count, withheld->items[0]);
        say("%s", text);
    }
    if (!options->archive.symbols_only)
        puts(
            "\nA full archive holds your programs, their paths, the host name and the command line "
            "with all its\narguments. --symbols-only leaves those out.");
}

static struct error *archive(struct archive_arguments *options)
{
    const char *path = options->input.options.path;
    OWNED(free)
    char *default_output = xformat(
        "%.*s.sonde",
        (int)(strlen(path) - (text_ends(path, ".data") ? strlen(".data") : text_ends(path, "/"))),
        path);
    options->archive.output = options->archive.output ?: default_output;
    TRY(input_must_be_one(&options->input));
    if (text_equal(path, "-") || path_is_pipe(path))
        return error_new(
            ERROR_USAGE,
            "a recording is read more than once to archive it; save it to a file first");
    TRY(input_must_not_be(&options->input, options->archive.output));
    OWNED(loaded_input) struct loaded_input loaded = {0};
    options->input.filter.keeps_raw_branches = true;
    TRY(input_load(&options->input,
                   (struct profile_options){.keeps_stacks = true, .keeps_flow = true},
                   (struct function_options){.inlines = true, .source_lines = true}, &loaded));
    struct archive_summary summary = {0};
    struct error *error = archive_write(loaded.recording, &options->input.options,
                                        &loaded.functions, &options->archive, &summary);
    if (!error) {
        print_summary(options, &summary, &loaded.coverage);
        print_disclosures(options, &summary, loaded.recording);
    }
    strings_cleanup(&summary.withheld_sources);
    strings_cleanup(&summary.missing_sources);
    return error;
}

static int run(int argc, char **argv)
{
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc = "Pack a recording with all that names it. Every command reads the result with -i, "
               "on any machine.\vExamples:\n"
               "  sonde archive -i perf.data -o run.sonde\n  sonde archive --symbols-only -o "
               "public.sonde",
    };
    struct archive_arguments options = {0};
    input_parse_arguments(&parser, argc, argv, &options, &options.input, WITHOUT_FILTERS);
    return input_finish(&options.input, archive(&options));
}

COMMAND(60, "archive", "Pack a recording with all that names it", run);
