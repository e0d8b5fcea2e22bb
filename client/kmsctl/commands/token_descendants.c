// Only the audit log says who made a token. A revoked token makes no more, so the log is read again until a whole pass
// finds no token that is new.
#include "client/kmsctl/commands/token_descendants.h"

#include <uthash.h>

#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "common/base/limits.h"
#include "common/formats/json.h"

enum { PAGE_SIZE = 1000, MAX_PASSES = 100 };

typedef struct {
    const char *accessor;
    UT_hash_handle hh;
} descendant;

typedef struct {
    km_cli *cli;
    const char *own_accessor; // Of the token in use.
    const char **namespaces;  // Those to search.
    size_t namespace_count;
    descendant *descendants; // The token and its descendants so far, whether or not they were still valid.
    size_t revoked;
    km_buffer json; // For --json. The list of revoked tokens is open.
} search;

static void search_free(search *self) {
    HASH_CLEAR(hh, self->descendants);
    km_buffer_free(&self->json);
}

static bool is_known(const search *self, const char *accessor) {
    descendant *found = NULL;
    HASH_FIND_STR(self->descendants, accessor, found);
    return found;
}

static void add_descendant(search *self, const char *accessor) {
    descendant *added = KM_ARENA_NEW(&self->cli->arena, descendant, 1);
    added->accessor = km_arena_text(&self->cli->arena, km_span_of(accessor));
    HASH_ADD_KEYPTR(hh, self->descendants, added->accessor, strlen(added->accessor), added);
}

// A token that has expired or was revoked before is no failure: its descendants may live on.
static KM_RESULT revoke(search *self, km_client *client, const char *accessor) {
    // Without the token in use, the search would end halfway and leave the intruder's tokens valid.
    if (strcmp(accessor, self->own_accessor) == 0)
        return KM_SUCCESS;
    KM_AUTO(km_arena) arena = {0};
    Pb__RevokeTokenRequest request = PB__REVOKE_TOKEN_REQUEST__INIT;
    request.accessor = accessor;
    km_status status = km_backoff_rpc(client, KM_METHOD_REVOKE_TOKEN, &request, &arena, NULL);
    if (status.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(status);

    self->revoked++;
    km_json_put_text(&self->json, NULL, accessor);
    return KM_SUCCESS;
}

static KM_RESULT revoke_descendants_in(search *self, km_client *client) {
    Pb__ListAuditRequest request = PB__LIST_AUDIT_REQUEST__INIT;
    request.page_size = PAGE_SIZE;
    request.operation = "token.create";
    request.outcome = "ok";
    do {
        KM_AUTO(km_arena) arena = {0};
        Pb__ListAuditResponse *page = NULL;
        KM_TRY(km_backoff_rpc(client, KM_METHOD_LIST_AUDIT, &request, &arena, &page));
        for (size_t i = 0; i < page->n_records; i++) {
            const Pb__AuditRecord *record = page->records[i];
            if (!is_known(self, record->accessor) || is_known(self, record->subject))
                continue;
            add_descendant(self, record->subject);
            KM_TRY(revoke(self, client, record->subject));
        }
        request.page_token = km_arena_text(&self->cli->arena, km_span_of(page->next_page_token));
    } while (request.page_token[0]);
    return KM_SUCCESS;
}

// With an accessor it revokes that token, wherever it is. Without, it revokes the descendants that it finds.
static KM_RESULT pass_over_namespaces(search *self, const char *accessor) {
    for (size_t i = 0; i < self->namespace_count; i++) {
        km_client_config config = km_cli_client_config(self->cli);
        config.namespace_name = self->namespaces[i];
        KM_AUTO_PTR(km_client) client = NULL;
        KM_TRY(km_client_open_with(&config, &client));
        KM_TRY(accessor ? revoke(self, client, accessor) : revoke_descendants_in(self, client));
    }
    return KM_SUCCESS;
}

// Only an admin of the default namespace makes tokens in other namespaces, and only such an admin can look there.
static KM_RESULT choose_namespaces(search *self) {
    km_cli *cli = self->cli;
    Pb__DescribeSelfResponse *caller = NULL;
    KM_TRY(km_backoff_call(cli, KM_METHOD_DESCRIBE_SELF, NULL, &caller));
    self->own_accessor = caller->token->accessor;
    bool is_admin = false;
    for (size_t i = 0; i < caller->token->n_policies; i++)
        if (strcmp(caller->token->policies[i], KM_ADMIN_POLICY) == 0)
            is_admin = true;

    if (!is_admin || strcmp(caller->token->namespace_, KM_DEFAULT_NAMESPACE) != 0) {
        km_cli_say("Searching only the namespace '%s'. An admin of the default namespace searches them all.",
                   caller->token->namespace_);
        self->namespaces = &caller->token->namespace_;
        self->namespace_count = 1;
    } else {
        km_client_config config = km_cli_client_config(cli);
        config.namespace_name = KM_DEFAULT_NAMESPACE;
        KM_AUTO_PTR(km_client) client = NULL;
        Pb__ListNamespacesResponse *all = NULL;
        KM_TRY(km_client_open_with(&config, &client));
        KM_TRY(km_backoff_rpc(client, KM_METHOD_LIST_NAMESPACES, NULL, &cli->arena, &all));
        self->namespaces = KM_ARENA_NEW(&cli->arena, const char *, all->n_namespaces);
        for (size_t i = 0; i < all->n_namespaces; i++)
            self->namespaces[self->namespace_count++] = all->namespaces[i]->name;
    }
    return KM_SUCCESS;
}

static KM_RESULT revoke_all(search *self, const char *accessor) {
    KM_TRY(choose_namespaces(self));
    add_descendant(self, accessor);
    KM_TRY(pass_over_namespaces(self, accessor));
    for (unsigned pass = 0; pass < MAX_PASSES; pass++) {
        unsigned known = HASH_COUNT(self->descendants);
        KM_TRY(pass_over_namespaces(self, NULL));
        if (HASH_COUNT(self->descendants) == known)
            return KM_SUCCESS;
    }
    return km_fail(KM_ABORTED, "new descendants are still being made after %d passes; run this again", MAX_PASSES);
}

// Tokens that had ended before are listed too, since what they did needs the same review.
static void report(search *self) {
    km_json_end_array(&self->json);
    km_json_begin_array(&self->json, "accessors");
    for (const descendant *each = self->descendants; each; each = each->hh.next) {
        km_json_put_text(&self->json, NULL, each->accessor);
        if (!km_cli_wants_json(self->cli))
            km_cli_write_line(km_span_of(each->accessor));
    }
    km_json_end_array(&self->json);
    km_json_end_object(&self->json);
    if (km_cli_wants_json(self->cli))
        km_cli_write_line(km_buffer_span(&self->json));
    else
        km_cli_say("Tokens revoked: %zu. Those that had already ended: %zu.", self->revoked,
                   HASH_COUNT(self->descendants) - self->revoked);
}

km_status km_revoke_with_descendants(km_cli *cli, const char *accessor) {
    accessor = km_arena_text(&cli->arena, km_span_trim(km_span_of(accessor)));
    // The audit log gives offline commands an empty accessor.
    if (accessor[0] == '\0')
        return km_cli_misuse(cli, "the accessor is empty");
    KM_AUTO(search) self = {.cli = cli};
    km_json_begin_object(&self.json, NULL);
    km_json_begin_array(&self.json, "revoked");
    KM_TRY(revoke_all(&self, accessor));

    if (is_known(&self, self.own_accessor))
        return km_fail(KM_PRECONDITION,
                       "the token in use, %.32s, is among them and is still valid; the others are revoked. Run this "
                       "again with another token, such as one from 'kmsctl admin-token'",
                       self.own_accessor);
    if (self.revoked == 0 && HASH_COUNT(self.descendants) == 1)
        return km_fail(KM_NOT_FOUND, "no token has that accessor, and none was made with it; run 'kmsctl token list' "
                                     "to see the accessors");
    report(&self);
    return KM_SUCCESS;
}
