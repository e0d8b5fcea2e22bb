// libkeymill: the C client of Keymill.
//
// Threads may share a client; their calls then travel in the same frames. Calls are spread over the coordinators, and
// one that a coordinator fails to answer is tried on another. A change is never applied twice.
// KM_UNAVAILABLE and KM_ABORTED are retried for about 2.5 s. KM_BUSY (overload or a rate limit) is returned at once.
// A client works in the child of a fork, on new connections; the calls that were in flight stay with the parent.
// The library never ends its host or raises SIGPIPE. When memory runs out, a function fails with KM_BUSY.
// Inputs are borrowed for the length of the function call. Outputs are set only on success.
#ifndef KEYMILL_H
#define KEYMILL_H

#include <keymill/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct km_client km_client;

// Start with KM_CLIENT_CONFIG_INIT. Fields that stay NULL or 0 come from the variable named beside them.
// Of token, token_file and a login the first that is set counts. A login is a role, or an AppRole's two ids, or both.
// The variables of those three are read only if the program sets none of them.
typedef struct {
    size_t size;                // Lets later releases add fields.
    const char *address;        // KEYMILL_ADDR: tls+tcp://, tcp:// or ipc:// URLs, separated by commas.
    const char *token;          // KEYMILL_TOKEN
    const char *token_file;     // KEYMILL_TOKEN_FILE: read again when the token is refused.
    const char *namespace_name; // KEYMILL_NAMESPACE
    const char *ca_file;        // KEYMILL_CA_FILE
    const char *cert_file;      // KEYMILL_CERT_FILE
    const char *key_file;       // KEYMILL_KEY_FILE
    const char *server_name;    // KEYMILL_SERVER_NAME: what coordinators' certificates say, if not the URL's host.
    const char *role;           // KEYMILL_ROLE: logs in with the certificate, jwt_file or AppRole, and stays so.
    const char *jwt_file;       // KEYMILL_JWT_FILE: a token of Kubernetes or of the role's issuer.
    uint32_t timeout_ms;        // KEYMILL_TIMEOUT: for each call, retries included. 30 s by default.
    bool renew_token;           // Renews the token before it expires.
    // An AppRole's two ids. Each is given itself, or else in a file that is read at each login.
    const char *role_id;        // KEYMILL_ROLE_ID
    const char *role_id_file;   // KEYMILL_ROLE_ID_FILE
    const char *secret_id;      // KEYMILL_SECRET_ID
    const char *secret_id_file; // KEYMILL_SECRET_ID_FILE
} km_client_config;
#define KM_CLIENT_CONFIG_INIT \
    { .size = sizeof(km_client_config) }

// Both copy their strings and connect in the background. NULL arguments come from the environment.
KM_PUBLIC KM_RESULT km_client_open(const char *address, const char *token, km_client **out);
KM_PUBLIC KM_RESULT km_client_open_with(const km_client_config *config, km_client **out);
// Ends asynchronous calls with KM_CANCELLED. No other function may be running on the client. Clears *client.
KM_PUBLIC void km_client_free(km_client **client);

// ---- The common operations. They block. Free each output with km_secret_free.

KM_PUBLIC KM_RESULT km_encrypt(km_client *client, const char *key, km_span plaintext, km_span associated_data,
                               km_secret *ciphertext);
KM_PUBLIC KM_RESULT km_decrypt(km_client *client, const char *key, km_span ciphertext, km_span associated_data,
                               km_secret *plaintext);
KM_PUBLIC KM_RESULT km_sign(km_client *client, const char *key, km_span message, km_secret *signature);
// A wrong signature is a failure, KM_INVALID, so that it cannot be overlooked.
KM_PUBLIC KM_RESULT km_verify(km_client *client, const char *key, km_span message, km_span signature);
KM_PUBLIC KM_RESULT km_key_create(km_client *client, const char *key, const char *type);
KM_PUBLIC KM_RESULT km_key_rotate(km_client *client, const char *key);
// PEM, with a NUL after it. Version 0 is the primary one.
KM_PUBLIC KM_RESULT km_key_public(km_client *client, const char *key, uint32_t version, km_secret *pem);

// Ciphertexts, signatures and MACs to and from their text form, "vault:v1:...". Text has a NUL after it.
KM_PUBLIC KM_RESULT km_to_text(km_span bytes, km_secret *text);
KM_PUBLIC KM_RESULT km_from_text(km_span text, km_secret *bytes);

// ---- Every operation on data, with every parameter. crypto.proto describes the fields.

typedef enum {
    KM_OP_ENCRYPT = 16,
    KM_OP_DECRYPT,
    KM_OP_REWRAP,
    KM_OP_DATA_KEY,
    KM_OP_SIGN,
    KM_OP_VERIFY,
    KM_OP_HMAC,
    KM_OP_VERIFY_HMAC,
    KM_OP_RANDOM,
    KM_OP_HASH,
    KM_OP_AGREE = 67,
    KM_OP_ENCAPSULATE,
    KM_OP_DECAPSULATE,
} km_op;

typedef enum { KM_PADDING_DEFAULT, KM_PADDING_PSS, KM_PADDING_PKCS1V15 } km_padding;
typedef enum { KM_SALT_LONGEST, KM_SALT_HASH, KM_SALT_EXACT } km_salt;

// Zero what is not used.
typedef struct {
    km_op op;
    const char *key;
    km_span input; // The plaintext, ciphertext or message, or a peer's SubjectPublicKeyInfo in DER.
    km_span associated_data;
    km_span context;
    km_span signature; // Or the HMAC to verify.
    uint32_t key_version;
    const char *hash; // "sha384" and so on. NULL is SHA-256.
    km_padding padding;
    km_salt salt;
    uint32_t salt_bytes;
    uint32_t size_bytes;
    bool prehashed;
    bool fixed_width; // ECDSA as in JWS, not DER.
    bool wrapped_only;
    uint64_t reserved[1];
    km_span signature_context; // ML-DSA's context string.
    bool external_mu;          // The input is ML-DSA's mu, and not the message.
    bool raw;                  // The ciphertext to decapsulate has no envelope, and key_version names its version.
    uint8_t reserved_bytes[22 - sizeof(km_span)];
} km_request;

typedef struct {
    km_status status;
    km_secret output; // The ciphertext, plaintext, signature, HMAC, digest, random bytes or shared secret.
    km_secret extra;  // A data key's plaintext, an encapsulated secret, or a derived public key.
    uint32_t key_version;
    bool valid; // The answer of a verification, whose status is KM_OK either way.
} km_reply;

// Runs the requests together and blocks until each has its reply. Returns the first status that is not KM_OK.
// Every reply is set, and is freed with km_reply_free.
KM_PUBLIC KM_RESULT km_run(km_client *client, const km_request *requests, size_t count, km_reply *replies);
KM_PUBLIC void km_reply_free(km_reply *reply);

// Runs on a thread of the library, one at a time for each client, and borrows the reply. It may submit; it must not
// block or free the client.
typedef void km_callback(void *context, const km_reply *reply);
// Returns at once. The callback runs exactly once, unless this fails. KM_BUSY means too many calls are in flight.
KM_PUBLIC KM_RESULT km_submit(km_client *client, const km_request *request, km_callback *callback, void *context);

// ---- Any method of keymill.v1 by name, such as "CreateToken".

// With encoded protobuf messages.
KM_PUBLIC KM_RESULT km_invoke(km_client *client, const char *method, km_span request, km_secret *response);
// With JSON objects that use the .proto files' field names, and base64 for bytes. The response has a NUL after it.
KM_PUBLIC KM_RESULT km_invoke_json(km_client *client, const char *method, const char *request, km_secret *response);

#ifdef __cplusplus
}
#endif

#endif
