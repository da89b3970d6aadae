#include "object/name_table.h"

static const char *copy_text(struct name_table *table, const char *text)
{
    return text ? arena_string(&table->text, text) : NULL;
}

void name_table_add(struct name_table *table, uint64_t start, uint64_t end, uint64_t since,
                    const struct function_entry *function)
{
    struct named_range range = {start, end, since, .function = *function,
                                .first_site = (uint32_t)table->sites.count};
    range.function.name = copy_text(table, function->name);
    range.function.source_file = copy_text(table, function->source_file);
    if (function->distinction) {
        struct distinction copy = *function->distinction;
        copy.name = copy_text(table, copy.name);
        copy.signature = copy_text(table, copy.signature);
        copy.origin = copy_text(table, copy.origin);
        range.function.distinction = arena_copy(&table->text, &copy, sizeof(copy));
    }
    vector_push(&table->ranges, range);
}

void name_table_add_site(struct name_table *table, uint64_t start,
                         const struct source_frame *frames, size_t count)
{
    vector_last(&table->ranges)->site_count++;
    vector_push(&table->sites, {start, (uint32_t)table->frames.count, (uint32_t)count});
    for (size_t i = 0; i < count; i++) {
        struct source_frame frame = frames[i];
        frame.function = copy_text(table, frame.function);
        frame.file = copy_text(table, frame.file);
        frame.function_file = copy_text(table, frame.function_file);
        frame.symbol = copy_text(table, frame.symbol);
        vector_push(&table->frames, frame);
    }
}

static int by_start_then_time(const void *first, const void *second)
{
    const struct named_range *a = first, *b = second;
    return COMPARE(a->start, b->start) ?: COMPARE(a->since, b->since) ?: COMPARE(a->reach, b->reach);
}

void name_table_sort(struct name_table *table)
{
    uint64_t order = 0, reach = 0;
    vector_each(range, &table->ranges)
        range->reach = order++; /* keeps ties in the order added */
    vector_sort(&table->ranges, by_start_then_time);
    vector_each(range, &table->ranges)
        range->reach = reach = MAX(reach, range->end);
}

void name_table_cleanup(struct name_table *table)
{
    vector_free(&table->ranges);
    vector_free(&table->sites);
    vector_free(&table->frames);
    arena_cleanup(&table->text);
}

static bool have_same_name(const struct named_range *a, const struct named_range *b)
{
    return text_equal(a->function.name ?: "", b->function.name ?: "");
}

const struct named_range *name_table_find(const struct name_table *table, uint64_t address,
                                          uint64_t time, const struct named_range **rival)
{
    const struct named_range *found = NULL, *other = NULL;
    for (size_t i = vector_rank(&table->ranges, start, address);
         i-- > 0 && table->ranges.items[i].reach > address;) {
        const struct named_range *range = &table->ranges.items[i];
        if (range->end <= address || range->since > time)
            continue;
        if (!found || range->since > found->since) {
            found = range;
            other = NULL;
        } else if (range->since == found->since && !have_same_name(range, found)) {
            other = other ?: range;
        }
    }
    if (rival)
        *rival = other;
    return found;
}

void name_table_frames(const struct name_table *table, const struct named_range *range,
                       uint64_t address, source_frames *frames)
{
    if (!range->site_count)
        return;
    const struct {
        const struct site *items;
        size_t count;
    } sites = {table->sites.items + range->first_site, range->site_count};
    size_t rank = vector_rank(&sites, start, address);
    if (rank && sites.items[rank - 1].frame_count)
        vector_append(frames, table->frames.items + sites.items[rank - 1].first_frame,
                      sites.items[rank - 1].frame_count);
}

void name_table_copy_range(struct name_table *table, const struct name_table *from,
                           const struct named_range *range)
{
    name_table_add(table, range->start, range->end, range->since, &range->function);
    for (uint32_t i = 0; i < range->site_count; i++) {
        const struct site *site = &from->sites.items[range->first_site + i];
        name_table_add_site(table, site->start,
                            site->frame_count ? from->frames.items + site->first_frame : NULL,
                            site->frame_count);
    }
}

/* Addresses are stored as signed integers, which is all that JSON libraries agree on. */
static json_t *site_to_json(const struct name_table *table, const struct site *site, uint64_t base)
{
    json_t *out = json_pack("[I]", (json_int_t)(site->start - base));
    for (uint32_t i = 0; i < site->frame_count; i++) {
        const struct source_frame *frame = &table->frames.items[site->first_frame + i];
        json_t *fields = json_pack("[ooI]", json_text(frame->function), json_text(frame->file),
                                   (json_int_t)frame->line);
        if (i + 1 < site->frame_count && (frame->symbol || frame->function_line)) {
            json_array_append_new(fields, json_text(frame->symbol));
            json_array_append_new(fields, json_text(frame->function_file));
            json_array_append_new(fields, json_integer(frame->function_line));
        }
        json_array_append_new(out, fields);
    }
    return out;
}

static void put_distinction(json_t *range, const struct distinction *distinction)
{
    json_put_text(range, "distinct_name", distinction->name);
    json_put_text(range, "signature", distinction->signature);
    json_put_text(range, "origin", distinction->origin);
    if (distinction->needs_signature)
        json_put(range, "needs_signature", json_true());
    if (distinction->needs_origin)
        json_put(range, "needs_origin", json_true());
}

json_t *name_table_to_json(const struct name_table *table)
{
    json_t *ranges = json_array();
    vector_each(range, &table->ranges) {
        json_t *out = json_pack("{sIsIso}", "at", (json_int_t)range->start, "size",
                                (json_int_t)(range->end - range->start), "name",
                                json_text(range->function.name));
        if (range->function.start != range->start)
            json_put(out, "entry", json_integer((json_int_t)range->function.start));
        if (range->since)
            json_put(out, "since", json_integer((json_int_t)range->since));
        if (range->function.source_file)
            json_put(out, "file", json_text(range->function.source_file));
        if (range->function.is_ambiguous)
            json_put(out, "ambiguous", json_true());
        if (range->function.is_stand_in)
            json_put(out, "unnamed", json_true());
        if (range->function.distinction)
            put_distinction(out, range->function.distinction);
        if (range->site_count)
            json_put(out, "sites", json_array());
        for (uint32_t i = 0; i < range->site_count; i++)
            json_array_append_new(
                json_object_get(out, "sites"),
                site_to_json(table, &table->sites.items[range->first_site + i], range->start));
        json_array_append_new(ranges, out);
    }
    return ranges;
}

static uint64_t number_of(const json_t *value)
{
    return (uint64_t)json_integer_value(value);
}

static void site_from_json(struct name_table *table, const json_t *site, uint64_t base)
{
    OWNED(vector) source_frames frames = {0};
    for (size_t i = 1; i < json_array_size(site); i++) {
        const json_t *frame = json_array_get(site, i);
        vector_push(&frames, {
                                 .function = json_string_value(json_array_get(frame, 0)),
                                 .file = json_string_value(json_array_get(frame, 1)),
                                 .line = (uint32_t)number_of(json_array_get(frame, 2)),
                                 .symbol = json_string_value(json_array_get(frame, 3)),
                                 .function_file = json_string_value(json_array_get(frame, 4)),
                                 .function_line = (uint32_t)number_of(json_array_get(frame, 5)),
                             });
    }
    name_table_add_site(table, base + number_of(json_array_get(site, 0)), frames.items,
                        frames.count);
}

void name_table_from_json(struct name_table *table, const json_t *ranges)
{
    size_t i, j;
    json_t *range, *site;
    json_array_foreach(ranges, i, range) {
        uint64_t start = number_of(json_object_get(range, "at"));
        struct distinction distinction = {
            .name = json_string_value(json_object_get(range, "distinct_name")),
            .signature = json_string_value(json_object_get(range, "signature")),
            .origin = json_string_value(json_object_get(range, "origin")),
            .needs_signature = json_is_true(json_object_get(range, "needs_signature")),
            .needs_origin = json_is_true(json_object_get(range, "needs_origin")),
        };
        struct function_entry function = {
            .start = number_of(json_object_get(range, "entry") ?: json_object_get(range, "at")),
            .name = json_string_value(json_object_get(range, "name")),
            .source_file = json_string_value(json_object_get(range, "file")),
            .is_ambiguous = json_is_true(json_object_get(range, "ambiguous")),
            .is_stand_in = json_is_true(json_object_get(range, "unnamed")),
            .distinction = distinction_is_empty(&distinction) ? NULL : &distinction,
        };
        name_table_add(table, start, start + number_of(json_object_get(range, "size")),
                       number_of(json_object_get(range, "since")), &function);
        json_array_foreach(json_object_get(range, "sites"), j, site)
            site_from_json(table, site, start);
    }
    name_table_sort(table);
}
