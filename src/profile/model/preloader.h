/* Loads modules' symbols and debug data on another core while samples are still being read. */
#pragma once

#include "os/channel.h"
#include "symbolize/naming.h"

struct preloader {
    struct channel modules;
    pthread_t thread;
    /* The kernel has a thread to itself: printing its symbols takes as long as a small report. */
    struct module *kernel;
    pthread_t kernel_thread;
    bool wants_lines;
};

void preloader_start(struct preloader *preloader, bool wants_lines);
/* For the thread that plays the recording, once for each module that has a sample. */
void preloader_add(struct preloader *preloader, struct module *module);
/* Does not wait for modules that it has not begun. */
void preloader_stop(struct preloader *preloader);
