#include "object/object.h"

#include "base/map.h"
#include "base/text.h"
#include "object/elf/elf_functions.h"
#include "object/symbols/demangle.h"
#include "object/symbols/folding.h"
#include "object/symbols/inner_labels.h"

struct object {
    pthread_mutex_t mutex;
    struct elf_file *file;
    struct companion_finder finder;
    struct cfi *eh_frame;

    bool sought_debug_file, loaded_symbols, loaded_debug_frame;
    struct elf_file *debug_file, *mini_debug_file;
    struct debug_info *debug_info;
    struct cfi *debug_frame;
    struct symbol_table symbols;
    bool has_all_symbols, may_be_folded, may_hide_folding;
    struct map symbol_names; /* their hashes, only where folding may be hidden */

    struct arena text;
    struct map function_numbers; /* by the address of a symbol or of a name in DWARF */
    struct namesakes *namesakes; /* NULL until needed */
    VECTOR(struct function_entry) functions;
};

struct object *object_new(struct elf_file *file, struct companion_finder finder)
{
    struct object object = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                            .file = file,
                            .finder = finder,
                            .eh_frame = cfi_from_eh_frame(file)};
    return xmemdup(&object, sizeof(object));
}

void object_free(struct object *object)
{
    if (!object)
        return;
    cfi_free(object->eh_frame);
    cfi_free(object->debug_frame);
    debug_info_free(object->debug_info);
    elf_file_close(object->mini_debug_file);
    symbol_table_cleanup(&object->symbols);
    arena_cleanup(&object->text);
    map_cleanup(&object->function_numbers);
    map_cleanup(&object->symbol_names);
    namesakes_free(object->namesakes);
    vector_free(&object->functions);
    free(object);
}

const struct elf_file *object_file(const struct object *object)
{
    return object->file;
}

bool object_has_code(const struct object *object)
{
    return !elf_file_is_debug_only(object->file);
}

bool object_address(const struct object *object, uint64_t file_offset, uint64_t *address)
{
    bool found = false;
    vector_each(segment, &object->file->segments) {
        if (segment->p_type != PT_LOAD || file_offset - segment->p_offset >= segment->p_filesz)
            continue;
        *address = file_offset - segment->p_offset + segment->p_vaddr;
        found = true;
        if (segment->p_flags & PF_X)
            break;
    }
    return found;
}

static void seek_debug_file(struct object *object)
{
    if (object->sought_debug_file)
        return;
    object->sought_debug_file = true;
    object->debug_file = object->file;
    if (elf_file_richness(object->file) < RICHEST_FILE) {
        struct companion_request request = {.kind = COMPANION_DEBUG,
                                            .build_id = object->file->build_id};
        object->debug_file = object->finder.find(object->finder.context, &request) ?: object->file;
    }
    object->debug_info = debug_info_new(object->debug_file, object->finder);
}

static void load_symbols(struct object *object)
{
    if (object->loaded_symbols)
        return;
    object->loaded_symbols = true;
    seek_debug_file(object);
    struct symbol_table *table = &object->symbols;
    object->has_all_symbols = add_elf_symbols(table, object->debug_file, SHT_SYMTAB) ||
                              add_elf_symbols(table, object->file, SHT_SYMTAB);
    if (!object->has_all_symbols) {
        struct bytes mini = elf_file_content(object->file, ".gnu_debugdata");
        if (mini.size &&
            succeeded(elf_file_from_image(object->file->path, mini, &object->mini_debug_file)))
            object->has_all_symbols = add_elf_symbols(table, object->mini_debug_file, SHT_SYMTAB);
        object->has_all_symbols |= add_go_functions(table, object->file);
    }
    add_elf_symbols(table, object->file, SHT_DYNSYM);
    add_plt_stubs(table, object->file, &object->text);
    symbol_table_sort(table);
    object->may_hide_folding =
        elf_file_may_hide_folding(object->file) || elf_file_may_hide_folding(object->debug_file);
    object->may_be_folded =
        elf_file_may_be_folded(object->file) || elf_file_may_be_folded(object->debug_file);
}

static bool find_description(struct object *object, uint64_t address,
                             struct frame_description *description)
{
    if (cfi_find(object->eh_frame, address, description))
        return true;
    if (!object->loaded_debug_frame) {
        object->loaded_debug_frame = true;
        object->debug_frame = cfi_from_debug_frame(object->file);
        if (!object->debug_frame) {
            seek_debug_file(object);
            object->debug_frame = cfi_from_debug_frame(object->debug_file);
        }
    }
    return cfi_find(object->debug_frame, address, description);
}

/* A symbol without a size must not run on into a stripped function after it. */
static bool label_reaches(struct object *object, const struct symbol_entry *label, uint64_t address)
{
    struct frame_description description;
    if (find_description(object, address, &description))
        return description.start <= label->start;
    return !find_description(object, label->start, &description) && object->has_all_symbols;
}

static void find_folded_away(struct object *object, const struct symbol_entry *kept,
                             struct folded_functions *folded)
{
    if (!object->may_hide_folding || !object->debug_info)
        return;
    if (!object->symbol_names.count)
        vector_each(symbol, &object->symbols.symbols)
            *map_slot(&object->symbol_names, hash_bytes(symbol->name, strcspn(symbol->name, "@"))) =
                true;
    debug_info_folded(
        object->debug_info,
        &(struct folded_query){kept->start, kept->end - kept->start, &object->symbol_names},
        folded);
}

static struct function_entry function_of(struct object *object, struct symbol_group group)
{
    uint32_t *number = map_slot(&object->function_numbers, (uintptr_t)group.best);
    if (!*number) {
        group = function_around_label(&object->symbols, object->file, group);
        struct function_entry function = {.start = group.best->start,
                                          .name = demangle(&object->text, group.best->name),
                                          .source_file = group.best->source_file};
        OWNED(vector) struct folded_functions folded_away = {0};
        find_folded_away(object, group.best, &folded_away);
        const char *folded = object->may_be_folded ? folded_name(group, &folded_away, function.name,
                                                                 object->debug_info, &object->text)
                                                   : NULL;
        function.name = folded ?: function.name;
        function.is_ambiguous = folded;
        vector_push(&object->functions, function);
        *number = (uint32_t)object->functions.count;
    }
    return object->functions.items[*number - 1];
}

/* Those whose CFI, if they have any, does not say so: arm64's vDSO, Go's and musl's. */
static bool is_signal_trampoline(const char *name)
{
    return text_equal(name, "__kernel_rt_sigreturn") || text_starts(name, "runtime.sigreturn") ||
           text_equal(name, "__restore_rt") || text_equal(name, "__restore");
}

bool object_function(struct object *object, uint64_t address, struct function_entry *function)
{
    LOCK_SCOPE(&object->mutex);
    load_symbols(object);
    struct symbol_group group = symbol_table_find(&object->symbols, address);
    if (group.best && group.best->is_unsized && !label_reaches(object, group.best, address))
        group.best = NULL;
    if (!group.best) {
        struct frame_description description;
        bool is_described = find_description(object, address, &description);
        /* A signal trampoline is returned into, so it is looked up just before its symbol. */
        group = symbol_table_find(&object->symbols, address + 1);
        if (group.best && !(is_described && description.is_signal_frame) &&
            !is_signal_trampoline(group.best->name))
            group.best = NULL;
        if (is_described)
            *function = (struct function_entry){.start = description.start};
        else if (!group.best)
            return false;
    }
    if (group.best)
        *function = function_of(object, group);
    return true;
}

static void find_frames(void *info, uint64_t address, source_frames *frames)
{
    if (info)
        debug_info_frames(info, address, frames);
}

struct distinction object_distinguish(struct object *object, uint64_t address)
{
    LOCK_SCOPE(&object->mutex);
    load_symbols(object);
    if (!object->namesakes)
        object->namesakes = namesakes_new((struct namesake_source){
            &object->symbols, .find_frames = find_frames, .context = object->debug_info});
    return namesakes_distinguish(object->namesakes, address);
}

const struct symbol_table *object_symbols(struct object *object)
{
    LOCK_SCOPE(&object->mutex);
    load_symbols(object);
    return &object->symbols;
}

bool object_symbol_address(struct object *object, const char *name, uint64_t *address)
{
    const struct symbol_table *functions = object_symbols(object);
    vector_each(symbol, &functions->symbols) {
        if (text_equal(symbol->name, name)) {
            *address = symbol->start;
            return true;
        }
    }
    /* Labels of data, such as the kernel's _edata, are not among the functions. */
    struct elf_symbols all = elf_file_symbols(
        object->debug_file, elf_file_section_of_type(object->debug_file, SHT_SYMTAB));
    for (size_t i = 1; i < all.count; i++) {
        GElf_Sym symbol;
        if (text_equal(elf_symbols_get(&all, i, &symbol), name) && symbol.st_shndx != SHN_UNDEF) {
            *address = symbol.st_value;
            return true;
        }
    }
    return false;
}

static const char *demangled_once(struct object *object, const char *name)
{
    if (!name || name[0] != '_')
        return name;
    uint32_t *number = map_slot(&object->function_numbers, (uintptr_t)name);
    if (!*number) {
        vector_push(&object->functions, {.name = demangle(&object->text, name)});
        *number = (uint32_t)object->functions.count;
    }
    return object->functions.items[*number - 1].name;
}

void object_linkage_frames(struct object *object, uint64_t address, source_frames *frames)
{
    LOCK_SCOPE(&object->mutex);
    seek_debug_file(object);
    if (object->debug_info)
        debug_info_frames(object->debug_info, address, frames);
}

void object_frames(struct object *object, uint64_t address, source_frames *frames)
{
    size_t first = frames->count;
    object_linkage_frames(object, address, frames);
    LOCK_SCOPE(&object->mutex);
    for (size_t i = first; i < frames->count; i++) {
        struct source_frame *frame = &frames->items[i];
        frame->symbol =
            frame->function && text_starts(frame->function, "_Z") ? frame->function : NULL;
        frame->function = demangled_once(object, frame->function);
    }
}

bool object_line(struct object *object, uint64_t address, struct source_frame *frame)
{
    LOCK_SCOPE(&object->mutex);
    seek_debug_file(object);
    return object->debug_info && debug_info_line(object->debug_info, address, frame);
}

void object_read_ahead(struct object *object, const u64_vector *addresses, bool wants_scopes)
{
    LOCK_SCOPE(&object->mutex);
    seek_debug_file(object);
    if (object->debug_info)
        debug_info_read_ahead(object->debug_info, addresses, wants_scopes);
}

bool object_unwind_rule(struct object *object, uint64_t address, struct unwind_rule *rule)
{
    struct frame_description description;
    if (!cfi_find(object->eh_frame, address, &description)) {
        LOCK_SCOPE(&object->mutex);
        if (!find_description(object, address, &description))
            return false;
    }
    return cfi_rule(&description, address, rule);
}

struct elf_file *object_debug_file(struct object *object)
{
    LOCK_SCOPE(&object->mutex);
    seek_debug_file(object);
    return object->debug_info ? object->debug_file : NULL;
}

struct debug_info *object_debug_info(struct object *object)
{
    return object_debug_file(object) ? object->debug_info : NULL;
}

enum naming_level object_naming_level(struct object *object)
{
    LOCK_SCOPE(&object->mutex);
    load_symbols(object);
    if (object->has_all_symbols)
        return object->debug_info ? NAMES_AND_LINES : NAMES_ALL;
    return object->symbols.symbols.count ? NAMES_EXPORTED : NAMES_NONE;
}

bool object_hides_folding(struct object *object)
{
    LOCK_SCOPE(&object->mutex);
    load_symbols(object);
    return object->may_hide_folding && object->has_all_symbols && !object->debug_info;
}

const char *object_problem(struct object *object)
{
    LOCK_SCOPE(&object->mutex);
    return object->debug_info ? debug_info_problem(object->debug_info) : NULL;
}

const uint8_t *object_file_md5(struct object *object, const char *file)
{
    LOCK_SCOPE(&object->mutex);
    return object->debug_info ? debug_info_file_md5(object->debug_info, file) : NULL;
}
