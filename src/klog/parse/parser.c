#include "klog/parse/parser.h"

#include "base/text.h"
#include "klog/parse/rules.h"

enum {
    MAX_DRAFTS = 256,
    /* How many lines a finished report waits for a panic, or a dump for its debug message. */
    KERNEL_LINGER = 100,
    CQE_LINGER = 4,
    MAX_SILENT_LINES = 5000,   /* lines */
    MAX_REPORT_LINES = 100000, /* lines, each of which can take memory */
    MAX_JUNK_LENGTH = 200,
    SLOTS = 512,
    TRIGRAM_BITS = 13,
    RULES_IN_A_SLOT = 8,
};

struct keyed_rule {
    uint16_t key;
    char third;
    bool (*read)(struct drafts *drafts, const char **at);
};

/* Rules by their first two bytes. */
struct rule_index {
    uint8_t counts[SLOTS];
    struct keyed_rule rules[SLOTS][RULES_IN_A_SLOT];
};

struct klog_parser {
    struct log_lines *lines;
    struct drafts drafts;
    struct rule_index line_rules, cqe_rules, header_rules;
    bool inner_starts[1 << TRIGRAM_BITS]; /* of the last two, by their first three bytes */
    unsigned junk_words;
    uint64_t line_at_pause, line_at_giving_up;
    klog_report_handler *handler;
    void *context;
};

static uint16_t key_of(const char *text)
{
    return (uint16_t)((uint8_t)text[0] << 8 | (uint8_t)text[1]);
}

static size_t slot_of(uint16_t key)
{
    return (key * 40503U >> 7) % SLOTS;
}

static size_t trigram_slot(uint32_t window)
{
    return window * (0x9e3779U << 8) >> (32 - TRIGRAM_BITS);
}

static void note_inner_starts(struct klog_parser *parser, const struct line_rule *rules)
{
    for (; rules->start; rules++) {
        uint32_t window = (uint32_t)key_of(rules->start) << 8;
        parser->inner_starts[trigram_slot(window | (uint8_t)rules->start[2])] = true;
        parser->inner_starts[trigram_slot(window | BREAK_WRAP)] = true;
        parser->inner_starts[trigram_slot(window | BREAK_PLAIN)] = true;
    }
}

static void index_rules(struct rule_index *index, const struct line_rule *rules)
{
    for (; rules->start; rules++) {
        size_t slot = slot_of(key_of(rules->start));
        if (index->counts[slot] == RULES_IN_A_SLOT)
            abort();
        index->rules[slot][index->counts[slot]++] =
            (struct keyed_rule){key_of(rules->start), rules->start[2], rules->read};
    }
}

static inline bool apply(const struct rule_index *index, struct drafts *drafts, const char **at)
{
    uint16_t key = key_of(*at);
    size_t slot = slot_of(key);
    for (size_t i = 0; i < index->counts[slot]; i++) {
        const struct keyed_rule *rule = &index->rules[slot][i];
        const char *next = *at;
        /* A wrap can follow a two-letter word. */
        if (rule->key == key && (next[2] == rule->third || ends_line(next[2])) &&
            rule->read(drafts, &next)) {
            *at = next;
            return true;
        }
    }
    return false;
}

static bool read_message(struct klog_parser *parser, const char **at)
{
    struct drafts *drafts = &parser->drafts;
    if (apply(&parser->line_rules, drafts, at))
        return true;
    if (!drafts->open_kernel_count)
        return false;
    return read_frame(drafts, at) || read_shadow_row(drafts, at) || read_registers(drafts, at);
}

static const char *skip_words(const char *at, unsigned count)
{
    while (count--)
        at = skip_spaces(word_end(at));
    return at;
}

/* A header after text of an unknown form counts only if a body with such a prefix follows. */
static bool read_header_after_junk(struct klog_parser *parser, const char *line, const char **at)
{
    struct drafts *drafts = &parser->drafts;
    const char *header = *at;
    size_t count = drafts->queue.count;
    if (header[-1] != ' ' || header - line > MAX_JUNK_LENGTH ||
        !apply(&parser->header_rules, drafts, at))
        return false;
    if (drafts->queue.count > count) {
        struct draft *draft = *vector_last(&drafts->queue);
        /* Two doubts are too many: "we hit a BUG: ..." is prose. */
        if (draft->is_tentative && draft->report.kind == KLOG_BUG)
            draft_end(drafts, draft, DRAFT_DROPPED);
        draft->is_tentative = true;
        for (; line < header && *line; line = skip_spaces_and_breaks(word_end(line)))
            draft->junk_words++;
        parser->junk_words = draft->junk_words;
    }
    return true;
}

static bool has_junk(const struct draft *draft)
{
    return draft->junk_words;
}

static bool starts_word(const char *line, const char *at)
{
    return at == line || ((unsigned char)at[-1] <= ';' && !is_digit(at[-1])) || at[-1] == ']';
}

/* Nearly every line of a log comes here, so it takes no branch for a byte that starts no rule. */
static bool read_inside_line(struct klog_parser *parser, const char **at)
{
    struct drafts *drafts = &parser->drafts;
    const char *line = *at;
    if (drafts->open_cqe_count)
        for (const char *word = line; !ends_line(*word); word++)
            if (hex_digit(*word) >= 0 && starts_word(line, word) &&
                (*at = word, read_cqe_row(drafts, at)))
                return true;
    /* A wrap between the device's name and the phrase must not part them. */
    bool may_wrap = (*line == 'm' && text_starts(line, "mlx5")) ||
                    (*line == 'i' && text_starts(line, "infiniband"));
    uint32_t window = 0;
    for (const char *next = line;; next++) {
        window = window << 8 | (uint8_t)*next;
        if (parser->inner_starts[trigram_slot(window)] && next - line >= 2 &&
            starts_word(line, next - 2)) {
            *at = next - 2;
            if (apply(&parser->cqe_rules, drafts, at) ||
                (*at > line && read_header_after_junk(parser, line, at)))
                return true;
        }
        if (!ends_line(*next))
            continue;
        if (*next != BREAK_WRAP || !may_wrap)
            break;
        may_wrap = false;
    }
    *at = line;
    return false;
}

static bool read_line(struct klog_parser *parser, const char **at)
{
    struct drafts *drafts = &parser->drafts;
    if (read_message(parser, at))
        return true;
    const struct draft *prefixed = parser->junk_words ? draft_latest(drafts, has_junk) : NULL;
    parser->junk_words *= drafts->open_kernel_count > 0;
    if (prefixed) {
        const char *message = skip_words(*at, prefixed->junk_words);
        message += *message == '>';
        size_t count = drafts->queue.count;
        if (!ends_line(*message) && read_message(parser, &message)) {
            if (drafts->queue.count > count)
                (*vector_last(&drafts->queue))->junk_words = prefixed->junk_words;
            *at = message;
            return true;
        }
    }
    if (read_inside_line(parser, at) ||
        (hex_digit(**at) >= 0 && read_headless_cqe_row(drafts, at)) ||
        read_warn_message(drafts, at))
        return true;
    if (drafts->open_kernel_count)
        return read_free_text(drafts, at);
    /* Only counted, for the message that no report was found. */
    return !drafts->headless_frames && read_frame(drafts, at);
}

static void give_out_first(struct klog_parser *parser)
{
    struct draft *draft = parser->drafts.queue.items[0];
    if (draft->state != DRAFT_DROPPED && draft_finish(&parser->drafts, draft))
        parser->handler(parser->context, &draft->report);
    drafts_release_first(&parser->drafts);
}

static bool is_due(const struct drafts *drafts, const struct draft *draft)
{
    uint64_t silence = drafts->line_count - draft->last_line;
    if (draft->state == DRAFT_OPEN)
        return drafts->stray_count - draft->last_stray > draft->patience ||
               silence > MAX_SILENT_LINES ||
               drafts->line_count - draft->first_line > MAX_REPORT_LINES ||
               drafts->queue.count >= MAX_DRAFTS;
    if (draft->report.kind == KLOG_CQE)
        return silence > CQE_LINGER;
    return silence > KERNEL_LINGER || drafts->queue.count > 4;
}

static const char *take_line(void *context, const struct log_line *line)
{
    struct klog_parser *parser = context;
    struct drafts *drafts = &parser->drafts;
    const char *at = line->text;
    drafts->line = line;
    drafts->line_count++;
    if (!read_line(parser, &at)) {
        drafts->stray_count++;
        at = line->text;
    }
    while (drafts->queue.count && is_due(drafts, drafts->queue.items[0]))
        give_out_first(parser);
    return at;
}

struct klog_parser *klog_parser_new(klog_report_handler *handler, void *context)
{
    struct klog_parser *parser = xcalloc(1, sizeof(*parser));
    parser->lines = log_lines_new(take_line, parser);
    parser->handler = handler;
    parser->context = context;
    const struct line_rule *const lists[] = {header_rules, boundary_rules, state_rules, stack_rules,
                                             kasan_rules};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        index_rules(&parser->line_rules, lists[i]);
    index_rules(&parser->cqe_rules, cqe_rules);
    index_rules(&parser->header_rules, header_rules);
    note_inner_starts(parser, cqe_rules);
    note_inner_starts(parser, header_rules);
    return parser;
}

void klog_parser_free(struct klog_parser *parser)
{
    if (!parser)
        return;
    log_lines_free(parser->lines);
    drafts_cleanup(&parser->drafts);
    free(parser);
}

void klog_parser_feed(struct klog_parser *parser, const void *bytes, size_t size)
{
    log_lines_feed(parser->lines, bytes, size);
}

void klog_parser_pause(struct klog_parser *parser, bool gives_up_waiting)
{
    struct drafts *drafts = &parser->drafts;
    log_lines_flush(parser->lines);
    while (drafts->queue.count) {
        const struct draft *draft = drafts->queue.items[0];
        bool is_quiet = draft->last_line <= parser->line_at_pause;
        if (!is_quiet || !((gives_up_waiting && draft->last_line <= parser->line_at_giving_up) ||
                           draft->state != DRAFT_OPEN || draft_is_complete(draft)))
            break;
        give_out_first(parser);
    }
    parser->line_at_pause = drafts->line_count;
    if (gives_up_waiting)
        parser->line_at_giving_up = drafts->line_count;
}

void klog_parser_finish(struct klog_parser *parser)
{
    log_lines_finish(parser->lines);
    while (parser->drafts.queue.count)
        give_out_first(parser);
}

struct klog_oddities klog_parser_oddities(const struct klog_parser *parser)
{
    return (struct klog_oddities){log_lines_overlong(parser->lines), parser->drafts.headless_frames,
                                  parser->drafts.headless_dump.uncertain_line};
}
