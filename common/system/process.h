// What a process knows and sets about itself.
#pragma once

#include "common/base/status.h"

// Keeps its memory out of core dumps and away from its user's debuggers, and ignores SIGPIPE. It also
// makes SIGTERM and SIGINT end the first process of a container, as they end any other that has no handler.
void km_process_protect(void);
// For servers. Afterwards SIGHUP does not end the process. It causes files such as certificates to be read again at
// their next use.
void km_process_reread_files_on_sighup(void);
uint64_t km_process_cpu_us(void);
uint64_t km_process_resident_bytes(void);
// The host's name, for when --node is not given.
const char *km_process_host_name(void);
// Bytes from OpenSSL's generator. It panics if that fails.
void km_random(uint8_t *out, size_t len);
// Unsets every KEYMILL_ variable, so that another cluster's role or certificate is not used in this process's calls.
// No other thread may be running.
void km_process_forget_variables(void);
