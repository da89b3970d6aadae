/* A position in the source, in a function that may have been inlined. */
#pragma once

#include "base/vector.h"

/* The strings live as long as whatever gave the frame. */
struct source_frame {
    const char *function; /* the linkage name, else the plain one; NULL if not known */
    const char *file;     /* a full path where DWARF gives one; NULL if not known */
    uint32_t line, discriminator;
    uint32_t function_line; /* where the function is declared */
    /* These tell inlined functions of one name apart. Each is NULL if not known. */
    const char *function_file; /* where the function is declared */
    const char *symbol;        /* of a C++ function, where `function` is demangled */
    const uint8_t *file_md5;   /* NULL if the debug data has none, or it was not looked up */
};

typedef VECTOR(struct source_frame) source_frames;
