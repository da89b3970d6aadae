/*
 * A task's events stop before it leaves a CPU and start after it is back, but the kernel charges it
 * for the whole switch and the wakeup. That is a few microseconds, and more in a virtual machine.
 */
#pragma once

enum { USUAL_SWITCH_NS = 10000, MAX_SWITCH_NS = 100000 };
