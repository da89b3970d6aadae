#include "klog/render/stacks.h"

#include "base/format/columns.h"
#include "klog/render/source_position.h"
#include "klog/summary.h"

enum { WIDEST_NAME = 52 };

struct stack_printer {
    FILE *out;
    struct column columns[2]; /* a frame, and its position */
    struct arena arena;
};

static void print_position(struct stack_printer *printer, const char *name, const char *file,
                           uint32_t line)
{
    const char *shown = file ? source_path_shown(file) : NULL;
    COLUMNS_PRINT(printer->out, printer->columns, name,
                  shown && line ? arena_format(&printer->arena, "%s:%u", shown, line) : shown);
}

static void print_frame(struct stack_printer *printer, const struct klog_frame *frame,
                        const struct resolved_frame *resolved)
{
    const char *name = klog_frame_text(frame, &printer->arena);
    struct inline_chain chain = resolved->chain;
    for (size_t i = 0; i < chain.count; i++)
        print_position(printer,
                       i + 1 == chain.count ? name
                                            : arena_format(&printer->arena, "%s (inlined)",
                                                           chain.frames[i].function ?: "?"),
                       chain.frames[i].file, chain.frames[i].line);
    if (chain.count)
        return;
    if (resolved->problem)
        COLUMNS_PRINT(printer->out, printer->columns, name,
                      arena_format(&printer->arena, "(%s)", resolved->problem));
    else
        print_position(
            printer, frame->is_inlined ? arena_format(&printer->arena, "%s (inlined)", name) : name,
            frame->file, frame->line);
    for (const struct inline_chain *rival = resolved->rivals;
         rival && rival < resolved->rivals + resolved->rival_count; rival++)
        if (rival->count)
            print_position(printer, rival == resolved->rivals ? "  either" : "  or",
                           rival->frames->file ?: "?", rival->frames->line);
}

static void print_frames(struct stack_printer *printer, const char *title,
                         const struct klog_report *report, const struct resolved_report *resolved,
                         const struct klog_stack *stack, bool are_unreliable)
{
    for (size_t i = stack->first; i < stack->first + stack->count; i++) {
        const struct klog_frame *frame = &report->frames.items[i];
        if (frame->is_machinery || frame->is_unreliable != are_unreliable)
            continue;
        if (title)
            text_line(printer->out, "%s:", title);
        title = NULL;
        /* A stale address is often a function's start or end, where a line would mislead. */
        if (are_unreliable)
            text_line(printer->out, "    ? %s", klog_frame_text(frame, &printer->arena));
        else
            print_frame(printer, frame, &resolved->frames.items[i]);
    }
}

static bool has_frames_to_show(const struct klog_report *report, const struct klog_stack *stack)
{
    for (size_t i = stack->first; i < stack->first + stack->count; i++)
        if (!report->frames.items[i].is_machinery)
            return true;
    return false;
}

static void print_stack(struct stack_printer *printer, const struct klog_report *report,
                        const struct resolved_report *resolved, const struct klog_stack *stack)
{
    if (!has_frames_to_show(report, stack))
        return;
    fputc('\n', printer->out);
    text_line(printer->out, "  %s:", stack->title ?: "Stack");
    print_frames(printer, NULL, report, resolved, stack, false);
    print_frames(printer, "  Also on that stack, and probably left from earlier calls", report,
                 resolved, stack, true);
}

void kernel_stacks_print(FILE *out, const struct klog_report *report,
                         const struct resolved_report *resolved)
{
    struct stack_printer printer = {out, .columns = {{.gap = 4}, {.gap = 2}}};
    vector_each(frame, &report->frames) {
        if (frame->is_machinery || frame->is_unreliable)
            continue;
        column_widen(printer.columns, klog_frame_text(frame, &printer.arena));
    }
    printer.columns->width = MIN(printer.columns->width, WIDEST_NAME);
    for (enum klog_stack_role role = KLOG_STACK_MAIN; role <= KLOG_STACK_OTHER; role++)
        vector_each(stack, &report->stacks)
            if (stack->role == role)
                print_stack(&printer, report, resolved, stack);
    arena_cleanup(&printer.arena);
}
