#pragma once

#define RELEASE "6.1.0-9-mock"
#define CASE(name, parameter) __attribute__((noinline, used, aligned(16))) long name(parameter)
#define INLINED static inline __attribute__((always_inline))

extern volatile long sink;

void opaque(void *pointer);
void warn(void);
_Noreturn void stop(void);
