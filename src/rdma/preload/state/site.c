/*
 * Unwinding takes microseconds, so it is done once for each stack. What is remembered is where each
 * return address lay: a later call from the same place, with the same stack pointer, has the same
 * stack if they all still lie there.
 */
#include "rdma/preload/state/site.h"

#include "base/map.h"
#include "base/text.h"
#include "os/file.h"
#include "rdma/preload/state/import_slot.h"
#include "rdma/preload/state/process.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

enum { BUCKETS = 1 << 14, MAX_KNOWN = 1 << 16, MAX_IN_BUCKET = 256, MAX_FRAME_SIZE = 1 << 20 };

struct known_stack {
    struct caller caller;
    struct known_stack *next;
    uint32_t site, depth;
    struct return_slot {
        const uintptr_t *place;
        uintptr_t address;
    } slots[SITE_DEPTH];
};

static struct known_stack *_Atomic buckets[BUCKETS];
static size_t known_count;
static struct map site_numbers;

static void forget_sites(void)
{
    if (known_count)
        memset(buckets, 0, sizeof(buckets));
    known_count = 0;
    site_numbers = (struct map){0};
}
ON_FORK(forget_sites)

struct stack_walk {
    struct known_stack stack;
    const uintptr_t *callee_frame;
};

/* NULL if it is not there, as in the frame of a signal. */
__attribute__((no_sanitize("address"))) static const uintptr_t *
find_slot(const uintptr_t *low, const uintptr_t *high, uintptr_t address)
{
    if (!low || low >= high || high - low > MAX_FRAME_SIZE)
        return NULL;
#if defined(__x86_64__)
    low = high - 1;
#endif
    for (; low < high; low++)
        if (*low == address)
            return low;
    return NULL;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *data)
{
    struct stack_walk *walk = data;
    struct known_stack *stack = &walk->stack;
    uintptr_t address = _Unwind_GetIP(context);
    const uintptr_t *low = walk->callee_frame;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    walk->callee_frame = (const uintptr_t *)_Unwind_GetCFA(context);
    if (!stack->depth && address != (uintptr_t)stack->caller.address)
        return _URC_NO_REASON;
    const uintptr_t *place = find_slot(low, walk->callee_frame, address);
    if (!address || !place)
        return _URC_END_OF_STACK;
    stack->slots[stack->depth++] = (struct return_slot){place, address};
    return stack->depth < SITE_DEPTH ? _URC_NO_REASON : _URC_END_OF_STACK;
}

struct module_search {
    uintptr_t address;
    struct shared_module module;
};

static int find_module(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct module_search *search = data;
    struct shared_module *module = &search->module;
    const ElfW(Phdr) *end = object->dlpi_phdr + object->dlpi_phnum;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < end; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD && search->address - start < part->p_memsz)
            *module = (struct shared_module){start, part->p_memsz, part->p_offset, 0, {0}, ""};
    }
    if (!module->length)
        return 0;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < end; part++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct bytes notes = {(const uint8_t *)(object->dlpi_addr + part->p_vaddr), part->p_memsz};
        if (part->p_type == PT_NOTE && !module->build_id.size)
            module->build_id = build_id_from_notes(cursor_over(notes, BYTE_ORDER == BIG_ENDIAN));
    }
    if (!realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", module->path))
        snprintf(module->path, sizeof(module->path), "%s", object->dlpi_name);
    struct stat status;
    module->inode = stat(module->path, &status) == 0 ? status.st_ino : 0;
    return 1;
}

static uint16_t module_at(uintptr_t address)
{
    __auto_type modules = &process.shared->modules;
    shared_each(module, modules) if (address - module->start <
                                     module->length) return (uint16_t)(module - modules->items);
    OWNED(free) struct module_search *search = xcalloc(1, sizeof(*search));
    search->address = address;
    return dl_iterate_phdr(find_module, search) ? (uint16_t)shared_add(modules, search->module) : 0;
}

static void find_callee(struct shared_site *site)
{
    const struct shared_module *code = &process.shared->modules.items[site->modules[0]];
    uintptr_t slot =
        site->modules[0] ? import_slot(site->addresses[0], code->start, code->length) : 0;
    if (!slot || !module_at(slot))
        return;
    uintptr_t callee = *(const uintptr_t *)slot; /* NOLINT(performance-no-int-to-ptr) */
    uint16_t module = module_at(callee);
    if (module != site->modules[0]) {
        site->callee = callee;
        site->callee_module = module;
    }
}

static uint32_t number_of(const struct known_stack *stack)
{
    struct shared_site site = {.addresses = {(uintptr_t)stack->caller.address},
                               .unmaps = stack->caller.frame & FRAME_UNMAPS};
    uint64_t hash = site.unmaps;
    for (uint32_t i = 0; i < stack->depth; i++)
        site.addresses[i] = stack->slots[i].address;
    for (uint32_t i = 0; i < SITE_DEPTH && site.addresses[i]; i++) {
        site.modules[i] = module_at(site.addresses[i] - 1);
        hash = hash * 0x100000001b3 + hash_word(site.addresses[i]);
    }
    find_callee(&site);
    LOCK_SCOPE(&process.shared_mutex);
    __auto_type sites = &process.shared->sites;
    uint32_t number = map_get(&site_numbers, hash);
    if (!number && (number = shared_next(sites))) {
        sites->items[number] = site;
        sites->count = number;
        *map_slot(&site_numbers, hash) = number;
    }
    return number;
}

RARE static uint32_t unwind(struct caller caller, struct known_stack *_Atomic *bucket,
                            unsigned crowd)
{
    KEEP_ERRNO();
    struct stack_walk walk = {.stack.caller = caller};
    _Unwind_Backtrace(take_frame, &walk);
    walk.stack.site = number_of(&walk.stack);
    LOCK_SCOPE(&process.shared_mutex);
    if (known_count < MAX_KNOWN && crowd < MAX_IN_BUCKET) {
        known_count++;
        walk.stack.next = *bucket;
        *bucket = xmemdup(&walk.stack, sizeof(walk.stack));
    }
    return walk.stack.site;
}

/* It stops at the first difference, since the slots beyond may no longer be on the stack. */
__attribute__((no_sanitize("address"))) static bool is_current(const struct known_stack *stack)
{
#pragma GCC unroll 4
    for (uint32_t i = 1; i < stack->depth; i++)
        if (*stack->slots[i].place != stack->slots[i].address)
            return false;
    return true;
}

uint32_t site_of(struct caller caller)
{
    __auto_type bucket =
        &buckets[hash_word((uintptr_t)caller.address ^ caller.frame << 16) % BUCKETS];
    unsigned crowd = 0;
    for (const struct known_stack *stack = *bucket; stack; stack = stack->next, crowd++)
        if (stack->caller.address == caller.address && stack->caller.frame == caller.frame &&
            is_current(stack))
            return stack->site;
    return unwind(caller, bucket, crowd);
}

bool is_called_by_rdma_cm(struct caller caller)
{
    uint16_t module = module_at((uintptr_t)caller.address);
    return module == module_at((uintptr_t)site_of) ||
           text_starts(path_base(process.shared->modules.items[module].path), "librdmacm");
}
