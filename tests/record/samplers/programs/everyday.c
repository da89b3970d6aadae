/* Ordinary compute-bound work of several kinds. Each round of a kind does much the same. */
#include <math.h>
#include <regex.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 20000 };
static uint64_t state = 1, total;

static uint32_t next_random(void)
{
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33);
}

static int by_value(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

static void sorting(void)
{
    static uint32_t items[COUNT];
    for (int i = 0; i < COUNT; i++)
        items[i] = next_random();
    qsort(items, COUNT / 2, sizeof(*items), by_value);
    for (int gap = 3280; gap; gap /= 3)
        for (int i = COUNT / 2 + gap; i < COUNT; i++) {
            uint32_t item = items[i];
            int at = i;
            for (; at >= COUNT / 2 + gap && items[at - gap] > item; at -= gap)
                items[at] = items[at - gap];
            items[at] = item;
        }
    total += items[COUNT / 3];
}

/* The table fills up in each round, so early searches are quicker than late ones. */
static void hashing(void)
{
    static char table[1 << 14][16];
    memset(table, 0, sizeof(table));
    for (int i = 0; i < COUNT; i++) {
        char key[16] = {0};
        uint32_t hash = 2166136261U, length = 0;
        for (uint32_t rest = next_random() % 15000 + 1; rest; rest /= 5)
            key[length++] = (char)('a' + rest % 5);
        for (const char *at = key; *at; at++)
            hash = (hash ^ (uint8_t)*at) * 16777619;
        while (table[hash % (1 << 14)][0] && strcmp(table[hash % (1 << 14)], key) != 0)
            hash++;
        total += !table[hash % (1 << 14)][0];
        memcpy(table[hash % (1 << 14)], key, sizeof(key));
    }
}

/* Counts the steps of Collatz sequences on a small stack machine. */
static void interpreting(void)
{
    enum { PUSH, COPY, ADD, TIMES, OVER, MODULO, UNLESS, GO, END };
    static const volatile uint8_t code[] = {
        COPY, PUSH,  2,    OVER, UNLESS, 25, COPY, PUSH, 2, MODULO, UNLESS, 20, PUSH,
        3,    TIMES, PUSH, 1,    ADD,    GO, 0,    PUSH, 2, OVER,   GO,     0,  END};
    for (int i = 0; i < 300; i++) {
        uint64_t stack[8] = {next_random() % 10000 + 1}, *top = stack;
        for (unsigned at = 0, operation; (operation = code[at++]) != END; total++) {
            if (operation == PUSH)
                *++top = code[at++];
            else if (operation == COPY)
                top++, *top = top[-1];
            else if (operation == UNLESS)
                at = *top-- ? at + 1 : code[at];
            else if (operation == GO)
                at = code[at];
            else if (operation == ADD || operation == TIMES)
                top--, *top = operation == ADD ? *top + top[1] : *top * top[1];
            else if (top[0])
                top--, *top = operation == OVER ? *top / top[1] : *top % top[1];
        }
    }
}

/* Writes a text, and then reads it in two ways. */
static void parsing(void)
{
    static char text[COUNT + 64];
    for (int size = 0; size < COUNT;)
        size += next_random() % 3
                    ? sprintf(text + size, "%u, ", next_random() % 100000)
                    : sprintf(text + size, "\"w%x\": %.3f ", next_random(), next_random() / 1e6);
    for (char *at = text; *at;) {
        if (*at == '"')
            at = strchr(at + 1, '"') + 1;
        else if (*at >= '0' && *at <= '9')
            total += (uint64_t)strtod(at, &at);
        else
            at++;
    }
    regex_t pattern;
    regcomp(&pattern, "w[a-f0-3]+\": [0-9]*7\\.", REG_EXTENDED);
    regmatch_t match;
    for (const char *at = text; regexec(&pattern, at, 1, &match, 0) == 0; at += match.rm_eo)
        total++;
    regfree(&pattern);
}

static void calculating(void)
{
    for (int i = 0; i < 2000; i++) {
        double a = next_random() / 1e9 - 1.5, b = next_random() / 1e9 - 1, x = 0, y = 0;
        int steps = 0;
        for (; steps < 30 && x * x + y * y < 4; steps++) {
            double next_x = x * x - y * y + a;
            y = 2 * x * y + b;
            x = next_x;
        }
        if (steps < 30)
            total += (uint64_t)(100 * fabs(sin(x) + log(x * x + y * y)));
        else if ((long double)x * y < 0.01L)
            total++;
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*round)(void);
    } kinds[] = {{"sorting", sorting},
                 {"hashing", hashing},
                 {"interpreting", interpreting},
                 {"parsing", parsing},
                 {"calculating", calculating}};
    for (long left = argc > 2 ? strtol(argv[2], NULL, 10) : 0; left > 0; left--)
        for (size_t i = 0; i < sizeof(kinds) / sizeof(*kinds); i++)
            if (strcmp(argv[1], kinds[i].name) == 0 || strcmp(argv[1], "all") == 0)
                kinds[i].round();
    printf("%lu\n", total);
    return 0;
}
