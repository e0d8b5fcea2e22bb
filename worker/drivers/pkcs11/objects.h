// Finding and reading a token's objects, and its AES keys. All of these run inside km_p11_run.
#pragma once

#include "common/base/buffer.h"
#include "worker/drivers/pkcs11/token.h"

// Template entries. They borrow, for the length of the enclosing block.
#define KM_P11_FLAG(type, value) \
    { type, &(CK_BBOOL){value}, sizeof(CK_BBOOL) }
#define KM_P11_NUMBER(type, value) \
    { type, &(CK_ULONG){value}, sizeof(CK_ULONG) }
#define KM_P11_BYTES(type, span) \
    { type, (void *)(span).data, (span).len }
// Every key that Keymill generates needs the PIN, if the token has one. It can neither leave the token nor be used to
// take another key out. Unless it is `stored`, it ends with the session.
#define KM_P11_GUARDED(session, stored)                                              \
    KM_P11_FLAG(CKA_TOKEN, stored), KM_P11_FLAG(CKA_PRIVATE, (session)->has_login),  \
        KM_P11_FLAG(CKA_SENSITIVE, CK_TRUE), KM_P11_FLAG(CKA_EXTRACTABLE, CK_FALSE), \
        KM_P11_FLAG(CKA_UNWRAP, CK_FALSE), KM_P11_FLAG(CKA_DERIVE, CK_FALSE)

// A root key's CKA_ID is its 16-byte id, and ends in this. By it any worker knows a root key, and will not adopt it.
#define KM_P11_ROOT_KEY_MARK "kmroot"
bool km_p11_is_root_key_id(km_span id);

// Finds up to *count objects, and sets *count to how many it found.
KM_RESULT km_p11_find(km_p11_session *session, CK_ATTRIBUTE *template, size_t template_count, CK_OBJECT_HANDLE *found,
                      size_t *count);
// Finds the one object of this class with the id and label that are given; NULL matches any. KM_NOT_FOUND for none.
KM_RESULT km_p11_find_one(km_p11_session *session, CK_OBJECT_CLASS class, const km_span *id, const km_span *label,
                          CK_OBJECT_HANDLE *out);
// The same with the id= and object= of a URI, which must have at least one of them.
KM_RESULT km_p11_find_named(km_p11_session *session, CK_OBJECT_CLASS class, P11KitUri *uri, CK_OBJECT_HANDLE *out);

// Appends the attribute's value.
KM_RESULT km_p11_read(km_p11_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type, km_buffer *out);
KM_RESULT km_p11_read_number(km_p11_session *session, CK_OBJECT_HANDLE object, CK_ATTRIBUTE_TYPE type, CK_ULONG *out);

typedef struct {
    size_t key_bytes;
    km_span id, label;
    bool stored;
} km_p11_aes_key;

KM_RESULT km_p11_aes_generate(km_p11_session *session, const km_p11_aes_key *wanted, CK_OBJECT_HANDLE *out);
KM_RESULT km_p11_aes_check(km_p11_session *session, CK_OBJECT_HANDLE key, size_t key_bytes);
