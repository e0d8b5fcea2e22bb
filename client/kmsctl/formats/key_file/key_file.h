// Keys in the forms that people have them in, turned into the material of an import. It does no I/O.
#pragma once

#include "common/base/buffer.h"
#include "common/crypto/key_type.h"

enum { KM_MAX_KEY_FILE_BYTES = 1 << 20 };

// How a symmetric key, or a pair's bare seed, is written. Text is the characters of one line.
typedef enum { KM_KEY_AUTO, KM_KEY_RAW, KM_KEY_TEXT, KM_KEY_HEX, KM_KEY_BASE64 } km_key_format;
// In that order, and then NULL.
extern const char *const km_key_format_names[];

typedef struct {
    const km_key_type *type; // NULL takes a private key of any type.
    km_key_format format;
    const char *passphrase; // May be NULL.
    bool public_only;       // The file is to hold a public key or a certificate, and no private key.
} km_key_file_hints;

// Start with {0}.
typedef struct {
    const km_key_type *type;
    km_buffer material;  // Bytes, PKCS#8 DER, or for a public key SubjectPublicKeyInfo DER.
    const char *read_as; // Set where another reading was possible, for the user to see.
    km_buffer notes;     // Lines about what the import does not carry over, or had to assume.
} km_key_file;

// A failure's message says what the file is instead, and reads on from the file's name: "holds a certificate, ...".
// A passphrase that is missing or wrong gives KM_UNAUTHENTICATED.
KM_RESULT km_key_file_parse(km_span bytes, const km_key_file_hints *hints, km_key_file *out);
void km_key_file_free(km_key_file *key);
