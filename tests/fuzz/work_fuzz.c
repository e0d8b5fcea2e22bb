// A Work frame, as a worker runs it. The input follows one real key of each kind, so that its jobs can reach them.
#include "tests/support/worker_rig.h"

static worker_rig rig;
static km_buffer versions;

// RSA's key generation would take all of the fuzzer's time.
static KM_RESULT generate_quickly(const km_backend_thread *thread, const km_new_key *wanted, km_material *out) {
    if (strcmp(wanted->type->algorithm, "RSA") == 0)
        return km_fail(KM_UNSUPPORTED, "not while fuzzing");
    return km_software_backend.generate(thread, wanted, out);
}

static void set_up(void) {
    static const struct {
        const char *type;
        bool derived;
    } kinds[] = {{"aes256-gcm96", false}, {"chacha20-poly1305", true},
                 {"rsa-2048", false},     {"ecdsa-p256", false},
                 {"ed25519", true},       {"hmac", false},
                 {"ecdh-p256", false},    {"x25519", false}};
    static km_backend backend;
    backend = km_software_backend;
    backend.generate = generate_quickly;
    // Too small for all of them, so that keys are evicted in the middle of a frame.
    worker_rig_open(&rig, &backend, KM_KIB(40));
    for (size_t i = 0; i < KM_COUNT(kinds); i++) {
        Pb__WrappedVersion *version = rig_describe(&rig, kinds[i].type);
        version->derived = kinds[i].derived;
        version->convergent = version->derived && strcmp(version->type, "chacha20-poly1305") == 0;
        version->exportable = true;
        km_wire_put_bytes(&versions, 2, rig_pack(&rig, rig_wrap(&rig, version, NULL)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!rig.runner)
        set_up();
    KM_AUTO(km_buffer) work = {0};
    km_buffer_append(&work, km_buffer_span(&versions));
    km_buffer_append(&work, (km_span){data, size});
    km_work_class(km_buffer_span(&work));

    KM_AUTO(km_arena) arena = {0};
    Pb__Done *done = NULL;
    Pb__Work *parsed = NULL;
    if (rig_run(&rig, km_buffer_span(&work), &arena, &done).code == KM_OK &&
        km_unpack(&pb__work__descriptor, km_buffer_span(&work), &arena, &parsed).code == KM_OK &&
        done->n_outcomes != parsed->n_jobs)
        km_panic("a frame's jobs and outcomes do not pair up");
    return 0;
}
