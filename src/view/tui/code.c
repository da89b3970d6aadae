/* The annotated source and instructions of one function. */
#include "view/tui/state.h"

#include <limits.h>

static uint64_t instruction_key(const struct annotated_instruction *instruction)
{
    return instruction->offset | UINT64_C(1) << 63;
}

static bool load_annotation(struct browser *browser)
{
    uint32_t function = function_with_key(&browser->part.functions, browser->at.subject);
    annotation_cleanup(&browser->annotation);
    browser->annotation = (struct annotation){0};
    if (function)
        annotation_build(&browser->annotation, &browser->part.functions, browser->event, function,
                         browser->syntax);
    return function;
}

static void add_items(struct browser *browser, const listing *lines)
{
    static const enum style styles[] = {[LISTING_HEADING] = STYLE_STRONG,
                                        [LISTING_POSITION] = STYLE_INLINED,
                                        [LISTING_GAP] = STYLE_FAINT};
    uint64_t hottest = 0, heading = 0;
    bool is_inlined = false;
    vector_each(line, lines) {
        uint64_t key = hash_bytes(line->text, strlen(line->text)),
                 heat = line->cost.self.period + line->cost.calls.period;
        heading = line->kind == LISTING_HEADING ? key : heading;
        is_inlined |= line->kind == LISTING_HEADING && hottest;
        if (heat > hottest && !is_inlined) {
            hottest = heat;
            browser->cursor = browser->items.count;
        }
        vector_push(&browser->items,
                    {line->kind == LISTING_INSTRUCTION ? instruction_key(line->instruction)
                     : line->kind == LISTING_SOURCE    ? key ^ heading
                                                       : 0,
                     .self = line->cost.self, .total = line->cost.calls, .text = line->text,
                     .style = styles[line->kind], .instruction = line->instruction});
    }
}

static void build_code(struct browser *browser)
{
    if (!load_annotation(browser))
        return;
    OWNED(source_text)
    struct source_text sources = {&browser->annotation, .recording = browser->input->recording};
    OWNED(vector) listing lines = {0};
    if (browser->at.screen == SCREEN_SOURCE)
        listing_add_source(&lines, &sources);
    if (!lines.count) {
        browser->at.screen = SCREEN_INSTRUCTIONS;
        listing_add_instructions(&lines, &sources, false);
    }
    add_items(browser, &lines);
}

static void draw_line(const struct browser *browser, const struct item *item, int row)
{
    struct cost whole = browser->annotation.cost;
    int column = draw_share(row, 0, item->self, whole.self);
    if (whole.calls.samples)
        column = draw_share(row, column, item->total, whole.calls);
    const struct annotated_instruction *jump = browser_selected(browser)->instruction;
    bool is_target = browser->at.screen == SCREEN_INSTRUCTIONS && jump && jump->jumps_within &&
                     item->instruction && item->instruction->address == jump->target;
    terminal_put(row, column, INT_MAX,
                 item_matches(browser, item) ? STYLE_MATCH
                 : is_target                 ? STYLE_ACCENT
                                             : item->style,
                 item->text);
}

static void draw_code(struct browser *browser)
{
    const struct annotation *annotation = &browser->annotation;
    if (annotation->function) {
        OWNED(free) char *name = text_printable(annotation->function->name);
        OWNED(free)
        char *titles =
            xformat("   Self %s%s of %s", annotation->cost.calls.samples ? "  Calls " : "",
                    browser->at.screen == SCREEN_SOURCE ? "Source" : "Instructions", name);
        draw_titles(titles, false);
    }
    draw_items(browser, body_height(), draw_line);
}

static bool has_samples(const struct browser *browser, const struct item *item)
{
    (void)browser;
    return item->self.samples || item->total.samples;
}

/* The sampled function that starts where an instruction goes; 0 if there is none. */
static uint32_t function_of_target(const struct browser *browser,
                                   const struct annotated_instruction *jump)
{
    vector_each(function, &browser->part.functions.all)
        if (jump->has_target && !function->is_inlined &&
            function->module == browser->annotation.function->module &&
            function->symbol.start == jump->offset + jump->target - jump->address)
            return (uint32_t)(function - browser->part.functions.all.items);
    return 0;
}

static void follow(struct browser *browser, const struct annotated_instruction *jump)
{
    uint32_t callee = function_of_target(browser, jump);
    if (jump->jumps_within) {
        browser_push(browser);
        browser->at.cursors[SCREEN_INSTRUCTIONS] = instruction_key(
            annotation_find(&browser->annotation, jump->offset + jump->target - jump->address));
    } else if (callee) {
        browser_open(browser, SCREEN_INSTRUCTIONS, callee);
    } else {
        browser->message =
            jump->has_target ? "The target has no samples." : "This is no direct jump or call.";
    }
}

static void switch_listing(struct browser *browser)
{
    const struct annotated_instruction *instruction = browser_selected(browser)->instruction;
    browser->at.screen = browser->at.screen == SCREEN_SOURCE ? SCREEN_INSTRUCTIONS : SCREEN_SOURCE;
    if (instruction && browser->at.screen == SCREEN_INSTRUCTIONS)
        browser->at.cursors[SCREEN_INSTRUCTIONS] = instruction_key(instruction);
}

static bool press_in_code(struct browser *browser, int key)
{
    const struct annotated_instruction *instruction = browser_selected(browser)->instruction;
    bool goes_deeper = key == PRESS_ENTER || key == PRESS_RIGHT;
    if (key == 'a') {
        switch_listing(browser);
    } else if (goes_deeper && browser->at.screen == SCREEN_SOURCE) {
        browser_push(browser);
        switch_listing(browser);
    } else if (goes_deeper && instruction) {
        follow(browser, instruction);
    } else if (key == ']' || key == '[') {
        browser_seek(browser, key == ']' ? 1 : -1, has_samples);
    } else if (key == 'M') {
        browser->syntax = browser->syntax == SYNTAX_INTEL ? SYNTAX_DEFAULT : SYNTAX_INTEL;
    } else {
        return false;
    }
    return true;
}

const struct screen source_screen = {"Source",
                                     "Enter instructions  ] [ sampled lines  / search  Esc back",
                                     build_code, draw_code, press_in_code};
const struct screen instructions_screen = {"Instructions",
                                           "Enter follow  a source  ] [ sampled lines  Esc back",
                                           build_code, draw_code, press_in_code};
