#include "view/export/encoding.h"
#include "view/export/exports.h"

/* Field numbers of profile.proto. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_FIELD_KEY = 1, LABEL_FIELD_TEXT, LABEL_FIELD_NUMBER };
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_FILE_OFFSET,
    MAPPING_PATH,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINED,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE, LOCATION_IS_FOLDED };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_LINE };
enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

struct pprof_mapping {
    const struct module *module;
    uint64_t limit;
    bool has_names, has_lines, has_inlined;
};

struct encoder {
    const struct functions *functions;
    byte_vector profile, message, part; /* each is put into the one before it */
    struct intern_table strings, function_ids;
    VECTOR(struct pprof_mapping) mappings;
    struct map mapping_ids, written_frames;
    source_frames source;
};

static void put_number(byte_vector *out, unsigned field, uint64_t value)
{
    if (!value)
        return;
    pack_varint(out, field << 3 | WIRE_VARINT);
    pack_varint(out, value);
}

static void put_bytes(byte_vector *out, unsigned field, const void *bytes, size_t size)
{
    pack_varint(out, field << 3 | WIRE_BYTES);
    pack_varint(out, size);
    vector_append(out, bytes, size);
}

/* Leaves `inner` empty. */
static void put_nested(byte_vector *out, unsigned field, byte_vector *inner)
{
    put_bytes(out, field, inner->items, inner->count);
    inner->count = 0;
}

static uint32_t string_index(struct encoder *encoder, const char *text)
{
    OWNED(free) char *printable = text_printable(text ?: "");
    return intern_string(&encoder->strings, printable) - 1;
}

static void put_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    put_number(&encoder->message, TYPE_NAME, string_index(encoder, name));
    put_number(&encoder->message, TYPE_UNIT, string_index(encoder, unit));
    put_nested(&encoder->profile, field, &encoder->message);
}

static uint32_t function_id(struct encoder *encoder, const char *name, struct source_frame source)
{
    uint32_t key[] = {string_index(encoder, name), string_index(encoder, source.file),
                      source.function_line};
    size_t known = encoder->function_ids.values.count;
    uint32_t id = intern(&encoder->function_ids, key, sizeof(key));
    if (id > known) {
        /* With no system name, pprof leaves the name as it is. */
        OWNED(vector) byte_vector function = {0};
        put_number(&function, FUNCTION_ID, id);
        put_number(&function, FUNCTION_NAME, key[0]);
        put_number(&function, FUNCTION_FILE, key[1]);
        put_number(&function, FUNCTION_LINE, key[2]);
        put_nested(&encoder->profile, PROFILE_FUNCTION, &function);
    }
    return id;
}

static uint64_t file_offset_of(const struct module *module)
{
    return module_is_file(module) ? module->file_offset : 0;
}

static struct pprof_mapping *mapping_of(struct encoder *encoder, const struct module *module)
{
    uint32_t *id = map_slot(&encoder->mapping_ids, (uintptr_t)module);
    if (!*id) {
        vector_push(&encoder->mappings, {module, .limit = module->start + module->length});
        *id = (uint32_t)encoder->mappings.count;
    }
    return &encoder->mappings.items[*id - 1];
}

static void put_lines(struct encoder *encoder, uint32_t frame)
{
    const struct functions *functions = encoder->functions;
    const struct frame_functions *named = &functions->frames.items[frame];
    const source_frames *source = &encoder->source;
    for (uint32_t depth = named->inlined_count + 1; depth-- > 0;) {
        uint32_t function = function_at_depth(functions, frame, depth);
        struct source_frame position = {0};
        if (depth < source->count)
            position = source->items[source->count - 1 - depth];
        put_number(&encoder->part, LINE_FUNCTION,
                   function_id(encoder, functions->all.items[function].name_alone, position));
        put_number(&encoder->part, LINE_NUMBER, position.line);
        put_nested(&encoder->message, LOCATION_LINE, &encoder->part);
    }
}

static void put_location(struct encoder *encoder, uint32_t frame)
{
    struct location location = encoder->functions->profile->frames.items[frame];
    const struct symbol *symbol = &frame_function(encoder->functions, frame)->symbol;
    put_number(&encoder->message, LOCATION_ID, frame);
    encoder->source.count = 0;
    if (location.module && !module_is_unknown(location.module)) {
        struct pprof_mapping *mapping = mapping_of(encoder, location.module);
        uint64_t address =
            location.module->start + location.offset - file_offset_of(location.module);
        if (!symbol->is_ambiguous)
            location_frames(location, &encoder->source);
        mapping->limit = MAX(mapping->limit, address + 1);
        mapping->has_names |= symbol->is_named;
        mapping->has_lines |= encoder->source.count > 0;
        mapping->has_inlined |= encoder->functions->frames.items[frame].inlined_count > 0;
        put_number(&encoder->message, LOCATION_MAPPING,
                   (uint64_t)(mapping - encoder->mappings.items) + 1);
        put_number(&encoder->message, LOCATION_ADDRESS, address);
    }
    put_lines(encoder, frame);
    put_number(&encoder->message, LOCATION_IS_FOLDED, symbol->is_ambiguous);
    put_nested(&encoder->profile, PROFILE_LOCATION, &encoder->message);
}

static void put_label(struct encoder *encoder, const char *key, unsigned field, uint64_t value)
{
    if (!value)
        return;
    put_number(&encoder->part, LABEL_FIELD_KEY, string_index(encoder, key));
    put_number(&encoder->part, field, value);
    put_nested(&encoder->message, SAMPLE_LABEL, &encoder->part);
}

static void put_labels(struct encoder *encoder, const struct label_sets *sets, uint32_t id)
{
    static const struct {
        enum label_key key;
        const char *name;
    } exported[] = {{LABEL_COMM, "thread"},
                    {LABEL_REGION, "region"},
                    {LABEL_FILE, "recording"},
                    {LABEL_PID, "pid"},
                    {LABEL_TID, "tid"}};
    for (size_t i = 0; i < ARRAY_SIZE(exported); i++) {
        uint32_t value = label_value(sets, id, exported[i].key);
        const char *text = value ? label_text(sets, id, exported[i].key) : NULL;
        put_label(encoder, exported[i].name, text ? LABEL_FIELD_TEXT : LABEL_FIELD_NUMBER,
                  text ? string_index(encoder, text) : (uint64_t)(int64_t)(int32_t)value);
    }
}

static void put_sample(struct encoder *encoder, const struct bucket *bucket, bool has_states)
{
    static const char *const states[] = {"running", "blocked", "preempted"};
    const struct profile *profile = encoder->functions->profile;
    const struct stack_tree *stacks = &profile->stacks;
    for (uint32_t at = bucket->stack; at; at = tree_caller(stacks, at)) {
        uint32_t *is_written = map_slot(&encoder->written_frames, tree_key(stacks, at));
        if (!*is_written)
            put_location(encoder, tree_key(stacks, at));
        *is_written = true;
    }
    for (uint32_t at = bucket->stack; at; at = tree_caller(stacks, at))
        pack_varint(&encoder->part, tree_key(stacks, at));
    put_nested(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
    pack_varint(&encoder->part, bucket->weight.samples);
    pack_varint(&encoder->part, bucket->weight.period);
    put_nested(&encoder->message, SAMPLE_VALUES, &encoder->part);

    put_labels(encoder, &profile->labels, bucket->labels);
    if (has_states)
        put_label(encoder, "state", LABEL_FIELD_TEXT,
                  string_index(encoder, states[bucket_state(profile, bucket)]));
    put_nested(&encoder->profile, PROFILE_SAMPLE, &encoder->message);
}

static void put_mapping(struct encoder *encoder, const struct pprof_mapping *mapping)
{
    const struct module *module = mapping->module;
    byte_vector *message = &encoder->message;
    put_number(message, MAPPING_ID, (uint64_t)(mapping - encoder->mappings.items) + 1);
    put_number(message, MAPPING_START, module->start);
    put_number(message, MAPPING_LIMIT, mapping->limit);
    put_number(message, MAPPING_FILE_OFFSET, file_offset_of(module));
    put_number(message, MAPPING_PATH, string_index(encoder, module->path));
    put_number(message, MAPPING_BUILD_ID,
               string_index(encoder, build_id_text(&module->request.build_id).hex));
    put_number(message, MAPPING_HAS_FUNCTIONS, mapping->has_names);
    put_number(message, MAPPING_HAS_FILES, mapping->has_lines);
    put_number(message, MAPPING_HAS_LINES, mapping->has_lines);
    put_number(message, MAPPING_HAS_INLINED, mapping->has_inlined);
    put_nested(&encoder->profile, PROFILE_MAPPING, message);
}

/* pprof takes the first mapping for the program. */
static void map_program_first(struct encoder *encoder)
{
    vector_each(frame, &encoder->functions->profile->frames) {
        const struct module *module = frame->module;
        if (module_is_file(module) && !strstr(module->name, ".so")) {
            mapping_of(encoder, module);
            return;
        }
    }
}

static unsigned states_seen(const struct profile *profile, uint32_t event)
{
    unsigned states = 0;
    vector_each(bucket, &profile->buckets)
        if (bucket_event(profile, bucket) == event)
            states |= 1U << bucket_state(profile, bucket);
    return states;
}

static void put_heading(struct encoder *encoder, const struct profile_event *event, unsigned states,
                        const struct caption *caption)
{
    bool is_time = event_is_time(event->event);
    const char *unit = is_time ? "nanoseconds" : "count";
    const char *name = !is_time                         ? event->event->name
                       : states <= 1U << STATE_RUNNING  ? "cpu"
                       : states & (1U << STATE_RUNNING) ? "wall"
                                                        : "off_cpu";
    put_type(encoder, PROFILE_SAMPLE_TYPE, "samples", "count");
    put_type(encoder, PROFILE_SAMPLE_TYPE, name, unit);
    put_type(encoder, PROFILE_PERIOD_TYPE, name, unit);
    put_number(&encoder->profile, PROFILE_PERIOD,
               event->weight.period / MAX(event->weight.samples, 1));
    put_number(&encoder->profile, PROFILE_TIME, caption->start_wall_ns);
    put_number(&encoder->profile, PROFILE_DURATION, caption->duration_ns);
    vector_each(note, &caption->notes)
        put_number(&encoder->profile, PROFILE_COMMENT, string_index(encoder, *note));
}

void pprof_write(FILE *out, const struct functions *functions, uint32_t event,
                 const struct caption *caption)
{
    const struct profile *profile = functions->profile;
    struct encoder encoder = {.functions = functions};
    unsigned states = states_seen(profile, event);
    string_index(&encoder, "");
    put_heading(&encoder, &profile->events.items[event], states, caption);
    map_program_first(&encoder);
    vector_each(bucket, &profile->buckets)
        if (bucket_event(profile, bucket) == event)
            put_sample(&encoder, bucket, states > 1U << STATE_RUNNING);
    vector_each(mapping, &encoder.mappings)
        put_mapping(&encoder, mapping);
    vector_each(text, &encoder.strings.values)
        put_bytes(&encoder.profile, PROFILE_STRING, text->bytes, text->size);
    bytes_gzip(&encoder.profile);
    fwrite(encoder.profile.items, 1, encoder.profile.count, out);

    vector_free(&encoder.profile);
    vector_free(&encoder.message);
    vector_free(&encoder.part);
    vector_free(&encoder.mappings);
    vector_free(&encoder.source);
    intern_cleanup(&encoder.strings);
    intern_cleanup(&encoder.function_ids);
    map_cleanup(&encoder.mapping_ids);
    map_cleanup(&encoder.written_frames);
}
