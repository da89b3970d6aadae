/*
 * Names the parts of a program that `sonde stat` counts apart and `sonde report` can pick out.
 *
 *     sonde_region_begin("parse");
 *     parse(input);
 *     sonde_region_end();
 *
 * Regions nest, and belong to the calling thread. There is nothing to link: copy this file into
 * any C or C++ project. Without Sonde, the first call in each source file makes one system call
 * that the kernel rejects, and later ones make none. errno is left as it was.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef SONDE_REGION_H
#define SONDE_REGION_H

/* A prctl option that Linux does not have, and its requests. These numbers never change. */
#define SONDE_REGION_PRCTL 0x536f6e64
#define SONDE_REGION_BEGIN 1UL
#define SONDE_REGION_END 2UL
/* Sonde looks for this text to tell that an executable has regions, even a stripped one. */
#define SONDE_REGION_TAG "<sonde/region.h> version 2"

#include <stddef.h>

#ifdef __linux__
#include <errno.h>
#include <sys/prctl.h>

/* Sonde finds it by its tag, and gives more chances for as long as it listens. */
struct sonde_region_state {
    char tag[28];
    int chances; /* how many more requests may fail */
};

static __inline__ void sonde_region_request(unsigned long request, const char *name)
{
    static struct sonde_region_state state = {SONDE_REGION_TAG, 1};
    int saved_errno, result, chances = __atomic_load_n(&state.chances, __ATOMIC_RELAXED);
    unsigned long size;
    if (chances <= 0)
        return;
    /* Sonde answers at once only if there is a size, and the last chance needs that answer. */
    size = name ? __builtin_strlen(name) : chances == 1;
    saved_errno = errno;
    do
        result = prctl(SONDE_REGION_PRCTL, request, name, size, &state);
    while (result != 0 && errno == EINTR);
    if (result != 0)
        __atomic_sub_fetch(&state.chances, 1, __ATOMIC_RELAXED);
    errno = saved_errno;
}
#else
#define sonde_region_request(request, name) ((void)(name))
#endif

/* The name is copied before the call returns. */
static __inline__ void sonde_region_begin(const char *name)
{
    sonde_region_request(SONDE_REGION_BEGIN, name);
}

/* Ends the thread's innermost region. */
static __inline__ void sonde_region_end(void)
{
    sonde_region_request(SONDE_REGION_END, NULL);
}

#endif
