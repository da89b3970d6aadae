/* The latest requests that are over. A late copy of one gets the same answer, and starts nothing.
 */
#pragma once

#include "base/vector.h"
#include "rdma/softdev/cm/protocol/message.h"

struct cm_answered {
    struct in_addr peer;
    uint32_t peer_id;
    uint8_t *answer; /* a MAD, or NULL */
};

/* Zero-initialised is empty. */
struct cm_answers {
    VECTOR(struct cm_answered) ring;
    size_t total;
};

/* `answer` may be NULL. */
void cm_answers_add(struct cm_answers *answers, struct in_addr peer, uint32_t peer_id,
                    const struct cm_message *answer);
const struct cm_answered *cm_answers_find(const struct cm_answers *answers, struct in_addr peer,
                                          uint32_t peer_id);
void cm_answers_cleanup(struct cm_answers *answers);
