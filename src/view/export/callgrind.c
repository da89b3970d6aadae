#include "view/export/exports.h"

/* What a line costs by itself or, with a callee, in calls of that. Site 0 is the root. */
struct callgrind_cost {
    uint32_t function, site, callee;
    struct weight weight;
};

struct callgrind_writer {
    FILE *out;
    const struct outline *outline;
    VECTOR(struct callgrind_cost) costs;
    struct map cost_numbers;
    struct outline_site *homes; /* by function: the file that it is listed under, and a line */
    struct map named;
    uint32_t root_name;
};

DEFINE_ORDER(by_function, struct callgrind_cost, function)

static void add_cost(struct callgrind_writer *writer, uint32_t stack, uint32_t callee,
                     struct weight weight)
{
    uint32_t site = tree_key(&writer->outline->stacks, stack);
    uint32_t *number = map_slot(&writer->cost_numbers, pair_key(site, callee));
    if (!*number) {
        uint32_t function = site ? outline_site(writer->outline, site)->function : 0;
        vector_push(&writer->costs, {function, site, callee, {0}});
        *number = (uint32_t)writer->costs.count;
    }
    weight_add(&writer->costs.items[*number - 1].weight, weight);
}

/* Readers add up the calls of a function for its total, so recursive ones are left out. */
static void add_calls(struct callgrind_writer *writer)
{
    const struct outline *outline = writer->outline;
    OWNED(free) struct weight *totals = outline_totals(outline, 0);
    OWNED(free) uint32_t *ends = xcalloc(outline->functions.values.count + 1, sizeof(*ends));
    for (uint32_t id = 1; id < tree_size(&outline->stacks); id++) {
        const struct outline_site *site = outline_leaf(outline, id);
        if (!writer->homes[site->function].line)
            writer->homes[site->function] = *site;
        if (id >= ends[site->function]) {
            ends[site->function] = outline->ends.items[id];
            add_cost(writer, tree_caller(&outline->stacks, id), site->function, totals[id]);
        }
    }
}

enum name_space { NAMES_OBJECT, NAMES_FILE, NAMES_FUNCTION };

/* A name is spelled out once, and goes by its number afterwards. */
static void write_name(struct callgrind_writer *writer, const char *key, enum name_space space,
                       uint32_t text)
{
    uint32_t *is_named = map_slot(&writer->named, pair_key(space, text));
    fprintf(writer->out, "%s=(%u)", key, text);
    if (!*is_named)
        fprintf(writer->out, " %s",
                text == writer->root_name ? "[all]"
                : text == NO_TEXT         ? "???"
                                          : outline_text(writer->outline, text));
    *is_named = true;
    fputc('\n', writer->out);
}

static void write_function(struct callgrind_writer *writer, uint32_t id, bool is_callee)
{
    struct outline_function root = {.name = writer->root_name, .object = NO_TEXT};
    const struct outline_function *function = id ? outline_function(writer->outline, id) : &root;
    write_name(writer, is_callee ? "cob" : "\nob", NAMES_OBJECT, function->object);
    write_name(writer, is_callee ? "cfi" : "fl", NAMES_FILE, writer->homes[id].file);
    write_name(writer, is_callee ? "cfn" : "fn", NAMES_FUNCTION, function->name);
}

static void write_costs(struct callgrind_writer *writer)
{
    uint32_t function = UINT32_MAX, file = 0;
    vector_each(cost, &writer->costs) {
        if (cost->function != function) {
            function = cost->function;
            file = writer->homes[function].file;
            write_function(writer, function, false);
        }
        const struct outline_site *site =
            cost->site ? outline_site(writer->outline, cost->site) : &writer->homes[0];
        if (site->line && site->file != file) {
            file = site->file;
            write_name(writer, "fi", NAMES_FILE, file);
        }
        if (cost->callee) {
            write_function(writer, cost->callee, true);
            fprintf(writer->out, "calls=%" PRIu64 " %u\n", cost->weight.samples,
                    writer->homes[cost->callee].line);
        }
        fprintf(writer->out, "%u %" PRIu64 " %" PRIu64 "\n", site->line, cost->weight.period,
                cost->weight.samples);
    }
}

void callgrind_write(FILE *out, const struct outline *outline, const struct caption *caption)
{
    OWNED(free)
    struct outline_site *homes = xcalloc(outline->functions.values.count + 1, sizeof(*homes));
    homes[0].file = NO_TEXT;
    struct callgrind_writer writer = {out, outline, .homes = homes,
                                      .root_name = (uint32_t)outline->texts.values.count + 1};
    vector_each(sample, &outline->samples)
        add_cost(&writer, sample->stack, 0, sample->weight);
    add_calls(&writer);
    vector_sort(&writer.costs, by_function);

    const char *unit = outline->is_time ? "Nanoseconds" : "Events";
    fprintf(out,
            "# callgrind format\nversion: 1\ncreator: sonde " SONDE_VERSION "\ncmd: %s\n"
            "positions: line\nevent: %s : %s\nevents: %s Samples\nsummary: %" PRIu64 " %" PRIu64
            "\n",
            caption->title, unit, outline_text(outline, outline->event_name), unit,
            outline->sides[0].period, outline->sides[0].samples);
    write_costs(&writer);
    vector_free(&writer.costs);
    map_cleanup(&writer.cost_numbers);
    map_cleanup(&writer.named);
}
