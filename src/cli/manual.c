#include "cli/manual.h"

#include "base/format/columns.h"
#include "cli/option_table.h"

#define PURPOSE "profile programs, explain kernel logs and check RDMA programs"
#define POINTER "`sonde COMMAND --help` gives a command's options and examples.\n"
#define EXAMPLES                                \
    "Examples:\n"                               \
    "  sonde record -- ./app && sonde report\n" \
    "  dmesg | sonde explain\n"                 \
    "  sonde verbs --soft -- ./rdma-app\n"

static const char *const statuses[][2] = {
    {"0", "Done. A command that runs a program passes that program's status on."},
    {"1", "Failed."},
    {"2", "Wrong usage."},
    {"3", "A threshold given by the user was passed."},
};

static const char *const variables[][2] = {
    {"DEBUGINFOD_URLS", "Servers to ask for debug files that are not on this machine."},
    {"SONDE_CACHE_SIZE", "The most that the cache may hold."},
    {"XDG_CACHE_HOME", "The cache is the folder `sonde` in here (default: ~/.cache)."},
};

static const struct command *described;

void overview_print(FILE *out)
{
    OWNED(vector) command_list commands = {0};
    commands_list(&commands);
    fputs("Usage: sonde COMMAND [OPTION...]\n\n", out);
    vector_each(command, &commands)
        field_print(out, (struct column){2, 9, ALIGN_LEFT}, (*command)->name, "%s",
                    (*command)->summary);
    fputs("\n" POINTER "\n" EXAMPLES, out);
}

/* Escapes what roff would act on or prettify. `Quoted` words become bold. */
static void print_escaped(const char *text)
{
    bool is_bold = false;
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text; text++) {
        is_bold ^= *text == '`';
        const char *escape = *text == '`'    ? (is_bold ? "\\fB" : "\\fR")
                             : *text == '\\' ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '~'  ? "\\(ti"
                             : *text == '^'  ? "\\(ha"
                                             : NULL;
        fputs(escape ?: (char[]){*text, 0}, stdout);
    }
}

static void print_line(const char *text)
{
    print_escaped(text);
    putchar('\n');
}

static void print_heading(const char *macro, const char *text)
{
    OWNED(free) char *title = xstrndup(text, strlen(text) - text_ends(text, ":"));
    printf("%s ", macro);
    print_line(title);
}

/* argp's free text: a line is a paragraph, and indented lines keep their layout. */
static void print_prose(const char *text)
{
    OWNED(strings) string_vector lines = {0};
    text_split(text, "\n", &lines);
    bool is_verbatim = false;
    vector_each(line, &lines) {
        bool is_indented = text_starts(*line, "  ");
        if (is_indented != is_verbatim)
            puts(is_indented ? ".EX" : ".EE");
        is_verbatim = is_indented;
        if (text_equal(*line, "Examples:")) {
            puts(".SH EXAMPLES");
            continue;
        }
        if (!is_indented)
            puts(".PP");
        print_line(is_indented ? *line + 2 : *line);
    }
    if (is_verbatim)
        puts(".EE");
}

static void print_title(const char *name, const char *summary)
{
    printf(".TH %s 1 \"\" \"" VERSION_LINE "\" \"Sonde Manual\"\n.nh\n.ad l\n", name);
    printf(".SH NAME\n%s \\- ", name);
    print_line(summary);
}

static void print_spellings(const struct listed_option *option)
{
    OWNED(free) char *letter = option->letter ? xformat("`-%c`", option->letter) : NULL;
    OWNED(free) char *name = option->name ? xformat("`--%s`", option->name) : NULL;
    print_escaped(letter ?: "");
    fputs(letter && name ? ", " : "", stdout);
    print_escaped(name ?: "");
    if (!option->value)
        return;
    printf("%s%s\\fI", option->is_value_optional ? "[" : "",
           name                        ? "="
           : option->is_value_optional ? ""
                                       : " ");
    print_escaped(option->value);
    printf("\\fR%s", option->is_value_optional ? "]" : "");
}

static void print_options_under(const option_table *options, const char *heading)
{
    const struct listed_option *end = options->items + options->count;
    vector_each(option, options) {
        if (option->heading != heading || option->is_hidden || option->is_alias)
            continue;
        puts(".TP");
        print_spellings(option);
        for (const struct listed_option *alias = option + 1; alias < end && alias->is_alias;
             alias++) {
            fputs(", ", stdout);
            print_spellings(alias);
        }
        putchar('\n');
        print_line(option->doc);
    }
}

static void print_options(const struct argp *parser)
{
    OWNED(vector) option_table options = {0};
    option_table_fill(&options, parser);
    puts(".SH OPTIONS");
    print_options_under(&options, NULL);
    const char *heading = NULL;
    vector_each(option, &options) {
        if (!option->heading || option->heading == heading)
            continue;
        heading = option->heading;
        print_heading(".SS", heading);
        print_options_under(&options, heading);
    }
}

static void print_command_page(const struct argp *parser)
{
    const struct argp *own = parser->children[0].argp;
    OWNED(free) char *name = xformat("sonde-%s", described->name);
    OWNED(strings) string_vector forms = {0}, texts = {0};
    text_split(own->args_doc ?: " ", "\n", &forms);
    text_split(own->doc, "\v", &texts);
    print_title(name, described->summary);
    puts(".SH SYNOPSIS");
    vector_each(form, &forms) {
        printf("%s\\fBsonde %s\\fR [OPTION...] ", form > forms.items ? ".br\n" : "",
               described->name);
        print_line(*form);
    }
    puts(".SH DESCRIPTION");
    print_prose(texts.items[0]);
    print_options(parser);
    if (texts.count > 1) {
        if (!text_starts(texts.items[1], "Examples:"))
            puts(".SH NOTES");
        print_prose(texts.items[1]);
    }
    puts(".SH SEE ALSO\n.BR sonde (1)");
}

static void print_terms(const char *heading, const char *const (*terms)[2], size_t count)
{
    print_heading(".SH", heading);
    for (size_t i = 0; i < count; i++) {
        printf(".TP\n.B %s\n", terms[i][0]);
        print_line(terms[i][1]);
    }
}

static void print_main_page(void)
{
    OWNED(vector) command_list commands = {0};
    commands_list(&commands);
    print_title("sonde", PURPOSE);
    puts(".SH SYNOPSIS\n\\fBsonde\\fR COMMAND [OPTION...]\n.SH DESCRIPTION");
    print_prose(
        "Sonde turns samples, kernel logs and RDMA completions into answers with names and "
        "source lines. What it cannot name it shows as object+offset, with the reason.\n" POINTER);
    puts(".SH COMMANDS");
    vector_each(command, &commands) {
        printf(".TP\n.BR sonde\\-%s (1)\n", (*command)->name);
        print_line((*command)->summary);
    }
    print_terms("EXIT STATUS", statuses, ARRAY_SIZE(statuses));
    print_terms("ENVIRONMENT", variables, ARRAY_SIZE(variables));
    print_prose(EXAMPLES);
    puts(".SH SEE ALSO");
    print_line("The manual, one page for each task, is in share/doc/sonde under the prefix.");
}

int manual_print(const struct command *command)
{
    if (!command) {
        print_main_page();
        return finish(NULL);
    }
    described = command;
    parse_hooks.on_parser = print_command_page;
    return command_run(command, 1, (char *[]){NULL, NULL});
}
