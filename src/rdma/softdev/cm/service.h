/* The thread that does for this process what the kernel's connection manager does. */
#pragma once

/* Opens the device and starts the thread, unless that is done. Needs the lock. 0 or an errno. */
int service_start(void);
