// The table of operations that the bench can time.
#pragma once

#include <keymill.h>

#include "common/base/span.h"

typedef struct {
    const char *name; // As --op spells it.
    const char *title;
    const char *key_type;
    km_op op;
    km_padding padding;
    size_t max_payload_bytes;
    size_t saturating_in_flight; // Keeps a worker busy. Efficiency is stated at this depth.
    bool payload_matters;        // The payload's size decides the cost, so a sweep varies it.
} km_bench_op;

// Such an operation takes no payload, and Transit has no route for it.
static inline bool km_bench_op_gives_secret(const km_bench_op *op) {
    return op->op == KM_OP_DECAPSULATE || op->op == KM_OP_AGREE;
}

// Its input is made for each case beforehand, and so its output is known.
static inline bool km_bench_op_has_known_output(const km_bench_op *op) {
    return op->op == KM_OP_DECRYPT || km_bench_op_gives_secret(op);
}

// The error lists the operations that there are.
KM_RESULT km_bench_op_find(const char *name, const km_bench_op **out);
// For a name that the code itself spells: a wrong one panics.
const km_bench_op *km_bench_op_named(const char *name) __attribute__((returns_nonnull));
