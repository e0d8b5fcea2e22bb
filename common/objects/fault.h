// Why a call on an object failed, where its status code does not tell. KMIP has a result reason for each.
#pragma once

#include <stdint.h>

typedef enum __attribute__((packed)) {
    KM_OBJECT_FAULT_NONE,
    KM_OBJECT_FAULT_DESTROYED,          // With KM_NOT_FOUND.
    KM_OBJECT_FAULT_STATE,              // Its state or its dates forbid it, or its key is disabled.
    KM_OBJECT_FAULT_USAGE_MASK,         // Its CryptographicUsageMask forbids it.
    KM_OBJECT_FAULT_SENSITIVE,          // It cannot be exported.
    KM_OBJECT_FAULT_NOT_EXTRACTABLE,    // Likewise.
    KM_OBJECT_FAULT_FORMAT,             // Its material cannot have that KeyFormatType.
    KM_OBJECT_FAULT_NAME_TAKEN,         // Another object of its scope has that Name.
    KM_OBJECT_FAULT_READ_ONLY,          // A caller may not set or remove that attribute, now or ever.
    KM_OBJECT_FAULT_SINGLE_VALUED,      // That attribute has a value already, and can have only one.
    KM_OBJECT_FAULT_NO_SUCH_ATTRIBUTE,  // It has no instance of that attribute.
    KM_OBJECT_FAULT_NO_SUCH_INSTANCE,   // It has the attribute, but not that instance.
    KM_OBJECT_FAULT_AMBIGUOUS_INSTANCE, // It has several instances, and none was named.
    KM_OBJECT_FAULT_MECHANISM,          // The mechanism is missing, or does not fit the object.
    KM_OBJECT_FAULT_NO_NONCE,           // The mechanism needs a nonce or IV, and got none.
    KM_OBJECT_FAULT_MECHANISM_DENIED,   // With KM_DENIED: the caller may use the object, but not with that mechanism.
    KM_OBJECT_FAULT_DECRYPTION,         // The data did not decrypt.
} km_object_fault;
