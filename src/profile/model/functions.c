#include "profile/model/functions.h"

#include "base/format/paths.h"
#include "base/pack.h"
#include "os/file.h"
#include "profile/model/inlined_names.h"

/* A frame's line, until all files are known and their names can be shortened. */
struct frame_line {
    uint32_t path, line;
};

struct namer {
    struct functions *functions;
    struct intern_table identities;
    byte_vector identity;
    source_frames source;
    struct inlined_names inlined;
    struct path_set paths;
    struct map paths_by_address;
    VECTOR(struct frame_line) lines; /* by frame id */
};

static uint32_t function_id(struct namer *namer, const struct function *function)
{
    /* Functions of one name stay apart by address, but for copies: inlined, merged, or compiled
     * again by a JIT. */
    bool goes_by_name = function->is_inlined || namer->functions->profile->is_merged ||
                        module_is_jit(function->module);
    namer->identity.count = 0;
    pack_u64(&namer->identity, (uintptr_t)function->module);
    pack_u64(&namer->identity, goes_by_name ? function->is_inlined : function->symbol.start);
    if (goes_by_name)
        pack_string(&namer->identity, function->name ?: symbol_name(&function->symbol), 1);
    uint32_t id = intern(&namer->identities, namer->identity.items, namer->identity.count);
    if (id >= namer->functions->all.count) {
        struct function *added = vector_at(&namer->functions->all, id);
        *added = *function;
        added->name = added->name_alone = function->name ?: symbol_name(&function->symbol);
    }
    return id;
}

/* Until name_inlined runs, `inlined` holds indexes in the namer's list, not ids of functions. */
static void add_inlined(struct namer *namer, struct location location,
                        struct frame_functions *frame)
{
    namer->source.count = 0;
    location_frames(location, &namer->source);
    frame->first_inlined = (uint32_t)namer->functions->inlined.count;
    for (size_t i = namer->source.count; i-- > 1; frame->inlined_count++)
        vector_push(&namer->functions->inlined, inlined_names_add(&namer->inlined, location.module,
                                                                  &namer->source.items[i - 1]));
}

static void name_inlined(struct namer *namer)
{
    struct functions *functions = namer->functions;
    for (uint32_t id = 1; id < functions->all.count; id++)
        inlined_names_add_compiled(&namer->inlined, &functions->all.items[id].symbol);
    inlined_names_settle(&namer->inlined, &functions->texts);
    OWNED(free) uint32_t *ids = xcalloc(namer->inlined.all.count + 1, sizeof(*ids));
    vector_each(inlined, &namer->inlined.all) {
        struct function function = {{.name = inlined->plain_name, .is_named = true},
                                    inlined->module,
                                    .is_inlined = true,
                                    .name = inlined->name};
        ids[inlined - namer->inlined.all.items] = function_id(namer, &function);
    }
    vector_each(entry, &functions->inlined)
        *entry = ids[*entry];
}

/* Of functions with one name, that of the lowest rank is the one that people mean by it. */
enum object_rank { RANK_PROGRAM, RANK_LIBRARY, RANK_SYSTEM };

static enum object_rank rank_of(const struct module *module)
{
    if (!module_is_file(module))
        return RANK_SYSTEM;
    return strstr(module->name, ".so") ? RANK_LIBRARY : RANK_PROGRAM;
}

/* The loader has its own copies of `_start` and of parts of the C library, which go by those names.
 */
static bool may_have_namesake(const struct function *function)
{
    return function->module && function->symbol.is_named && !function->is_inlined &&
           !module_is_jit(function->module) && !text_starts(function->module->name, "ld-");
}

static void name_across_objects(struct functions *functions)
{
    struct claim {
        const char *object; /* of the lowest rank */
        enum object_rank rank;
        bool is_tied;
    };
    OWNED(free) struct claim *claims = xcalloc(functions->all.count + 1, sizeof(*claims));
    OWNED(intern) struct intern_table names = {0};
    vector_each(function, &functions->all) {
        if (!may_have_namesake(function))
            continue;
        struct claim *claim = &claims[intern_string(&names, function->name)];
        enum object_rank rank = rank_of(function->module);
        if (!claim->object || rank < claim->rank)
            *claim = (struct claim){function->module->name, rank, false};
        else if (rank == claim->rank)
            claim->is_tied |= !text_equal(function->module->name, claim->object);
    }
    vector_each(function, &functions->all) {
        /* Programs never share a stack, and their threads' names tell them apart. */
        if (!may_have_namesake(function) || rank_of(function->module) == RANK_PROGRAM)
            continue;
        struct claim claim = claims[intern_string(&names, function->name)];
        if (!claim.is_tied && text_equal(claim.object, function->module->name))
            continue;
        OWNED(free) char *name = xformat("%s (%s)", function->name, function->module->name);
        function->name_alone =
            intern_get(&functions->texts, intern_string(&functions->texts, name));
    }
}

static char *address_text(struct location location, const struct symbol *symbol)
{
    uint64_t into = location.offset - symbol->start;
    return into || symbol->is_named ? xformat("%s+0x%" PRIx64, symbol_name(symbol), into)
                                    : xstrdup(symbol->name);
}

static char *line_text(const char *file, uint32_t line, const struct symbol *symbol)
{
    return xformat("%s:%u%s", file, line, symbol->is_ambiguous ? " [ambiguous]" : "");
}

static char *text_without_line(struct location location, const struct symbol *symbol)
{
    return !symbol->is_named || !location.module || module_is_jit(location.module)
               ? xstrdup(symbol->name)
               : address_text(location, symbol);
}

char *source_line_text(struct location location, const struct symbol *symbol)
{
    struct source_frame source;
    return location_line(location, &source) && source.file
               ? line_text(path_base(source.file), source.line, symbol)
               : text_without_line(location, symbol);
}

static void add_line(struct namer *namer, uint32_t frame, const struct symbol *symbol)
{
    struct functions *functions = namer->functions;
    struct location location = functions->profile->frames.items[frame];
    struct source_frame source;
    if (location.module && location_line(location, &source) && source.file) {
        uint32_t *path = map_slot(&namer->paths_by_address, (uintptr_t)source.file);
        *path = *path ?: path_set_add(&namer->paths, source.file);
        *vector_at(&namer->lines, frame) = (struct frame_line){*path, source.line};
        return;
    }
    OWNED(free) char *text = text_without_line(location, symbol);
    functions->frames.items[frame].source_line = intern_string(&functions->source_lines, text);
}

static void name_lines(struct namer *namer)
{
    struct functions *functions = namer->functions;
    for (uint32_t frame = 1; frame < namer->lines.count; frame++) {
        struct frame_line own = namer->lines.items[frame];
        if (!own.path)
            continue;
        OWNED(free)
        char *text = line_text(path_set_ending(&namer->paths, own.path), own.line,
                               &frame_function(functions, frame)->symbol);
        functions->frames.items[frame].source_line = intern_string(&functions->source_lines, text);
    }
}

enum naming_detail function_detail(struct function_options options)
{
    return options.inlines        ? DETAIL_INLINED_FRAMES
           : options.source_lines ? DETAIL_LINES
                                  : DETAIL_SYMBOLS;
}

void functions_load(struct functions *functions, const struct profile *profile,
                    struct function_options options)
{
    *functions = (struct functions){.profile = profile};
    struct namer namer = {.functions = functions};
    bool is_of_branches =
        label_sets_end(&profile->labels) > 1 && label_value(&profile->labels, 1, LABEL_BRANCH_FROM);
    OWNED(free)
    struct symbol *symbols =
        locations_name(profile->frames.items, profile->frames.count, function_detail(options));
    for (uint32_t id = 1; id < profile->frames.count; id++) {
        struct location location = profile->frames.items[id];
        struct frame_functions *frame = vector_at(&functions->frames, id);
        struct function function = {.module = location.module};
        function.symbol = location.module
                              ? symbols[id]
                              : (struct symbol){.name = TRUNCATED_NAME, .is_named = true};
        frame->function = function_id(&namer, &function);
        if (options.inlines && location.module)
            add_inlined(&namer, location, frame);
        if (is_of_branches) {
            OWNED(free) char *text = address_text(location, &function.symbol);
            frame->address = intern_string(&functions->texts, text);
        }
        if (options.source_lines)
            add_line(&namer, id, &function.symbol);
    }
    name_lines(&namer);
    name_inlined(&namer);
    name_across_objects(functions);
    inlined_names_cleanup(&namer.inlined);
    path_set_cleanup(&namer.paths);
    map_cleanup(&namer.paths_by_address);
    vector_free(&namer.lines);
    intern_cleanup(&namer.identities);
    vector_free(&namer.identity);
    vector_free(&namer.source);
}

void functions_cleanup(struct functions *functions)
{
    vector_free(&functions->all);
    vector_free(&functions->frames);
    vector_free(&functions->inlined);
    intern_cleanup(&functions->source_lines);
    intern_cleanup(&functions->texts);
}
