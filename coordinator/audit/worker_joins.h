// Writes workers' joins and refusals to the database's audit log, within a bound, and remembers the last refusal.
#pragma once

#include "common/formats/protobuf.h"
#include "common/net/nng/link.h"
#include "coordinator/audit/denials.h"

typedef struct km_worker_joins km_worker_joins;

km_worker_joins *km_worker_joins_open(km_loop *loop, km_denials *writer) __attribute__((returns_nonnull));
// `outcome` is KM_OK for a join. `hello` is NULL if the peer sent none.
void km_worker_joins_add(km_worker_joins *joins, const km_peer *peer, const Pb__Hello *hello, const km_status *outcome);
// Why a worker was refused in the last 30 s, unless one has joined since. Otherwise NULL.
const char *km_worker_joins_recent_refusal(const km_worker_joins *joins);
