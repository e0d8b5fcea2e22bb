// The table of backends. A backend holds private keys, in software or on an HSM, and a worker has one.
//
// A backend does only what needs the private key. The worker reads requests, unwraps, checks parameters, hashes,
// encodes signatures, runs every public-key operation, and verifies an HSM's signature before it returns it.
//
// Hooks run on numbered threads, so state that a backend keeps for each number needs no lock. Threads 0 to
// info.threads - 1 run operations on data. The last one, number info.threads, runs generate, destroy, the backend's own
// tasks, and probe. The software backend keeps no such state and never blocks, so its operations on data may also run
// in nng's callback.
//
// A hook that fails with KM_UNAVAILABLE has its job tried on another worker of the group. Use it for the HSM's faults.
#pragma once

#include "common/crypto/signature.h"
#include "common/options/options.h"
#include "common/protocol/link_frame.h"
#include "worker/keyring/keyring.h"
#include "worker/keys/ciphers.h"

// What a backend says of itself once it is open.
typedef struct {
    char card[128];   // Names the HSM in `kmsctl cluster status`.
    unsigned threads; // The most operations on data in flight. At least 1.
    struct {
        uint32_t frames, jobs_per_frame;
    } windows[KM_COST_CLASSES]; // For each coordinator. Frames beyond the threads wait in the worker.
} km_backend_info;

// All of it outlives the backend.
typedef struct {
    const km_options *options;
    const char *group;
    km_root_key *const *root_keys; // Ends with NULL.
} km_backend_config;

typedef struct {
    void *state; // What `open` gave.
    unsigned index;
    km_keyring *keyring; // NULL in `probe`.
    km_ciphers *ciphers; // NULL in `probe`.
} km_backend_thread;

typedef struct {
    const km_key_type *type;
    const Pb__WrappedVersion *version; // Label the object with its version_id, so that an orphan can be found.
    uint32_t size_bytes;
    const char *adopt_object; // Empty unless the key is in the HSM already.
} km_new_key;

// What a backend can do with a type of key. Verifying, and encrypting to an RSA key, come with signing and decrypting.
// KM_CAN_OAEP is decrypting with some parameters of OAEP, which need not be the default ones.
enum { KM_CAN_SIGN = 1, KM_CAN_DECRYPT = 2, KM_CAN_HMAC = 4, KM_CAN_OAEP = 8 };

typedef struct {
    const char *name;
    const km_option *options; // Its own flags, or NULL.
    bool is_hsm;              // Keys stay in it: no import, export, derivation or HMAC.
    bool loads_vendor_code;   // The sandbox is a deny-list.
    bool opens_devices;       // The allow-list lets it open, lock and set up a serial line.

    // Runs inside the sandbox. KM_UNAUTHENTICATED (a refused PIN) has it called again each second, so remember that PIN
    // and never send it twice; any other failure ends the worker. An HSM that is only absent is a matter for `health`.
    KM_RESULT (*open)(const km_backend_config *config, km_backend_info *info, void **state);
    // Runs after the threads have stopped.
    void (*close)(void *state);
    // KM_CAN_ bits; 0 if it cannot hold the type.
    unsigned (*abilities)(void *state, const km_key_type *type);
    // Optional. Why the type lacks the abilities that it does, or "".
    const char *(*explain_lack)(void *state, const km_key_type *type);

    // Optional. Runs about once a second, also before the first job. It may block: reconnect here.
    void (*probe)(const km_backend_thread *thread);
    // Optional. Why the HSM cannot serve, or KM_OK. Any thread calls it, often; it must not block.
    KM_RESULT (*health)(void *state);
    // Optional. The HSM gave a signature that does not verify: take it out of service. Returns the job's status.
    KM_RESULT (*distrust)(const km_backend_thread *thread, km_status why);

    // Fills out->key, which for an HSM is any reference that finds the key again, and out->public_key.
    KM_RESULT (*generate)(const km_backend_thread *thread, const km_new_key *wanted, km_material *out);
    // Optional. A key that is gone already is no error.
    KM_RESULT (*destroy)(const km_backend_thread *thread, km_unwrapped_key *key);

    // These append to `out`, and are needed only where `abilities` says so. The reference is key->material.key.
    // `input` is a digest of the right size, or the message if the scheme has no hash. An HSM gives the signature in
    // its family's fixed encoding, if there is one.
    // Refuse a scheme that the HSM lacks with KM_UNSUPPORTED, by name.
    KM_RESULT(*sign)
    (const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme, km_span input,
     km_buffer *out);
    // Symmetric keys only, in the layout of common/crypto/aead.h. `nonce` has 12 bytes, or is NULL in FIPS mode.
    KM_RESULT(*encrypt)
    (const km_backend_thread *thread, km_unwrapped_key *key, const uint8_t *nonce, km_span associated_data,
     km_span plaintext, km_buffer *out);
    // The same layout, or for a pair what its family's encrypt hook gives. A bad ciphertext gives
    // km_decryption_failed().
    KM_RESULT(*decrypt)
    (const km_backend_thread *thread, km_unwrapped_key *key, km_span associated_data, km_span body, km_buffer *out);
    // The same for RSA with the caller's parameters, which have passed `check_oaep`.
    KM_RESULT(*decrypt_oaep)
    (const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme, km_span label,
     km_span body, km_buffer *out);
    // Optional. Refuses parameters that the HSM lacks with KM_UNSUPPORTED, by name. It also runs before an encryption,
    // so that nothing is encrypted that could not be decrypted.
    KM_RESULT (*check_oaep)(void *state, const km_signature_scheme *scheme, km_span label);

    // Optional. A Task of link.proto that the worker does not know itself. `key` is NULL if the job names no version.
    KM_RESULT(*task)
    (const km_backend_thread *thread, uint32_t task, km_unwrapped_key *key, km_span request, km_buffer *response);
} km_backend;

extern const km_backend km_software_backend, km_pkcs11_backend, km_cryptech_backend;

// Ends with NULL.
extern const km_backend *const km_backends[];
// The error lists the backends that there are.
KM_RESULT km_backend_find(const char *name, const km_backend **out);
