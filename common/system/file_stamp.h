// Telling whether a file has been changed or replaced, for those that are read again without a restart.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Start with {0}, which is also the stamp of a missing file.
typedef struct {
    uint64_t device, inode;
    int64_t size, changed_seconds, changed_ns;
    uint64_t expiries; // How often km_file_stamps_expire had been called.
} km_file_stamp;

// Whether the file differs from the stamp, which it then updates. It follows links, as Kubernetes' volumes need.
bool km_file_changed(const char *path, km_file_stamp *stamp);
// Makes every file count as changed, once. A signal handler may call it.
void km_file_stamps_expire(void);
