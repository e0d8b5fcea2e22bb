// The chain of MACs over the lines of the per-operation audit log. docs/formats/usage-log.md describes the files.
#pragma once

#include <openssl/evp.h>

#include "common/base/buffer.h"

// Format 2 names the generation of its audit key. A file under the first generation keeps format 1.
enum { KM_USAGE_FORMAT = 2, KM_USAGE_MAC_BYTES = 16, KM_USAGE_MAX_LINE_BYTES = 8192 };
#define KM_USAGE_SUFFIX ".jsonl.zst"

typedef struct {
    EVP_MAC_CTX *hmac;
    uint64_t sequence; // Of the last line.
    uint8_t mac[KM_USAGE_MAC_BYTES];
} km_usage_chain;

// A chain starts as {0}. A chain that has lines already continues under the new key.
KM_RESULT km_usage_chain_set_key(km_usage_chain *chain, km_span audit_key);
// Appends a line made of the next sequence number, the members of a JSON object, and the MAC.
KM_RESULT km_usage_chain_append(km_usage_chain *chain, km_span object, km_buffer *out);
// Advances over a line, without its newline. KM_DATA_LOSS if it is not the one that comes next.
KM_RESULT km_usage_chain_check(km_usage_chain *chain, km_span line);
void km_usage_chain_free(km_usage_chain *chain);
