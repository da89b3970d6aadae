/* Loads modules' symbols and debug data on another core while samples are still being read. */
#pragma once

#include "os/channel.h"
#include "symbolize/load_ahead.h"

/* With only one, a program's large sections would wait for those of the libraries before it. */
enum { PRELOADER_THREADS = 3 };

struct preloader {
    struct channel modules;
    pthread_t threads[PRELOADER_THREADS];
    size_t thread_count;
    /* The kernel has a thread to itself: printing its symbols takes as long as a small report. */
    struct module *kernel;
    pthread_t kernel_thread;
    enum naming_detail detail;
};

void preloader_start(struct preloader *preloader, enum naming_detail detail);
/*
 * For the thread that plays the recording, once for each module that has a sample. False if the
 * module's names depend on how far the recording has been played.
 */
bool preloader_add(struct preloader *preloader, struct module *module);
/* Does not wait for modules that it has not begun. */
void preloader_stop(struct preloader *preloader);
