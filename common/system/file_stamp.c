#include "common/system/file_stamp.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

static atomic_uint expiries;

bool km_file_changed(const char *path, km_file_stamp *stamp) {
    struct stat file;
    km_file_stamp now = {0};
    if (stat(path, &file) == 0)
        now = (km_file_stamp){.device = file.st_dev,
                              .inode = file.st_ino,
                              .size = file.st_size,
                              .changed_seconds = file.st_ctim.tv_sec,
                              .changed_ns = file.st_ctim.tv_nsec,
                              .expiries = expiries};
    bool changed = memcmp(&now, stamp, sizeof now) != 0;
    *stamp = now;
    return changed;
}

void km_file_stamps_expire(void) {
    expiries++;
}
