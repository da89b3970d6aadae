#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_computation.h"

/*
 * What a class reads and writes: general (X), vector (V) or predicate (P) registers, in the fields
 * that the manual calls d, n, m and a. Those with SP take 31 for the stack pointer, and must be
 * right. The others only serve to estimate time.
 */
enum {
    XD = 1 << 0,
    XN = 1 << 1,
    XM = 1 << 2,
    XA = 1 << 3,
    SP_D = 1 << 4,
    SP_N = 1 << 5,
    SP_M = 1 << 6,
    VD = 1 << 7,
    VN = 1 << 8,
    VM = 1 << 9,
    VA = 1 << 10,
    PD = 1 << 11,
    PG = 1 << 12,
    READS_D = 1 << 13,
    READS_FLAGS = 1 << 14,
    SETS_FLAGS = 1 << 15,
    REFUSED = 1 << 16,
};

/* The first that matches counts. Cycles are typical of Neoverse cores. */
struct instruction_class {
    uint32_t mask, value, operands;
    uint8_t cycles;
};

/* These groups also hold instructions that use keys or tags, so each class is named. */
static const struct instruction_class integer_classes[] = {
    {0x3f800000, 0x11000000, SP_D | SP_N, 1},                             /* add, sub: immediate */
    {0x3f800000, 0x31000000, XD | SP_N | SETS_FLAGS, 1},                  /* adds, subs */
    {0x7ff00000, 0x11c00000, XD | XN, 1},                                 /* smax to umin */
    {0x7f800000, 0x72000000, XD | XN | SETS_FLAGS, 1},                    /* ands */
    {0x1f800000, 0x12000000, SP_D | XN, 1},                               /* and, orr, eor */
    {0x7f800000, 0x72800000, XD | READS_D, 1},                            /* movk */
    {0x1f800000, 0x12800000, XD, 0},                                      /* movn, movz */
    {0x7f800000, 0x33000000, XD | READS_D | XN, 2},                       /* bfm */
    {0x1f800000, 0x13000000, XD | XN, 1},                                 /* sbfm, ubfm */
    {0x7f800000, 0x13800000, XD | XN | XM, 1},                            /* extr */
    {0x7fe0ffe0, 0x2a0003e0, XD | XM, 0},                                 /* mov */
    {0x7f000000, 0x6a000000, XD | XN | XM | SETS_FLAGS, 1},               /* ands, bics: shifted */
    {0x1f000000, 0x0a000000, XD | XN | XM, 1},                            /* and to eon */
    {0x3f200000, 0x0b000000, XD | XN | XM, 1},                            /* add, sub */
    {0x3f200000, 0x2b000000, XD | XN | XM | SETS_FLAGS, 1},               /* adds, subs */
    {0x3fe00000, 0x0b200000, SP_D | SP_N | XM, 2},                        /* add, sub: extended */
    {0x3fe00000, 0x2b200000, XD | SP_N | XM | SETS_FLAGS, 2},             /* adds, subs */
    {0x3fe0fc00, 0x1a000000, XD | XN | XM | READS_FLAGS, 1},              /* adc, sbc */
    {0x3fe0fc00, 0x3a000000, XD | XN | XM | READS_FLAGS | SETS_FLAGS, 1}, /* adcs, sbcs */
    {0xffe07c10, 0xba000400, XN | READS_FLAGS | SETS_FLAGS, 1},           /* rmif */
    {0xffffbc1f, 0x3a00080d, XN | READS_FLAGS | SETS_FLAGS, 1},           /* setf8, setf16 */
    {0x3fe00c10, 0x3a400000, XN | XM | READS_FLAGS | SETS_FLAGS, 1},      /* ccmn, ccmp */
    {0x3fe00c10, 0x3a400800, XN | READS_FLAGS | SETS_FLAGS, 1},           /* with an immediate */
    {0x3fe00800, 0x1a800000, XD | XN | XM | READS_FLAGS, 1},              /* csel to csneg */
    {0x7fe0f800, 0x1ac00800, XD | XN | XM, 10},                           /* udiv, sdiv */
    {0x7fe0b000, 0x1ac02000, XD | XN | XM, 1},                            /* shifts, smax to umin */
    {0x7fe0e000, 0x1ac04000, XD | XN | XM, 2},                            /* crc32 */
    {0x7fffc000, 0x5ac00000, XD | XN, 1},                                 /* rbit to abs */
    {0x7f000000, 0x1b000000, XD | XN | XM | XA, 2},                       /* multiplications */
    {0xffffff9f, 0xd500401f, READS_FLAGS | SETS_FLAGS, 1}, /* cfinv, xaflag, axflag */
    {0xffffffe0, 0xd51b4200, SETS_FLAGS, 1},               /* msr nzcv */
    {0xffffffe0, 0xd53b4200, XD | READS_FLAGS, 1},         /* mrs nzcv */
    /* These are the same for every thread. */
    {0xffffffe0, 0xd53b0020, XD, 1}, /* mrs ctr_el0 */
    {0xffffffe0, 0xd53b00e0, XD, 1}, /* mrs dczid_el0 */
    {0xffffffe0, 0xd53be000, XD, 1}, /* mrs cntfrq_el0 */
    {0},
};

static const struct instruction_class simd_classes[] = {
    {0xffffffc0, 0xd51b4400, 0, 10},                                 /* msr fpcr, fpsr */
    {0xffffffc0, 0xd53b4400, XD, 2},                                 /* mrs */
    {0x5f26fc00, 0x1e220000, VD | XN, 5},                            /* scvtf, ucvtf */
    {0x5f27fc00, 0x1e270000, VD | XN, 3},                            /* fmov from general */
    {0x5f20fc00, 0x1e200000, XD | VN, 3},                            /* fmov, fcvt to general */
    {0x5f260000, 0x1e020000, VD | XN, 5},                            /* from fixed point */
    {0x5f200000, 0x1e000000, XD | VN, 3},                            /* to fixed point */
    {0x5f203c08, 0x1e202008, VN | SETS_FLAGS, 2},                    /* fcmp with zero */
    {0x5f203c00, 0x1e202000, VN | VM | SETS_FLAGS, 2},               /* fcmp */
    {0x5f200c00, 0x1e200400, VN | VM | READS_FLAGS | SETS_FLAGS, 2}, /* fccmp */
    {0x5f200c00, 0x1e200c00, VD | VN | VM | READS_FLAGS, 2},         /* fcsel */
    {0x5f201c00, 0x1e201000, VD, 2},                                 /* fmov: immediate */
    {0x5f3ffc00, 0x1e21c000, VD | VN, 14},                           /* fsqrt */
    {0x5f207c00, 0x1e204000, VD | VN, 2},                            /* others of one source */
    {0x5f20fc00, 0x1e201800, VD | VN | VM, 12},                      /* fdiv */
    {0x5f000000, 0x1f000000, VD | VN | VM | VA, 4},                  /* fmadd to fnmsub */
    {0xbfe0ec00, 0x0e000c00, VD | XN, 3},                            /* dup, ins from general */
    {0xbfe0ec00, 0x0e002c00, XD | VN, 2},                            /* smov, umov */
    {0x9ff80400, 0x0f000400, VD, 2},                                 /* movi and the like */
    {0x8f800400, 0x0f000400, VD | VN, 2},                            /* shifts by an immediate */
    {0xbfbffc00, 0x2ea1f800, VD | VN, 14},                           /* fsqrt of a vector */
    {0x8f200c00, 0x0e200800, VD | VN, 3},                            /* others of one source */
    {0xbfa0fc00, 0x2e20fc00, VD | VN | VM, 12},                      /* fdiv of vectors */
    {0xbf20fc00, 0x0e20cc00, VD | READS_D | VN | VM, 3},             /* fmla, fmls */
    {0x0e000000, 0x0e000000, VD | VN | VM, 2},                       /* the rest of the group */
    {0},
};

static const struct instruction_class sve_classes[] = {
    {0xff20f800, 0x04205800, REFUSED, 0},                   /* these need SME's vector length */
    {0xff3ef000, 0x2518f000, REFUSED, 0},                   /* rdffr: the state lacks that */
    {0xfffffc00, 0x0420bc00, REFUSED, 0},                   /* movprfx may not stand alone */
    {0xff3ee000, 0x04102000, REFUSED, 0},                   /* nor with a predicate */
    {0xffa0f800, 0x04205000, SP_D | SP_M, 2},               /* addvl, addpl */
    {0xff3ffc00, 0x05203800, VD | SP_N, 3},                 /* dup from general */
    {0xff3fe000, 0x0528a000, VD | READS_D | SP_N | PG, 5},  /* cpy from general */
    {0xff30f800, 0x0420e000, XD, 2},                        /* cntb to cntd */
    {0xff20e000, 0x0420e000, XD | READS_D, 2},              /* incb and the like */
    {0xff20e000, 0x25200000, PD | XN | XM | SETS_FLAGS, 3}, /* while */
    {0xff000000, 0x24000000, PD | PG | VN | VM | SETS_FLAGS, 4}, /* comparisons */
    {0xff204000, 0x25000000, PD | PG | VN | SETS_FLAGS, 4},      /* with an immediate */
    {0xff200000, 0x25000000, PD | SETS_FLAGS, 2},                /* work on predicates */
    {0x9e200000, 0x04200000, VD | VN | VM, 3},                   /* mostly of three vectors */
    {0x9e000000, 0x04000000, VD | READS_D | VN | PG, 3},         /* all else without memory */
    {0},
};

enum { D_AT = 0, N_AT = 5, A_AT = 10, M_AT = 16 };

static uint64_t bit_of(uint32_t word, unsigned at, bool is_general, bool may_be_sp, bool is_vector)
{
    unsigned number = arm64_field(word, at, 5);
    if (may_be_sp || (is_general && number != ARM64_ZERO))
        return ARM64_GENERAL_BIT(number);
    return is_vector ? ARM64_VECTOR_BIT(number) : 0;
}

static void describe_operands(uint32_t word, uint32_t has, struct arm64_computation *computation)
{
    uint64_t result = bit_of(word, D_AT, has & XD, has & SP_D, has & VD);
    computation->outputs = result | (has & PD ? ARM64_PREDICATE_BIT(word) : 0) |
                           (has & SETS_FLAGS ? ARM64_FLAGS_BIT : 0);
    computation->inputs = bit_of(word, N_AT, has & XN, has & SP_N, has & VN) |
                          bit_of(word, M_AT, has & XM, has & SP_M, has & VM) |
                          bit_of(word, A_AT, has & XA, false, has & VA) |
                          (has & READS_D ? result : 0) |
                          (has & PG ? ARM64_PREDICATE_BIT(word >> A_AT) : 0) |
                          (has & READS_FLAGS ? ARM64_FLAGS_BIT : 0);
}

/* Our own stack pointer must stay valid, since a signal can come at any time. */
static void replace_stack_pointer(uint32_t has, struct arm64_computation *computation)
{
    static const struct {
        uint32_t operand, at;
    } fields[] = {{SP_D, D_AT}, {SP_N, N_AT}, {SP_M, M_AT}};
    uint32_t named = 0;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        named |= 1U << arm64_field(computation->word, fields[i].at, 5);
    unsigned unused = (unsigned)__builtin_ctz(~named);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (has & fields[i].operand &&
            arm64_field(computation->word, fields[i].at, 5) == ARM64_SP) {
            computation->word ^= (ARM64_SP ^ unused) << fields[i].at;
            computation->stack_pointer = (uint8_t)unused;
        }
    }
}

bool arm64_computation_decode(uint32_t word, struct arm64_computation *computation)
{
    static const struct instruction_class *const units[] = {
        [ARM64_INTEGER] = integer_classes, [ARM64_SIMD] = simd_classes, [ARM64_SVE] = sve_classes};
    for (size_t unit = 0; unit < ARRAY_SIZE(units); unit++) {
        for (const struct instruction_class *row = units[unit]; row->mask; row++) {
            if ((word & row->mask) != row->value)
                continue;
            *computation =
                (struct arm64_computation){word, ARM64_SP, (uint8_t)unit, .cycles = row->cycles};
            describe_operands(word, row->operands, computation);
            replace_stack_pointer(row->operands, computation);
            return row->operands != REFUSED;
        }
    }
    return false;
}

#endif
