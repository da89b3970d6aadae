#include "symbolize/placement.h"

#include "object/elf/code_id.h"
#include "symbolize/module_names.h"

static const uint64_t page_sizes[] = {4 << 10, 16 << 10, 64 << 10};

static bool is_code_segment(const GElf_Phdr *segment)
{
    return segment->p_type == PT_LOAD && (segment->p_flags & PF_X);
}

/* A program that is not position-independent runs at its own addresses. */
static const GElf_Phdr *find_by_address(const struct module *module, const struct elf_file *file)
{
    vector_each(segment, &file->segments)
        if (file->type == ET_EXEC && is_code_segment(segment) &&
            module->start < segment->p_vaddr + segment->p_memsz &&
            segment->p_vaddr < module->start + module->length)
            return segment;
    return NULL;
}

/* A loader maps a segment whole. Sets `start` to the address of the first mapped byte. */
static const GElf_Phdr *find_by_length(const struct module *module, const struct elf_file *file,
                                       uint64_t *start)
{
    /* No tool moves the start of a file. */
    if (!module->file_offset && !elf_file_is_debug_only(file))
        return NULL;
    const GElf_Phdr *found = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(page_sizes); i++) {
        vector_each(segment, &file->segments) {
            uint64_t first = segment->p_vaddr / page_sizes[i] * page_sizes[i];
            if (is_code_segment(segment) &&
                roundup(segment->p_vaddr + segment->p_memsz, page_sizes[i]) - first ==
                    module->length &&
                (!found ||
                 segment->p_offset / page_sizes[i] * page_sizes[i] == module->file_offset)) {
                *start = first;
                found = segment;
            }
        }
    }
    return found;
}

static void find_placement(struct module *module, const struct object *object)
{
    const struct elf_file *file = object_file(object);
    uint64_t recorded = module->request.build_id.code_id, start = module->start;
    bool has_code = object_has_code(object);
    uint64_t found = has_code && recorded ? elf_file_code_id(file) : 0;
    /* Without a build-id, the file has been checked as a whole. */
    bool is_same_file =
        has_code && (!module->request.build_id.size || (recorded && found == recorded));
    const GElf_Phdr *segment = find_by_address(module, file);
    if (!segment && !is_same_file)
        segment = find_by_length(module, file, &start);
    module->names->file.has_placement = true;
    module->names->file.is_placed = segment || is_same_file || (has_code && !found);
    if (segment)
        module->names->file.shift =
            start - module->file_offset - (has_code ? segment->p_vaddr - segment->p_offset : 0);
    if (!module->names->file.is_placed && has_code) {
        module->names->advice.warning =
            "the file that was found has the same code, but at other offsets";
        module->names->advice.fix = "give the file that ran with --symfs DIR";
    }
}

bool module_place(struct module *module, const struct object *object, uint64_t offset,
                  uint64_t *address)
{
    if (!module->names->file.has_placement)
        find_placement(module, object);
    *address = offset + module->names->file.shift;
    return module->names->file.is_placed &&
           (!object_has_code(object) || object_address(object, *address, address));
}

uint64_t module_found_code_id(struct module *module, const struct object *object)
{
    if (!module->names->file.has_placement)
        find_placement(module, object);
    uint64_t found = elf_file_code_id(object_file(object)), places = 1 << CODE_ID_PLACE_BITS;
    return found ? found / places * places +
                       (found - module->names->file.shift / page_sizes[0]) % places
                 : 0;
}
