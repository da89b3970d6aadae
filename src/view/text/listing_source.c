#include "base/text.h"
#include "view/text/listing.h"

enum { MAX_FILLED_GAP = 6 };

struct counted_line {
    uint32_t number;
    struct cost cost;
    const struct annotated_instruction *hottest, *counted_last;
};

/* The lines that one function, compiled or inlined, has in one file. */
struct section {
    const char *function, *file;
    bool is_inlined;
    uint64_t period;
    VECTOR(struct counted_line) lines;
};

typedef VECTOR(struct section) sections;

DEFINE_ORDER(by_number, struct counted_line, number)

static int own_then_largest(const void *first, const void *second)
{
    const struct section *a = first, *b = second;
    return COMPARE(a->is_inlined, b->is_inlined) ?: COMPARE(b->period, a->period) ?: strcmp(a->function, b->function);
}

static struct section *section_of(sections *all, const struct source_frame *frame, bool is_inlined)
{
    const char *function = frame->function ?: "[unknown]";
    vector_each(section, all)
        if (section->is_inlined == is_inlined && text_equal(section->function, function) &&
            text_equal(section->file, frame->file))
            return section;
    vector_push(all, {function, frame->file, .is_inlined = is_inlined});
    return vector_last(all);
}

static struct counted_line *line_of(struct section *section, uint32_t number)
{
    vector_each(line, &section->lines)
        if (line->number == number)
            return line;
    vector_push(&section->lines, {.number = number});
    return vector_last(&section->lines);
}

static uint64_t period_of(const struct annotated_instruction *instruction)
{
    return instruction->cost.self.period + instruction->cost.calls.period;
}

static void count_frame(struct section *section, const struct source_frame *frame,
                        const struct annotated_instruction *instruction)
{
    if (frame->function_line && frame->function_line < frame->line &&
        frame->line - frame->function_line <= MAX_FILLED_GAP)
        line_of(section, frame->function_line);
    struct counted_line *line = line_of(section, frame->line);
    if (line->counted_last == instruction) /* a function can be inlined into itself */
        return;
    line->counted_last = instruction;
    cost_add(&line->cost, instruction->cost);
    section->period += period_of(instruction);
    if (!line->hottest || period_of(instruction) > period_of(line->hottest))
        line->hottest = instruction;
}

static void add_line(listing *lines, struct source_text *sources, const struct section *section,
                     const struct counted_line *line)
{
    const char *text = line->number ? source_text_line(sources, section->file, line->number)
                                    : "(code that the compiler gave no line)";
    if (text || line->cost.self.samples || line->cost.calls.samples)
        vector_push(lines, {LISTING_SOURCE,
                            arena_format(&sources->annotation->text, "%5u%s%s", line->number,
                                         text && *text ? "  " : "", text ?: ""),
                            line->cost, line->hottest});
}

static void add_section(listing *lines, struct source_text *sources, struct section *section)
{
    OWNED(free)
    char *heading = xformat("%s%s  %s", section->function, section->is_inlined ? " (inlined)" : "",
                            section->file);
    OWNED(free) char *printable = text_printable(heading);
    vector_push(lines,
                {LISTING_HEADING, .text = arena_string(&sources->annotation->text, printable)});
    vector_sort(&section->lines, by_number);
    uint32_t previous = 0;
    vector_each(line, &section->lines) {
        if (previous && line->number - previous <= MAX_FILLED_GAP + 1)
            while (++previous < line->number)
                add_line(lines, sources, section, &(struct counted_line){.number = previous});
        else if (previous && source_text_line(sources, section->file, line->number))
            vector_push(lines, {LISTING_GAP, .text = "  ..."});
        add_line(lines, sources, section, line);
        previous = line->number;
    }
}

void listing_add_source(listing *lines, struct source_text *sources)
{
    const struct annotation *annotation = sources->annotation;
    OWNED(vector) sections all = {0};
    vector_each(instruction, &annotation->instructions) {
        for (uint32_t i = 0; i < instruction->frame_count; i++) {
            const struct source_frame *frame =
                &annotation->frames.items[instruction->first_frame + i];
            if (frame->file)
                count_frame(section_of(&all, frame, i + 1 < instruction->frame_count), frame,
                            instruction);
        }
    }
    vector_sort(&all, own_then_largest);
    vector_each(section, &all) {
        if (section->period || !section->is_inlined)
            add_section(lines, sources, section);
        vector_free(&section->lines);
    }
}
