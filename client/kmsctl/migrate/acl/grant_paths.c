#include "client/kmsctl/migrate/acl/grant_paths.h"

#include "client/kmsctl/migrate/acl/acl_policy.h"

#define PATH(how, verb, text) \
    { .use = KM_PATH_##how, .capability = KM_ACL_##verb, .path = (text) }
// The path may end in an option, such as a hash, which the request's body can give as well.
#define WITH_OPTION(text) PATH(NEEDED, UPDATE, text), PATH(INSTEAD, UPDATE, text "/?"), PATH(OPTION, UPDATE, text "/~")

// key.public is left out: no route of Transit needs it, and with key.update it would publish a key to everyone.
const km_grant km_grants_of_transit[] = {
    {.name = "encrypt", .paths = {PATH(NEEDED, UPDATE, "encrypt/@")}},
    {.name = "decrypt", .paths = {PATH(NEEDED, UPDATE, "decrypt/@")}},
    {.name = "rewrap", .paths = {PATH(NEEDED, UPDATE, "rewrap/@")}},
    {.name = "datakey",
     .paths = {PATH(NEEDED, UPDATE, "datakey/plaintext/@"), PATH(OPTION, UPDATE, "datakey/wrapped/@")}},
    {.name = "datakey.wrapped", .paths = {PATH(NEEDED, UPDATE, "datakey/wrapped/@")}},
    {.name = "sign", .paths = {WITH_OPTION("sign/@")}, .needs = "every hash"},
    {.name = "verify", .paths = {WITH_OPTION("verify/@")}, .needs = "every hash"},
    {.name = "hmac", .paths = {WITH_OPTION("hmac/@")}, .needs = "every hash"},
    {.name = "hmac.verify", .paths = {WITH_OPTION("verify/@")}, .needs = "every hash"},
    {.name = "key.create",
     .paths = {PATH(NEEDED, UPDATE, "keys/@"), PATH(PART, CREATE, "encrypt/@")},
     .needs = "making a key of any kind with keys/NAME, and not only by a first encryption"},
    {.name = "key.describe",
     .paths = {PATH(NEEDED, READ, "keys/@"), PATH(PART, READ, "export/public-key/@")},
     .needs = "reading keys/NAME"},
    {.name = "key.list",
     .paths = {PATH(NEEDED, LIST, "keys/"),
               {.use = KM_PATH_NEEDED, .capability = KM_ACL_LIST, .path = "keys/", .prefers_no_slash = true}},
     .needs = "a listing that only some versions of Vault allow with these rules"},
    {.name = "key.update", .paths = {PATH(NEEDED, UPDATE, "keys/@/config")}},
    {.name = "key.rotate", .paths = {PATH(NEEDED, UPDATE, "keys/@/rotate")}},
    {.name = "key.trim", .paths = {PATH(NEEDED, UPDATE, "keys/@/trim")}},
    {.name = "key.delete", .paths = {PATH(NEEDED, DELETE, "keys/@")}},
    {.name = "key.csr", .paths = {PATH(NEEDED, UPDATE, "keys/@/csr")}},
    {.name = "key.certificate", .paths = {PATH(NEEDED, UPDATE, "keys/@/set-certificate")}},
    {.name = "key.export",
     .paths = {PATH(NEEDED, READ, "export/encryption-key/@"), PATH(NEEDED, READ, "export/signing-key/@"),
               PATH(NEEDED, READ, "export/hmac-key/@"), PATH(OPTION, READ, "export/encryption-key/@/~"),
               PATH(OPTION, READ, "export/signing-key/@/~"), PATH(OPTION, READ, "export/hmac-key/@/~"),
               PATH(PART, READ, "backup/@"), PATH(PART, READ, "byok-export/?/@")},
     .needs = "exporting every version of the encryption, signing and HMAC key"},
    {.name = "key.import",
     .paths = {PATH(NEEDED, UPDATE, "keys/@/import"), PATH(NEEDED, UPDATE, "keys/@/import_version"),
               PATH(NEEDED, UPDATE, "restore/@"), PATH(NEEDED, READ, "wrapping_key"), PATH(OPTION, UPDATE, "restore")},
     .needs = "all of import, import_version, restore and wrapping_key"},
    {.name = "random", .keyless = true, .paths = {WITH_OPTION("random")}, .needs = "every size"},
    {.name = "hash", .keyless = true, .paths = {WITH_OPTION("hash")}, .needs = "every hash"},
};
