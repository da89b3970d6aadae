#include "doctor/doctor.h"
#include "base/format/columns.h"
#include "cli/command.h"

enum { OPTION_JSON = 256 };

static error_t parse_option(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != OPTION_JSON)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

static void print_text(const checks *results)
{
    static const struct column columns[] = {
        {0, 4, ALIGN_LEFT}, {0, 19, ALIGN_LEFT}, {0}, {.gap = 1}};
    vector_each(check, results) {
        COLUMNS_PRINT(stdout, columns, check->works ? "ok" : "no", check->name, check->finding);
        if (check->fix)
            COLUMNS_PRINT(stdout, columns, "", "", "to fix:", check->fix);
    }
}

static json_t *to_json(const checks *results)
{
    json_t *list = json_array();
    vector_each(check, results)
        json_array_append_new(list, json_pack("{sssbsoso}", "name", check->name, "works",
                                              check->works, "finding", json_text(check->finding),
                                              "mend", json_text(check->fix)));
    return json_pack("{so}", "checks", list);
}

static int run(int argc, char **argv)
{
    static const struct argp_option option_list[] = {
        {"json", OPTION_JSON, NULL, 0, "Print one JSON document", 0}, {0}};
    static const struct argp parser = {
        option_list,
        parse_option,
        .doc = "Say what works on this machine for this user, and how to fix the rest. It changes "
               "nothing.\vExamples:\n  sonde doctor\n  sonde doctor --json",
    };
    bool as_json = false;
    parse_arguments(&parser, argc, argv, &as_json);
    OWNED(checks) checks results = {0};
    doctor_run(&results);
    if (as_json)
        print_json(to_json(&results));
    else
        print_text(&results);
    return finish(NULL);
}

COMMAND(80, "doctor", "Say what works on this machine, and how to fix the rest", run);
