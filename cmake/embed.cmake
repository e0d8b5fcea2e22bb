# cmake -DINPUT=file -DOUTPUT=file.c -DNAME=symbol -P embed.cmake: a C file that defines NAME[] and NAME_len.
file(READ "${INPUT}" hex HEX)
string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
file(WRITE "${OUTPUT}" "#include <stddef.h>\nconst unsigned char ${NAME}[] = {${bytes}};\n"
                       "const size_t ${NAME}_len = sizeof ${NAME};\n")
