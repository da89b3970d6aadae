#include "view/script/script_text.h"

#include "base/pack.h"
#include "os/file.h"
#include "profile/model/preloader.h"

enum {
    ADDRESS_COLUMNS = 17,
    OUTPUT_BYTES = 128 << 10,
    /* Of held frames and text. The first batch takes about as long as loading a large program. */
    FIRST_BATCH_BYTES = 12 << 20,
    BATCH_BYTES = 64 << 10,
};

/* A location's lines in one style, made once. */
struct rendering {
    char *text; /* NULL until it is made */
    uint32_t size, line_count;
    uint64_t address; /* that starts each line */
    struct module *module;
    bool is_named;
    uint32_t *line_starts;
};

struct style_cache {
    struct frame_style style;
    VECTOR(struct map) numbers; /* by module id, then offset */
};

struct held_frame {
    uint64_t address;
    uint32_t rendering;
    uint32_t text_before : 31; /* where it goes in the plain text */
    uint32_t is_own : 1;
};

struct unmade_rendering {
    uint32_t index;
    struct frame_style style;
};

struct module_state {
    enum { NOT_SEEN, NAMED_AT_ONCE, NAMED_LATER } naming;
    struct module_coverage coverage;
    uint64_t counted_at[2]; /* the last sample that had it, and that had it unnamed */
};

struct script_text {
    FILE *out;
    enum naming_detail detail;
    struct preloader preloader;
    bool is_loading; /* until the first batch is written */
    VECTOR(struct style_cache) caches;
    VECTOR(struct rendering) renderings;
    struct arena arena;
    VECTOR(struct module_state) modules; /* by id */
    uint64_t samples;                    /* that have been written */

    byte_vector plain;
    VECTOR(struct held_frame) held;
    VECTOR(struct unmade_rendering) unmade;
    VECTOR(struct location) unmade_locations;

    byte_vector output, lines;
    source_frames sources;
};

struct script_text *script_text_new(FILE *out, enum naming_detail detail, bool may_wait)
{
    struct script_text *text = xmalloc(sizeof(*text));
    *text = (struct script_text){out, detail, .is_loading = may_wait};
    if (may_wait) {
        preloader_start(&text->preloader, detail);
        vector_reserve(&text->held, FIRST_BATCH_BYTES / sizeof(struct held_frame));
    }
    return text;
}

void script_text_free(struct script_text *text)
{
    if (!text)
        return;
    script_text_flush(text);
    vector_each(cache, &text->caches) {
        vector_each(numbers, &cache->numbers)
            map_cleanup(numbers);
        vector_free(&cache->numbers);
    }
    vector_free(&text->caches);
    vector_free(&text->renderings);
    arena_cleanup(&text->arena);
    vector_free(&text->modules);
    vector_free(&text->plain);
    vector_free(&text->output);
    vector_free(&text->lines);
    vector_free(&text->sources);
    vector_free(&text->held);
    free(text);
}

byte_vector *script_text_bytes(struct script_text *text)
{
    return &text->plain;
}

/* Writes digits that end before `end`, and returns their start. */
static char *put_hex(char *end, uint64_t number)
{
    do
        *--end = "0123456789abcdef"[number % 16];
    while (number /= 16);
    return end;
}

/* Leaves the first column as it is. */
static void put_address(char *line, uint64_t address)
{
    memset(line + 1, ' ', ADDRESS_COLUMNS - 1);
    put_hex(line + ADDRESS_COLUMNS, address);
}

static void add_address(byte_vector *out, char lead, uint64_t address)
{
    char column[ADDRESS_COLUMNS] = {lead};
    put_address(column, address);
    pack_bytes(out, column, sizeof(column));
}

void script_text_add_address(struct script_text *text, char lead, uint64_t address)
{
    add_address(&text->plain, lead, address);
}

static void add_offset(byte_vector *out, uint64_t offset)
{
    char digits[16], *end = digits + sizeof(digits), *start = put_hex(end, offset);
    pack_text(out, "+0x");
    pack_bytes(out, start, (size_t)(end - start));
}

static void add_printable(byte_vector *out, const char *lead, const char *name)
{
    OWNED(free) char *printable = text_printable(name);
    pack_text(out, lead);
    pack_text(out, printable);
}

static void render_line(byte_vector *out, const struct frame_style *style, struct location location,
                        const struct symbol *symbol, const struct source_frame *source,
                        bool is_inlined)
{
    unsigned fields = style->fields;
    add_address(out, style->in_stack ? '\t' : ' ', 0);
    if (fields & FIELD_SYM) {
        add_printable(out, " ", is_inlined ? source->function ?: "[unknown]" : symbol->name);
        /* Readers strip one "+0x..", which must not be the part that tells unnamed code apart. */
        if ((fields & FIELD_SYMOFF) && !module_is_unknown(location.module))
            add_offset(out, location.offset + style->shows_return_address - symbol->start);
    }
    if ((fields & (FIELD_DSO | FIELD_DSOFF)) && !is_inlined) {
        add_printable(out, " (", location.module->path);
        if (fields & FIELD_DSOFF)
            add_offset(out, location.offset + style->shows_return_address);
        pack_text(out, ")");
    }
    if ((fields & FIELD_SRCLINE) && !module_is_unknown(location.module)) {
        OWNED(free)
        char *line = source && source->file
                         ? xformat("%s:%u", path_base(source->file), source->line)
                         : source_line_text(location, symbol);
        add_printable(out, "\n  ", line);
    }
    pack_text(out, is_inlined ? " (inlined)" : "");
    pack_text(out, style->in_stack ? "\n" : "");
}

static bool shows_names(const struct frame_style *style)
{
    return style->fields & (FIELD_SYM | FIELD_SRCLINE);
}

static struct rendering render(struct script_text *text, const struct frame_style *style,
                               struct location location, struct symbol symbol)
{
    /* Readers take a word in parentheses for the object, so a static function's file is left out.
     */
    struct distinction distinction =
        module_in_kernel(location.module) ? (struct distinction){0} : symbol_distinction(&symbol);
    if (distinction.needs_signature && !distinction.needs_origin)
        symbol.name = symbol_name(&symbol);
    source_frames *sources = &text->sources;
    sources->count = text->lines.count = 0;
    if (style->in_stack && style->shows_inlined && shows_names(style))
        location_frames(location, sources);
    uint32_t count = (uint32_t)MAX(sources->count, 1),
             *starts = arena_alloc(&text->arena, count * sizeof(*starts));
    for (size_t i = 0; i < count; i++) {
        starts[i] = (uint32_t)text->lines.count;
        render_line(&text->lines, style, location, &symbol,
                    sources->count ? &sources->items[i] : NULL, i + 1 < count);
    }
    return (struct rendering){arena_copy(&text->arena, text->lines.items, text->lines.count),
                              (uint32_t)text->lines.count,
                              count,
                              .module = location.module,
                              .is_named = symbol.is_named,
                              .line_starts = starts};
}

static bool is_named_later(struct script_text *text, struct module *module)
{
    if (!text->is_loading)
        return false;
    struct module_state *state = vector_at(&text->modules, module->id);
    if (state->naming == NOT_SEEN)
        state->naming = preloader_add(&text->preloader, module) ? NAMED_LATER : NAMED_AT_ONCE;
    return state->naming == NAMED_LATER;
}

static void add_rendering(struct script_text *text, const struct frame_style *style,
                          struct location location)
{
    vector_at(&text->modules, location.module->id)->coverage.module = location.module;
    struct rendering rendering = {0};
    if (!shows_names(style)) {
        rendering = render(text, style, location, (struct symbol){.is_named = true});
    } else if (is_named_later(text, location.module)) {
        vector_push(&text->unmade, {(uint32_t)text->renderings.count, *style});
        vector_push(&text->unmade_locations, location);
    } else {
        rendering = render(text, style, location, location_symbol(location));
    }
    vector_push(&text->renderings, rendering);
}

static struct style_cache *cache_of(struct script_text *text, const struct frame_style *style)
{
    vector_each(cache, &text->caches)
        if (cache->style.shows_return_address == style->shows_return_address &&
            cache->style.fields == style->fields && cache->style.in_stack == style->in_stack &&
            cache->style.shows_inlined == style->shows_inlined)
            return cache;
    vector_push(&text->caches, {.style = *style});
    return vector_last(&text->caches);
}

void script_text_add_frame(struct script_text *text, const struct frame_style *style,
                           struct location location, uint64_t address, bool is_own)
{
    struct style_cache *cache = cache_of(text, style);
    uint32_t *number = map_slot(vector_at(&cache->numbers, location.module->id), location.offset);
    if (!*number) {
        add_rendering(text, style, location);
        *number = (uint32_t)text->renderings.count;
    }
    vector_push(&text->held, {address, *number - 1, (uint32_t)text->plain.count, is_own});
}

static void finish_loading(struct script_text *text)
{
    text->is_loading = false;
    preloader_stop(&text->preloader);
    const struct location *locations = text->unmade_locations.items;
    OWNED(free)
    struct symbol *symbols = locations_name(locations, text->unmade.count, text->detail);
    for (size_t i = 0; i < text->unmade.count; i++)
        text->renderings.items[text->unmade.items[i].index] =
            render(text, &text->unmade.items[i].style, locations[i], symbols[i]);
    vector_free(&text->unmade);
    vector_free(&text->unmade_locations);
}

static void count_frame(struct script_text *text, const struct rendering *rendering, bool is_own)
{
    struct module_state *state = &text->modules.items[rendering->module->id];
    uint64_t sample = text->samples += is_own;
    bool is_unnamed = !rendering->is_named;
    state->coverage.own_samples += is_own;
    state->coverage.unnamed_own_samples += is_own && is_unnamed;
    state->coverage.samples += state->counted_at[0] != sample;
    state->coverage.unnamed_samples += is_unnamed && state->counted_at[1] != sample;
    state->counted_at[0] = state->counted_at[is_unnamed] = sample;
}

static void write_output(struct script_text *text)
{
    if (text->output.count)
        fwrite_unlocked(text->output.items, 1, text->output.count, text->out);
    text->output.count = 0;
}

static void output_frame(struct script_text *text, const struct held_frame *frame)
{
    struct rendering *rendering = &text->renderings.items[frame->rendering];
    count_frame(text, rendering, frame->is_own);
    if (rendering->address != frame->address)
        for (uint32_t i = 0; i < rendering->line_count; i++)
            put_address(rendering->text + rendering->line_starts[i], frame->address);
    rendering->address = frame->address;
    pack_bytes(&text->output, rendering->text, rendering->size);
    if (text->output.count >= OUTPUT_BYTES)
        write_output(text);
}

/* Outputs the plain text from `*done` up to `end`. */
static void output_plain(struct script_text *text, size_t *done, size_t end)
{
    if (end > *done)
        pack_bytes(&text->output, text->plain.items + *done, end - *done);
    *done = end;
}

void script_text_flush(struct script_text *text)
{
    if (text->is_loading)
        finish_loading(text);
    size_t done = 0;
    vector_each(frame, &text->held) {
        output_plain(text, &done, frame->text_before);
        output_frame(text, frame);
    }
    output_plain(text, &done, text->plain.count);
    write_output(text);
    text->held.count = text->plain.count = 0;
}

void script_text_end_sample(struct script_text *text)
{
    if (text->plain.count + text->held.count * sizeof(struct held_frame) >=
        (text->is_loading ? FIRST_BATCH_BYTES : BATCH_BYTES))
        script_text_flush(text);
}

void script_text_cover(const struct script_text *text, struct coverage *coverage)
{
    vector_each(state, &text->modules)
        if (state->coverage.module)
            vector_push(&coverage->modules, state->coverage);
}
