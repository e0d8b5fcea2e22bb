#include "client/kmsctl/cli/saved_login.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/evp.h>

#include "client/kmsctl/cli/name_list.h"
#include "common/base/limits.h"
#include "common/formats/json.h"
#include "common/system/file.h"

enum { FORMAT_VERSION = 1 };

// A cluster is its set of URLs, in any order. One URL, such as a forwarded port, may lead to several clusters in turn,
// so what the server's certificate is checked against counts too.
static void describe_cluster(const km_client_config *config, km_arena *arena, km_buffer *out) {
    km_span list = km_span_of(config->address);
    km_name_list urls = {0};
    while (list.len > 0) {
        km_span url = km_span_trim(km_span_split(&list, ','));
        if (url.len > 0)
            km_name_list_append(&urls, arena, km_arena_text(arena, url));
    }
    km_name_list_sort(&urls);

    char ca_path[PATH_MAX];
    bool found = config->ca_file && realpath(config->ca_file, ca_path);
    km_buffer_append_sized(out, km_span_of(found ? ca_path : config->ca_file));
    km_buffer_append_sized(out, km_span_of(config->server_name));
    for (size_t i = 0; i < urls.count; i++)
        km_buffer_append_sized(out, km_span_of(urls.names[i]));
}

km_status km_saved_login_path(const km_client_config *config, km_arena *arena, const char **out) {
    const char *folder = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (!config->address)
        return km_fail(KM_NOT_FOUND, "no coordinator is named; set KEYMILL_ADDR or give --addr");
    if (!folder || folder[0] != '/') {
        if (!home || home[0] != '/')
            return km_fail(KM_NOT_FOUND, "there is no place for a saved login; set HOME or XDG_STATE_HOME");
        folder = km_arena_printf(arena, "%s/.local/state", home);
    }

    KM_AUTO(km_buffer) cluster = {0};
    uint8_t digest[32];
    describe_cluster(config, arena, &cluster);
    if (!EVP_Q_digest(NULL, "SHA256", NULL, cluster.data, cluster.len, digest, NULL))
        return km_fail_openssl("hash the cluster's address");
    *out = km_arena_printf(arena, "%s/keymill/login-%s.json", folder, km_hex_text((km_span){digest, 16}, arena));
    return KM_SUCCESS;
}

km_status km_saved_login_parse(km_span text, km_arena *arena, km_saved_login *out) {
    const km_json *file = NULL;
    int64_t version = 0, expire_time = 0;
    KM_TRY(km_json_parse(text, "saved login", arena, &file));
    if (km_json_to_i64(km_json_get(file, "version"), &version) && version > FORMAT_VERSION)
        return km_fail(KM_UNSUPPORTED, "a later kmsctl saved this login");
    km_span token = km_json_string(km_json_get(file, "token")), role = km_json_string(km_json_get(file, "role"));
    if (version != FORMAT_VERSION || token.len == 0 || !token.data[0] || token.len > KM_MAX_TOKEN_BYTES ||
        role.len == 0 || !km_json_to_i64(km_json_get(file, "expire_time"), &expire_time))
        return km_fail(KM_INVALID, "the saved login is damaged");
    *out = (km_saved_login){(const char *)token.data, (const char *)role.data, expire_time};
    return KM_SUCCESS;
}

static KM_RESULT not_private(const char *path) {
    return km_fail(KM_PRECONDITION, "%.150s is not yours alone, so its token is not used; run 'kmsctl login' again",
                   path);
}

km_status km_saved_login_check_private(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && file.st_mode & (S_IRWXG | S_IRWXO) ? not_private(path) : KM_SUCCESS;
}

km_status km_saved_login_read(const char *path, km_arena *arena, km_saved_login *out) {
    struct stat file;
    *out = (km_saved_login){0};
    if (stat(path, &file) != 0) // A service's HOME is often one that it may not enter.
        return KM_SUCCESS;
    if (file.st_uid != geteuid())
        return not_private(path);
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read(path, KM_KIB(64), &text));
    km_status status = km_saved_login_parse(km_buffer_span(&text), arena, out);
    if (status.code != KM_OK)
        return km_fail(status.code, "%.120s: %.80s; run 'kmsctl login' again", path, status.message);
    return KM_SUCCESS;
}

km_status km_saved_login_prepare(const char *path) {
    KM_AUTO(km_secret) copy = km_secret_copy(km_span_of(path));
    char *folder = (char *)copy.data;
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0700) != 0 && errno != EEXIST)
            return km_fail(KM_PRECONDITION, "cannot make %.150s for the saved login: %m", folder);
        *slash = '/';
    }
    return KM_SUCCESS;
}

km_status km_saved_login_write(const char *path, const char *address, const km_saved_login *login) {
    KM_AUTO(km_buffer) text = {0};
    km_json_begin_object(&text, NULL);
    km_json_put_int(&text, "version", FORMAT_VERSION);
    km_json_put_text(&text, "address", address);
    km_json_put_text(&text, "role", login->role);
    km_json_put_text(&text, "token", login->token);
    km_json_put_int(&text, "expire_time", login->expire_time);
    km_json_end_object(&text);
    km_buffer_append_byte(&text, '\n');
    return km_file_write(path, km_buffer_span(&text), 0600, true);
}
