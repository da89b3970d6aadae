#include "record/regions/prctl/sites.h"

#include "base/text.h"
#include "object/disasm/instruction.h"
#include "object/elf/elf_functions.h"

#include <sys/prctl.h>

/* Arguments are set this close to their call, and a wrapper is no longer than this. */
enum { LOOK_BACK = 160, MAX_WRAPPER_DEPTH = 2 };

#define TO_SYSCALL "\xbf\x9d\0\0\0" /* mov $157, %edi */
#define TO_KERNEL "\xb8\x9d\0\0\0"  /* mov $157, %eax */

/* What a register may hold. */
enum { IS_KNOWN = 1, MAY_BE_SWITCH = 2, IS_PRCTL_NUMBER = 4 };

/* Registers have DWARF's numbers. */
static const struct convention {
    uint16_t machine;
    uint8_t first, second, call_number, stack;
    uint32_t kept_by_calls;
    uint64_t prctl;
} conventions[] =
    {
        {EM_X86_64, 5, 4, 0, 7, 0xf0c8, 157},
        {EM_AARCH64, 0, 1, 8, 31, 0xbff80000, 167},
},
  go_on_x86 = {EM_X86_64, 0, 3, 0, 7, 0, 157};

enum callee { PRCTL, SYSCALL, KERNEL };

/* Code that takes the option as its callee does, or the slot in the GOT that points to such. */
struct entry_point {
    uint64_t first, last;
    enum callee callee;
};

typedef VECTOR(struct entry_point) entry_list;

struct site_search {
    const struct convention *convention;
    struct decoder *decoder;
    struct bytes code;
    uint64_t address;
    entry_list wrappers;
    enum prctl_use use;
};

static uint8_t value_of_constant(const struct site_search *search, uint64_t constant)
{
    bool is_switch =
        constant == PR_TASK_PERF_EVENTS_DISABLE || constant == PR_TASK_PERF_EVENTS_ENABLE;
    return IS_KNOWN | (is_switch ? MAY_BE_SWITCH : 0) |
           (constant == search->convention->prctl ? IS_PRCTL_NUMBER : 0);
}

static uint8_t value_written(const struct site_search *search, const struct effect *effect,
                             const uint8_t values[static NO_REGISTER])
{
    if (effect->memory.size || effect->read & register_bit(search->convention->stack))
        return 0;
    uint8_t possible = 0, known = effect->read || effect->has_immediate ? IS_KNOWN : 0;
    for (unsigned i = 0; i < NO_REGISTER; i++)
        if (effect->read >> i & 1) {
            possible |= values[i] & ~IS_KNOWN;
            known &= values[i];
        }
    if (effect->has_immediate)
        possible |= value_of_constant(search, effect->immediate) & ~IS_KNOWN;
    return possible | known;
}

/* x86 code that is built for size loads a small constant by push and pop. Returns what is popped.
 */
static uint8_t follow_stack(const struct site_search *search, const struct effect *effect,
                            const uint8_t *code, uint8_t *pushed)
{
    enum { REX_B = 0x41, POP = 0x58, PUSH_BYTE = 0x6a };
    if (search->convention->machine != EM_X86_64 || !effect->size)
        return 0;
    uint8_t popped = (code[code[0] == REX_B] & ~7) == POP ? *pushed : 0;
    if (code[0] == PUSH_BYTE)
        *pushed = value_of_constant(search, code[1]);
    else if (effect->written & register_bit(search->convention->stack) || effect->flow != FLOW_NEXT)
        *pushed = 0;
    return popped;
}

/* Decodes up to the site. False if that is no instruction's start. x86 soon falls into step. */
static bool sweep(const struct site_search *search, size_t site, uint8_t values[static NO_REGISTER],
                  size_t *function_start)
{
    size_t at = *function_start = site - MIN(site, LOOK_BACK);
    uint8_t pushed = 0;
    while (at < site) {
        struct bytes rest = {search->code.data + at, search->code.size - at};
        struct effect effect = decoder_effect(search->decoder, rest, search->address + at);
        uint8_t value = value_written(search, &effect, values) |
                        follow_stack(search, &effect, rest.data, &pushed);
        uint32_t clobbered = effect.flow == FLOW_CALL ? ~search->convention->kept_by_calls : 0;
        bool leaves = effect.flow == FLOW_RETURN || effect.flow == FLOW_JUMP;
        /* A jump that goes far is a call, and the last of its function. */
        bool ends_function = leaves && (!effect.is_direct ||
                                        effect.destination < search->address + *function_start ||
                                        effect.destination > search->address + site);
        for (unsigned i = 0; i < NO_REGISTER; i++)
            if (leaves || clobbered >> i & 1)
                values[i] = 0;
            else if (effect.written >> i & 1)
                values[i] = value;
        at += MAX(effect.size, 1);
        *function_start = ends_function ? at : *function_start;
    }
    return at == site;
}

static void judge_site(struct site_search *search, size_t site, enum callee callee)
{
    const struct convention *convention = search->convention;
    uint8_t values[NO_REGISTER] = {0};
    size_t start;
    if (!sweep(search, site, values, &start))
        return;
    uint8_t number = values[callee == KERNEL ? convention->call_number : convention->first];
    uint8_t option = values[callee == SYSCALL ? convention->second : convention->first];
    if (callee != PRCTL && !(number & IS_PRCTL_NUMBER))
        return;
    if (option & MAY_BE_SWITCH)
        search->use = PRCTL_SWITCHES_EVENTS;
    else if (!(option & IS_KNOWN))
        vector_push(&search->wrappers, {search->address + start, search->address + site, PRCTL});
}

/* Where the call or jump at `at` leads, or the slot that it reads or loads; 0 if there is none. */
static uint64_t destination_at(const struct site_search *search, size_t at, bool *enters_kernel)
{
    uint8_t bytes[6] = {0};
    memcpy(bytes, search->code.data + at, MIN(sizeof(bytes), search->code.size - at));
    uint64_t address = search->address + at;
    int32_t word;
    if (search->convention->machine == EM_AARCH64) {
        memcpy(&word, bytes, sizeof(word));
        struct effect effect = arm64_effect((uint32_t)word, address);
        *enters_kernel = effect.flow == FLOW_SYSTEM_CALL;
        return effect.destination;
    }
    *enters_kernel = bytes[0] == 0x0f && bytes[1] == 0x05;
    size_t opcode = bytes[0] == 0xe8 || bytes[0] == 0xe9                         ? 1
                    : bytes[0] == 0xff && (bytes[1] == 0x15 || bytes[1] == 0x25) ? 2
                                                                                 : 0;
    if (!opcode)
        return 0;
    memcpy(&word, bytes + opcode, sizeof(word));
    return address + opcode + sizeof(word) + (uint64_t)(int64_t)word;
}

/* The place of the next instruction that may be a site. On x86, few bytes are worth a look. */
static size_t next_candidate(const struct site_search *search, size_t at)
{
    typedef uint8_t block __attribute__((vector_size(16)));
    for (; search->convention->machine == EM_X86_64 && at + sizeof(block) < search->code.size;
         at += sizeof(block)) {
        block first, second;
        uint64_t halves[2];
        memcpy(&first, search->code.data + at, sizeof(first));
        memcpy(&second, search->code.data + at + 1, sizeof(second));
        __auto_type found = (first == 0xe8) | (first == 0xe9) |
                            ((first == 0x0f) & (second == 0x05)) |
                            ((first == 0xff) & ((second == 0x15) | (second == 0x25)));
        memcpy(halves, &found, sizeof(halves));
        if (halves[0] | halves[1])
            return at + (size_t)(halves[0] ? __builtin_ctzll(halves[0])
                                           : 64 + __builtin_ctzll(halves[1])) /
                            8;
    }
    return at;
}

/* Returns how many sites lead to the entries. */
static size_t judge_sites(struct site_search *search, const entry_list *entries,
                          bool wants_raw_calls)
{
    size_t step = search->convention->machine == EM_AARCH64 ? 4 : 1, count = 0;
    for (size_t at = 0; at < search->code.size; at = next_candidate(search, at + step)) {
        bool enters_kernel;
        uint64_t destination = destination_at(search, at, &enters_kernel);
        uint64_t address = search->address + at;
        if (enters_kernel && wants_raw_calls)
            judge_site(search, at, KERNEL);
        for (size_t i = 0; destination && i < entries->count; i++) {
            const struct entry_point *entry = &entries->items[i];
            if (destination >= entry->first && destination <= entry->last &&
                (address < entry->first || address > entry->last)) {
                judge_site(search, at, entry->callee);
                count += entry->callee == PRCTL;
            }
        }
    }
    return count;
}

static void add_entry(entry_list *entries, const char *name, uint64_t address)
{
    if (text_equal(name, "prctl") || text_equal(name, "prctl@plt"))
        vector_push(entries, {address, address, PRCTL});
    if (text_equal(name, "syscall") || text_equal(name, "syscall@plt"))
        vector_push(entries, {address, address, SYSCALL});
}

static void find_entries(const struct elf_file *file, entry_list *entries)
{
    OWNED(symbol_table) struct symbol_table table = {0};
    OWNED(arena) struct arena names = {0};
    if (!elf_file_section(file, ".interp"))
        add_elf_symbols(&table, file, SHT_SYMTAB);
    add_plt_stubs(&table, file, &names);
    vector_each(symbol, &table.symbols)
        add_entry(entries, symbol->name, symbol->start);
    struct elf_symbols imports = elf_file_symbols(file, elf_file_section_of_type(file, SHT_DYNSYM));
    for (struct cursor rest = cursor_over(elf_file_content(file, ".rela.dyn"), file->big_endian);
         cursor_left(&rest);) {
        GElf_Rela relocation = elf_read_relocation(file, &rest, true);
        size_t index = GELF_R_SYM(relocation.r_info);
        if (index)
            add_entry(entries, elf_symbols_get(&imports, index, &(GElf_Sym){0}),
                      relocation.r_offset);
    }
}

/* Without symbols, syscall() is known only by being called with the number of prctl. */
static void judge_unnamed_calls(struct site_search *search, const char *sets_number)
{
    enum { CALL_WITHIN = 32 };
    const uint8_t *code = search->code.data, *end = code + search->code.size;
    for (const uint8_t *at = code; (at = memmem(at, (size_t)(end - at), sets_number, 5)); at++)
        for (const uint8_t *call = at; call < MIN(at + CALL_WITHIN, end); call++)
            if (*call == 0xe8 || *call == 0xe9)
                judge_site(search, (size_t)(call - code), SYSCALL);
}

/* Rust loads the function's address from the GOT once, and then calls through the register. */
static void judge_calls_by_register(struct site_search *search, const entry_list *entries)
{
    enum { LOAD = 0x8b, LOAD_SIZE = 6, CALLED_WITHIN = 1024 };
    const uint8_t *code = search->code.data, *end = code + search->code.size;
    for (const uint8_t *at = code;
         (at = memchr(at, LOAD, (size_t)(end - at))) && at + LOAD_SIZE < end; at++) {
        int32_t offset;
        memcpy(&offset, at + 2, sizeof(offset));
        uint64_t slot = search->address + (uint64_t)(at + LOAD_SIZE - code + offset);
        vector_each(entry, entries)
            for (const uint8_t *call = at; entry->callee == PRCTL && slot == entry->first &&
                                           call < MIN(at + CALLED_WITHIN, end - 1);
                 call++)
                if (call[0] == 0xff && ((call[1] & 0xf8) == 0xd0 || (call[1] & 0xf8) == 0xe0))
                    judge_site(search, (size_t)(call - code) - (call[-1] == 0x41), PRCTL);
    }
}

static bool has_number_of_prctl(const struct site_search *search)
{
    /* In a large program, the bare number is sure to be there for other reasons. */
    enum { SMALL_PROGRAM = 1 << 20 };
    return search->convention->machine != EM_X86_64 ||
           (search->code.size < SMALL_PROGRAM &&
            memmem(search->code.data, search->code.size, "\x9d\0\0\0", 4)) ||
           memmem(search->code.data, search->code.size, TO_SYSCALL, 5) ||
           memmem(search->code.data, search->code.size, TO_KERNEL, 5);
}

enum prctl_use prctl_use_of(const struct elf_file *file)
{
    struct elf_section *text = elf_file_section(file, ".text");
    struct site_search search = {.code = elf_section_content(file, text)};
    for (size_t i = 0; i < ARRAY_SIZE(conventions); i++)
        search.convention =
            conventions[i].machine == file->machine ? &conventions[i] : search.convention;
    bool has_prctl = elf_file_links_function(file, "prctl");
    if (!search.convention || !search.code.size)
        return has_prctl ? PRCTL_FOR_UNKNOWN_ENDS : PRCTL_FOR_OTHER_ENDS;
    if (!has_prctl && !has_number_of_prctl(&search))
        return PRCTL_FOR_OTHER_ENDS;
    OWNED(decoder_free) struct decoder *decoder = NULL;
    if (!succeeded(decoder_open(file->machine, SYNTAX_DEFAULT, &decoder)))
        return has_prctl ? PRCTL_FOR_UNKNOWN_ENDS : PRCTL_FOR_OTHER_ENDS;
    search.decoder = decoder;
    search.address = text->header.sh_addr;
    if (file->machine == EM_X86_64 && file->is_go) {
        search.convention = &go_on_x86;
        judge_unnamed_calls(&search, TO_KERNEL);
        has_prctl = false;
    } else if (file->machine == EM_X86_64 && !elf_file_section(file, ".interp") &&
               !elf_file_section_of_type(file, SHT_SYMTAB)) {
        judge_unnamed_calls(&search, TO_SYSCALL);
    }
    find_entries(file, &search.wrappers);
    /* A site whose option is not set nearby may lie in a wrapper, whose callers then tell. */
    for (int depth = 0; depth <= MAX_WRAPPER_DEPTH && (!depth || search.wrappers.count); depth++) {
        OWNED(vector) entry_list entries = search.wrappers;
        search.wrappers = (entry_list){0};
        if (!judge_sites(&search, &entries, !depth) && (depth || has_prctl))
            search.use = MAX(search.use, PRCTL_FOR_UNKNOWN_ENDS);
    }
    if (search.wrappers.count)
        search.use = MAX(search.use, PRCTL_FOR_UNKNOWN_ENDS);
    if (search.use == PRCTL_FOR_UNKNOWN_ENDS && file->machine == EM_X86_64) {
        OWNED(vector) entry_list entries = {0};
        find_entries(file, &entries);
        judge_calls_by_register(&search, &entries);
    }
    vector_free(&search.wrappers);
    return search.use;
}
