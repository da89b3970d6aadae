# A script: writes the file INPUT to OUTPUT as the C array NAME, which a zero byte follows, and
# NAME_size.
file(READ ${INPUT} hex HEX)
string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${hex}")
file(WRITE ${OUTPUT} "#include <stddef.h>\n"
     "_Alignas(8) const char ${NAME}[] = {${bytes}0};\n"
     "const size_t ${NAME}_size = sizeof(${NAME}) - 1;\n")
