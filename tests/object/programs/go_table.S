/*
 * Go's function table and moduledata, as each release's linker lays them out, so that tests need no
 * Go of that release. GO is the minor version. STUBS is the room between two sections of code.
 */
#ifndef STUBS
#define STUBS 0
#endif
#ifndef LAST_PC
#define LAST_PC end
#endif

    .text
c_before: .skip 48
text:
first: .skip 32
second: .skip 16
    .skip STUBS
third: .skip 64
end:
c_after: .skip 16

#if GO >= 26
    .section .gopclntab, "a"
#else
    .section .data.rel.ro.gopclntab, "aw" /* which a C linker merges into .data.rel.ro */
#endif
    .balign 32
table:
#if GO >= 20
    .long 0xfffffff1
#else
    .long 0xfffffff0
#endif
    .byte 0, 0, 1, 8
    .quad 3, 0
#if GO >= 26
    .quad 0
#else
    .quad text
#endif
    .quad names - table, 0, 0, 0, index - table
names:
1:  .asciz "main.first"
2:  .asciz "main.(*T).second"
3:  .asciz "main.third"
    .balign 8
index:
    .long 0, 4f - index, 32, 5f - index, 48, 6f - index, 112, 0
4:  .long 0, 1b - names
5:  .long 32, 2b - names
6:  .long 48, 3b - names

    .section .data.rel.ro, "aw"
    .balign 8
parts:
    .quad 0, 48, text, 48, 112, third

    .section .noptrdata, "aw"
    .balign 8
    .fill 40, 8, 7
#if GO >= 26
    .section .go.module, "aw"
    .balign 8
#endif
    .quad table, names
    .fill 14, 8, 0
    .quad index, 4, 4, 0, first, LAST_PC, text, end
    .fill GO - 3, 8, 0
#if STUBS
    .quad parts, 2, 2
#endif

    .section .note.GNU-stack, ""
