#include "rdma/checker/findings.h"

#include "rdma/checker/peer.h"
#include "rdma/checker/session.h"

static void add_remark(struct stack_names *names, const struct shared_state *shared,
                       struct verbs_finding *finding, const char *text, uint32_t site)
{
    if (text && site)
        vector_push(&finding->remarks, {xstrdup(text), stack_of_site(names, shared, site), false});
}

static char *request_text(const struct shared_request *request)
{
    const struct rdma_opcode *opcode = rdma_opcode(request->opcode);
    const char *name = opcode_name(request->opcode);
    if (opcode && opcode->remote_access)
        return xformat("%s of %u bytes at %#" PRIx64 " with rkey %#x", name, request->length,
                       request->remote_address, request->rkey);
    return xformat("%s of %u bytes", name, request->length);
}

static void describe_error(struct stack_names *names, const struct shared_state *shared,
                           const struct shared_finding *found, struct verbs_finding *finding)
{
    const struct shared_failure *failure = &found->failure;
    uint32_t count = MIN(failure->suspect_count, MAX_SUSPECTS);
    int culprit = peer_explain(names, shared, found, finding);
    /* Only a broken rkey, range or right singles a request out. */
    bool is_sure = culprit >= 0 && found->status == IBV_WC_REM_ACCESS_ERR;
    const struct shared_request *request = &failure->suspects[MAX(culprit, 0)];
    OWNED(free) char *what = count ? request_text(request) : xstrdup("an unknown request");
    const struct rdma_status *status = rdma_status_of(found->status);
    replace_string(&finding->message,
                   xformat("%s (%s): %s %s", rdma_status_short_name(found->status),
                           status ? status->words : "unknown status", what, finding->message));
    finding->stack = stack_of_site(names, shared, count ? request->site : found->site);
    for (uint32_t i = 0; i < count && !is_sure; i++)
        if (failure->suspects[i].site != request->site)
            add_remark(names, shared, finding,
                       "or else the request with the same wr_id that was posted",
                       failure->suspects[i].site);
    finding_explain_status(finding, found->status);
    if (failure->broken_rule && failure->broken_rule < RULE_COUNT) {
        const struct rule_text *rule = &rule_texts[failure->broken_rule];
        replace_string(&finding->cause,
                       xformat("the request broke the rule %s when it was posted", rule->name));
        if (rule->fix)
            replace_string(&finding->fix, xstrdup(rule->fix));
    }
}

/* The kernel frees everything at the exit, and nobody can fix what the system's packages leave. */
static bool is_from_distribution(const verbs_stack *stack)
{
    const char *object = stack->count ? stack->items->object : "";
    return (text_starts(object, "/usr/") && !text_starts(object, "/usr/local/") &&
            !text_starts(object, "/usr/src/")) ||
           text_starts(object, "/lib/") || text_starts(object, "/bin/");
}

void finding_describe(struct stack_names *names, const struct shared_state *shared,
                      const struct shared_finding *found, struct verbs_finding *finding)
{
    const struct rule_text *rule = &rule_texts[found->rule];
    OWNED(free) char *related = shared_text(found->related);
    finding_clear_text(finding);
    finding->rule = rule->name;
    finding->pid = shared->pid;
    finding->message = shared_text(found->message) ?: xstrdup("");
    finding->fix = shared_text(found->fix) ?: xstrdup_or_null(rule->fix);
    if (found->rule == RULE_ERROR_COMPLETION)
        describe_error(names, shared, found, finding);
    else
        finding->stack = stack_of_site(names, shared, found->site);
    add_remark(names, shared, finding, related, found->related_site);
    finding->is_note =
        found->is_note || (found->rule == RULE_LEAK && is_from_distribution(&finding->stack));
}

char *finding_identity(struct stack_names *names, const struct shared_state *shared,
                       const struct shared_finding *found)
{
    OWNED(verbs_stack) verbs_stack stack = stack_of_site(names, shared, found->site);
    OWNED(strings) string_vector parts = {0};
    vector_push(&parts, xformat("%u %u %d", found->rule, found->status, found->is_note));
    /* One call of rdma_cm makes several kinds of object. */
    if (found->rule == RULE_LEAK)
        vector_push(&parts, shared_text(found->message) ?: xstrdup(""));
    vector_each(frame, &stack)
        vector_push(&parts, xformat("%s %s %u", frame->function, frame->file ?: "", frame->line));
    if (stack.count && !stack.items->file)
        vector_push(&parts, xformat("%d %u", shared->pid, found->site));
    return text_join(&parts, "\n");
}

bool finding_has_peer_reason(const struct verbs_finding *finding)
{
    return finding->remarks.count && finding->remarks.items[0].is_from_peer;
}
