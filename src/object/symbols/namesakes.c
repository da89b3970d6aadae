#include "object/symbols/namesakes.h"

#include "base/format/paths.h"
#include "base/text.h"
#include "object/symbols/demangle.h"
#include "os/file.h"

#include <ctype.h>
#include <inttypes.h>

struct link {
    uint32_t key, next;
};

struct namesakes {
    struct namesake_source source;
    /* A hash table of the symbols by key_of. Numbers in it are an index + 1. */
    uint32_t *heads, mask;
    struct link *links;
    struct map declaring_stems;
    struct map numbers; /* in `results`, by address */
    VECTOR(struct distinction) results;
    struct arena text;
};

/* One of the functions that may have one name. Its texts are never NULL. */
struct namesake {
    const struct symbol_entry *symbol;
    const char *name, *clone; /* "work" and ".cold" */
    const char *signature, *file;
    uint32_t path; /* from debug data, where the file's name is not enough */
};

typedef VECTOR(struct namesake) members;

size_t length_without_clone(const char *name)
{
    static const char *const marks[] = {".constprop.", ".isra.", ".part.",  ".cold",
                                        ".lto_priv.",  ".llvm.", ".__uniq."};
    for (const char *dot = name; *dot && (dot = strchr(dot + 1, '.'));)
        for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
            if (text_starts(dot, marks[i]) &&
                (text_ends(marks[i], ".") || strchr(".", dot[strlen(marks[i])])))
                return (size_t)(dot - name);
    return strlen(name);
}

static bool is_rust_hash(const char *part)
{
    return text_starts(part, "17h") && strspn(part + 3, "0123456789abcdef") == 16;
}

/* The hash that ends a Rust symbol of the legacy form; NULL for other symbols. */
static const char *rust_hash(const char *symbol)
{
    for (const char *at = symbol; text_starts(symbol, "_ZN") && (at = strstr(at + 1, "17h"));)
        if (is_rust_hash(at))
            return at + strlen("17h");
    return NULL;
}

static bool is_rust(const char *symbol)
{
    return text_starts(symbol, "_R") || rust_hash(symbol);
}

char *symbol_signature(const char *symbol)
{
    if (!text_starts(symbol, "_Z"))
        return NULL;
    OWNED(free) char *bare = xstrndup(symbol, strcspn(symbol, ".@"));
    OWNED(free) char *signature = demangle_signature(bare);
    if (!signature)
        return NULL;
    return xformat("%s%s%s", signature, text_ends(bare, "D0Ev") ? " [deleting]" : "",
                   text_ends(symbol, "@plt") ? "@plt" : "");
}

/* The end of an identifier or a substitution in a mangled name, or else `at`. */
static const char *skip_word(const char *at)
{
    const char *end = at;
    size_t length = 0;
    while (*end >= '0' && *end <= '9')
        length = 10 * length + (size_t)(*end++ - '0');
    if (end > at)
        return length == 17 && is_rust_hash(at) ? at : end + strnlen(end, length);
    if (*at != 'S' && *at != 'T')
        return at;
    if (*at == 'S' && islower((unsigned char)at[1]))
        return at + 2;
    while (*end && *end++ != '_')
        continue;
    return end;
}

/* A few of its letters are enough, and much faster than all. */
static uint64_t sketch_of(const char *word, size_t length)
{
    const uint8_t *letters = (const uint8_t *)word;
    return length << 32 | (uint64_t)letters[length / 4] << 24 | letters[length / 2] << 16 |
           letters[length * 3 / 4] << 8 | letters[length - 1];
}

/*
 * Since version 18, clang may declare a template's parameters among its arguments. That is not
 * shown, so `whole` can differ for one name. All instances of such a template go by their stem.
 */
struct name_key {
    uint32_t whole, stem; /* the stem ends before the last list of template arguments */
    bool declares_parameters;
};

static bool is_declaration(const char *at)
{
    return *at == 'Q' || (*at == 'T' && islower((unsigned char)at[1]));
}

/*
 * Equal for C++ symbols that demangle to one name. Demangling all of a large library would take
 * longer than the report, so this hashes as much of the name as it can tell from the parameters.
 */
static struct name_key mangled_key(const char *symbol)
{
    const char *at = symbol + strlen("_Z");
    if (text_starts(at, "Th") || text_starts(at, "Tv")) /* a thunk's offsets are not shown */
        at += strspn(at, "Thvn_0123456789");
    bool is_local = *at == 'Z', is_nested = at[is_local] == 'N';
    at += is_local + is_nested;
    while (*at == 'K' || *at == 'V' || *at == 'R' || *at == 'O' || *at == 'L')
        at++;
    at += text_starts(at, "St") ? strlen("St") : 0;
    uint64_t key = 0, stem = 0;
    for (unsigned depth = 0; depth || is_nested || !key || *at == 'I';) {
        /* An L marks a static function, and is not shown. */
        at += !depth && *at == 'L';
        if (depth && is_declaration(at))
            return (struct name_key){(uint32_t)hash_word(key), (uint32_t)hash_word(stem), true};
        stem = !depth && *at == 'I' ? key : stem;
        const char *end = skip_word(at);
        if (end == at) {
            if (*at == 'I' || (depth && *at == 'N'))
                depth++;
            else if (depth && *at == 'E')
                depth--;
            else if (!depth || !(islower((unsigned char)*at) || (*at && strchr("PROK", *at))))
                break;
            end++;
        }
        key = hash_word(key + sketch_of(at, (size_t)(end - at))) | 1;
        at = end;
    }
    return (struct name_key){(uint32_t)hash_word(key), (uint32_t)hash_word(stem), false};
}

static struct name_key key_of(const char *symbol)
{
    if (text_starts(symbol, "_Z"))
        return mangled_key(symbol);
    size_t length = (size_t)(strchrnul(symbol, '@') - symbol);
    if (memchr(symbol, '.', length))
        length = MIN(length_without_clone(symbol), length);
    return (struct name_key){.whole = (uint32_t)hash_bytes(symbol, length)};
}

static uint32_t choose_key(const struct namesakes *namesakes, struct name_key key)
{
    return map_get(&namesakes->declaring_stems, key.stem) ? key.stem : key.whole;
}

struct namesakes *namesakes_new(struct namesake_source source)
{
    enum { AHEAD = 16, CACHE_LINE = 64 };
    const struct symbol_entry *symbols = source.symbols->symbols.items;
    size_t count = source.symbols->symbols.count;
    struct namesakes namesakes = {source, .mask = (1U << (63 - __builtin_clzl(count | 1))) - 1};
    namesakes.heads = xcalloc(namesakes.mask + 1UL, sizeof(*namesakes.heads));
    /* A fresh page that is read before it is written faults twice. */
    explicit_bzero(namesakes.heads, (namesakes.mask + 1UL) * sizeof(*namesakes.heads));
    namesakes.links = xcalloc(count + 1, sizeof(*namesakes.links));
    for (size_t i = 0; i < count; i++) {
        /* The names lie in another order than the addresses. */
        const char *ahead = symbols[MIN(i + AHEAD, count - 1)].name;
        __builtin_prefetch(ahead);
        __builtin_prefetch(ahead + CACHE_LINE);
        struct name_key key = key_of(symbols[i].name);
        if (key.declares_parameters && key.stem)
            *map_slot(&namesakes.declaring_stems, key.stem) = 1;
        namesakes.links[i + 1] = (struct link){key.whole, key.stem}; /* until the next loop */
    }
    for (size_t i = 0; i < count; i++) {
        struct link both = namesakes.links[i + 1];
        uint32_t key = choose_key(&namesakes, (struct name_key){both.key, both.next, false});
        uint32_t *head = &namesakes.heads[key & namesakes.mask];
        namesakes.links[i + 1] = (struct link){key, *head};
        *head = (uint32_t)i + 1;
    }
    return xmemdup(&namesakes, sizeof(namesakes));
}

void namesakes_free(struct namesakes *namesakes)
{
    if (!namesakes)
        return;
    free(namesakes->heads);
    free(namesakes->links);
    map_cleanup(&namesakes->declaring_stems);
    map_cleanup(&namesakes->numbers);
    vector_free(&namesakes->results);
    arena_cleanup(&namesakes->text);
    free(namesakes);
}

static struct namesake member_of(const struct symbol_entry *symbol, struct arena *text)
{
    const char *name = demangle(text, symbol->name);
    size_t length = length_without_clone(name);
    /* Rust's file symbols name units of code generation, which differ from build to build. */
    bool has_file = symbol->source_file && !is_rust(symbol->name);
    return (struct namesake){symbol, arena_copy(text, name, length), name + length,
                             .file = has_file ? path_base(symbol->source_file) : ""};
}

/* These suffixes tell static functions apart for the linker, and do not mark copies. */
static bool is_original(const struct namesake *member)
{
    const char *rest = member->clone;
    if (text_starts(rest, ".lto_priv.") || text_starts(rest, ".__uniq."))
        rest = strchrnul(strchr(rest + 1, '.') + 1, '.');
    return !*rest;
}

/* A library may export old versions of a function, which are that function to its users. */
static bool are_versions(const struct symbol_entry *a, const struct symbol_entry *b)
{
    size_t length = strcspn(a->name, "@");
    return a != b && a->binding != BINDING_LOCAL && b->binding != BINDING_LOCAL &&
           length == strcspn(b->name, "@") && strncmp(a->name, b->name, length) == 0;
}

static bool are_twins(const struct namesake *a, const struct namesake *b)
{
    return a->path == b->path && text_equal(a->clone, b->clone) &&
           !are_versions(a->symbol, b->symbol);
}

static int by_name(const void *first, const void *second)
{
    const struct namesake *a = first, *b = second;
    return strcmp(a->name, b->name) ?: COMPARE(a->symbol, b->symbol);
}

static int by_signature_and_file(const void *first, const void *second)
{
    const struct namesake *a = first, *b = second;
    return strcmp(a->signature, b->signature) ?: strcmp(a->file, b->file) ?: by_name(a, b);
}

/* The end of the run of members that have the first one's text at that offset. */
static struct namesake *end_of_run(struct namesake *first, const struct namesake *end, size_t field)
{
    struct namesake *last = first;
    while (last < end && text_equal(*(const char **)((char *)first + field),
                                    *(const char **)((char *)last + field)))
        last++;
    return last;
}

#define EACH_RUN(run, run_end, first, end, field)                                             \
    for (struct namesake *run = (first), *run_end;                                            \
         run < (end) && (run_end = end_of_run(run, (end), offsetof(struct namesake, field))); \
         run = run_end)

/* The clone of a global function is a local symbol, but is no static function of its file. */
static void adopt_clones(struct namesake *first, struct namesake *end)
{
    if (*first->file)
        return;
    EACH_RUN(run, run_end, first, end, file) {
        bool has_original = false;
        for (struct namesake *member = run; member < run_end; member++)
            has_original |= is_original(member);
        for (struct namesake *member = run; member < run_end && !has_original; member++)
            member->file = "";
    }
    qsort(first, (size_t)(end - first), sizeof(*first), by_signature_and_file);
}

static void find_paths(const struct namesake_source *source, struct namesake *first,
                       struct namesake *end, struct path_set *paths)
{
    bool has_twins = false;
    for (struct namesake *member = first; member < end && !has_twins; member++)
        for (struct namesake *other = first; other < member; other++)
            has_twins |= are_twins(member, other);
    if (!has_twins || !source->find_frames || is_rust(first->symbol->name))
        return;
    OWNED(vector) source_frames frames = {0};
    for (struct namesake *member = first; member < end; member++) {
        frames.count = 0;
        source->find_frames(source->context, member->symbol->start, &frames);
        if (frames.count && vector_last(&frames)->file)
            member->path = path_set_add(paths, vector_last(&frames)->file);
    }
}

/* The counts include the member itself. */
struct standing {
    size_t rank, twins, originals;
};

static struct standing standing_of(const struct namesake *member, const struct namesake *first,
                                   const struct namesake *end)
{
    struct standing standing = {0};
    for (const struct namesake *other = first; other < end; other++) {
        standing.twins += are_twins(member, other);
        standing.originals += is_original(other);
        standing.rank = other == member ? standing.twins : standing.rank;
    }
    return standing;
}

/* What finds a member in another build, among the others of its signature and file. */
static const char *origin_of(struct namesakes *namesakes, const struct namesake *member,
                             const char *file, struct standing standing)
{
    const char *symbol = member->symbol->name;
    /* The instances of a generic Rust function come in no lasting order, but have hashes. */
    if (is_rust(symbol))
        return standing.twins > 1 && rust_hash(symbol)
                   ? arena_format(&namesakes->text, "#%.16s", rust_hash(symbol))
                   : NULL;
    if (standing.twins > 1 && is_original(member) && !namesakes->source.is_partial)
        return arena_format(&namesakes->text, "%s#%zu/%zu", file, standing.rank, standing.twins);
    if (standing.originals > 1 && is_original(member) && *member->clone)
        return arena_format(&namesakes->text, "#%s", member->clone);
    return *file ? arena_string(&namesakes->text, file) : NULL;
}

/* The members have one signature and one file's name. `common` says what they need so far. */
static void name_members(struct namesakes *namesakes, struct namesake *first, struct namesake *end,
                         struct distinction common)
{
    struct arena *text = &namesakes->text;
    OWNED(path_set) struct path_set paths = {0};
    find_paths(&namesakes->source, first, end, &paths);
    for (struct namesake *member = first; member < end; member++) {
        struct standing standing = standing_of(member, first, end);
        bool has_path = member->path && paths.paths.values.count > 1;
        const char *file = has_path ? path_set_ending(&paths, member->path) : member->file;
        struct distinction own = common;
        own.signature = *member->signature ? arena_string(text, member->signature) : NULL;
        own.origin = origin_of(namesakes, member, file, standing);
        bool is_numbered = own.origin && strchr(own.origin, '#') && !is_rust(member->symbol->name);
        const char *name = own.needs_signature ? own.signature ?: member->name : member->name;
        if (standing.twins > 1)
            own.name =
                arena_format(text, "%s%s (%s%sat 0x%" PRIx64 ")", name, member->clone, file,
                             *file ? " " : "", member->symbol->start - namesakes->source.base);
        else if ((own.needs_origin || has_path) && *file)
            own.name = arena_format(text, "%s%s (%s)", name, member->clone, file);
        else if (own.needs_signature || is_numbered)
            own.name = arena_format(text, "%s%s", name, member->clone);
        own.needs_origin |= has_path || is_numbered;
        vector_push(&namesakes->results, own);
        *map_slot(&namesakes->numbers, member->symbol->start) = (uint32_t)namesakes->results.count;
    }
}

/* The members have one name. */
static void name_family(struct namesakes *namesakes, struct namesake *first, struct namesake *end,
                        struct arena *scratch)
{
    for (struct namesake *member = first; member < end; member++) {
        OWNED(free) char *signature = symbol_signature(member->symbol->name);
        member->signature = arena_string(scratch, signature ?: "");
    }
    qsort(first, (size_t)(end - first), sizeof(*first), by_signature_and_file);
    EACH_RUN(overload, overload_end, first, end, signature) {
        adopt_clones(overload, overload_end);
        struct distinction common = {
            .needs_signature = overload > first || overload_end < end,
            .needs_origin = !text_equal(overload->file, overload_end[-1].file),
        };
        EACH_RUN(run, run_end, overload, overload_end, file)
            name_members(namesakes, run, run_end, common);
    }
}

/* Names all symbols that have one key at once, so that each is demangled once. */
static void name_all_like(struct namesakes *namesakes, const char *symbol_name)
{
    const struct symbol_table *table = namesakes->source.symbols;
    OWNED(arena) struct arena scratch = {0};
    OWNED(vector) members all = {0};
    uint32_t key = choose_key(namesakes, key_of(symbol_name));
    for (uint32_t at = namesakes->heads[key & namesakes->mask]; at;
         at = namesakes->links[at].next) {
        const struct symbol_entry *symbol = &table->symbols.items[at - 1];
        if (namesakes->links[at].key == key &&
            symbol_table_find(table, symbol->start).best == symbol)
            vector_push(&all, member_of(symbol, &scratch));
    }
    vector_sort(&all, by_name);
    if (all.count)
        EACH_RUN(family, family_end, all.items, all.items + all.count, name)
            name_family(namesakes, family, family_end, &scratch);
}

struct distinction namesakes_distinguish(struct namesakes *namesakes, uint64_t address)
{
    const struct symbol_entry *symbol = symbol_table_find(namesakes->source.symbols, address).best;
    if (!symbol || symbol->start != address)
        return (struct distinction){0};
    if (!map_get(&namesakes->numbers, address))
        name_all_like(namesakes, symbol->name);
    uint32_t number = map_get(&namesakes->numbers, address);
    return number ? namesakes->results.items[number - 1] : (struct distinction){0};
}
