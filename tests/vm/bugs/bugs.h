/* A module with known bugs. Each line that a report must lead to ends in a mark. */
#pragma once

#include <linux/bug.h>
#include <linux/kernel.h>
#include <linux/types.h>

/* Keeps the compiler from seeing the bug. */
#define hidden(value)                  \
    ({                                 \
        __auto_type hidden_ = (value); \
        OPTIMIZER_HIDE_VAR(hidden_);   \
        hidden_;                       \
    })

void cause_null(void);
void cause_poison(void);
void cause_downcast(void);
void cause_slab(void);
void cause_freed(void);
void cause_global(void);
void cause_twin(void);
