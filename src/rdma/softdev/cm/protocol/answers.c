#include "rdma/softdev/cm/protocol/answers.h"

enum { ANSWERS_KEPT = 4096 };

void cm_answers_add(struct cm_answers *answers, struct in_addr peer, uint32_t peer_id,
                    const struct cm_message *answer)
{
    struct cm_answered *entry = vector_at(&answers->ring, answers->total++ % ANSWERS_KEPT);
    free(entry->answer);
    *entry = (struct cm_answered){peer, peer_id, answer ? xmalloc(CM_MAD_SIZE) : NULL};
    if (answer)
        cm_encode(answer, entry->answer);
}

const struct cm_answered *cm_answers_find(const struct cm_answers *answers, struct in_addr peer,
                                          uint32_t peer_id)
{
    vector_each(entry, &answers->ring)
        if (entry->peer_id == peer_id && entry->peer.s_addr == peer.s_addr)
            return entry;
    return NULL;
}

void cm_answers_cleanup(struct cm_answers *answers)
{
    vector_each(entry, &answers->ring)
        free(entry->answer);
    vector_free(&answers->ring);
}
