/*
 * Switches counting on and later off through the FIFOs "commands" and "answers", each time while
 * threads are being created. Each of them calls getppid once, after the switch.
 * Prints how many of those calls were made with counting on.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { CREATORS = 4, MAX_EACH = 200 };

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int created;
static atomic_bool is_switched;

static void *call_once(void *unused)
{
    pthread_rwlock_rdlock(&gate);
    pthread_rwlock_unlock(&gate);
    getppid();
    return unused;
}

static void *create_many(void *unused)
{
    pthread_t threads[MAX_EACH];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 17);
    int count = 0;
    for (; count < MAX_EACH && !is_switched; count++, created++)
        pthread_create(&threads[count], &small, call_once, NULL);
    while (count)
        pthread_join(threads[--count], NULL);
    return unused;
}

static int switch_in_churn(int commands, int answers, const char *command)
{
    created = 0;
    is_switched = false;
    pthread_rwlock_wrlock(&gate);
    pthread_t creators[CREATORS];
    for (int i = 0; i < CREATORS; i++)
        pthread_create(&creators[i], NULL, create_many, NULL);
    while (created < 4 * CREATORS)
        usleep(20);
    char answer[16];
    if (write(commands, command, strlen(command)) < 0 || read(answers, answer, sizeof(answer)) < 3)
        _exit(1);
    is_switched = 1;
    pthread_rwlock_unlock(&gate);
    for (int i = 0; i < CREATORS; i++)
        pthread_join(creators[i], NULL);
    return created;
}

int main(void)
{
    int commands = open("commands", O_WRONLY), answers = open("answers", O_RDONLY), counted = 0;
    for (int i = 0; i < 5; i++) {
        counted += switch_in_churn(commands, answers, "enable\n");
        switch_in_churn(commands, answers, "disable\n");
    }
    printf("%d\n", counted);
}
