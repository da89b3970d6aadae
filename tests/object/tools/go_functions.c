/* Prints the start, end and name of each function that a file's Go table has. */
#include "object/elf/elf_functions.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    OWNED(elf_file_close) struct elf_file *file = NULL;
    if (argc != 2 || !succeeded(elf_file_open(argv[1], &file)))
        return 2;
    struct symbol_table table = {0};
    add_go_functions(&table, file);
    vector_each(symbol, &table.symbols)
        printf("%" PRIx64 " %" PRIx64 " %s\n", symbol->start, symbol->end, symbol->name);
    vector_free(&table.symbols);
    return 0;
}
