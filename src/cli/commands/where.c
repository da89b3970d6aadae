#include "klog/render/where.h"
#include "cli/options/kernel.h"

#include <fnmatch.h>
#include <sys/stat.h>

enum { OPTION_JSON = 256, OPTION_EXACT, OPTION_RETURN, OPTION_BRIEF };

struct where_arguments {
    struct kernel_paths places;
    string_vector questions;
    enum address_kind timing;
    bool as_json, is_brief;
};

struct where_session {
    const struct where_arguments *options;
    struct lookup_finder *finder;
    struct lookup_batch batch;
    size_t asked, unanswered, with_source;
};

/* Also one that is missing, so that a mistyped path is not sought as a symbol. */
static bool names_a_file(const char *word)
{
    struct stat status;
    if (stat(word, &status) == 0 && S_ISREG(status.st_mode))
        return true;
    return !strstr(word, "+0x") && !strstr(word, "::") &&
           fnmatch("@(*/*|*.@(ko|so|o)?(.*)|vmlinux?([-.]*))", word, FNM_EXTMATCH) == 0;
}

static void add_question(struct where_arguments *options, const char *word)
{
    string_vector *questions = &options->questions;
    /* The shell splits a frame that was pasted without quotes. */
    if (questions->count && (*word == '[' || (text_ends(word, "]") && !strchr(word, '['))))
        replace_string(vector_last(questions), xformat("%s %s", *vector_last(questions), word));
    else
        vector_push(questions, xstrdup(word));
}

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    struct where_arguments *options = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->places;
    else if (key == 'e')
        options->places.only_file = argument;
    else if (key == OPTION_JSON)
        options->as_json = true;
    else if (key == OPTION_BRIEF)
        options->is_brief = true;
    else if (key == OPTION_EXACT || key == OPTION_RETURN)
        options->timing = key == OPTION_EXACT ? LOOKUP_EXACT : LOOKUP_RETURN_ADDRESS;
    else if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    else if (!options->places.only_file && !state->arg_num && names_a_file(argument))
        options->places.only_file = argument;
    else if (!text_equal(argument, "-"))
        add_question(options, argument);
    return 0;
}

static void say_verdicts(const struct lookup_batch *batch)
{
    vector_each(object, &batch->report.objects) {
        OWNED(free) char *text = resolved_object_text(object);
        if (object->match != BUILD_CERTAIN || object->remedy)
            say("%s", text);
        if (!object->module && object->has_lines && batch->has_kernel_address)
            say("addresses are taken as vmlinux has them; from a running kernel's, first subtract "
                "its \"Kernel Offset\"");
    }
}

static void answer(struct where_session *session)
{
    const struct where_arguments *options = session->options;
    struct source_tree *sources = options->is_brief ? NULL : lookup_finder_sources(session->finder);
    lookup_finder_answer(session->finder, &session->batch);
    vector_each(lookup, &session->batch.places) {
        session->asked++;
        session->unanswered += !lookup->resolved.chain.count;
        if (!options->as_json)
            session->with_source += lookup_print(stdout, lookup, sources);
    }
    if (options->as_json)
        print_json(lookup_batch_to_json(&session->batch));
    fflush(stdout);
    say_verdicts(&session->batch);
    lookup_batch_cleanup(&session->batch);
}

static struct error *read_questions(struct where_session *session)
{
    const struct where_arguments *options = session->options;
    bool is_typed = isatty(STDIN_FILENO);
    OWNED(free) char *line = NULL;
    size_t size = 0, skipped = 0;
    while (getline(&line, &size, stdin) >= 0) {
        if (!lookup_batch_add(&session->batch, line)) {
            skipped += line[strspn(line, " \t\r\n>")] != '\0';
            continue;
        }
        /* A kernel's frames wait for each other. A program that asks of one file waits for us. */
        bool stands_alone = options->places.only_file && session->batch.places.count == 1 &&
                            !session->batch.places.items[0].frame.size;
        if (!options->as_json && (is_typed || stands_alone))
            answer(session);
    }
    if (ferror(stdin))
        return error_errno("standard input");
    if (!session->asked && !session->batch.places.count)
        return error_new(ERROR_ABSENT, "the input has no frame, symbol or address");
    if (skipped)
        say("%zu %s no frame, symbol or address", skipped, skipped > 1 ? "lines have" : "line has");
    return NULL;
}

static struct error *where(struct where_session *session)
{
    const struct where_arguments *options = session->options;
    TRY(lookup_finder_open(&options->places, options->timing, &session->finder));
    vector_each(question, &options->questions)
        if (!lookup_batch_add(&session->batch, *question))
            return error_new(ERROR_USAGE, "%s: not an address, SYMBOL+OFFSET or a kernel's frame",
                             *question);
    if (!options->questions.count)
        TRY(read_questions(session));
    answer(session);
    if (session->asked > session->unanswered && !session->with_source && !options->is_brief &&
        !options->as_json)
        say("the source text was not found; give its folder with --source DIR");
    return NULL;
}

static int run(int argc, char **argv)
{
    static const struct argp_option option_list[] = {
        {"exe", 'e', "FILE", 0, "The places are in this ELF file, not in a kernel", 0},
        {"exact", OPTION_EXACT, NULL, 0, "Each place is the instruction itself", 0},
        {"return", OPTION_RETURN, NULL, 0, "Each place is a return address: show its call", 0},
        {"brief", OPTION_BRIEF, NULL, 0, "Leave out the source text", 0},
        {"json", OPTION_JSON, NULL, 0, "Print one JSON document", 0},
        {0}};
    static const struct argp parser = {
        option_list,
        parse_option,
        "[FILE] [PLACE...]",
        "Show the source line and the inlined calls of each PLACE: a frame as the kernel prints "
        "it, SYMBOL+OFFSET, or a hex address. Without a PLACE, read one from each line of the "
        "standard input.\vExamples:\n"
        "  sonde where 'rxe_post_send+0xdfe/0x1830 [rdma_rxe]'\n"
        "  sonde where ./server parse+0x1c 0x11f7\n"
        "  sonde where --vmlinux vmlinux --source . --brief < trace.txt",
        .children = kernel_path_parsers,
    };
    struct where_arguments options = {0};
    parse_arguments(&parser, argc, argv, &options);
    struct where_session session = {.options = &options};
    int status = finish(where(&session));
    lookup_batch_cleanup(&session.batch);
    lookup_finder_free(session.finder);
    kernel_paths_cleanup(&options.places);
    strings_cleanup(&options.questions);
    return status == EXIT_DONE && session.unanswered ? EXIT_FAILED : status;
}

COMMAND(91, "where", "Show the source line of a kernel frame, a symbol or an address", run);
