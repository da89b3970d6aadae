#include "rdma/checker/traffic.h"

#include "rdma/checker/session.h"
#include "rdma/spec/qp_move.h"

static int compare_traffic(const void *left, const void *right)
{
    const struct verbs_traffic *a = left, *b = right;
    return strcmp(a->kind, b->kind) ?: COMPARE(a->number, b->number) ?: strcmp(a->opcode, b->opcode);
}

void traffic_collect(struct verbs_summary *summary, const struct shared_state *shared,
                     double ns_per_tick)
{
    size_t first = summary->traffic.count;
    for (unsigned status = 0; status <= RDMA_STATUS_COUNT; status++)
        summary->completions[status] += shared->completions[status];
    summary->completions[IBV_WC_SUCCESS] += shared->traffic.items[0].successes;
    shared_each(counted, &shared->traffic)
    {
        summary->completions[IBV_WC_SUCCESS] += counted->successes;
        if (!counted->operations)
            continue;
        struct verbs_traffic traffic = {
            .pid = shared->pid,
            .owner = shared_text(shared->program) ?: xstrdup("a program"),
            .kind = counted->type == TYPE_SRQ ? "SRQ" : qp_type_name(counted->type),
            .number = counted->number,
            .opcode = opcode_name(counted->opcode),
            .operations = counted->operations,
            .bytes = counted->bytes,
            .errors = counted->errors,
        };
        traffic_set_latency(&traffic, &counted->latency, ns_per_tick);
        vector_push(&summary->traffic, traffic);
    }
    if (summary->traffic.count > first)
        qsort(summary->traffic.items + first, summary->traffic.count - first,
              sizeof(struct verbs_traffic), compare_traffic);
}
