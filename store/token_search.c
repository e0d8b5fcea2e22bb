// Rows are read through cursors and deleted in batches. So no statement takes longer as a tree grows, and whoever holds
// a token cannot put it beyond revocation by making very many.
#include "store/token_search.h"

#include "common/base/name.h"
#include "common/formats/encoding.h"
#include "store/row_mac.h"
#include "store/token_origins.h"
#include "store/tokens.h"

// Past this many tokens in one change, the caches read whole namespaces again. A longer feed would make them drop
// their keys too.
enum { MAX_NOTED_TOKENS = 1000 };
enum { BATCH_ROWS = 2000 };
// How many tokens of other namespaces a search that is confined to one may pass.
enum { MAX_FOREIGN_TOKENS = 1000 };

enum { HASH, NAMESPACE, ACCESSOR, EXPIRE_TIME, RECORD };

// ---- Statements

// The rows of the tokens in `tree`. Of a token that is gone, only the namespace and the accessor are not NULL. Here and
// below, OFFSET 0 makes the planner use the index for each token, and keeps it from reading a table for each level.
#define ROWS_OF(tree)                                                                                              \
    "SELECT hash, tree.namespace, tree.accessor, expire_time, record, mac FROM " tree                              \
    " LEFT JOIN LATERAL (SELECT * FROM tokens t WHERE t.namespace = tree.namespace AND t.accessor = tree.accessor" \
    "  OFFSET 0) t ON true"

// `roots`, and the tokens that depend on them.
#define DEPENDENT_ROWS(roots)                                                                 \
    "WITH RECURSIVE tree (namespace, accessor) AS (" roots " UNION SELECT child.* FROM tree," \
    " LATERAL (SELECT namespace, accessor FROM token_origins"                                 \
    "  WHERE parent_accessor = tree.accessor AND ends_with_parent = 1 OFFSET 0) child) " ROWS_OF("tree")

// A token of the namespace $1 has ancestors only there and in the default one, whose admins alone make tokens for other
// namespaces.
#define OWN_OR_DEFAULT "($1, '" KM_DEFAULT_NAMESPACE "')"

// The token $3, and the children of each token in the tree that meets the condition.
#define TREE(is_followed)                                                                              \
    "WITH RECURSIVE tree (namespace, accessor) AS ("                                                   \
    " SELECT coalesce((SELECT name FROM namespaces n, LATERAL (SELECT FROM tokens"                     \
    "  WHERE namespace = n.name AND accessor = $3 OFFSET 0) t WHERE $2 = 1 OR name IN " OWN_OR_DEFAULT \
    "  LIMIT 1), $1) COLLATE \"C\", $3 COLLATE \"C\""                                                  \
    " UNION SELECT child.* FROM tree, LATERAL ("                                                       \
    "  SELECT namespace, accessor FROM token_origins WHERE parent_accessor = tree.accessor UNION ALL"  \
    "  SELECT namespace, subject COLLATE \"C\" FROM audit_records"                                     \
    "  WHERE accessor COLLATE \"C\" = tree.accessor AND " KM_SQL_MADE_A_TOKEN " OFFSET 0) child"       \
    " WHERE " is_followed ") "
#define TREE_OUTSIDE_TENANT TREE("tree.accessor = $3 OR tree.namespace = '" KM_DEFAULT_NAMESPACE "'")

// The statements for a query take the values of QUERY_VALUES. The record is searched only to save work: is_match
// decides.
#define TREE_OF_QUERY TREE("$2 = 1 OR tree.namespace IN " OWN_OR_DEFAULT)
#define MATCHING(rows)                                                                               \
    "SELECT * FROM (" rows ") found WHERE (namespace = $1 OR $2 = 1) AND ($4 = '' OR accessor = $4)" \
    " AND ($5 = '' OR hash = $5) AND ($6 = '' OR position($6 IN record) > 0)"                        \
    " AND ($7 = '' OR position($7 IN record) > 0) AND accessor > $8"
#define ALL_ROWS "SELECT " KM_TOKEN_COLUMNS " FROM tokens"
#define UNEXPIRED_IN_ORDER " AND (expire_time = 0 OR expire_time > " KM_SQL_NOW ") ORDER BY accessor"

static bool is_set(const char *field) {
    return field && field[0];
}

static km_span text_in_record(const km_token_query *query) {
    bool names_certificate = is_set(query->kmip_certificate) && strcmp(query->kmip_certificate, "*") != 0;
    return km_span_of(names_certificate ? query->kmip_certificate : query->principal ?: "");
}

#define QUERY_VALUES(query, after_accessor)                                                \
    KM_VALUES(km_text_value((query)->namespace), km_number_value((query)->all_namespaces), \
              km_text_value((query)->tree ?: ""), km_text_value((query)->accessor ?: ""),  \
              km_bytes_value((query)->hash), km_bytes_value(text_in_record(query)),        \
              km_bytes_value(km_span_of((query)->role ?: "")), km_text_value(after_accessor))

// If one token made most of the others, the statistics would advise reading the whole table for each of them.
static KM_RESULT insist_on_indexes(km_store *store) {
    return km_sql_script(store, "SET LOCAL enable_seqscan = off; SET LOCAL jit = off", NULL);
}

// A tenant may name the token of the default namespace that made its own, and that tree can span the cluster. A tree
// whose root is in the tenant's namespace never leaves it, so the limit keeps no token from being revoked. The count
// stops at the limit, and does not descend in the tenant's namespace.
static KM_RESULT check_tree_is_in_reach(km_store *store, const km_token_query *query) {
    if (!is_set(query->tree) || query->all_namespaces || strcmp(query->namespace, KM_DEFAULT_NAMESPACE) == 0)
        return KM_SUCCESS;
    const char *statement =
        TREE_OUTSIDE_TENANT "SELECT count(*) FROM (SELECT FROM tree WHERE namespace <> $1 LIMIT $4) passed";
    int64_t count = 0;
    KM_TRY(km_sql_number(store, statement,
                         KM_VALUES(km_text_value(query->namespace), km_number_value(query->all_namespaces),
                                   km_text_value(query->tree), km_number_value(MAX_FOREIGN_TOKENS + 1)),
                         &count));
    if (count > MAX_FOREIGN_TOKENS)
        return km_fail(KM_DENIED,
                       "permission denied: that tree has over %d tokens in other namespaces; name a token of your "
                       "own namespace, or ask an admin of the default one",
                       MAX_FOREIGN_TOKENS);
    return KM_SUCCESS;
}

// ---- Cursors

typedef struct {
    const char *name;
    size_t batch_rows;
    // Setting *done ends the reading early.
    KM_RESULT (*take)(void *context, const km_rows *rows, bool *done);
    void *context;
} cursor;

// In a transaction. The cursor shows the rows as they were when it was opened.
static KM_RESULT read_batches(km_store *store, cursor reader, const char *statement, const km_value *values) {
    KM_AUTO(km_arena) arena = {0};
    KM_TRY(km_sql(store, km_arena_printf(&arena, "DECLARE %s NO SCROLL CURSOR FOR %s", reader.name, statement), values,
                  NULL));
    const char *fetch = km_arena_printf(&arena, "FETCH %zu FROM %s", reader.batch_rows, reader.name);
    for (bool done = false; !done;) {
        KM_AUTO(km_rows) rows = {0};
        KM_TRY(km_sql(store, fetch, NULL, &rows));
        done = rows.count < reader.batch_rows;
        KM_TRY(reader.take(reader.context, &rows, &done));
    }
    return km_sql(store, km_arena_printf(&arena, "CLOSE %s", reader.name), NULL, NULL);
}

static bool has_role(const km_token_query *query, const Pb__Token *token) {
    if (strcmp(token->namespace_, query->namespace) == 0)
        return strcmp(token->role, query->role) == 0;
    km_span role = km_span_of(token->role);
    return km_span_is(km_span_split(&role, '/'), query->namespace) && km_span_is(role, query->role);
}

static bool is_match(const km_token_query *query, const Pb__Token *token) {
    if (is_set(query->principal) && strcmp(token->principal, query->principal) != 0)
        return false;
    if (is_set(query->kmip_certificate) &&
        !(*token->kmip_certificate &&
          km_name_matches(km_span_of(query->kmip_certificate), km_span_of(token->kmip_certificate))))
        return false;
    return !is_set(query->role) || has_role(query, token);
}

// ---- Listing

typedef struct {
    km_store *store;
    const km_token_query *query;
    int64_t now;
    km_arena *arena;
    Pb__Token **tokens;
    size_t count, limit;
} listing;

// *out is NULL if the token does not match, or has ended with its parent.
static KM_RESULT read_listed_token(const listing *self, const km_rows *rows, size_t row, Pb__Token **out) {
    KM_AUTO(km_arena) scratch = {0};
    Pb__Token *token = NULL;
    *out = NULL;
    KM_TRY(km_row_check(self->store, "tokens", rows, row, NULL));
    KM_TRY(km_rows_message(rows, row, RECORD, &pb__token__descriptor, &scratch, &token));
    if (!is_match(self->query, token))
        return KM_SUCCESS;

    km_token_record record = {.token = token};
    km_status status = km_store_follow_parents(self->store, &record);
    if (status.code == KM_NOT_FOUND || (status.code == KM_OK && km_token_has_ended(&record, self->now)))
        return KM_SUCCESS;
    KM_TRY(status);
    return km_rows_message(rows, row, RECORD, &pb__token__descriptor, self->arena, out);
}

static KM_RESULT list_batch(void *context, const km_rows *rows, bool *done) {
    listing *self = context;
    for (size_t row = 0; row < rows->count && self->count < self->limit; row++) {
        Pb__Token *token = NULL;
        km_status status = read_listed_token(self, rows, row, &token);
        if (status.code != KM_OK)
            return km_fail(status.code, "token %.*s: %s", KM_SHOW(km_rows_span(rows, row, ACCESSOR)), status.message);
        if (token)
            self->tokens[self->count++] = token;
    }
    if (self->count == self->limit)
        *done = true;
    return KM_SUCCESS;
}

km_status km_store_list_tokens(km_store *store, const km_token_query *query, const char *after_accessor, size_t limit,
                               km_arena *arena, Pb__Token ***tokens, size_t *count) {
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin(store, KM_TRANSACTION_SNAPSHOT, &snapshot));
    KM_TRY(insist_on_indexes(store));
    KM_TRY(check_tree_is_in_reach(store, query));
    listing self = {.store = store, .query = query, .arena = arena, .limit = limit};
    self.tokens = KM_ARENA_NEW(arena, Pb__Token *, limit);
    KM_TRY(km_sql_number(store, "SELECT " KM_SQL_NOW, NULL, &self.now));

    // A tree is put in order first, so that only the rows of this page are looked up.
    const char *statement =
        is_set(query->tree)
            ? TREE_OF_QUERY MATCHING(ROWS_OF("(SELECT * FROM tree WHERE accessor > $8 ORDER BY accessor) tree"))
                  UNEXPIRED_IN_ORDER
            : MATCHING(ALL_ROWS) UNEXPIRED_IN_ORDER;
    cursor reader = {.name = "listed_tokens", .batch_rows = limit, .take = list_batch, .context = &self};
    KM_TRY(read_batches(store, reader, statement, QUERY_VALUES(query, after_accessor)));
    *tokens = self.tokens;
    *count = self.count;
    return KM_SUCCESS;
}

// ---- Revoking

typedef struct {
    km_store *store;
    const km_token_query *query;
    const char *kept_accessor;
    km_arena *arena;
    Pb__RevokeTokensResponse *out;
    const char *first;
    size_t deleted, matched;
    bool root_is_gone;
} revocation;

// Lists travel as text with spaces between the items. No name, accessor or hash in hex has one.
static km_buffer *next_item(km_buffer *list) {
    km_buffer_append_text(list, list->len > 0 ? " " : "");
    return list;
}

static void report(revocation *self, km_span accessor, const char ***list, size_t *listed, uint64_t *count) {
    ++*count;
    if (*listed == KM_MAX_REPORTED_ACCESSORS)
        return;
    // The list doubles each time that its length reaches a power of two.
    if ((*listed & (*listed - 1)) == 0) {
        const char **longer = KM_ARENA_NEW(self->arena, const char *, KM_MAX(2 * *listed, (size_t)1));
        for (size_t i = 0; i < *listed; i++)
            longer[i] = (*list)[i];
        *list = longer;
    }
    (*list)[(*listed)++] = km_arena_text(self->arena, accessor);
}

static void report_ended(revocation *self, km_span accessor) {
    report(self, accessor, &self->out->ended_accessors, &self->out->n_ended_accessors, &self->out->ended_count);
}

static bool is_gone(const km_rows *rows, size_t row) {
    return km_rows_span(rows, row, HASH).len == 0;
}

static bool has_expired(const revocation *self, const km_rows *rows, size_t row) {
    int64_t expire_time = km_rows_number(rows, row, EXPIRE_TIME);
    return expire_time > 0 && expire_time <= km_store_open_change(self->store)->now;
}

static bool is_kept(const revocation *self, km_span accessor) {
    return self->kept_accessor && km_span_is(accessor, self->kept_accessor);
}

static KM_RESULT delete_batch(void *context, const km_rows *rows, bool *done) {
    (void)done;
    revocation *self = context;
    Pb__RevokeTokensResponse *out = self->out;
    KM_AUTO(km_buffer) hashes = {0};
    for (size_t row = 0; row < rows->count; row++) {
        if (is_gone(rows, row))
            continue;
        km_span accessor = km_rows_span(rows, row, ACCESSOR);
        km_hex_encode(km_rows_span(rows, row, HASH), next_item(&hashes));
        self->deleted++;
        if (!has_expired(self, rows, row))
            report(self, accessor, &out->accessors, &out->n_accessors, &out->count);
        if (is_kept(self, accessor)) {
            self->kept_accessor = NULL;
            out->own_token_kept = false;
        }
    }
    if (hashes.len == 0)
        return KM_SUCCESS;

    // A change of the kind "policy" makes every cache read the namespace's tokens again.
    return km_sql(self->store,
                  "WITH deleted AS (DELETE FROM tokens"
                  "  WHERE hash = ANY (ARRAY (SELECT decode(unnest(string_to_array($1, ' ')), 'hex')))"
                  "  RETURNING namespace, hash)"
                  " INSERT INTO changes (revision, kind, namespace, name)"
                  " SELECT $2, 'token', namespace, encode(hash, 'hex') FROM deleted WHERE $3 = 0"
                  " UNION SELECT $2, 'policy', namespace, '' FROM deleted WHERE $3 = 1",
                  KM_VALUES(km_text_value(km_buffer_text(&hashes)),
                            km_number_value(km_store_open_change(self->store)->revision),
                            km_number_value(self->deleted > MAX_NOTED_TOKENS)),
                  NULL);
}

static bool row_matches(const km_token_query *query, const km_rows *rows, size_t row) {
    if (!is_set(query->principal) && !is_set(query->role) && !is_set(query->kmip_certificate))
        return true;
    KM_AUTO(km_arena) arena = {0};
    Pb__Token *token = NULL;
    // A record that cannot be decoded is no valid token.
    return km_rows_message(rows, row, RECORD, &pb__token__descriptor, &arena, &token).code == KM_OK &&
           is_match(query, token);
}

static KM_RESULT revoke_batch(void *context, const km_rows *rows, bool *done) {
    (void)done;
    revocation *self = context;
    KM_AUTO(km_buffer) namespaces = {0};
    KM_AUTO(km_buffer) accessors = {0};
    for (size_t row = 0; row < rows->count; row++) {
        km_span accessor = km_rows_span(rows, row, ACCESSOR);
        if (is_gone(rows, row) && km_span_is(accessor, self->query->tree ?: "")) {
            self->root_is_gone = true;
            continue;
        }
        if (!row_matches(self->query, rows, row))
            continue;

        self->matched++;
        if (is_set(self->query->tree) && (is_gone(rows, row) || has_expired(self, rows, row)))
            report_ended(self, accessor);
        if (is_kept(self, accessor)) {
            self->out->own_token_kept = true;
        } else if (!is_gone(rows, row)) {
            self->first = self->first ?: km_arena_text(self->arena, accessor);
            km_buffer_append(next_item(&namespaces), km_rows_span(rows, row, NAMESPACE));
            km_buffer_append(next_item(&accessors), accessor);
        }
    }
    if (accessors.len == 0)
        return KM_SUCCESS;

    cursor reader = {.name = "dependent_tokens", .batch_rows = BATCH_ROWS, .take = delete_batch, .context = self};
    return read_batches(
        self->store, reader,
        DEPENDENT_ROWS("SELECT unnest(string_to_array($1, ' ')) COLLATE \"C\","
                       " unnest(string_to_array($2, ' ')) COLLATE \"C\""),
        KM_VALUES(km_text_value(km_buffer_text(&namespaces)), km_text_value(km_buffer_text(&accessors))));
}

km_status km_store_revoke_tokens(km_store *store, const km_token_query *query, const char *kept_accessor,
                                 km_arena *arena, Pb__RevokeTokensResponse *out, const char **first) {
    KM_TRY(insist_on_indexes(store));
    KM_TRY(check_tree_is_in_reach(store, query));
    revocation self = {.store = store, .query = query, .kept_accessor = kept_accessor, .arena = arena, .out = out};
    cursor reader = {.name = "revoked_tokens", .batch_rows = BATCH_ROWS, .take = revoke_batch, .context = &self};
    KM_TRY(read_batches(store, reader,
                        is_set(query->tree) ? TREE_OF_QUERY MATCHING(ROWS_OF("tree")) : MATCHING(ALL_ROWS),
                        QUERY_VALUES(query, "")));

    // Only its descendants show that such a root ever was a token.
    if (self.root_is_gone && self.matched > 0)
        report_ended(&self, km_span_of(query->tree));
    *first = self.first;
    return KM_SUCCESS;
}

// ---- Renewing

#define ROWS_DEPENDING_ON_TOKEN DEPENDENT_ROWS("SELECT $1 COLLATE \"C\", $2 COLLATE \"C\"") " WHERE tree.accessor <> $2"

km_status km_store_note_dependent_tokens(km_store *store, const Pb__Token *token) {
    KM_TRY(insist_on_indexes(store));
    // Only an admin of the default namespace has children in other namespaces.
    bool anywhere = strcmp(token->namespace_, KM_DEFAULT_NAMESPACE) == 0 && km_token_holds(token, KM_ADMIN_POLICY);
    return km_sql(
        store,
        "WITH found AS (" ROWS_DEPENDING_ON_TOKEN " LIMIT $3), size AS (SELECT count(*) < $3 AS small FROM found)"
        " INSERT INTO changes (revision, kind, namespace, name)"
        " SELECT $4, 'token', namespace, encode(hash, 'hex') FROM found, size WHERE small AND hash IS NOT NULL"
        " UNION ALL SELECT $4, 'policy', name, '' FROM namespaces, size WHERE NOT small AND (name = $1 OR $5 = 1)",
        KM_VALUES(km_text_value(token->namespace_), km_text_value(token->accessor), km_number_value(MAX_NOTED_TOKENS),
                  km_number_value(km_store_open_change(store)->revision), km_number_value(anywhere)),
        NULL);
}
