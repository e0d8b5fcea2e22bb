// Sending a trial's signatures through Keymill's PKCS#11 module, or straight to SoftHSM. Both read their settings from
// the environment, so these functions change it, and only the main thread may call them.
#pragma once

#include "bench/load/pkcs11.h"
#include "bench/trials/trial.h"

// Loads the module that the plan names, or else the one that came with this program. KM_UNSUPPORTED if there is none.
KM_RESULT km_bench_load_module(const km_plan *plan, CK_FUNCTION_LIST **out);
// Opens that module on the testbed. Free *out in any case.
KM_RESULT km_bench_open_module(CK_FUNCTION_LIST *module, km_testbed *testbed, km_pkcs11_token *out);
// Opens the token of a testbed that was started with --softhsm. Free *out in any case.
KM_RESULT km_bench_open_softhsm(km_testbed *testbed, km_pkcs11_token *out);

// A key in an open token, and the workload whose key it is.
typedef struct {
    const km_pkcs11_token *token;
    CK_OBJECT_HANDLE handle;
    const km_workload *workload;
} km_pkcs11_key;

// Has one thread sign with the key for each of the trial's calls in flight. It borrows the key.
void km_trial_use_pkcs11_key(km_trial *trial, km_pkcs11_key *key);
// Has the trial open the module on its testbed anew for each signature. The module must not be open meanwhile.
void km_trial_use_pkcs11_openings(km_trial *trial, CK_FUNCTION_LIST *module);
