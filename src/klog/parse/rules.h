/* The kinds of line that reports are made of. Private to the parser. Each list ends with a NULL. */
#pragma once

#include "klog/parse/draft.h"

/* Lines that start a kernel report, and those around one. */
extern const struct line_rule header_rules[];
extern const struct line_rule boundary_rules[];
/* The task, kernel, registers and code. */
extern const struct line_rule state_rules[];
extern const struct line_rule stack_rules[];
extern const struct line_rule kasan_rules[];
/* These are tried at the start of every word, because drivers and programs put names first. */
extern const struct line_rule cqe_rules[];

/* Lines that have no fixed start. */
bool read_frame(struct drafts *drafts, const char **at);
bool read_registers(struct drafts *drafts, const char **at);
bool read_free_text(struct drafts *drafts, const char **at);
bool read_warn_message(struct drafts *drafts, const char **at);
bool read_shadow_row(struct drafts *drafts, const char **at);
bool read_cqe_row(struct drafts *drafts, const char **at);
/* A row that no header has announced. */
bool read_headless_cqe_row(struct drafts *drafts, const char **at);
/* `cqe_dump: 00000030: ...` */
bool read_named_cqe_row(struct drafts *drafts, const char **at);
/* `Read of size 8 at addr ...` */
bool read_kasan_access(struct drafts *drafts, const char **at);

/* Gives a new report the message that was printed just before it. */
void take_preamble(struct drafts *drafts, struct draft *draft);
/* Settles what can be known only from the whole report. False if it turns out to be none. */
bool draft_finish(const struct drafts *drafts, struct draft *draft);
/* Whether nothing that matters can still follow. */
bool draft_is_complete(const struct draft *draft);
