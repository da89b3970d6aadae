#include "view/export/encoding.h"
#include "view/html/flame.h"
#include "view/text/diff.h"

#include <math.h>

enum { WIDTH = 1200, MARGIN = 10, ROW = 17, TOP = 52, LEGEND = 30, LEAST_LETTERS = 8 };
#define LETTER_WIDTH 6.7
#define LEAST_WIDTH 0.5

struct box {
    uint32_t stack, depth;
    double left, width;
    const char *name;
};

struct picture {
    FILE *out;
    const struct outline *outline;
    struct weight *totals[2];
    const uint64_t *waited;   /* by stack, of both sides */
    VECTOR(struct box) boxes; /* a caller comes before its callees */
};

struct colour {
    double hue, saturation, lightness;
};

static const struct {
    const char *name;
    struct colour colour;
} kinds[] = {
    [KIND_USER] = {"user", {34, 90, 68}},     [KIND_KERNEL] = {"kernel", {275, 55, 78}},
    [KIND_JIT] = {"JIT", {115, 45, 68}},      [KIND_UNNAMED] = {"unnamed", {30, 12, 72}},
    [KIND_GROUP] = {"thread", {220, 10, 85}}, [KIND_OFF_CPU] = {"off CPU", {208, 80, 72}},
};
static const struct colour inlined = {48, 85, 80}, grew = {4, 85, 66}, shrank = {212, 85, 66};

static double period_of(const struct picture *picture, uint32_t stack)
{
    return (double)picture->totals[0][stack].period + (double)picture->totals[1][stack].period;
}

static int by_name(const void *first, const void *second)
{
    const struct box *a = first, *b = second;
    return strcmp(a->name, b->name) ?: COMPARE(a->stack, b->stack);
}

static void lay_out(struct picture *picture)
{
    const struct outline *outline = picture->outline;
    const uint32_t *ends = outline->ends.items;
    double scale = (WIDTH - 2 * MARGIN) / MAX(period_of(picture, 0), 1);
    OWNED(vector) VECTOR(struct box) callees = {0};
    vector_push(&picture->boxes, {0, 0, MARGIN, WIDTH - 2 * MARGIN, "all"});
    for (size_t i = 0; i < picture->boxes.count; i++) {
        struct box caller = picture->boxes.items[i];
        callees.count = 0;
        for (uint32_t id = caller.stack + 1; id < ends[caller.stack]; id = ends[id])
            vector_push(&callees,
                        {id, caller.depth + 1, 0, period_of(picture, id) * scale,
                         outline_text(outline, outline_leaf_function(outline, id)->name)});
        vector_sort(&callees, by_name);
        vector_each(callee, &callees) {
            callee->left = caller.left;
            caller.left += callee->width;
            if (callee->width >= LEAST_WIDTH)
                vector_push(&picture->boxes, *callee);
        }
    }
}

static struct colour colour_of(const struct picture *picture, const struct box *box)
{
    const struct outline *outline = picture->outline;
    uint64_t before = picture->totals[0][box->stack].period;
    uint64_t after = picture->totals[1][box->stack].period;
    if (outline->is_comparison &&
        !diff_is_noise(outline, (struct change){before, after, picture->waited[box->stack]})) {
        struct colour colour = after > before ? grew : shrank;
        colour.lightness += 22 * (double)MIN(before, after) / (double)MAX(before, after);
        return colour;
    }
    if (outline->is_comparison || !box->stack)
        return kinds[KIND_GROUP].colour;
    const struct outline_function *function = outline_leaf_function(outline, box->stack);
    struct colour colour = kinds[function->kind].colour;
    if (function->is_inlined)
        colour = function->kind == KIND_KERNEL ? (struct colour){275, 55, 88} : inlined;
    colour.hue += (double)(hash_bytes(box->name, strlen(box->name)) % 15) - 7;
    return colour;
}

/* Not every program that shows SVG knows hsl(). */
static void write_rectangle(FILE *out, double left, size_t top, double width, struct colour colour)
{
    fprintf(out, "<rect x=\"%.1f\" y=\"%zu\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"#", left,
            top, width, ROW - 1);
    double light = colour.lightness / 100, reach = colour.saturation / 100 * MIN(light, 1 - light);
    for (int offset = 12; offset > 0; offset -= 4) {
        double place = fmod(offset + colour.hue / 30, 12);
        double level = light - reach * fmax(-1, fmin(fmin(place - 3, 9 - place), 1));
        fprintf(out, "%02x", (unsigned)lround(255 * level));
    }
    fputs("\"/>", out);
}

static void write_tooltip(const struct picture *picture, const struct box *box)
{
    const struct outline *outline = picture->outline;
    struct weight before = picture->totals[0][box->stack], after = picture->totals[1][box->stack];
    bool is_inlined = box->stack && outline_leaf_function(outline, box->stack)->is_inlined;
    fputs("<title>", picture->out);
    write_xml_text(picture->out, box->name);
    fprintf(picture->out, "%s (%s", is_inlined ? " [inlined]" : "",
            outline_amount(outline, (double)before.period).text);
    if (outline->is_comparison)
        fprintf(picture->out, " before, %s after",
                outline_amount(outline, (double)after.period).text);
    else
        fprintf(picture->out, ", %s samples, %.2f%%", text_of_count(before.samples).text,
                percent_of(before.period, outline->sides[0].period));
    fputs(")</title>", picture->out);
}

static void write_text(FILE *out, double left, size_t top, double width, const char *text)
{
    OWNED(free) char *label = text_shortened(text, (size_t)(width / LETTER_WIDTH));
    fprintf(out, "<text x=\"%.1f\" y=\"%zu\">", left, top + 12);
    write_xml_text(out, label);
    fputs("</text>", out);
}

static void write_box(const struct picture *picture, const struct box *box, size_t top)
{
    fputs("<g>", picture->out);
    write_tooltip(picture, box);
    write_rectangle(picture->out, box->left, top, box->width - (box->width > 2 ? 0.6 : 0),
                    colour_of(picture, box));
    if (box->width > 6 + LEAST_LETTERS * LETTER_WIDTH)
        write_text(picture->out, box->left + 3, top, box->width - 6, box->name);
    fputs("</g>\n", picture->out);
}

static void write_key(FILE *out, int place, size_t top, const char *name, struct colour colour)
{
    write_rectangle(out, MARGIN + 110 * place, top, ROW - 1, colour);
    write_text(out, MARGIN + 110 * place + ROW + 3, top, 100, name);
}

static void write_legend(FILE *out, const struct outline *outline, size_t top)
{
    if (outline->is_comparison) {
        write_key(out, 0, top, "grew", grew);
        write_key(out, 1, top, "shrank", shrank);
        write_key(out, 2, top, "within noise", kinds[KIND_GROUP].colour);
        return;
    }
    for (int kind = 0; kind < (int)ARRAY_SIZE(kinds); kind++)
        write_key(out, kind, top, kinds[kind].name, kinds[kind].colour);
    write_key(out, ARRAY_SIZE(kinds), top, "inlined", inlined);
}

void flame_svg_write(FILE *out, const struct outline *outline, const struct caption *caption)
{
    OWNED(free) struct weight *before = outline_totals(outline, 0);
    OWNED(free) struct weight *after = outline_totals(outline, 1);
    OWNED(free) uint64_t *waited = outline_waits(outline);
    struct picture picture = {out, outline, .totals = {before, after}, .waited = waited};
    lay_out(&picture);
    size_t top = TOP + (caption->filter ? ROW : 0);
    size_t last_row = top + (size_t)vector_last(&picture.boxes)->depth * ROW;
    size_t notes_top = last_row + ROW + LEGEND,
           height = notes_top + ROW * caption->notes.count + MARGIN;
    fprintf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d "
        "%zu\" font-family=\"monospace\" font-size=\"11\" fill=\"#1c1e21\">\n"
        "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
        WIDTH, height, WIDTH, height);
    OWNED(free)
    char *summary =
        xformat("%s, %s samples%s", outline_text(outline, outline->event_name),
                text_of_count(before->samples + after->samples).text,
                outline->is_comparison ? "; a frame is as wide as both recordings together" : "");
    write_text(out, MARGIN, MARGIN, WIDTH - 2 * MARGIN, caption->title);
    write_text(out, MARGIN, MARGIN + ROW, WIDTH - 2 * MARGIN, summary);
    if (caption->filter)
        write_text(out, MARGIN, MARGIN + 2 * ROW, WIDTH - 2 * MARGIN, caption->filter);
    vector_each(box, &picture.boxes)
        write_box(&picture, box, top + (size_t)box->depth * ROW);
    write_legend(out, outline, last_row + ROW + MARGIN);
    for (size_t i = 0; i < caption->notes.count; i++)
        write_text(out, MARGIN, notes_top + ROW * i, WIDTH - 2 * MARGIN, caption->notes.items[i]);
    fputs("\n</svg>\n", out);
    vector_free(&picture.boxes);
}
