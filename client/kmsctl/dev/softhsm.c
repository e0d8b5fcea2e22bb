#include "client/kmsctl/dev/softhsm.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/kmsctl/dev/processes.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"
#include "common/system/process.h"
#include "worker/drivers/pkcs11/module.h"

#define TOKEN_LABEL "keymill-dev"
#define MODULE_PATTERN "/usr/{,local/}lib{,64}/{,*/}{softhsm,pkcs11}/libsofthsm2.so"
enum { PIN_BYTES = 16, MAX_SLOTS = 16 };

#define TRY_TOKEN(calls, call, ...)                              \
    do {                                                         \
        CK_RV result_ = (calls)->call(__VA_ARGS__);              \
        if (result_ != CKR_OK)                                   \
            return km_p11_fail(KM_PRECONDITION, #call, result_); \
    } while (0)

static KM_RESULT find_module(km_dev *dev, const char **out) {
    glob_t found;
    if (glob(MODULE_PATTERN, GLOB_BRACE, NULL, &found) != 0)
        return km_fail(KM_PRECONDITION, "--softhsm needs libsofthsm2.so; install the package softhsm2");
    *out = km_dev_text(dev, "%s", found.gl_pathv[0]);
    globfree(&found);
    return KM_SUCCESS;
}

static KM_RESULT keep_pin(const char *path, km_secret *out) {
    uint8_t random[PIN_BYTES];
    char text[2 * PIN_BYTES + 1];
    km_random(random, sizeof random);
    km_hex_format(KM_SPAN(random), text);
    km_status written = km_file_write(path, km_span_of(text), 0600, false);
    return written.code == KM_OK || written.code == KM_EXISTS ? km_file_read_secret(path, out) : written;
}

// The security officer gets the same PIN: this token is for trying things out. Each step is skipped if it was done, so
// an interrupted run is finished by the next.
static KM_RESULT initialize_token(CK_FUNCTION_LIST *calls, const km_secret *pin) {
    CK_SLOT_ID slots[MAX_SLOTS];
    CK_ULONG count = MAX_SLOTS;
    TRY_TOKEN(calls, C_GetSlotList, CK_TRUE, slots, &count);
    if (count == 0)
        return km_fail(KM_PRECONDITION, "SoftHSM offers no slot");
    CK_TOKEN_INFO token; // SoftHSM lists its one empty slot last.
    TRY_TOKEN(calls, C_GetTokenInfo, slots[0], &token);
    if (token.flags & CKF_USER_PIN_INITIALIZED)
        return KM_SUCCESS;
    if (!(token.flags & CKF_TOKEN_INITIALIZED)) {
        memset(token.label, ' ', sizeof token.label);
        memcpy(token.label, TOKEN_LABEL, sizeof TOKEN_LABEL - 1);
        TRY_TOKEN(calls, C_InitToken, slots[0], pin->data, pin->len, token.label);
    }

    CK_SESSION_HANDLE session = 0;
    TRY_TOKEN(calls, C_OpenSession, slots[0], CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session);
    TRY_TOKEN(calls, C_Login, session, CKU_SO, pin->data, pin->len);
    TRY_TOKEN(calls, C_InitPIN, session, pin->data, pin->len);
    TRY_TOKEN(calls, C_CloseSession, session);
    return KM_SUCCESS;
}

static const char *uri_escaped(km_dev *dev, const char *path) {
    KM_AUTO(km_buffer) text = {0};
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        km_buffer_printf(&text, isalnum(*c) || strchr("/._-", *c) ? "%c" : "%%%02x", *c);
    return km_dev_text(dev, "%s", km_buffer_text(&text));
}

km_status km_dev_describe_softhsm_worker(km_dev *dev, unsigned number, km_daemon *daemon) {
    (void)number;
    const char *library = NULL, *tokens = km_dev_path(dev, "softhsm/tokens");
    const char *config = km_dev_path(dev, "softhsm/softhsm2.conf"), *pin_file = km_dev_path(dev, "softhsm/pin");
    KM_TRY(find_module(dev, &library));
    if ((mkdir(km_dev_path(dev, "softhsm"), 0700) != 0 && errno != EEXIST) ||
        (mkdir(tokens, 0700) != 0 && errno != EEXIST))
        return km_fail(KM_PRECONDITION, "cannot make the folder %.160s: %m", tokens);
    KM_TRY(km_file_write(config, km_span_of(km_dev_text(dev, "directories.tokendir = %s\nlog.level = ERROR\n", tokens)),
                         0600, true));

    KM_AUTO(km_secret) pin = {0};
    KM_TRY(keep_pin(pin_file, &pin));
    setenv("SOFTHSM2_CONF", config, 1);
    km_p11_module *module = NULL;
    KM_TRY(km_p11_module_load(library, &module));
    KM_TRY(initialize_token(module->calls, &pin));

    const char *uri = km_dev_text(dev, "pkcs11:token=" TOKEN_LABEL "?module-path=%s&pin-source=%s",
                                  uri_escaped(dev, library), uri_escaped(dev, pin_file));
    KM_TRY(km_file_write(km_dev_path(dev, "softhsm/uri"), km_span_of(km_dev_text(dev, "%s\n", uri)), 0600, true));
    KM_TRY(km_dev_describe_worker(dev, daemon));
    km_daemon_add(daemon, "--backend", "pkcs11", "--pkcs11-token", uri);
    daemon->environment[0] = km_dev_text(dev, "SOFTHSM2_CONF=%s", config);
    return KM_SUCCESS;
}
