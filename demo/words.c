/* Finds the commonest word in a made-up text, twice: by sorting, and with a hash table.
 * The profile shows which way costs more, and why. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { WORDS = 200000, VOCABULARY = 20000, SLOTS = 1 << 16, ROUNDS = 10 };

struct word {
    char text[16];
};

struct tally {
    const struct word *word;
    unsigned count;
};

static uint32_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

__attribute__((noinline)) void make_text(struct word *words, uint64_t seed)
{
    for (size_t i = 0; i < WORDS; i++) {
        uint32_t rarest = 1 + next_random(&seed) % VOCABULARY;
        snprintf(words[i].text, sizeof(words[i].text), "word%u", next_random(&seed) % rarest);
    }
}

static uint32_t hash(const char *text)
{
    uint32_t value = 2166136261U;
    while (*text)
        value = (value ^ (unsigned char)*text++) * 16777619U;
    return value;
}

static struct tally *find_tally(struct tally *table, const struct word *word)
{
    uint32_t slot = hash(word->text) % SLOTS;
    while (table[slot].word && strcmp(table[slot].word->text, word->text) != 0)
        slot = (slot + 1) % SLOTS;
    table[slot].word = word;
    return &table[slot];
}

__attribute__((noinline)) unsigned count_by_hashing(const struct word *words)
{
    static struct tally table[SLOTS];
    memset(table, 0, sizeof(table));
    unsigned most = 0;
    for (size_t i = 0; i < WORDS; i++) {
        unsigned count = ++find_tally(table, &words[i])->count;
        most = count > most ? count : most;
    }
    return most;
}

static int compare_words(const struct word *first, const struct word *second)
{
    return strcmp(first->text, second->text);
}

static void sift_down(struct word *heap, size_t at, size_t size)
{
    struct word moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && compare_words(&heap[child], &heap[child + 1]) < 0;
        if (compare_words(&moved, &heap[child]) >= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

__attribute__((noinline)) void heap_sort(struct word *words, size_t count)
{
    for (size_t at = count / 2; at-- > 0;)
        sift_down(words, at, count);
    while (count-- > 1) {
        struct word largest = words[0];
        words[0] = words[count];
        words[count] = largest;
        sift_down(words, 0, count);
    }
}

__attribute__((noinline)) unsigned count_by_sorting(struct word *words)
{
    heap_sort(words, WORDS);
    unsigned most = 1, count = 1;
    for (size_t i = 1; i < WORDS; i++) {
        count = compare_words(&words[i - 1], &words[i]) == 0 ? count + 1 : 1;
        most = count > most ? count : most;
    }
    return most;
}

int main(void)
{
    static struct word words[WORDS];
    for (uint64_t round = 0; round < ROUNDS; round++) {
        make_text(words, round);
        unsigned by_hashing = count_by_hashing(words);
        if (by_hashing != count_by_sorting(words)) {
            fputs("the two counts differ\n", stderr);
            return 1;
        }
    }
    printf("counted %d words both ways\n", ROUNDS * WORDS);
    return 0;
}
