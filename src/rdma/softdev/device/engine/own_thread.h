/* A thread of ours inside the program. */
#pragma once

/* It is detached, takes none of the program's signals, and runs on return. 0 or an errno. */
int own_thread_start(const char *name, void (*run)(void));
