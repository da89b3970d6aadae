#include "record/samplers/softbranch/cycle_model.h"

#include <linux/perf_event.h>

enum { SLOTS_A_CYCLE = 5, LOOK_AHEAD = 300 };
/* In cycles. */
enum { CACHE_HIT = 4, CACHE_MISS = 100, AFTER_A_STORE = 2, WRONG_GUESS = 15 };
enum { SURE = 3, HISTORY_MASK = 0xfff };

void cycle_model_restart(struct cycle_model *model)
{
    model->times = (struct cycle_model_times){0};
}

static uint32_t *store_time(struct cycle_model *model, uint64_t address)
{
    return &model->times.stores[address / 8 % MODEL_STORES];
}

/* Traces see too little to follow cache lines, but a large working set shows in its pages. */
static uint32_t load_cycles(struct cycle_model *model, uint64_t address)
{
    uint64_t page = address >> 12, *cached = &model->cached_pages[hash_word(page) % MODEL_PAGES];
    bool is_cached = *cached == page;
    *cached = page;
    return is_cached ? CACHE_HIT : CACHE_MISS;
}

static void learn(struct cycle_model_guess *guess, uint8_t way)
{
    if (guess->confidence && guess->way == way)
        guess->confidence = MIN(guess->confidence + 1, SURE);
    else if (guess->confidence > 1)
        guess->confidence--;
    else
        *guess = (struct cycle_model_guess){way, 1};
}

/* The real core has seen far more than our traces, so a branch gets the benefit of the doubt. */
static bool is_guessed(struct cycle_model *model, const struct emulated_step *step)
{
    bool is_conditional = step->branch_type == PERF_BR_COND;
    if (!is_conditional && step->branch_type != PERF_BR_IND &&
        step->branch_type != PERF_BR_IND_CALL)
        return true;
    uint8_t way = is_conditional ? step->is_taken : (uint8_t)hash_word(step->next);
    struct cycle_model_guess *usual = &model->guesses[hash_word(step->address) % MODEL_GUESSES];
    struct cycle_model_guess *lately =
        &model->guesses[hash_word(step->address << 20 ^ model->history) % MODEL_GUESSES];
    const struct cycle_model_guess *best = lately->confidence ? lately : usual;
    bool is_right = !best->confidence || best->way == way;
    learn(usual, way);
    learn(lately, way);
    model->history = (model->history << (is_conditional ? 1 : 3) ^ way) & HISTORY_MASK;
    return is_right;
}

static uint32_t cycles_to_follow(uint8_t branch_type)
{
    return branch_type == PERF_BR_COND || branch_type == PERF_BR_UNCOND ? 1 : 2;
}

uint32_t cycle_model_add(struct cycle_model *model, const struct emulated_step *step)
{
    struct cycle_model_times *times = &model->times;
    uint32_t ready = ++times->issued;
    for (uint64_t rest = step->inputs; rest; rest &= rest - 1)
        ready = MAX(ready, times->registers[__builtin_ctzll(rest)]);
    if (step->loads_at) {
        ready += SLOTS_A_CYCLE * load_cycles(model, step->loads_at);
        ready = MAX(ready, *store_time(model, step->loads_at));
    }
    ready += SLOTS_A_CYCLE * step->cycles;
    for (uint64_t rest = step->outputs; rest; rest &= rest - 1)
        times->registers[__builtin_ctzll(rest)] = ready;
    if (step->stores_at)
        *store_time(model, step->stores_at) = ready + SLOTS_A_CYCLE * AFTER_A_STORE;
    if (step->branch_type && !is_guessed(model, step))
        times->issued = ready + SLOTS_A_CYCLE * WRONG_GUESS;
    else if (step->is_taken)
        times->issued += SLOTS_A_CYCLE * cycles_to_follow(step->branch_type);
    times->finished = MAX(times->finished, ready);
    if (times->finished > times->issued + LOOK_AHEAD)
        times->issued = times->finished - LOOK_AHEAD;
    return times->finished / SLOTS_A_CYCLE;
}
