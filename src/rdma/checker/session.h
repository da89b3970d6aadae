/* The folder of one `sonde verbs`, which holds its control file and its processes' ledgers. */
#pragma once

#include "rdma/shared/shared_state.h"

/* Starts as SESSION_INIT. */
struct session {
    char *folder;
    int lock; /* held for as long as the session lives */
    struct session_control *control;
};

#define SESSION_INIT \
    {                \
        .lock = -1   \
    }

/* How long the ledger of a process that has ended stays, for its peers to explain their errors. */
#define LINGERING_NS (60 * NS_PER_S)

struct error *session_begin(struct session *session);
void session_cleanup(struct session *session);
/* Removes what ended sessions have left: all of it if no session lives. */
void sessions_sweep(void);
/* The control of the live session that has this pid as its `sonde` or as one of its processes. */
struct error *session_control_of(int pid, struct session_control **control);

/* Appends the path of each ledger in a session's folder, or with NULL in every session's. */
void ledgers_list(const char *folder, string_vector *paths);
/* NULL if it is gone, or of another version. */
struct ledger *ledger_open(const char *path);
void ledger_close(struct ledger *ledger);
DEFINE_CLEANUP(struct ledger, ledger_close)
/* Whether its process still runs the program that made it. */
bool ledger_is_live(const char *path);

/* A copy of one of a ledger's character arrays, which may lack its end. NULL if it is empty. */
#define ledger_text(array) (*(array) ? xstrndup(array, sizeof(array)) : NULL)
