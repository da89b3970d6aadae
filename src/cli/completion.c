#include "cli/completion.h"

#include "cli/command.h"
#include "cli/option_table.h"
#include "cli/option_values.h"

static struct {
    char **words; /* the command's name comes first */
    int current;
} request;

static const struct listed_option *find_option(const option_table *options, const char *word)
{
    bool is_long = text_starts(word, "--");
    OWNED(free) char *name = is_long ? xstrndup(word + 2, strcspn(word + 2, "=")) : NULL;
    vector_each(option, options)
        if (is_long ? option->name && text_equal(option->name, name)
                    : option->letter && word[1] == option->letter && !word[2])
            return option;
    return NULL;
}

static void print_options(const option_table *options)
{
    puts("words");
    vector_each(option, options) {
        if (option->name && !option->is_hidden)
            printf("--%s %s\n", option->name, option->doc);
        if (option->letter && !option->is_hidden)
            printf("-%c %s\n", option->letter, option->doc);
    }
}

/* `otherwise` is what goes there if no words are declared. */
static void print_values(argp_parser_t parser, int key, const string_vector *operands,
                         const char *otherwise)
{
    OWNED(strings) string_vector names = {0};
    OWNED(free) char *earlier = text_join(operands, " ");
    option_values_list(parser, key, earlier, &names);
    puts(names.count ? "words" : otherwise);
    vector_each(name, &names)
        puts(*name);
}

static void print_events(void)
{
    const struct command *list;
    puts("words");
    parse_hooks.on_parser = NULL;
    if (succeeded(command_find("list", &list)))
        command_run(list, 1, (char *[]){NULL, NULL});
}

/* By what --help calls it. */
static const char *kind_of_value(const char *value)
{
    static const char *const kinds[][2] = {
        {"FILE", "files"}, {"DIR", "folders"}, {"PID", "processes"}};
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
        if (strstr(value, kinds[i][0]))
            return kinds[i][1];
    return "words";
}

/* Whether a line of the usage, such as "on WORD" or "-- COMMAND", starts with this word. */
static bool starts_a_form(const char *forms, const char *word)
{
    OWNED(free) char *lines = xformat("\n%s ", forms);
    OWNED(free) char *start = xformat("\n%s ", word);
    return strstr(lines, start);
}

static void complete_in(const struct argp *parser)
{
    const char *forms = parser->children[0].argp->args_doc ?: "";
    const char *current = request.words[request.current];
    bool runs_program = starts_a_form(forms, "--") || starts_a_form(forms, "[--");
    const struct listed_option *awaits_value = NULL;
    OWNED(vector) option_table options = {0};
    OWNED(strings) string_vector operands = {0};
    option_table_fill(&options, parser);
    for (int i = 1; i <= request.current; i++) {
        const char *word = request.words[i];
        bool follows_dashes = text_equal(request.words[i - 1], "--");
        bool is_operand = !awaits_value && (word[0] != '-' || follows_dashes);
        bool is_program = follows_dashes
                              ? strstr(forms, "-- ") != NULL
                              : runs_program && !operands.count && !starts_a_form(forms, word);
        if (is_operand && is_program) {
            printf("command %d\n", i + 1);
            return;
        }
        if (i == request.current)
            break;
        if (is_operand)
            vector_push(&operands, xstrdup(word));
        const struct listed_option *option =
            awaits_value || is_operand ? NULL : find_option(&options, word);
        bool lacks_value =
            option && option->value && !option->is_value_optional && !strchr(word, '=');
        awaits_value = lacks_value ? option : NULL;
    }
    if (!awaits_value && current[0] == '-' && strchr(current, '='))
        awaits_value = find_option(&options, current);
    if (awaits_value && awaits_value->value && text_starts(awaits_value->value, "EVENT")) {
        print_events();
    } else if (awaits_value && awaits_value->value) {
        print_values(awaits_value->parser, awaits_value->key, &operands,
                     kind_of_value(awaits_value->value));
    } else if (current[0] == '-' || !*forms) {
        print_options(&options);
    } else {
        print_values(parser->children[0].argp->parser, ARGP_KEY_ARG, &operands, "files");
    }
}

static void print_commands(void)
{
    OWNED(vector) command_list commands = {0};
    commands_list(&commands);
    puts("words\nhelp Show a command's options and examples");
    puts("--help List the commands\n--version Print the version");
    vector_each(command, &commands)
        printf("%s %s\n", (*command)->name, (*command)->summary);
}

int completion_print(int count, char **words)
{
    const struct command *command;
    if (count <= 1 || (count == 2 && text_equal(words[0], "help"))) {
        print_commands();
    } else if (succeeded(command_find(words[0], &command))) {
        request.words = words;
        request.current = count - 1;
        parse_hooks.on_parser = complete_in;
        return command_run(command, count, words);
    }
    return finish(NULL);
}
