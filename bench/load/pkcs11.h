// Load through a PKCS#11 module. The workload is one of signatures with keys that have only their first version. Both
// functions block until the last reply, and count failed calls and wrong signatures in the result.
#pragma once

#include "bench/load/pkcs11_token.h"
#include "bench/load/recorder.h"

enum { KM_MAX_PKCS11_THREADS = 16 };

// Threads sign without pause with one key, each in a session of its own.
KM_RESULT km_pkcs11_run_signers(const km_pkcs11_token *token, CK_OBJECT_HANDLE key, const km_workload *workload,
                                size_t threads, int64_t duration_us, km_load_result *result);
// One operation is all that a short-lived program does: it initializes the module, logs in, finds one of the workload's
// keys by its label, signs once and finalizes. Its latency ends with the signature.
KM_RESULT km_pkcs11_run_openings(CK_FUNCTION_LIST *calls, km_span pin, const km_workload *workload, int64_t duration_us,
                                 km_load_result *result);
