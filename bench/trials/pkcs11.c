#include "bench/trials/pkcs11.h"

#include <stdlib.h>
#include <unistd.h>

#include "common/pkcs11/library.h"
#include "common/system/file.h"

#define MODULE "libkeymill-pkcs11.so"

km_status km_bench_load_module(const km_plan *plan, CK_FUNCTION_LIST **out) {
    if (plan->pkcs11_module)
        return km_pkcs11_load(plan->pkcs11_module, out);

    // In a build tree, and where it is installed.
    static const char *const folders[] = {"../lib", KM_LIBDIR_FROM_BINDIR "/pkcs11"};
    KM_AUTO(km_buffer) own_folder = {0};
    KM_AUTO(km_arena) arena = {0};
    for (size_t i = 0; i < KM_COUNT(folders); i++) {
        const char *path = km_arena_printf(&arena, "%s/%s/" MODULE, km_program_sibling(".", &own_folder), folders[i]);
        if (access(path, R_OK) == 0)
            return km_pkcs11_load(path, out);
    }
    return km_fail(KM_UNSUPPORTED, "cannot find " MODULE " beside this program; name it with --pkcs11-module");
}

// The empty file of settings takes the place of this machine's own, which may hide keys or ask for TLS.
static KM_RESULT point_module_at(km_testbed *testbed) {
    const char *settings = km_arena_printf(&testbed->arena, "%s/pkcs11.conf", testbed->scratch);
    KM_TRY(km_file_write(settings, (km_span){0}, 0600, true));
    setenv("KEYMILL_PKCS11_CONFIG", settings, 1);
    setenv("KEYMILL_ADDR", km_testbed_variable(testbed, "KEYMILL_ADDR"), 1);
    return KM_SUCCESS;
}

// Later clients in this process must not find the address of a cluster that is gone.
static void forget_testbed(void) {
    unsetenv("KEYMILL_PKCS11_CONFIG");
    unsetenv("KEYMILL_ADDR");
}

static km_span pin_of(km_testbed *testbed) {
    return km_span_of(km_testbed_variable(testbed, "KEYMILL_TOKEN"));
}

km_status km_bench_open_module(CK_FUNCTION_LIST *module, km_testbed *testbed, km_pkcs11_token *out) {
    KM_TRY(point_module_at(testbed));
    km_status status = km_pkcs11_token_open(module, pin_of(testbed), out);
    forget_testbed();
    return status;
}

km_status km_bench_open_softhsm(km_testbed *testbed, km_pkcs11_token *out) {
    static const char path_field[] = "module-path=";
    km_arena *arena = &testbed->arena;
    KM_AUTO(km_buffer) uri = {0};
    KM_TRY(km_file_read(km_arena_printf(arena, "%s/softhsm/uri", testbed->dir), KM_KIB(16), &uri));
    const char *field = strstr(km_buffer_text(&uri), path_field);
    if (!field)
        return km_fail(KM_INTERNAL, "the URI of the cluster's SoftHSM token names no module");
    km_span rest = km_span_of(field + strlen(path_field));
    CK_FUNCTION_LIST *softhsm = NULL;
    KM_TRY(km_pkcs11_load(km_arena_text(arena, km_span_split(&rest, '&')), &softhsm));

    KM_AUTO(km_secret) pin = {0};
    KM_TRY(km_file_read_secret(km_arena_printf(arena, "%s/softhsm/pin", testbed->dir), &pin));
    setenv("SOFTHSM2_CONF", km_arena_printf(arena, "%s/softhsm/softhsm2.conf", testbed->dir), 1);
    km_status status = km_pkcs11_token_open(softhsm, km_secret_span(&pin), out);
    unsetenv("SOFTHSM2_CONF");
    return status;
}

static KM_RESULT drive_signers(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    const km_pkcs11_key *key = trial->context;
    return km_pkcs11_run_signers(key->token, key->handle, trial->workload, trial->load.in_flight, duration_us, result);
}

void km_trial_use_pkcs11_key(km_trial *trial, km_pkcs11_key *key) {
    trial->workload = key->workload;
    trial->context = key;
    trial->drive = drive_signers;
}

static KM_RESULT drive_openings(const km_trial *trial, int64_t duration_us, km_load_result *result) {
    KM_TRY(point_module_at(trial->testbed));
    km_status status =
        km_pkcs11_run_openings(trial->context, pin_of(trial->testbed), trial->workload, duration_us, result);
    forget_testbed();
    return status;
}

void km_trial_use_pkcs11_openings(km_trial *trial, CK_FUNCTION_LIST *module) {
    trial->context = module;
    trial->drive = drive_openings;
}
