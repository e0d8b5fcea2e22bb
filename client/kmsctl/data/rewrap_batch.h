// What `rewrap --batch` adds to a batch: every line goes to one version, which is not an outdated one, and the versions
// that were read and written are counted. People trim old versions on the strength of this command.
#pragma once

#include "client/kmsctl/cli/backoff.h"

enum { KM_LISTED_VERSIONS = 20 };

// Ciphertexts by version. Only the oldest versions are told apart, since those decide what can be trimmed.
typedef struct {
    struct {
        uint32_t version;
        size_t count;
    } oldest[KM_LISTED_VERSIONS];
    size_t listed, under_later_versions;
} km_version_counts;

typedef struct {
    uint32_t target; // 0 until it is known.
    km_status unconfirmed;
    km_version_counts read, written, failed;
} km_rewrap_batch;

// Fixes the target: the request's own version, or else the primary one, if the token may ask which that is.
void km_rewrap_batch_start(km_rewrap_batch *batch, km_cli *cli, const km_request *common);
// As km_backoff_run. It sets the version in each request.
void km_rewrap_batch_run(km_rewrap_batch *batch, km_backoff *backoff, km_request *requests, size_t count,
                         km_reply *replies);
// Prints the counts on standard error.
void km_rewrap_batch_report(const km_rewrap_batch *batch);
