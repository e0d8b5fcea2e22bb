// What the hosts of a PKCS#11 module share: loading it, writing templates, and checking return codes.
//
// The variable PKCS11_MODULE names the module's file. PKCS11_PIN holds the PIN, if it needs one.
#pragma once

#include <stdbool.h>
#include <string.h>

#include <p11-kit/pkcs11.h>

#include "tests/support/unit.h"

extern CK_FUNCTION_LIST *p11;
extern CK_SLOT_ID test_slot;

// Sets p11, and returns the handle for dlclose.
void *test_module_load(void);
// Initializes the module for use by threads, and sets test_slot.
void test_module_initialize(void);
CK_SESSION_HANDLE test_session_open(void);
CK_RV test_login(CK_SESSION_HANDLE session);
// Initializes, opens a session that may write, and logs in.
CK_SESSION_HANDLE test_module_start(void);

// ---- Checks. A failed one is printed and counted, and the test goes on. So threads and child processes can use them.

// The call returns one of these codes. Several are given only where the standard leaves a choice.
#define EXPECT(call, ...) \
    test_expect(call, (CK_RV[]){__VA_ARGS__}, KM_COUNT(((CK_RV[]){__VA_ARGS__})), #call, #__VA_ARGS__, __LINE__)
#define OK(call) EXPECT(call, CKR_OK)
#define CHECK(condition) test_expect(!!(condition), (CK_RV[]){1}, 1, #condition, "true", __LINE__)
bool test_expect(CK_RV got, const CK_RV *wanted, size_t choices, const char *call, const char *names, int line);
// Names the row of a table that the following checks are about.
void test_case(const char *name);
// The failed checks since the last call.
unsigned test_take_failures(void);

// Finalizes the module, and fails the test if a check has failed.
int test_module_teardown(void **state);
#define MODULE_TEST(name, setup) cmocka_unit_test_setup_teardown(name, setup, test_module_teardown)

// Runs `work` in a child process, whose failed checks count as one here.
void test_in_child(void (*work)(void));

// ---- Arguments

// clang-format off
#define YES(type) {type, &(CK_BBOOL){CK_TRUE}, sizeof(CK_BBOOL)}
#define NO(type) {type, &(CK_BBOOL){CK_FALSE}, sizeof(CK_BBOOL)}
#define NUMBER(type, number) {type, &(CK_ULONG){number}, sizeof(CK_ULONG)}
#define BYTES(type, literal) {type, literal, sizeof(literal) - 1}
// clang-format on
// Two arguments: the attributes and their number.
#define TEMPLATE(...) (CK_ATTRIBUTE[]){__VA_ARGS__}, KM_COUNT(((CK_ATTRIBUTE[]){__VA_ARGS__}))
#define MECHANISM(type) (&(CK_MECHANISM){type, NULL, 0})
#define MECHANISM_WITH(type, parameters) (&(CK_MECHANISM){type, &(parameters), sizeof(parameters)})

#define P256 "\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07"
#define SECRET_32 "0123456789abcdef0123456789abcdef"
enum { NO_SUCH_HANDLE = 0x7ABCDEF0, UNKNOWN_TYPE = 0x7ABCDEF1 };

// ---- Keys

typedef struct {
    CK_OBJECT_HANDLE public_key, private_key;
} test_pair;

// Makes a P-256 pair of token objects.
test_pair test_pair_generate(CK_SESSION_HANDLE session);
// The only pair with this label.
test_pair test_pair_find(CK_SESSION_HANDLE session, const char *label);
// Has a P-256 key sign a message that no other call uses. Checks a signature that it gets, if `verifier` is a key.
CK_RV test_sign(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE key, CK_OBJECT_HANDLE verifier);
