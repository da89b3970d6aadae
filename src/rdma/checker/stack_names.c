#include "rdma/checker/stack_names.h"

#include "os/file.h"
#include "os/host.h"
#include "rdma/checker/session.h"
#include "rdma/checker/tail_call.h"
#include "symbolize/naming.h"
#include "symbolize/status.h"

struct stack_names *stack_names_new(void)
{
    static struct utsname host;
    host = host_names();
    struct stack_names *names = xcalloc(1, sizeof(*names));
    names->store = store_new(&(struct store_options){.hostname = host.nodename});
    names->modules = modules_new(names->store, &names->header);
    return names;
}

void stack_names_free(struct stack_names *names)
{
    if (!names)
        return;
    modules_free(names->modules);
    store_free(names->store);
    vector_free(&names->without_lines);
    free(names->pointer_call);
    free(names);
}

static struct location locate(struct stack_names *names, const struct shared_state *shared,
                              uint16_t number, uint64_t address)
{
    struct location unknown = {names->modules->unknown, 0};
    if (!number || number > shared_last(&shared->modules))
        return unknown;
    const struct shared_module *known = &shared->modules.items[number];
    OWNED(free) char *path = shared_text(known->path);
    struct mapping_record mapping = {.start = known->start,
                                     .length = known->length,
                                     .file_offset = known->file_offset,
                                     .inode.number = known->inode,
                                     .build_id = known->build_id,
                                     .path = path ?: "",
                                     .is_code = true};
    mapping.build_id.size = MIN(mapping.build_id.size, BUILD_ID_MAX);
    struct module *module = modules_for_mapping(names->modules, &mapping);
    return module ? (struct location){module, address - known->start + known->file_offset}
                  : unknown;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts(text, *prefixes))
        prefixes++;
    return *prefixes;
}

static bool is_go_between(const struct module *module)
{
    return starts_with_any(path_base(module->path),
                           (const char *[]){"libibverbs", "librdmacm", "libsonde-verbs", "libasan",
                                            "libtsan", "libstdc++", "libc++", NULL});
}

static bool is_rdma_header(const char *file)
{
    return text_ends(file, "infiniband/verbs.h") || text_ends(file, "rdma/rdma_verbs.h");
}

/* The data path is inline functions, which an unoptimised program has as functions of its own.
 * So are the containers and smart pointers of C++. */
static bool is_from_header(const char *function, const char *file)
{
    if (file)
        return is_rdma_header(file) || strstr(file, "/include/c++/");
    return starts_with_any(function,
                           (const char *[]){"ibv_post_", "ibv_poll_cq", "ibv_wr_", "ibv_start_poll",
                                            "ibv_next_poll", "__ibv_reg_mr", "rdma_post_", NULL});
}

static void add_frame(verbs_stack *stack, const struct module *module, const char *function,
                      const char *file, uint32_t line)
{
    if (stack->count || !is_from_header(function, file))
        vector_push(stack, {xstrdup(function), file && line ? xstrdup(file) : NULL,
                            xstrdup(module->path), .line = line});
}

static void note_lack_of_lines(struct stack_names *names, struct module *module)
{
    vector_each(known, &names->without_lines)
        if (*known == module)
            return;
    vector_push(&names->without_lines, module);
}

/* Without libc's frames that start a thread or the program, and the program's _start after them. */
static unsigned depth_of(const struct shared_state *shared, const struct shared_site *site)
{
    unsigned depth = 0, kept = 1;
    while (depth < SITE_DEPTH && site->addresses[depth])
        depth++;
    bool was_libc = false;
    for (unsigned i = 0; i < depth; i++) {
        const struct shared_module *module =
            &shared->modules.items[MIN(site->modules[i], shared_last(&shared->modules))];
        OWNED(free) char *path = shared_text(module->path);
        bool is_libc = path && text_starts(path_base(path), "libc.so");
        if (!is_libc && !(was_libc && i == depth - 1))
            kept = i + 1;
        was_libc = is_libc;
    }
    return MIN(kept, depth);
}

static void add_callee(struct stack_names *names, const struct shared_state *shared,
                       const struct shared_site *site, verbs_stack *stack)
{
    struct location callee = locate(names, shared, site->callee_module, site->callee);
    uint64_t address;
    struct object *object =
        site->callee && !is_go_between(callee.module) ? location_object(callee, &address) : NULL;
    OWNED(vector) source_frames frames = {0};
    if (object)
        tail_call_frames_in(object, address, site->unmaps, &frames);
    vector_each(frame, &frames)
        add_frame(stack, callee.module, frame->function ?: location_symbol(callee).name,
                  frame->file, frame->line);
}

verbs_stack stack_of_site(struct stack_names *names, const struct shared_state *shared,
                          uint32_t number)
{
    verbs_stack stack = {0};
    if (!number || number > shared_last(&shared->sites))
        return stack;
    const struct shared_site *site = &shared->sites.items[number];
    add_callee(names, shared, site, &stack);
    bool has_left_library = stack.count, may_lack_frame = false;
    for (unsigned i = 0, depth = depth_of(shared, site); i < depth; i++) {
        struct location location = locate(names, shared, site->modules[i], site->addresses[i] - 1);
        if (!has_left_library && is_go_between(location.module))
            continue;
        OWNED(vector) source_frames frames = {0};
        uint64_t address;
        struct object *object = has_left_library ? NULL : location_object(location, &address);
        bool is_direct = object && tail_call_frames(object, address + 1, site->unmaps, &frames);
        has_left_library = true;
        size_t skipped = frames.count;
        location_frames(location, &frames);
        if (i == 0 && !is_direct && !site->callee && frames.count && frames.items->file &&
            frames.items->line)
            may_lack_frame = !is_rdma_header(frames.items->file);
        const char *symbol = location_symbol(location).name;
        bool is_first = !stack.count;
        vector_each(frame, &frames)
            add_frame(&stack, location.module, frame->function ?: symbol, frame->file, frame->line);
        if (frames.count == skipped)
            add_frame(&stack, location.module, symbol, NULL, 0);
        if (is_first && stack.count && !vector_last(&stack)->file &&
            module_is_file(location.module))
            note_lack_of_lines(names, location.module);
    }
    if (may_lack_frame && stack.count)
        stack.items->may_lack_callee = true;
    if ((may_lack_frame || !stack.count) && !names->pointer_call)
        names->pointer_call = verbs_stack_place(&stack);
    return stack;
}

void stack_names_problems(struct stack_names *names, string_vector *notes)
{
    vector_each(module, &names->without_lines) {
        OWNED(module_status) struct module_status status = module_status(*module);
        vector_push(notes, xformat("no source lines for %s: %s%s%s", (*module)->path,
                                   status.problem ?: "it has no debug data", "; ",
                                   status.fix ?: "build it with -g"));
    }
    if (names->pointer_call)
        vector_push(notes,
                    xformat("the call at %s goes through a pointer, and a function that ends "
                            "by jumping into the library leaves no frame; if the line seems "
                            "one call short, build with -fno-optimize-sibling-calls",
                            names->pointer_call));
}
