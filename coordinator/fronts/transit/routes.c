#include "coordinator/fronts/transit/routes.h"

#include "common/base/name.h"
#include "store/namespaces.h"

static const km_route unsupported_routes[] = {
    {.verbs = KM_VERB_ANY,
     .pattern = "backup/@",
     .unsupported = "plaintext backups of a key (backup/); use export/, or 'kmsctl backup'"},
    {.verbs = KM_VERB_ANY, .pattern = "byok-export/@/@", .unsupported = "wrapped exports (byok-export/)"},
    {.verbs = KM_VERB_ANY, .pattern = "byok-export/@/@/*", .unsupported = "wrapped exports (byok-export/)"},
    {.verbs = KM_VERB_ANY, .pattern = "cache-config", .unsupported = "cache-config"},
    {.verbs = KM_VERB_ANY,
     .pattern = "config/keys",
     .unsupported = "config/keys; withhold the grant 'key.create' to stop upserts"},
    {.verbs = KM_VERB_ANY, .pattern = "cmac/@", .unsupported = "CMAC (cmac/)"},
    {.verbs = KM_VERB_ANY, .pattern = "cmac/@/*", .unsupported = "CMAC (cmac/)"},
    {0},
};

typedef struct {
    const char *mount_type;
    const km_route *tables[7]; // Ends with NULL.
} engine;

static const engine transit_engine = {
    .mount_type = "transit",
    .tables = {km_operation_routes, km_key_routes, km_export_routes, km_import_routes, km_certificate_routes,
               unsupported_routes},
};
static const engine system_engine = {.mount_type = "system", .tables = {km_system_routes}};
static const engine auth_engine = {.mount_type = "token", .tables = {km_auth_routes, km_login_routes}};

// Takes the mount and the slash after it from the start of the path.
static bool take_mount(km_span *path, const char *mount) {
    size_t len = strlen(mount);
    if (path->len <= len || path->data[len] != '/' || memcmp(path->data, mount, len) != 0)
        return false;
    *path = km_span_from(*path, len + 1);
    return true;
}

static const engine *take_engine(const km_transit *transit, km_span *path) {
    for (const char *const *mount = transit->mounts; *mount; mount++)
        if (take_mount(path, *mount))
            return &transit_engine;
    if (take_mount(path, "sys"))
        return &system_engine;
    return take_mount(path, "auth") ? &auth_engine : NULL;
}

// A namespace may stand before the mount, as NAME/ or root/NAME/. Where a path can be read both ways, the mount wins.
static const engine *take_namespace_and_engine(const km_transit *transit, km_span *path, km_span *namespace) {
    *namespace = (km_span){path->data, 0};
    const engine *found = take_engine(transit, path);
    while (!found && path->len > 0 && (namespace->len == 0 || km_span_is(*namespace, KM_VAULT_ROOT_NAMESPACE))) {
        km_span segment = km_span_split(path, '/');
        if (!km_name_valid(segment))
            return NULL;
        namespace->len = (size_t)(segment.data - namespace->data) + segment.len;
        found = take_engine(transit, path);
    }
    return found;
}

// 0 for a method that no route takes.
static unsigned verb_of(const km_http_request *request) {
    km_span method = request->method;
    if (km_span_is(method, "POST") || km_span_is(method, "PUT"))
        return KM_VERB_WRITE;
    if (km_span_is(method, "GET") || km_span_is(method, "HEAD")) {
        km_span list = km_http_query(request, "list");
        bool lists = list.len > 0 && (list.data[0] == '1' || list.data[0] == 't' || list.data[0] == 'T');
        return lists ? KM_VERB_LIST : KM_VERB_READ;
    }
    if (km_span_is(method, "LIST"))
        return KM_VERB_LIST;
    return km_span_is(method, "DELETE") ? KM_VERB_DELETE : 0;
}

// What the wildcard at the start of the pattern stands for. Empty if the path has nothing that fits.
static km_span match_wildcard(const char *pattern, km_span path) {
    km_span part = path;
    if (*pattern == '+')
        part.len -= KM_MIN(strlen(pattern + 1), part.len);
    else
        part = km_span_split(&path, '/');
    bool fits = *pattern == '@' ? km_name_valid(part) : !memchr(part.data, 0, part.len);
    return fits ? part : (km_span){0};
}

static bool matches(const char *pattern, km_span path, km_span parts[KM_ROUTE_MAX_PARTS]) {
    size_t count = 0;
    for (; *pattern && path.len > 0; pattern++) {
        km_span segment = {path.data, 1};
        if (*pattern == '@' || *pattern == '*' || *pattern == '+') {
            segment = match_wildcard(pattern, path);
            if (segment.len == 0)
                return false;
            parts[count++] = segment;
        } else if (path.data[0] != (uint8_t)*pattern) {
            return false;
        }
        path = km_span_from(path, segment.len);
    }
    while (count < KM_ROUTE_MAX_PARTS)
        parts[count++] = (km_span){0};
    return !*pattern && path.len == 0;
}

const km_route *km_route_find(km_exchange *exchange, km_span *namespace, unsigned *status) {
    km_span path = exchange->request->path;
    *status = 404;
    if (!km_span_starts_with(path, "/v1/"))
        return NULL;
    path = km_span_from(path, strlen("/v1/"));
    const engine *found = take_namespace_and_engine(exchange->transit, &path, namespace);
    if (!found)
        return NULL;

    unsigned verb = verb_of(exchange->request);
    km_span parts[KM_ROUTE_MAX_PARTS];
    for (const km_route *const *table = found->tables; *table; table++)
        for (const km_route *route = *table; route->pattern; route++) {
            if (!matches(route->pattern, path, parts))
                continue;
            *status = 405;
            if (!(route->verbs & verb))
                continue;
            for (size_t i = 0; i < KM_ROUTE_MAX_PARTS; i++)
                exchange->parts[i] = parts[i].len > 0 ? km_arena_text(&exchange->sequence.arena, parts[i]) : "";
            exchange->mount_type = found->mount_type;
            return route;
        }
    return NULL;
}
