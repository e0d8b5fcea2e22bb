// The limits that more than one program enforces.
#pragma once

enum {
    KM_PROTOCOL = 1, // Of the nng frames and of the worker link.
    KM_ID_BYTES = 16,
    KM_MAX_NAME_BYTES = 128, // Keys, namespaces, policies and roles.
    KM_MAX_TOKEN_BYTES = 512,
    KM_MAX_IDEMPOTENCY_BYTES = 64,
    KM_MAX_INPUT_BYTES = 4 << 20,         // A plaintext or a message.
    KM_MAX_ASSOCIATED_BYTES = 1 << 20,    // Associated data.
    KM_MAX_CONTEXT_BYTES = 64 << 10,      // Of a derived key.
    KM_MAX_SIGNATURE_CONTEXT_BYTES = 255, // FIPS 204, 5.2.
    KM_MAX_ENVELOPE_EXTRA_BYTES = 1024,   // What a ciphertext adds to its plaintext.
    KM_MAX_RANDOM_BYTES = 128 << 10,
    KM_MAX_REQUEST_BYTES = (5 << 20) + (128 << 10), // One encoded request.
    KM_MAX_FRAME_BYTES = 8 << 20,                   // One nng or gRPC message.
    KM_MAX_FRAME_CALLS = 10000,
    KM_MAX_KEY_VERSIONS = 10000,     // That were not trimmed.
    KM_MAX_KEY_TRIMS = 1000,         // Of one key, that wait for their versions' destruction.
    KM_MAX_TRIMMED_VERSIONS = 50000, // In those trims together.
    KM_MIN_HMAC_KEY_BYTES = 32,
    KM_MAX_HMAC_KEY_BYTES = 512,
    KM_REPLY_ACK_FRAMES = 8, // A coordinator of release 1.0.0 sends only 32 reply frames beyond those acknowledged.
    KM_DEFAULT_TIMEOUT_MS = 30 * 1000,
    KM_MAX_TIMEOUT_MS = 300 * 1000,
};

#define KM_DEFAULT_NAMESPACE "default"
#define KM_ADMIN_POLICY "admin"
#define KM_SOFTWARE_BACKEND "software"
