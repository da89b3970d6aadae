#pragma once

/* Asks the scheduler to run the calling thread soon after it wakes, even on a busy machine. */
void ask_for_prompt_wakeups(void);
