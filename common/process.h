// What a process knows and sets about itself.
#pragma once

#include "common/status.h"

// Keeps its memory out of core dumps and away from its user's debuggers, and ignores SIGPIPE.
void km_process_protect(void);
uint64_t km_process_cpu_us(void);
uint64_t km_process_resident_bytes(void);
// The host's name, for when --node is not given.
const char *km_process_host_name(void);
// Bytes from OpenSSL's generator. It panics if that fails.
void km_random(uint8_t *out, size_t len);
// Unsets every KEYMILL_ variable, so that another cluster's role or certificate does not shape this process's calls.
// No other thread may be running.
void km_process_forget_variables(void);
