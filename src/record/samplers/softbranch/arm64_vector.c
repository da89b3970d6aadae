/* Moves of vector elements: Advanced SIMD's ld1 to st4, and SVE's loads, stores and movprfx. */
#ifdef __AARCH64EL__

#include "record/samplers/softbranch/arm64_thread.h"

enum { SIMD_SIZE = 16, MAX_REGISTERS = 4, SHUFFLE_CYCLES = 2 };

/* Whole registers. Memory has either one after the other, or their elements by turns. */
static bool move_registers(struct arm64_thread *thread, uint32_t word, uint64_t address,
                           size_t *size)
{
    static const uint8_t counts[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    size_t count = counts[FIELD(12, 4)], width = 8U << FIELD(30, 1);
    bool is_load = FIELD(22, 1), takes_turns = !FIELD(13, 1);
    size_t element = takes_turns ? 1U << FIELD(10, 2) : width;
    uint8_t memory[MAX_REGISTERS * SIMD_SIZE], vector[SIMD_SIZE];
    *size = count * width;
    if (!count || FIELD(21, 1) || (takes_turns && element == width) ||
        (is_load && !arm64_load(thread, address, memory, *size)))
        return false;
    for (unsigned i = 0; i < count; i++) {
        for (size_t at = 0; at < width; at += element) {
            uint8_t *place = memory + at * count + i * element;
            if (is_load)
                memcpy(vector + at, place, element);
            else
                memcpy(place, arm64_get_vector(thread, FIELD(0, 5) + i) + at, element);
        }
        if (is_load)
            arm64_set_vector(thread, FIELD(0, 5) + i, vector, width);
    }
    return is_load || arm64_store(thread, address, memory, *size);
}

/* One element of each register, which a load may also copy to all the others. */
static bool move_lanes(struct arm64_thread *thread, uint32_t word, uint64_t address, size_t *size)
{
    unsigned count = (FIELD(13, 1) << 1 | FIELD(21, 1)) + 1, scale = FIELD(14, 2);
    bool is_load = FIELD(22, 1), replicates = scale == 3;
    size_t first = FIELD(30, 1) << 3 | FIELD(10, 3); /* its place in the register */
    if (replicates) {
        if (!is_load || FIELD(12, 1))
            return false;
        scale = FIELD(10, 2);
        first = 0;
    } else if (scale == 2 && first & 1) {
        scale = 3;
        first--;
    }
    size_t element = 1U << scale, width = replicates ? 8U << FIELD(30, 1) : SIMD_SIZE;
    *size = count * element;
    if (first % element)
        return false;
    for (unsigned i = 0; i < count; i++, address += element) {
        uint8_t vector[SIMD_SIZE] = {0};
        if (!replicates)
            memcpy(vector, arm64_get_vector(thread, FIELD(0, 5) + i), SIMD_SIZE);
        if (is_load ? !arm64_load(thread, address, vector + first, element)
                    : !arm64_store(thread, address, vector + first, element))
            return false;
        for (size_t at = element; replicates && at < width; at += element)
            memcpy(vector + at, vector, element);
        if (is_load)
            arm64_set_vector(thread, FIELD(0, 5) + i, vector, width);
    }
    return true;
}

bool arm64_simd_structures(struct arm64_thread *thread, uint32_t word)
{
    unsigned base = FIELD(5, 5), index = FIELD(16, 5);
    bool is_post_indexed = FIELD(23, 1);
    uint64_t address = arm64_get_or_sp(thread, base);
    size_t size;
    if (thread->state.last_unit < ARM64_SIMD || (!is_post_indexed && index) ||
        !(FIELD(24, 1) ? move_lanes : move_registers)(thread, word, address, &size))
        return false;
    if (is_post_indexed)
        thread->state.general[base] += index == ARM64_ZERO ? size : arm64_get(thread, index);
    thread->step->cycles = SHUFFLE_CYCLES;
    return true;
}

static bool begin_sve(struct arm64_thread *thread)
{
    thread->step->cycles = SHUFFLE_CYCLES;
    thread->state.uses_sve = thread->state.last_unit == ARM64_SVE;
    return thread->state.uses_sve;
}

/* Whether the instruction's predicate has the element that starts at this byte. */
static bool is_active(struct arm64_thread *thread, uint32_t word, size_t at)
{
    thread->step->inputs |= ARM64_PREDICATE_BIT(FIELD(10, 3));
    return thread->state.predicates[FIELD(10, 3)][at / 8] >> at % 8 & 1;
}

bool arm64_sve_move_prefix(struct arm64_thread *thread, uint32_t word)
{
    if (!begin_sve(thread))
        return false;
    bool has_predicate = !FIELD(21, 1), merges = has_predicate && FIELD(16, 1);
    size_t size = thread->state.vector_size, element = 1U << FIELD(22, 2);
    uint8_t vector[ARM64_MAX_VECTOR_SIZE] = {0};
    if (merges)
        memcpy(vector, arm64_get_vector(thread, FIELD(0, 5)), size);
    for (size_t at = 0; at < size; at += element)
        if (!has_predicate || is_active(thread, word, at))
            memcpy(vector + at, arm64_get_vector(thread, FIELD(5, 5)) + at, element);
    arm64_set_vector(thread, FIELD(0, 5), vector, size);
    thread->step->cycles = 0;
    return true;
}

/* ldr and str, of a vector or a predicate. */
static bool move_whole(struct arm64_thread *thread, uint32_t word)
{
    struct arm64_state *state = &thread->state;
    bool is_vector = FIELD(14, 1), is_store = FIELD(30, 1);
    size_t number = FIELD(0, 5), size = is_vector ? state->vector_size : state->vector_size / 8;
    if (!is_vector && number >= ARRAY_SIZE(state->predicates))
        return false;
    uint8_t *bytes = is_vector ? state->vectors[number] : state->predicates[number];
    uint64_t address = arm64_get_or_sp(thread, FIELD(5, 5)) +
                       arm64_signed(FIELD(16, 6) << 3 | FIELD(10, 3), 9) * size;
    *(is_store ? &thread->step->inputs : &thread->step->outputs) |=
        is_vector ? ARM64_VECTOR_BIT(number) : ARM64_PREDICATE_BIT(number);
    return is_store ? arm64_store(thread, address, bytes, size)
                    : arm64_load(thread, address, bytes, size);
}

struct elements {
    size_t in_memory, in_register; /* the size of one */
    bool is_signed;
    unsigned registers;
    size_t width; /* of the part of a register that is moved. A load repeats it in the rest. */
    uint64_t address, stride;
};

/* Memory is left alone where the predicate is false, so it need not be there. */
static bool move_elements(struct arm64_thread *thread, uint32_t word, struct elements elements)
{
    bool is_store = FIELD(30, 1);
    for (unsigned i = 0; i < elements.registers; i++) {
        uint8_t vector[ARM64_MAX_VECTOR_SIZE] = {0};
        uint64_t address = elements.address + i * elements.in_memory;
        for (size_t at = 0; at < elements.width;
             at += elements.in_register, address += elements.stride) {
            uint64_t value = 0;
            if (!is_active(thread, word, at))
                continue;
            if (is_store
                    ? !arm64_store(thread, address, arm64_get_vector(thread, FIELD(0, 5) + i) + at,
                                   elements.in_memory)
                    : !arm64_load(thread, address, &value, elements.in_memory))
                return false;
            if (elements.is_signed)
                value = arm64_signed(value, 8 * (unsigned)elements.in_memory);
            memcpy(vector + at, &value, elements.in_register);
        }
        for (size_t at = elements.width; at < thread->state.vector_size; at += elements.width)
            memcpy(vector + at, vector, elements.width);
        if (!is_store)
            arm64_set_vector(thread, FIELD(0, 5) + i, vector, thread->state.vector_size);
    }
    return true;
}

/* A load that extends the sign gives both sizes inverted. */
static void set_sizes(struct elements *elements, unsigned memory_scale, unsigned register_scale)
{
    elements->is_signed = register_scale < memory_scale;
    elements->in_memory = 1U << (elements->is_signed ? 3 - memory_scale : memory_scale);
    elements->in_register = 1U << (elements->is_signed ? 3 - register_scale : register_scale);
}

/* Gathers, scatters and loads that may stop short at a fault are not followed. */
bool arm64_sve_load_or_store(struct arm64_thread *thread, uint32_t word)
{
    if (!begin_sve(thread))
        return false;
    if (MATCHES(0xffc0a000, 0x85800000) || MATCHES(0xffc0a000, 0xe5800000))
        return move_whole(thread, word);
    struct elements elements = {.registers = 1,
                                .width = thread->state.vector_size,
                                .address = arm64_get_or_sp(thread, FIELD(5, 5))};
    if (MATCHES(0xfe408000, 0x84408000)) { /* ld1r */
        set_sizes(&elements, FIELD(23, 2), FIELD(13, 2));
        elements.address += FIELD(16, 6) * elements.in_memory;
        return move_elements(thread, word, elements);
    }
    set_sizes(&elements, FIELD(23, 2), FIELD(23, 2));
    bool has_index = !FIELD(13, 1);
    if (MATCHES(0xfe10e000, 0xa400a000) || MATCHES(0xfe10e000, 0xe400e000) ||
        MATCHES(0xbe00e000, 0xa4004000)) { /* ld1, st1 */
        set_sizes(&elements, FIELD(23, 2), FIELD(21, 2));
    } else if (MATCHES(0xfe10e000, 0xa400e000) || MATCHES(0xfe00e000, 0xa400c000)) { /* ld2 to 4 */
        elements.registers = FIELD(21, 2) + 1;
    } else if (MATCHES(0xfe10e000, 0xe410e000) || MATCHES(0xfe00e000, 0xe4006000)) { /* st2 to 4 */
        elements.registers = FIELD(21, 2) + 1;
        has_index = !FIELD(15, 1);
    } else if (MATCHES(0xfe70e000, 0xa4002000) || MATCHES(0xfe60e000, 0xa4000000)) { /* ld1rq */
        elements.width = SIMD_SIZE;
    } else {
        return false;
    }
    if ((has_index && FIELD(16, 5) == ARM64_ZERO) || (FIELD(30, 1) && elements.is_signed))
        return false;
    elements.stride = elements.registers * elements.in_memory;
    elements.address +=
        has_index ? arm64_get(thread, FIELD(16, 5)) * elements.in_memory
                  : SIGNED_FIELD(16, 4) * (elements.width / elements.in_register) * elements.stride;
    return move_elements(thread, word, elements);
}

#endif
