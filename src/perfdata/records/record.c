#include "perfdata/records/record.h"

#include "base/pack.h"

#include <sys/mman.h>

#define ORIGIN_FIELDS                                                              \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

struct record record_take(struct cursor *records)
{
    uint64_t size =
        record_extent((struct bytes){records->at, cursor_left(records)}, records->big_endian);
    return record_at(cursor_bytes(records, size), records->big_endian);
}

uint64_t record_extent_of_any_kind(struct bytes available, bool big_endian)
{
    struct cursor cursor = cursor_over(available, big_endian);
    uint32_t type = cursor_u32(&cursor);
    uint64_t misc = cursor_u16(&cursor), size = cursor_u16(&cursor);
    if (size < RECORD_HEADER_SIZE && !cursor.failed && type < RECORD_SIMPLEPERF_FIRST)
        return 1; /* damaged: no record is this short */
    if (type == RECORD_AUXTRACE)
        size += cursor_u64(&cursor) & INT64_MAX;
    else if (type == RECORD_TRACING_DATA && size <= 16) /* simpleperf counts the data in */
        size += cursor_u32(&cursor);
    else if (type >= RECORD_SIMPLEPERF_FIRST && type < 2 * RECORD_SIMPLEPERF_FIRST)
        size |= misc << 16;
    return cursor.failed ? 0 : MAX(size, 1);
}

static bool is_kernel_mode(const struct record *record)
{
    unsigned mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL;
}

/*
 * A code id has its low 24 bits in the bytes that are reserved before the build-id, and the rest in
 * the upper bytes of the protection, with this flag. Bytes after the path would confuse readers
 * that find a record's last fields by the path's length.
 */
enum { PROT_HAS_CODE_ID = 0x80, CODE_ID_LOW_BITS = 24 };

bool mapping_decode(const struct record *record, struct mapping_record *mapping)
{
    if (record->type != PERF_RECORD_MMAP && record->type != PERF_RECORD_MMAP2)
        return false;
    struct cursor body = record->body;
    *mapping = (struct mapping_record){
        .in_kernel = is_kernel_mode(record),
        .is_code = !(record->misc & PERF_RECORD_MISC_MMAP_DATA),
    };
    mapping->pid = (int32_t)cursor_u32(&body);
    mapping->tid = (int32_t)cursor_u32(&body);
    mapping->start = cursor_u64(&body);
    mapping->length = cursor_u64(&body);
    mapping->file_offset = cursor_u64(&body);
    if (record->type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_split(&body, 24);
        uint64_t protection = cursor_u32(&body);
        if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size = cursor_u8(&identity);
            uint64_t code_id = cursor_u8(&identity);
            code_id |= (uint64_t)cursor_u16(&identity) << 8 | protection >> 8 << CODE_ID_LOW_BITS;
            mapping->build_id = build_id_from(cursor_bytes(&identity, size));
            mapping->build_id.code_id = protection & PROT_HAS_CODE_ID ? code_id : 0;
        } else {
            mapping->inode.major = cursor_u32(&identity);
            mapping->inode.minor = cursor_u32(&identity);
            mapping->inode.number = cursor_u64(&identity);
            mapping->inode.generation = cursor_u64(&identity);
        }
        cursor_u32(&body);
    }
    mapping->path = cursor_string(&body);
    return !body.failed;
}

bool comm_decode(const struct record *record, struct comm_record *comm)
{
    if (record->type != PERF_RECORD_COMM)
        return false;
    struct cursor body = record->body;
    comm->pid = (int32_t)cursor_u32(&body);
    comm->tid = (int32_t)cursor_u32(&body);
    comm->name = cursor_string(&body);
    comm->is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
    return !body.failed;
}

bool task_decode(const struct record *record, struct task_record *task)
{
    struct cursor body = record->body;
    task->pid = (int32_t)cursor_u32(&body);
    task->parent_pid = (int32_t)cursor_u32(&body);
    task->tid = (int32_t)cursor_u32(&body);
    task->parent_tid = (int32_t)cursor_u32(&body);
    task->is_synthetic = record->misc & PERF_RECORD_MISC_FORK_EXEC;
    return !body.failed;
}

bool ksymbol_decode(const struct record *record, struct ksymbol_record *ksymbol)
{
    struct cursor body = record->body;
    ksymbol->start = cursor_u64(&body);
    ksymbol->length = cursor_u32(&body);
    cursor_u16(&body);
    ksymbol->is_removal = cursor_u16(&body) & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    ksymbol->name = cursor_string(&body);
    return !body.failed;
}

/* A mark's cgroup id, less its kind; "SONDE" and a version. Its path is "PID TID NAME". */
#define MARK_ID UINT64_C(0x534f4e4445000100)

bool mark_decode(const struct record *record, struct mark_record *mark)
{
    struct cursor body = record->body;
    uint64_t kind = cursor_u64(&body) - MARK_ID;
    if (record->type != MARK_RECORD_TYPE || kind >= MARK_KINDS)
        return false;
    char *rest;
    mark->kind = (enum mark_kind)kind;
    mark->pid = (int32_t)strtol(cursor_string(&body), &rest, 10);
    mark->tid = (int32_t)strtol(rest, &rest, 10);
    mark->name = rest + (*rest == ' ');
    mark->paused_call = 0;
    return !body.failed;
}

void mark_encode(byte_vector *out, const struct mark_record *mark,
                 const struct perf_event_attr *attr, const struct record_origin *origin)
{
    size_t begin = record_begin(out, MARK_RECORD_TYPE, 0);
    OWNED(free)
    char *path =
        xformat("%d %d %.*s", mark->pid, mark->tid, MAX_REGION_NAME_LENGTH, mark->name ?: "");
    pack_u64(out, MARK_ID + mark->kind);
    pack_string(out, path, 8);
    record_end(out, begin, attr, origin);
}

uint64_t lost_decode(const struct record *record)
{
    struct cursor body = record->body;
    if (record->type == PERF_RECORD_LOST)
        cursor_u64(&body);
    return cursor_u64(&body);
}

struct record_origin record_origin(const struct record *record, const struct perf_event_attr *attr)
{
    uint64_t fields = attr->sample_id_all ? attr->sample_type & ORIGIN_FIELDS : 0;
    struct cursor body = record->body;
    cursor_take(&body, cursor_left(&body) - 8 * (size_t)__builtin_popcountll(fields));
    struct record_origin origin = {.pid = -1, .tid = -1};
    if (fields & PERF_SAMPLE_TID) {
        origin.pid = (int32_t)cursor_u32(&body);
        origin.tid = (int32_t)cursor_u32(&body);
    }
    if (fields & PERF_SAMPLE_TIME)
        origin.time = cursor_u64(&body);
    if (fields & PERF_SAMPLE_ID)
        origin.id = cursor_u64(&body);
    if (fields & PERF_SAMPLE_STREAM_ID)
        cursor_u64(&body);
    if (fields & PERF_SAMPLE_CPU) {
        origin.cpu = cursor_u32(&body);
        cursor_u32(&body);
    }
    if (fields & PERF_SAMPLE_IDENTIFIER)
        origin.id = cursor_u64(&body);
    return origin;
}

/* One of the single words that lead a sample, given those that may come before it. */
static inline uint64_t sample_word(const struct record *record, uint64_t present, uint64_t earlier)
{
    struct cursor body = {record->body.at, record->body.end, record->body.big_endian, false};
    size_t words = 0;
    for (uint64_t before = present & earlier; before; before &= before - 1)
        words++;
    cursor_take(&body, 8 * words);
    return cursor_u64(&body);
}

uint64_t record_time(const struct record *record, const struct perf_event_attr *attr)
{
    if (!(attr->sample_type & PERF_SAMPLE_TIME))
        return 0;
    if (record->type != PERF_RECORD_SAMPLE)
        return record_origin(record, attr).time;
    return sample_word(record, attr->sample_type,
                       PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
}

uint64_t record_id(const struct record *record, const struct perf_event_attr *attr)
{
    if (record->type != PERF_RECORD_SAMPLE)
        return record_origin(record, attr).id;
    if (attr->sample_type & PERF_SAMPLE_IDENTIFIER)
        return sample_word(record, 0, 0);
    if (!(attr->sample_type & PERF_SAMPLE_ID))
        return 0;
    return sample_word(record, attr->sample_type,
                       PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
}

size_t record_begin(byte_vector *out, uint32_t type, uint16_t misc)
{
    pack_bytes(out, &(struct perf_event_header){type, misc, 0}, RECORD_HEADER_SIZE);
    return out->count - RECORD_HEADER_SIZE;
}

void record_end(byte_vector *out, size_t begin, const struct perf_event_attr *attr,
                const struct record_origin *origin)
{
    uint64_t fields = attr && attr->sample_id_all ? attr->sample_type : 0;
    if (fields & PERF_SAMPLE_TID) {
        pack_u32(out, (uint32_t)origin->pid);
        pack_u32(out, (uint32_t)origin->tid);
    }
    if (fields & PERF_SAMPLE_TIME)
        pack_u64(out, origin->time);
    if (fields & PERF_SAMPLE_ID)
        pack_u64(out, origin->id);
    if (fields & PERF_SAMPLE_STREAM_ID)
        pack_u64(out, origin->id);
    if (fields & PERF_SAMPLE_CPU)
        pack_u64(out, origin->cpu);
    if (fields & PERF_SAMPLE_IDENTIFIER)
        pack_u64(out, origin->id);
    uint16_t size = (uint16_t)(out->count - begin);
    memcpy(out->items + begin + offsetof(struct perf_event_header, size), &size, sizeof(size));
}

void mapping_encode(byte_vector *out, const struct mapping_record *mapping,
                    const struct perf_event_attr *attr, const struct record_origin *origin)
{
    uint16_t misc = mapping->in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    misc |= mapping->build_id.size ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0;
    misc |= mapping->is_code ? 0 : PERF_RECORD_MISC_MMAP_DATA;
    size_t begin = record_begin(out, PERF_RECORD_MMAP2, misc);
    pack_u32(out, (uint32_t)mapping->pid);
    pack_u32(out, (uint32_t)mapping->tid);
    pack_u64(out, mapping->start);
    pack_u64(out, mapping->length);
    pack_u64(out, mapping->file_offset);
    uint64_t code_id = mapping->build_id.code_id;
    if (mapping->build_id.size) {
        pack_bytes(out, (uint8_t[]){mapping->build_id.size, (uint8_t)code_id}, 2);
        pack_u16(out, (uint16_t)(code_id >> 8));
        pack_bytes(out, mapping->build_id.bytes, BUILD_ID_MAX);
    } else {
        pack_bytes(out, &mapping->inode, sizeof(mapping->inode));
    }
    pack_u32(out,
             PROT_READ | (mapping->is_code ? PROT_EXEC : 0) |
                 (code_id ? PROT_HAS_CODE_ID | (uint32_t)(code_id >> CODE_ID_LOW_BITS) << 8 : 0));
    pack_u32(out, MAP_PRIVATE);
    pack_string(out, mapping->path, 8);
    record_end(out, begin, attr, origin);
}

#define LOSS_PATH "[lost mappings]"

void mapping_loss_encode(byte_vector *out, const struct perf_event_attr *attr,
                         const struct record_origin *origin)
{
    mapping_encode(out,
                   &(struct mapping_record){origin->pid, origin->pid, .length = UINT64_C(1) << 63,
                                            .path = LOSS_PATH, .is_code = true},
                   attr, origin);
}

bool mapping_is_loss(const struct mapping_record *mapping)
{
    return strcmp(mapping->path, LOSS_PATH) == 0;
}

void comm_encode(byte_vector *out, const struct comm_record *comm,
                 const struct perf_event_attr *attr, const struct record_origin *origin)
{
    size_t begin =
        record_begin(out, PERF_RECORD_COMM, comm->is_exec ? PERF_RECORD_MISC_COMM_EXEC : 0);
    pack_u32(out, (uint32_t)comm->pid);
    pack_u32(out, (uint32_t)comm->tid);
    pack_string(out, comm->name, 8);
    record_end(out, begin, attr, origin);
}

void lost_encode(byte_vector *out, uint64_t count, const struct perf_event_attr *attr,
                 const struct record_origin *origin)
{
    size_t begin = record_begin(out, PERF_RECORD_LOST, 0);
    pack_u64(out, origin->id);
    pack_u64(out, count);
    record_end(out, begin, attr, origin);
}

void task_record_encode(byte_vector *out, uint32_t type, const struct task_record *task,
                        const struct perf_event_attr *attr, const struct record_origin *origin)
{
    size_t begin = record_begin(out, type, task->is_synthetic ? PERF_RECORD_MISC_FORK_EXEC : 0);
    int32_t ids[] = {task->pid, task->parent_pid, task->tid, task->parent_tid};
    pack_bytes(out, ids, sizeof(ids));
    pack_u64(out, origin->time);
    record_end(out, begin, attr, origin);
}

void ksymbol_record_encode(byte_vector *out, const struct ksymbol_record *ksymbol,
                           const struct perf_event_attr *attr, const struct record_origin *origin)
{
    size_t begin = record_begin(out, PERF_RECORD_KSYMBOL, 0);
    pack_u64(out, ksymbol->start);
    pack_u32(out, (uint32_t)ksymbol->length);
    pack_u16(out, PERF_RECORD_KSYMBOL_TYPE_BPF);
    pack_u16(out, ksymbol->is_removal ? PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER : 0);
    pack_string(out, ksymbol->name, 8);
    record_end(out, begin, attr, origin);
}
