/* The folder of one `sonde verbs`, which holds its control file and its processes' shared states.
 */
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

/* How long the shared state of a process that has ended stays, for its peers to explain their
 * errors. */
#define LINGERING_NS (60 * NS_PER_S)

struct error *session_begin(struct session *session);
void session_cleanup(struct session *session);
/* Removes what ended sessions have left: all of it if no session lives. */
void sessions_sweep(void);
/* The control of the live session that has this pid as its `sonde` or as one of its processes. */
struct error *session_control_of(int pid, struct session_control **control);

/* Appends the path of each shared state in a session's folder, or with NULL in every session's. */
void shared_states_list(const char *folder, string_vector *paths);
/* NULL if it is gone, or of another version. */
struct shared_state *shared_state_open(const char *path);
void shared_state_close(struct shared_state *shared);
DEFINE_CLEANUP(struct shared_state, shared_state_close)
/* Whether its process still runs the program that made it. */
bool shared_state_is_live(const char *path);

/* A copy of one of a shared state's character arrays, which may lack its end. NULL if it is empty.
 */
#define shared_text(array) (*(array) ? xstrndup(array, sizeof(array)) : NULL)
