@ A 32-bit Arm program that exits with status 7.
        .globl _start
_start: mov r0, #7
        mov r7, #1
        svc #0
