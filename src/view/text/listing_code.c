#include "base/format/paths.h"
#include "base/text.h"
#include "view/text/listing.h"

#include <inttypes.h>

enum { CONTEXT_INSTRUCTIONS = 6, MNEMONIC_WIDTH = 7 };

static const char *keep_printable(struct annotation *annotation, char *owned)
{
    OWNED(free) char *printable = text_printable(owned);
    free(owned);
    return arena_string(&annotation->text, printable);
}

static const char *file_text(struct path_set *files, const struct source_frame *frame)
{
    return frame->file ? path_set_ending(files, path_set_add(files, frame->file)) : "?";
}

/* "sum.h:7 (add, inlined at main.c:20)"; "" without a line. To be freed. */
static char *position_text(const struct annotation *annotation, struct path_set *files,
                           const struct annotated_instruction *instruction)
{
    if (!instruction->frame_count)
        return xstrdup("");
    const struct source_frame *inner = &annotation->frames.items[instruction->first_frame],
                              *outer = inner + instruction->frame_count - 1;
    const char *file = file_text(files, inner);
    return inner == outer
               ? xformat("%s:%u", file, inner->line)
               : xformat("%s:%u (%s, inlined at %s:%u)", file, inner->line,
                         inner->function ?: "[unknown]", file_text(files, outer), outer->line);
}

static void add_position(listing *lines, struct source_text *sources,
                         const struct annotated_instruction *instruction, const char *position)
{
    struct annotation *annotation = sources->annotation;
    const struct source_frame *frame =
        instruction->frame_count ? &annotation->frames.items[instruction->first_frame] : NULL;
    const char *source = frame ? source_text_line(sources, frame->file, frame->line) ?: "" : "";
    source += strspn(source, " ");
    vector_push(
        lines, {LISTING_POSITION,
                .text = keep_printable(annotation, xformat("%s%s%s", frame ? position : "(no line)",
                                                           *source ? "  " : "", source))});
}

static char *instruction_text(const struct annotated_instruction *instruction)
{
    if (!instruction->text)
        return xformat("  %8" PRIx64, instruction->address);
    int mnemonic = (int)strcspn(instruction->text, " ");
    const char *operands = instruction->text + mnemonic;
    const char *name = instruction->target_name;
    OWNED(free) char *target = name ? xformat("  <%s>", name) : xstrdup("");
    if (instruction->runs)
        replace_string(&target, xformat("%s  taken %.1f%% of %s", target,
                                        percent_of(instruction->taken, instruction->runs),
                                        text_of_count(instruction->runs).text));
    return xformat("%c %8" PRIx64 "  %-*.*s%s%s", instruction->is_jump_target ? '>' : ' ',
                   instruction->address, *operands ? MNEMONIC_WIDTH : 0, mnemonic,
                   instruction->text, operands, target);
}

static bool is_near_samples(const struct annotation *annotation, size_t index)
{
    size_t end = MIN(index + CONTEXT_INSTRUCTIONS + 1, annotation->instructions.count);
    for (size_t i = index - MIN(index, CONTEXT_INSTRUCTIONS); i < end; i++) {
        const struct cost *cost = &annotation->instructions.items[i].cost;
        if (cost->self.samples || cost->calls.samples)
            return true;
    }
    return false;
}

static void add_gap(listing *lines, struct annotation *annotation, size_t skipped)
{
    if (skipped)
        vector_push(lines,
                    {LISTING_GAP, .text = arena_format(&annotation->text,
                                                       "  ... %s without samples; --all shows them",
                                                       text_of_count(skipped).text)});
}

void listing_add_instructions(listing *lines, struct source_text *sources, bool skips_cold)
{
    struct annotation *annotation = sources->annotation;
    OWNED(free) char *previous = xstrdup("");
    OWNED(path_set) struct path_set files = {0};
    vector_each(frame, &annotation->frames)
        if (frame->file)
            path_set_add(&files, frame->file);
    size_t skipped = 0;
    for (size_t i = 0; i < annotation->instructions.count; i++) {
        const struct annotated_instruction *instruction = &annotation->instructions.items[i];
        if (skips_cold && !is_near_samples(annotation, i)) {
            skipped++;
            continue;
        }
        add_gap(lines, annotation, skipped);
        char *position = position_text(annotation, &files, instruction);
        if (!text_equal(position, previous) || (skipped && *position))
            add_position(lines, sources, instruction, position);
        replace_string(&previous, position);
        skipped = 0;
        vector_push(lines,
                    {LISTING_INSTRUCTION, keep_printable(annotation, instruction_text(instruction)),
                     instruction->cost, instruction});
    }
    add_gap(lines, annotation, skipped);
}
