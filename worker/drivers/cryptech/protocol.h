// The numbers of the Cryptech Alpha's raw RPC, as libhal of April 2019 has them.
#pragma once

#include "common/base/status.h"

enum {
    KM_CARD_RPC_VERSION = 0x01010100,
    KM_CARD_MAX_MESSAGE_BYTES = 16384, // Before SLIP's escapes.
    KM_CARD_MAX_RANDOM_BYTES = KM_CARD_MAX_MESSAGE_BYTES - 16,
    KM_CARD_MIN_PIN_BYTES = 4,
    KM_CARD_MAX_PIN_BYTES = 4096,
    KM_CARD_UUID_BYTES = 16,
    KM_CARD_LOGINS = 10,
    KM_CARD_HANDLES = 256,
    KM_CARD_MIN_RSA_BITS = 1024,
    KM_CARD_MAX_RSA_BITS = 4096,
    KM_CARD_WRONG_PIN_DELAY_MS = 5000,
};

typedef enum {
    KM_CARD_GET_VERSION = 0,
    KM_CARD_GET_RANDOM = 1,
    KM_CARD_LOGIN = 3,
    KM_CARD_LOGOUT = 4,
    KM_CARD_LOGOUT_ALL = 5,
    KM_CARD_IS_LOGGED_IN = 6,
    KM_CARD_HASH_INITIALIZE = 10,
    KM_CARD_HASH_UPDATE = 11,
    KM_CARD_LOAD = 13,
    KM_CARD_OPEN = 14,
    KM_CARD_GENERATE_RSA = 15,
    KM_CARD_GENERATE_EC = 16,
    KM_CARD_CLOSE = 17,
    KM_CARD_DELETE = 18,
    KM_CARD_GET_KEY_TYPE = 19,
    KM_CARD_GET_KEY_FLAGS = 20,
    KM_CARD_GET_PUBLIC_KEY_LEN = 21,
    KM_CARD_GET_PUBLIC_KEY = 22,
    KM_CARD_SIGN = 23,
    KM_CARD_VERIFY = 24,
    KM_CARD_MATCH = 25,
    KM_CARD_GET_KEY_CURVE = 26,
    KM_CARD_SET_ATTRIBUTES = 27,
    KM_CARD_GET_ATTRIBUTES = 28,
    KM_CARD_EXPORT = 29,
    KM_CARD_IMPORT = 30,
    KM_CARD_FUNCTIONS,
} km_card_function;

typedef enum {
    KM_CARD_OK = 0,
    KM_CARD_BAD_ARGUMENTS = 1,
    KM_CARD_UNSUPPORTED_KEY = 2,
    KM_CARD_CSPRNG_BROKEN = 8,
    KM_CARD_KEYWRAP_BAD_MAGIC = 9,
    KM_CARD_KEYWRAP_BAD_LENGTH = 10,
    KM_CARD_KEYWRAP_BAD_PADDING = 11,
    KM_CARD_RESULT_TOO_LONG = 14,
    KM_CARD_ASN1_PARSE_FAILED = 15,
    KM_CARD_KEY_NOT_ON_CURVE = 16,
    KM_CARD_INVALID_SIGNATURE = 17,
    KM_CARD_CORE_BUSY = 19,
    KM_CARD_KEYSTORE_ACCESS = 20,
    KM_CARD_KEY_NOT_FOUND = 21,
    KM_CARD_NO_KEY_SLOTS = 23,
    KM_CARD_PIN_INCORRECT = 24,
    KM_CARD_NO_CLIENT_SLOTS = 25,
    KM_CARD_FORBIDDEN = 26,
    KM_CARD_XDR_BUFFER_OVERFLOW = 27,
    KM_CARD_PACKET_OVERFLOW = 29,
    KM_CARD_BAD_FUNCTION = 30,
    KM_CARD_KEY_NAME_TOO_LONG = 31,
    KM_CARD_MASTERKEY_NOT_SET = 32,
    KM_CARD_ATTRIBUTE_NOT_FOUND = 40,
    KM_CARD_NO_KEY_INDEX_SLOTS = 41,
} km_card_code;

enum { KM_CARD_USER_NORMAL = 1, KM_CARD_USER_WHEEL = 3 };
enum { KM_CARD_RSA_PRIVATE = 1, KM_CARD_RSA_PUBLIC, KM_CARD_EC_PRIVATE, KM_CARD_EC_PUBLIC };
enum { KM_CARD_P256 = 1, KM_CARD_P384, KM_CARD_P521 };

enum {
    KM_CARD_FLAG_SIGN = 1,
    KM_CARD_FLAG_WRAP_KEYS = 2,
    KM_CARD_FLAG_TOKEN = 8, // Kept in flash. Without it a key ends with its client's login.
    KM_CARD_FLAG_EXPORTABLE = 32,
    KM_CARD_ALL_FLAGS = 63,
};

// The card's name for a key. The card chooses it, so each copy of a key has another.
typedef struct {
    uint8_t bytes[KM_CARD_UUID_BYTES];
} km_card_uuid;

// What a status in a reply means, and its remedy. Trouble of the card's own, and any unknown status, is KM_UNAVAILABLE.
KM_RESULT km_card_code_status(uint32_t code, const char *function_name);
