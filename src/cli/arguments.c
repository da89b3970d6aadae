#include "cli/arguments.h"

#include "base/format/choice.h"
#include "cli/messages.h"
#include "cli/option_table.h"

enum { OPTION_USAGE = 0x7000, OPTION_VERSION };

struct parse_hooks parse_hooks;

/* The command's half-filled options are no leak worth reporting, hence not exit. */
__attribute__((noreturn)) static void leave(void)
{
    _exit(finish(NULL));
}

/* For "--sotr=x" or "-sort", "sort". NULL if nothing is near, or getopt takes the word. */
static const char *meant_option(const struct argp *parser, const char *word)
{
    if (word[0] != '-' || strlen(word) < 3)
        return NULL;
    bool is_long = word[1] == '-';
    OWNED(free) char *name = xstrndup(word + 1 + is_long, strcspn(word + 1 + is_long, "="));
    OWNED(vector) option_table options = {0};
    OWNED(vector) string_vector names = {0};
    option_table_fill(&options, parser);
    vector_each(option, &options) {
        if (!option->name)
            continue;
        if (is_long && text_starts(option->name, name))
            return NULL;
        if (is_long || text_equal(option->name, name))
            vector_push(&names, (char *)option->name);
    }
    return choice_nearest(name, &names);
}

static bool takes_next_word(const option_table *options, const char *word)
{
    if (word[1] == '-') {
        vector_each(option, options)
            if (option->value && option->name && text_starts(option->name, word + 2))
                return !option->is_value_optional;
        return false;
    }
    for (const char *letter = word + 1; *letter; letter++)
        vector_each(option, options)
            if (option->value && option->letter == *letter)
                return !option->is_value_optional && !letter[1];
    return false;
}

/* To getopt, "-output=x" is -o with the value "utput=x". Stops where a program may be named. */
static void refuse_names_after_one_dash(const struct argp *parser, int argc, char **argv)
{
    OWNED(vector) option_table options = {0};
    option_table_fill(&options, parser);
    for (int i = 1; i < argc && argv[i][0] == '-' && !text_equal(argv[i], "--");
         i += 1 + takes_next_word(&options, argv[i])) {
        const char *meant = argv[i][1] == '-' ? NULL : meant_option(parser, argv[i]);
        if (meant) {
            fprintf(stderr, "%s: '-%s' has one dash; did you mean '--%s'?\n", argv[0], meant,
                    meant);
            _exit(EXIT_USAGE);
        }
    }
}

static bool suggest_option(const struct argp_state *state, int index)
{
    const char *meant =
        index < state->argc ? meant_option(state->root_argp, state->argv[index]) : NULL;
    if (meant)
        fprintf(stderr, "%s: did you mean '--%s'?\n", state->name, meant);
    return meant;
}

static error_t parse_common(int key, char *argument, struct argp_state *state)
{
    switch (key) {
    case 'h':
    case '?':
        argp_state_help(state, stdout, ARGP_HELP_STD_HELP & ~ARGP_HELP_EXIT_OK);
        leave();
    case OPTION_USAGE:
        argp_state_help(state, stdout, ARGP_HELP_USAGE);
        leave();
    case OPTION_VERSION:
        puts(VERSION_LINE);
        leave();
    case ARGP_KEY_ARG:
        usage_fail(state, "unexpected '%s'", argument);
    case ARGP_KEY_ERROR:
        /* getopt has named the fault. Amid one-letter options, it is still on their word. */
        if (!suggest_option(state, state->next - 1) && !suggest_option(state, state->next))
            fprintf(stderr, "`%s --help` lists the options.\n", state->name);
        _exit(EXIT_USAGE);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp common_parser = {
    .parser = parse_common,
    .options =
        (const struct argp_option[]){
            {"help", 'h', NULL, 0, "Print the options and examples", -1},
            {NULL, '?', NULL, OPTION_HIDDEN, "The same", 0},
            {"usage", OPTION_USAGE, NULL, OPTION_HIDDEN, "Print only the options' names", 0},
            {"version", OPTION_VERSION, NULL, 0, "Print the version", 0},
            {0},
        },
};

static error_t hand_out_inputs(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    void *const *inputs = state->input;
    for (size_t i = 0; state->root_argp->children[i].argp != &common_parser; i++)
        state->child_inputs[i] = inputs[i];
    /* With nowhere to write, argp leaves a mistake to ARGP_KEY_ERROR. */
    state->err_stream = NULL;
    return 0;
}

void parse_arguments_in_parts(const struct argp_child *parts, void *const *inputs, int argc,
                              char **argv)
{
    OWNED(vector) VECTOR(struct argp_child) children = {0};
    for (; parts->argp; parts++)
        vector_push(&children, *parts);
    vector_push(&children, (struct argp_child){.argp = &common_parser});
    vector_push(&children, (struct argp_child){0});
    struct argp root = {.parser = hand_out_inputs, .children = children.items};
    if (parse_hooks.on_parser) {
        parse_hooks.on_parser(&root);
        leave();
    }
    refuse_names_after_one_dash(&root, argc, argv);
    argp_parse(&root, argc, argv, ARGP_IN_ORDER | ARGP_NO_HELP | ARGP_NO_EXIT, NULL,
               (void *)inputs);
    if (parse_hooks.only_parses)
        leave();
}

void parse_arguments(const struct argp *parser, int argc, char **argv, void *options)
{
    parse_arguments_in_parts((struct argp_child[]){{.argp = parser}, {0}}, &options, argc, argv);
}

__attribute__((noreturn)) static void refuse(const struct argp_state *state, struct error *error)
{
    fprintf(stderr, "%s: %s\n", state->name, text_printable(error->message));
    /* "-stdio" is -s with the value "tdio". */
    if (state->next > 1 && !text_starts(state->argv[state->next - 1], "--"))
        suggest_option(state, state->next - 1);
    _exit(EXIT_USAGE);
}

void usage_check(const struct argp_state *state, struct error *error)
{
    if (error)
        refuse(state, error);
}

void usage_fail(const struct argp_state *state, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct error error = {ERROR_USAGE, xvformat(format, args)};
    va_end(args);
    refuse(state, &error);
}

uint64_t usage_number(const struct argp_state *state, const char *option, const char *text,
                      uint64_t least, uint64_t most)
{
    uint64_t value;
    if (!text_to_u64(text, &value) || value < least || value > most)
        usage_fail(state, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'", option,
                   least, most, text);
    return value;
}

double usage_percent(const struct argp_state *state, const char *option, const char *text)
{
    double value;
    OWNED(free) char *number = xstrndup(text, strlen(text) - text_ends(text, "%"));
    if (!text_to_double(number, &value) || value < 0 || value > 100)
        usage_fail(state, "%s takes a percentage from 0 to 100, not '%s'", option, text);
    return value;
}

size_t usage_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *choices)
{
    OWNED(strings) string_vector names = {0};
    size_t index = 0;
    text_split(choices, " ", &names);
    usage_check(state, error_in(option, choice_find("value", text, (const char *const *)names.items,
                                                    names.count, sizeof(char *), &index)));
    return index;
}
