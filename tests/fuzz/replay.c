// Stands in for libFuzzer's main: feeds each file named on the command line to a harness, once.
#include <stdio.h>
#include <stdlib.h>

#include "common/system/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        KM_AUTO(km_buffer) input = {0};
        km_status status = km_file_read(argv[i], KM_MIB(16), &input);
        if (status.code != KM_OK) {
            fprintf(stderr, "%s\n", status.message);
            return EXIT_FAILURE;
        }
        LLVMFuzzerTestOneInput(input.data, input.len);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
