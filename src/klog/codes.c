#include "klog/codes.h"

#include <inttypes.h>

enum { PAGE = 4096, MAX_ERRNO = 4095, MAX_STRUCT_SIZE = 64 << 10 };

const char *taint_meaning(char letter)
{
    static const char *const meanings[] = {
        ['A'] = "an ACPI table was overridden",
        ['B'] = "a bad page or a memory error was reported",
        ['C'] = "a staging driver is loaded",
        ['D'] = "the kernel has oopsed before",
        ['E'] = "an unsigned module is loaded",
        ['F'] = "a module was loaded by force",
        ['I'] = "a firmware bug is being worked around",
        ['J'] = "a debug operation of fwctl was used",
        ['K'] = "the kernel is live-patched",
        ['L'] = "a soft lockup has happened",
        ['M'] = "a machine check has happened",
        ['N'] = "a test module has run",
        ['O'] = "an out-of-tree module is loaded",
        ['P'] = "a proprietary module is loaded",
        ['R'] = "a module was unloaded by force",
        ['S'] = "the system runs outside its specification",
        ['T'] = "structures are laid out at random",
        ['U'] = "user space asked for the taint",
        ['W'] = "the kernel has warned before",
        ['X'] = "the distribution's own taint",
    };
    return (unsigned char)letter < ARRAY_SIZE(meanings) ? meanings[(unsigned char)letter] : NULL;
}

static const char *x86_fault(uint64_t code, struct arena *arena)
{
    enum { PRESENT = 1, WRITE = 2, USER = 4, RESERVED = 8, FETCH = 16, KEY = 32, SHADOW = 64 };
    const char *access = code & FETCH    ? "an instruction fetch"
                         : code & SHADOW ? "a shadow-stack access"
                         : code & WRITE  ? "a write"
                                         : "a read";
    const char *reason = !(code & PRESENT) ? "the page is not present"
                         : code & RESERVED ? "a page table entry has a reserved bit set"
                         : code & KEY      ? "a protection key forbids it"
                         : code >> 31 & 1  ? "the reverse map table forbids it"
                                           : "the page's permissions forbid it";
    return arena_format(arena, "%s in %s mode; %s", access, code & USER ? "user" : "kernel",
                        reason);
}

static const char *arm64_abort_reason(unsigned status, struct arena *arena)
{
    static const char *const by_level[] = {"address size fault",
                                           "the page is not mapped: translation fault",
                                           "access flag fault", "permission fault"};
    if (status < 16)
        return arena_format(arena, "%s at level %u", by_level[status / 4], status % 4);
    switch (status) {
    case 0x10:
        return "the bus or a device refused it: synchronous external abort";
    case 0x11:
        return "the pointer's tag is not the memory's";
    case 0x14 ... 0x17:
        return "external abort while walking the page tables";
    case 0x18:
        return "parity or ECC error";
    case 0x21:
        return "alignment fault";
    case 0x2b:
        return "the page is not mapped: translation fault at level -1";
    case 0x30:
        return "TLB conflict";
    default:
        return arena_format(arena, "fault status %#x", status);
    }
}

static const char *arm64_breakpoint(unsigned comment)
{
    return comment == 0x800                ? "a breakpoint that BUG() placed"
           : comment >> 8 == 0x9           ? "a breakpoint that KASAN placed"
           : comment >> 8 == 0x55          ? "a breakpoint that UBSAN placed"
           : (comment & ~0x3ffU) == 0x8000 ? "an indirect call failed its type check (CFI)"
                                           : "a breakpoint instruction";
}

static const char *arm64_fault(uint64_t esr, struct arena *arena)
{
    unsigned class = esr >> 26 & 0x3f;
    switch (class) {
    case 0x00:
        return "an undefined instruction";
    case 0x0d:
        return "an indirect branch to an instruction that is no branch target (BTI)";
    case 0x1c:
        return "a pointer failed its authentication";
    case 0x20 ... 0x21:
    case 0x24 ... 0x25:
        return arena_format(arena, "%s in %s mode; %s",
                            class < 0x24  ? "an instruction fetch"
                            : esr & 0x100 ? "cache maintenance"
                            : esr & 0x40  ? "a write"
                                          : "a read",
                            class & 1 ? "kernel" : "user", arm64_abort_reason(esr & 0x3f, arena));
    case 0x22:
        return "the program counter is not aligned";
    case 0x26:
        return "the stack pointer is not aligned";
    case 0x2f:
        return "an asynchronous error from the hardware (SError)";
    case 0x3c:
        return arm64_breakpoint(esr & 0xffff);
    default:
        return arena_format(arena, "exception class %#x", class);
    }
}

const char *fault_code_meaning(const struct klog_report *report, struct arena *arena)
{
    if (!report->has_fault_code)
        return NULL;
    return (report->architecture == KLOG_ARM64 ? arm64_fault : x86_fault)(report->fault_code,
                                                                          arena);
}

const char *address_meaning(uint64_t address, struct arena *arena)
{
    static const struct {
        uint64_t value;
        const char *meaning;
    } poisons[] = {
        {0xdead000000000100,
         "near the poison that list_del() leaves: the entry was already removed"},
        {0x6b6b6b6b6b6b6b6b, "near the poison of freed slab memory: the pointer was read from a "
                             "freed object"},
        {0x5a5a5a5a5a5a5a5a, "near the poison of slab memory that was never written"},
        {0xcccccccccccccccc, "near the poison of a slab redzone or of freed init memory"},
    };
    if (!address)
        return "a NULL pointer";
    if (address < PAGE)
        return arena_format(arena, "a NULL pointer plus %#" PRIx64, address);
    if (-address <= MAX_ERRNO)
        return arena_format(
            arena, "-%" PRIu64 ": an ERR_PTR() used as a pointer, or container_of(NULL)", -address);
    /* arm64 prints an address without its top byte. */
    for (size_t i = 0; i < ARRAY_SIZE(poisons); i++)
        if ((address - poisons[i].value + MAX_STRUCT_SIZE) << 8 >> 8 <
            2 * (uint64_t)MAX_STRUCT_SIZE)
            return poisons[i].meaning;
    return NULL;
}
