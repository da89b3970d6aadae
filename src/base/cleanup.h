/* Scope-bound ownership. TAKE hands a value over, so that its cleanup does nothing. */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

/* Lets `OWNED(destructor) type *name = ...` call the destructor, which must accept NULL. */
#define DEFINE_CLEANUP(type, destructor)                 \
    static inline void destructor##_cleanup(type **slot) \
    {                                                    \
        destructor(*slot);                               \
    }
#define OWNED(destructor) __attribute__((cleanup(destructor##_cleanup)))

#define TAKE(pointer)                   \
    ({                                  \
        __auto_type taken_ = (pointer); \
        (pointer) = NULL;               \
        taken_;                         \
    })
#define TAKE_FD(fd)        \
    ({                     \
        int taken_ = (fd); \
        (fd) = -1;         \
        taken_;            \
    })

static inline void free_cleanup(void *slot)
{
    free(*(void **)slot);
}

static inline void close_cleanup(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static inline void unlock_cleanup(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing scope. */
#define LOCK_SCOPE(mutex)                                          \
    __attribute__((unused)) OWNED(unlock) pthread_mutex_t *held_ = \
        (pthread_mutex_lock(mutex), (mutex))
