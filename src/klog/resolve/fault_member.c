#include "klog/resolve/fault_member.h"

#include "base/notes.h"
#include "base/text.h"

#include <inttypes.h>

enum { MAX_LISTED = 4, NULL_PAGE = 4096, SHADOW_GRANULE = 8 };

typedef VECTOR(const struct access_reading *) reading_list;

struct judgement {
    const struct klog_report *report;
    const struct member_access *access;
    struct source_tree *sources;
    struct resolved_report *resolved;
    reading_list left;
};

static bool is_whole(const struct judgement *judgement, const struct access_reading *reading)
{
    (void)judgement;
    return reading->is_whole;
}

static bool is_cast_here(const struct judgement *judgement, const struct access_reading *reading)
{
    (void)judgement;
    return reading->is_cast_here;
}

/* Whether a line of the fault or of its inlined calls has the name; for a member, after . or ->. */
static bool source_has(const struct judgement *judgement, const char *name, bool is_member)
{
    struct inline_chain chain = judgement->resolved->site.chain;
    for (size_t i = 0; i < chain.count; i++) {
        const char *start = source_tree_unshown_line(judgement->sources, &chain.frames[i]);
        for (const char *at = start; at && (at = source_find_name(at, name)); at += strlen(name))
            if (!is_member || (at > start && (at[-1] == '>' || at[-1] == '.')))
                return true;
    }
    return false;
}

static bool is_in_source(const struct judgement *judgement, const struct access_reading *reading)
{
    return source_has(judgement, reading->name, true);
}

/* A helper that only casts often leaves no debug data. It is named after its type: rdma_wr() gives
 * a struct ib_rdma_wr. Some have "to_" in front. */
static bool is_cast_in_source(const struct judgement *judgement,
                              const struct access_reading *reading)
{
    for (const char *at = reading->is_cast ? strchr(reading->type, ' ') : NULL; at;
         at = strchr(at + 1, '_')) {
        OWNED(free) char *helper = xformat("to_%s", at + 1);
        bool is_telling = *at == ' ' || strchr(at + 1, '_');
        if (source_has(judgement, helper, false) ||
            (is_telling && source_has(judgement, at + 1, false)))
            return true;
    }
    return false;
}

/* Keeps those that pass, unless none does. Returns whether any did. */
static bool narrow(struct judgement *judgement,
                   bool (*passes)(const struct judgement *, const struct access_reading *))
{
    size_t kept = 0;
    vector_each(reading, &judgement->left)
        if (passes(judgement, *reading))
            judgement->left.items[kept++] = *reading;
    judgement->left.count = kept ?: judgement->left.count;
    return kept;
}

/* `qp->ibqp.pd` and `ibqp->pd` are one member, seen through two pointers. */
static bool is_same_member(const struct access_reading *a, const struct access_reading *b)
{
    if (a->is_cast || text_equal(a->type, b->type))
        return text_equal(a->type, b->type) && text_equal(a->path, b->path);
    return text_equal(a->name, b->name);
}

static bool all_agree(const reading_list *readings)
{
    vector_each(reading, readings)
        if (!is_same_member(readings->items[0], *reading))
            return false;
    return true;
}

static const char *pointer_words(const struct access_pointer *pointer, struct arena *arena)
{
    return pointer->name ? arena_format(arena, "`%s`", pointer->name) : "the pointer";
}

/* ", and `qp` is NULL", where the log's address gives the pointer's value. */
static const char *value_words(const struct judgement *judgement,
                               const struct access_pointer *pointer)
{
    const struct klog_report *report = judgement->report;
    const struct member_access *access = judgement->access;
    /* The kernel works a non-canonical address out itself, and 5.10 leaves the displacement out. */
    bool is_of_base = report->access.held_by & register_bit(access->operand.base);
    uint64_t value =
        report->access.address + (is_of_base ? access->operand.displacement : 0) - pointer->offset;
    if (!report->access.has_address || access->is_partial ||
        (access->operand.index != NO_REGISTER && !access->is_shadow_check))
        return "";
    if (!value || (access->is_shadow_check && -value < SHADOW_GRANULE))
        return ", which is NULL";
    if (report->kind == KLOG_KASAN || access->is_shadow_check)
        return "";
    struct arena *arena = &judgement->resolved->arena;
    if (-value >= NULL_PAGE)
        return arena_format(arena, ", which is 0x%" PRIx64, value);
    /* The instruction's own register is NULL, and the compiler has folded the subtraction in. */
    if (report->access.address == access->operand.displacement)
        return arena_format(arena, ", which is -%" PRIu64 ", as container_of(NULL) gives", -value);
    return arena_format(arena, ", which is ERR_PTR(-%" PRIu64 ")%s", -value,
                        -value % sizeof(void *) ? "" : " or container_of(NULL)");
}

static void name_member(struct judgement *judgement, const struct access_reading *reading,
                        bool is_certain)
{
    struct arena *arena = &judgement->resolved->arena;
    struct resolved_member *member = &judgement->resolved->member;
    *member = (struct resolved_member){
        .name = arena_format(arena, "%s.%s", reading->type, reading->path),
        .type = reading->type,
        .offset = reading->offset,
        .type_size = reading->type_size,
        .is_certain = is_certain,
        .pointer = reading->pointer.name,
    };
    member->text = arena_format(
        arena, "The access is %sto %s (offset 0x%" PRIx64 "), through %s%s%s.",
        is_certain ? "" : "probably ", member->name, reading->offset,
        reading->is_cast ? arena_format(arena, "a cast of the %s * ", reading->pointer.target) : "",
        reading->is_cast && !reading->pointer.name ? "that it has"
                                                   : pointer_words(&reading->pointer, arena),
        value_words(judgement, &reading->pointer));
}

/* " It may be to a, b or c."; empty if there are too many to be of use. */
static const char *choice_words(const reading_list *readings, struct arena *arena)
{
    OWNED(strings) string_vector names = {0};
    vector_each(reading, readings)
        if (*reading && names.count <= MAX_LISTED)
            note_add(&names, "%s.%s", (*reading)->type, (*reading)->path);
    if (!names.count || names.count > MAX_LISTED)
        return "";
    OWNED(free) char *list = text_join(&names, " or ");
    return arena_format(arena, " It may be to %s.", list);
}

static void name_pointer(struct judgement *judgement, const struct access_pointer *pointer)
{
    struct arena *arena = &judgement->resolved->arena;
    bool is_before = (int64_t)pointer->offset < 0;
    judgement->resolved->member.pointer = pointer->name;
    judgement->resolved->member.text = arena_format(
        arena,
        "The access is %sat offset %s0x%" PRIx64 " from %s%s, %s the %s (%" PRIu64
        " bytes) that it points to.%s",
        judgement->access->is_partial ? "probably " : "", is_before ? "-" : "",
        is_before ? -pointer->offset : pointer->offset, pointer_words(pointer, arena),
        value_words(judgement, pointer), pointer->offset < pointer->target_size ? "in" : "outside",
        pointer->target, pointer->target_size, choice_words(&judgement->left, arena));
}

static const char *object_words(const struct klog_object *object, struct resolved_report *resolved)
{
    struct arena *arena = &resolved->arena;
    const char *name = object->name ? arena_format(arena, "`%s`", object->name) : "an object";
    if (resolved->object_type)
        return arena_format(arena, "%s, a %s of %" PRIu64 " bytes", name, resolved->object_type,
                            object->size);
    return arena_format(arena, "%s of %" PRIu64 " bytes", name, object->size);
}

/* The pointer is sound, as it points at the object's start, but the type reaches past its end. */
static void look_for_downcast(struct judgement *judgement, const struct access_pointer *pointer)
{
    const struct klog_report *report = judgement->report;
    struct resolved_report *resolved = judgement->resolved;
    const struct resolved_member *member = &resolved->member;
    struct klog_object object;
    if (report->kind != KLOG_KASAN || !klog_object_of(report, &object) || !object.size ||
        (uint64_t)object.offset != pointer->offset ||
        (object.offset >= 0 && pointer->offset + MAX(report->access.size, 1) <= object.size))
        return;
    const char *type = "a larger type";
    if (member->name) {
        bool is_flexible = member->offset >= member->type_size;
        if (is_flexible || member->type_size <= object.size)
            return;
        type = arena_format(&resolved->arena, "%s (%" PRIu64 " bytes)", member->type,
                            member->type_size);
    } else if (!judgement->left.count || !judgement->left.items[0]->is_cast) {
        return;
    }
    resolved->member.downcast =
        arena_format(&resolved->arena, "Likely a bad downcast%s: %s is laid over %s.",
                     report->kasan.region == KLOG_REGION_SLAB ? ", or too small an allocation" : "",
                     type, object_words(&object, resolved));
}

void describe_fault_member(const struct klog_report *report, const struct member_access *access,
                           struct source_tree *sources, struct resolved_report *resolved)
{
    struct judgement judgement = {report, access, sources, resolved, {0}};
    vector_each(reading, &access->readings)
        vector_push(&judgement.left, reading);
    bool is_cast = access->outrun.target;
    bool fits = narrow(&judgement, is_whole);
    bool is_shown = !is_cast || narrow(&judgement, is_cast_here);
    bool is_certain = fits && is_shown && !access->is_partial && all_agree(&judgement.left);
    /* Without a sign of the cast, the pointer may as well walk an array, or be wild. */
    is_shown |= narrow(&judgement, is_in_source);
    is_shown |= narrow(&judgement, is_cast_in_source);
    const struct access_reading *first = judgement.left.count ? judgement.left.items[0] : NULL;
    const struct access_pointer *pointer = first ? &first->pointer : &access->outrun;
    if (first && is_shown && all_agree(&judgement.left))
        name_member(&judgement, first, is_certain);
    else if (pointer->target)
        name_pointer(&judgement, pointer);
    if (pointer->target)
        look_for_downcast(&judgement, pointer);
    vector_free(&judgement.left);
}
