// What a restore reads before it can authenticate anything. The input is a backup without its compression.
#include <sys/mman.h>
#include <unistd.h>

#include "client/kmsctl/offline/backup/archive.h"
#include "common/system/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) packed = {0};
    size_t room = ZSTD_compressBound(size);
    uint8_t *to = km_buffer_reserve(&packed, room);
    packed.len = ZSTD_compress(to, room, data, size, 1);
    KM_AUTO(km_input) input = {.name = "the input", .fd = memfd_create("backup", 0)};
    if (km_write_all(input.fd, km_buffer_span(&packed), input.name).code != KM_OK || lseek(input.fd, 0, SEEK_SET) != 0)
        km_panic("cannot make the input");
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_archive_reader) reader = {0};
    Pb__BackupHeader *header;
    if (km_archive_reader_start(&reader, &input, &arena, &header).code == KM_OK &&
        km_archive_authenticate(&reader, km_span_of("a key that made no backup")).code == KM_OK)
        km_panic("a header passed without its key");
    return 0;
}
