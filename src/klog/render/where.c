#include "klog/render/where.h"

enum { INDENT = 2 };

static void print_heading(FILE *out, const struct klog_frame *frame)
{
    if (frame->is_unreliable)
        fputs("? ", out);
    if (frame->address || !frame->symbol)
        fprintf(out, "0x%" PRIx64 "%s", frame->address, frame->symbol ? " " : "");
    if (frame->symbol) {
        text_print(out, frame->symbol);
        fprintf(out, "+0x%x", frame->offset);
    }
    if (frame->size)
        fprintf(out, "/0x%x", frame->size);
    if (frame->module) {
        fputs(" [", out);
        text_print(out, frame->module);
        fputc(']', out);
    }
}

bool lookup_print(FILE *out, const struct lookup *lookup, struct source_tree *sources)
{
    const struct resolved_frame *resolved = &lookup->resolved;
    print_heading(out, &lookup->frame);
    fputs(lookup->frame.is_exact || !resolved->chain.count ? "\n"
                                                           : " (the call that returns here)\n",
          out);
    if (resolved->problem || !resolved->chain.count)
        text_line(out, "%*s%s", INDENT, "", resolved->problem ?: "no line");
    for (size_t i = 0; i < resolved->rival_count; i++)
        inline_chain_print(out, resolved->rivals[i], 2 * INDENT);
    inline_chain_print(out, resolved->chain, INDENT);
    return sources && resolved->chain.count &&
           source_context_print(out, sources, resolved->chain.frames, 2 * INDENT);
}

static json_t *lookup_to_json(const struct lookup *lookup)
{
    const struct klog_frame *frame = &lookup->frame;
    const struct resolved_frame *resolved = &lookup->resolved;
    return json_pack("{so so so so so sb so so so so}", "input", json_text(lookup->question),
                     "symbol", json_text(frame->symbol), "offset",
                     frame->symbol ? json_address(frame->offset) : json_null(), "module",
                     json_text(frame->module), "address",
                     frame->address ? json_address(frame->address) : json_null(),
                     "is_return_address", !frame->is_exact, "location",
                     resolved->chain.count ? source_frame_to_json(resolved->chain.frames)
                                           : json_null(),
                     "frames", inline_chain_to_json(resolved->chain), "rivals",
                     rival_chains_to_json(resolved), "problem", json_text(resolved->problem));
}

json_t *lookup_batch_to_json(const struct lookup_batch *batch)
{
    json_t *places = json_array();
    vector_each(lookup, &batch->places)
        json_array_append_new(places, lookup_to_json(lookup));
    return json_pack("{so so}", "places", places, "objects",
                     resolved_objects_to_json(&batch->report));
}
