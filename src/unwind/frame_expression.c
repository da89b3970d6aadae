/* The part of DWARF's stack machine that call frame information uses. */
#include "unwind/frame_state.h"

#include <dwarf.h>

enum { STACK_DEPTH = 32, MAX_STEPS = 256 };

struct evaluator {
    struct frame_state *frame;
    struct bytes expression;
    struct cursor code;
    uint64_t stack[STACK_DEPTH];
    size_t depth;
};

static void push(struct evaluator *state, uint64_t value)
{
    if (state->depth == STACK_DEPTH)
        cursor_fail(&state->code);
    else
        state->stack[state->depth++] = value;
}

static uint64_t peek(struct evaluator *state, size_t below_top)
{
    if (below_top < state->depth)
        return state->stack[state->depth - 1 - below_top];
    cursor_fail(&state->code);
    return 0;
}

static uint64_t pop(struct evaluator *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= state->depth > 0;
    return value;
}

static void push_register(struct evaluator *state, uint64_t number)
{
    uint64_t offset = cursor_sleb(&state->code);
    struct frame_state *frame = state->frame;
    bool is_inexact =
        frame->stack_pointer_is_lower_bound && number == frame->architecture->stack_register;
    if (number == ARM64_VG && frame->vector_granules) {
        push(state, frame->vector_granules + offset);
    } else if (frame_knows(frame, number) && !is_inexact) {
        push(state, frame->registers[number] + offset);
    } else {
        frame->lacks_register = true;
        cursor_fail(&state->code);
    }
}

static void push_memory(struct evaluator *state, uint64_t size)
{
    uint64_t value;
    if (frame_read(state->frame, pop(state), &value))
        push(state, size < 8 ? value & ((UINT64_C(1) << 8 * size) - 1) : value);
    else
        cursor_fail(&state->code);
}

static void jump_if(struct evaluator *state, bool condition)
{
    int16_t distance = (int16_t)cursor_u16(&state->code);
    if (condition && !state->code.failed)
        state->code =
            cursor_from(state->expression,
                        (uint64_t)(state->code.at - state->expression.data + distance), false);
}

static void run_binary(struct evaluator *state, uint8_t opcode)
{
    uint64_t right = pop(state), left = pop(state);
    int64_t signed_right = (int64_t)right, signed_left = (int64_t)left;
    switch (opcode) {
    case DW_OP_and:
        push(state, left & right);
        break;
    case DW_OP_or:
        push(state, left | right);
        break;
    case DW_OP_xor:
        push(state, left ^ right);
        break;
    case DW_OP_plus:
        push(state, left + right);
        break;
    case DW_OP_minus:
        push(state, left - right);
        break;
    case DW_OP_mul:
        push(state, left * right);
        break;
    case DW_OP_shl:
        push(state, right < 64 ? left << right : 0);
        break;
    case DW_OP_shr:
        push(state, right < 64 ? left >> right : 0);
        break;
    case DW_OP_shra:
        push(state, (uint64_t)(signed_left >> MIN(right, 63)));
        break;
    case DW_OP_eq:
        push(state, left == right);
        break;
    case DW_OP_ne:
        push(state, left != right);
        break;
    case DW_OP_lt:
        push(state, signed_left < signed_right);
        break;
    case DW_OP_le:
        push(state, signed_left <= signed_right);
        break;
    case DW_OP_gt:
        push(state, signed_left > signed_right);
        break;
    case DW_OP_ge:
        push(state, signed_left >= signed_right);
        break;
    case DW_OP_swap:
        push(state, right);
        push(state, left);
        break;
    default:
        cursor_fail(&state->code);
    }
}

static void run_operation(struct evaluator *state, uint8_t opcode)
{
    struct cursor *code = &state->code;
    switch (opcode) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(state, (uint64_t)opcode - DW_OP_lit0);
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_register(state, (uint64_t)opcode - DW_OP_breg0);
        break;
    case DW_OP_bregx:
        push_register(state, cursor_uleb(code));
        break;
    case DW_OP_const1u:
        push(state, cursor_u8(code));
        break;
    case DW_OP_const1s:
        push(state, (uint64_t)(int8_t)cursor_u8(code));
        break;
    case DW_OP_const2u:
        push(state, cursor_u16(code));
        break;
    case DW_OP_const2s:
        push(state, (uint64_t)(int16_t)cursor_u16(code));
        break;
    case DW_OP_const4u:
        push(state, cursor_u32(code));
        break;
    case DW_OP_const4s:
        push(state, (uint64_t)(int32_t)cursor_u32(code));
        break;
    case DW_OP_const8u:
    case DW_OP_const8s:
        push(state, cursor_u64(code));
        break;
    case DW_OP_constu:
        push(state, cursor_uleb(code));
        break;
    case DW_OP_consts:
        push(state, cursor_sleb(code));
        break;
    case DW_OP_deref:
        push_memory(state, 8);
        break;
    case DW_OP_deref_size:
        push_memory(state, cursor_u8(code));
        break;
    case DW_OP_dup:
        push(state, peek(state, 0));
        break;
    case DW_OP_over:
        push(state, peek(state, 1));
        break;
    case DW_OP_pick:
        push(state, peek(state, cursor_u8(code)));
        break;
    case DW_OP_drop:
        pop(state);
        break;
    case DW_OP_neg:
        push(state, -pop(state));
        break;
    case DW_OP_not:
        push(state, ~pop(state));
        break;
    case DW_OP_plus_uconst:
        push(state, pop(state) + cursor_uleb(code));
        break;
    case DW_OP_skip:
        jump_if(state, true);
        break;
    case DW_OP_bra:
        jump_if(state, pop(state));
        break;
    case DW_OP_nop:
        break;
    default:
        run_binary(state, opcode);
    }
}

bool frame_evaluate(struct frame_state *frame, struct bytes expression, const uint64_t *initial,
                    uint64_t *result)
{
    struct evaluator state = {frame, expression, cursor_over(expression, false), .depth = 0};
    if (initial)
        push(&state, *initial);
    for (int steps = 0; steps < MAX_STEPS && cursor_left(&state.code); steps++)
        run_operation(&state, cursor_u8(&state.code));
    bool is_finished = !cursor_left(&state.code);
    *result = pop(&state);
    return is_finished && !state.code.failed;
}
