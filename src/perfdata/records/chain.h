/*
 * Stacks as perf.data holds them: addresses, leaf first, with PERF_CONTEXT_ markers between.
 *
 * Sonde says two more things with markers that other readers pass over. An address right after a
 * marker is where a thread was interrupted, not a return address. And user markers after the last
 * user address say, by their number, why the stack is not whole.
 */
#pragma once

#include "base/cursor.h"
#include "sample/stack.h"

/* Appends the chain's frames, which are not located yet, and returns why they end. */
enum stack_end chain_decode(struct cursor chain, frame_vector *frames);
/* Whether so many words follow the marker of the chain's user part. */
bool chain_has_user_part(struct cursor chain, size_t words);
/*
 * Appends the count of words, and the words. A stack that needs more than `max_words` is cut and
 * marked as too deep, and then the result is false.
 */
bool chain_encode(byte_vector *out, const struct stack *stack, size_t max_words);
