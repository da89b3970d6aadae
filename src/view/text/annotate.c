#include "view/text/annotate.h"

#include "base/format/json.h"

enum { MAX_WHOLE_FUNCTION_LINES = 150 };

static void print_share(FILE *out, struct weight part, struct weight whole)
{
    if (part.samples)
        fprintf(out, "%6.2f%% ", percent_of(part.period, whole.period));
    else
        fprintf(out, "%8s", "");
}

static void print_listing(FILE *out, const char *title, const listing *lines, struct cost whole)
{
    if (lines->count)
        fprintf(out, "\n   Self %s %s\n", whole.calls.samples ? "  Calls " : "", title);
    vector_each(line, lines) {
        fputs(line->kind == LISTING_HEADING && line > lines->items ? "\n" : "", out);
        print_share(out, line->cost.self, whole.self);
        if (whole.calls.samples)
            print_share(out, line->cost.calls, whole.calls);
        fprintf(out, " %s\n", line->text);
    }
}

void annotate_print_text(FILE *out, struct source_text *sources, uint64_t whole,
                         const struct annotate_options *options)
{
    const struct annotation *annotation = sources->annotation;
    struct cost cost = annotation->cost;
    OWNED(free) char *name = text_printable(annotation->function->name);
    OWNED(free) char *object = text_printable(function_object(annotation->function));
    fprintf(out, "%s in %s: %s samples of its own (%.2f%% of all)", name, object,
            text_of_count(cost.self.samples).text, percent_of(cost.self.period, whole));
    if (cost.calls.samples)
        fprintf(out, ", %s in its calls (%.2f%%)", text_of_count(cost.calls.samples).text,
                percent_of(cost.calls.period, whole));
    fputc('\n', out);
    OWNED(vector) listing source = {0}, code = {0};
    if (options->shows_source)
        listing_add_source(&source, sources);
    if (options->shows_instructions)
        listing_add_instructions(&code, sources,
                                 !options->shows_all &&
                                     annotation->instructions.count > MAX_WHOLE_FUNCTION_LINES);
    print_listing(out, "Source", &source, cost);
    print_listing(out, "Instructions", &code, cost);
}

static void put_cost(json_t *out, struct cost cost)
{
    json_put(out, "samples", json_count(cost.self.samples));
    json_put(out, "period", json_count(cost.self.period));
    json_put(out, "call_samples", json_count(cost.calls.samples));
    json_put(out, "call_period", json_count(cost.calls.period));
}

static json_t *instruction_to_json(struct source_text *sources,
                                   const struct annotated_instruction *instruction)
{
    json_t *frames = json_array();
    for (uint32_t i = 0; i < instruction->frame_count; i++) {
        const struct source_frame *frame =
            &sources->annotation->frames.items[instruction->first_frame + i];
        json_array_append_new(
            frames, json_pack("{sosososo}", "function", json_text(frame->function), "file",
                              json_text(frame->file), "line", json_count(frame->line), "source",
                              json_text(source_text_line(sources, frame->file, frame->line))));
    }
    json_t *out = json_pack("{soso}", "address", json_address(instruction->address), "text",
                            json_text(instruction->text));
    put_cost(out, instruction->cost);
    if (instruction->has_target)
        json_put(out, "target", json_address(instruction->target));
    if (instruction->target_name)
        json_put(out, "target_name", json_text(instruction->target_name));
    if (instruction->runs) {
        json_put(out, "runs", json_count(instruction->runs));
        json_put(out, "taken", json_count(instruction->taken));
    }
    json_put(out, "frames", frames);
    return out;
}

json_t *annotate_to_json(struct source_text *sources)
{
    const struct annotation *annotation = sources->annotation;
    json_t *instructions = json_array(), *warnings = json_array();
    vector_each(instruction, &annotation->instructions)
        json_array_append_new(instructions, instruction_to_json(sources, instruction));
    vector_each(note, &annotation->notes)
        json_array_append_new(warnings, json_text(*note));
    json_t *out = json_pack("{soso}", "symbol", json_text(annotation->function->name), "dso",
                            json_text(function_object(annotation->function)));
    put_cost(out, annotation->cost);
    json_put(out, "warnings", warnings);
    json_put(out, "instructions", instructions);
    return out;
}
