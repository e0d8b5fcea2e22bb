// A PKCS#11 module that passes every call on to the one in FAULTY_TOKEN_MODULE, and adds what SoftHSM never does:
// faults, and MODELS of the answers that vendors' documents describe. No model has been compared with a physical HSM.
//
// Files in the folder FAULTY_TOKEN_DIR switch each behaviour on. The source files list their own, and
// tests/harness/faulty_token.py says which of them make up each vendor's model.
#pragma once

#include <p11-kit/pkcs11.h>
#include <stdbool.h>

extern CK_FUNCTION_LIST *real;

bool is_on(const char *behaviour);
// The same, and switches it off.
bool take(const char *behaviour);
// Adds a byte to the file of this name.
void count(const char *file);

// Each puts its functions in the list.
void add_encryption(CK_FUNCTION_LIST *list);
void add_objects(CK_FUNCTION_LIST *list);
// objects.c is told when the module starts, and when a session may first see the token's keys.
void forget_view(void);
void take_view(CK_SESSION_HANDLE session);
