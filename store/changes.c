// The feed of changes that keeps coordinators' caches up to date.
#include "common/base/clock.h"
#include "store/applied_revisions.h"
#include "store/sql.h"
#include "store/transaction.h"

enum { MAX_ROWS_PER_POLL = 4000 };

static const char *const kind_names[] = {
    [KM_CHANGED_KEY] = "key",         [KM_CHANGED_TOKEN] = "token",
    [KM_CHANGED_POLICY] = "policy",   [KM_CHANGED_PUBLISHED_KEYS] = "published keys",
    [KM_CHANGED_CLUSTER] = "cluster",
};

const char *km_change_kind_name(km_change_kind kind) {
    return kind_names[kind];
}

km_status km_store_note_change(km_store *store, km_change_kind kind, const char *namespace, const char *name) {
    return km_sql(store, "INSERT INTO changes (revision, kind, namespace, name) VALUES ($1, $2, $3, $4)",
                  KM_VALUES(km_number_value(km_store_open_change(store)->revision), km_text_value(kind_names[kind]),
                            km_text_value(namespace), km_text_value(name)),
                  NULL);
}

// libpq checks for a standby only as it connects, and a pooler can move a connection to a server that lags. A standby
// refuses to read the unlogged tables that this statement names, so its revision is never taken for the primary's.
static KM_RESULT read_head(km_store *store, const char *coordinator_id, km_changes *out) {
    enum { REVISION, OTHERS_REVISION, NOW_US };
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT revision, " KM_SQL_OTHERS_REVISION ", " KM_SQL_NOW_US " FROM head",
                  KM_VALUES(km_text_value(coordinator_id)), &rows));
    if (rows.count != 1)
        return km_fail(KM_DATA_LOSS,
                       "the table 'head' has lost its row; keep this database, and restore a backup into an empty one");
    out->revision = km_rows_number(&rows, 0, REVISION);
    out->others_revision = km_rows_number(&rows, 0, OTHERS_REVISION);
    out->clock_offset_us = km_rows_number(&rows, 0, NOW_US) - km_now_us();
    return KM_SUCCESS;
}

static void take_change(const km_rows *rows, size_t row, km_arena *arena, km_changes *out) {
    enum { REVISION, KIND, NAMESPACE, NAME };
    km_span kind = km_rows_span(rows, row, KIND);
    for (size_t i = 0; i < KM_COUNT(kind_names); i++) {
        if (km_span_is(kind, kind_names[i])) {
            out->changes[out->count++] = (km_change){.revision = km_rows_number(rows, row, REVISION),
                                                     .kind = (km_change_kind)i,
                                                     .namespace = km_rows_text(rows, row, NAMESPACE, arena),
                                                     .name = km_rows_text(rows, row, NAME, arena)};
            return;
        }
    }
    // A newer Keymill may write kinds that this one does not know.
    if (!km_span_is(kind, "revision"))
        out->incomplete = true;
}

km_status km_store_poll(km_store *store, const char *coordinator_id, int64_t since, km_arena *arena, km_changes *out) {
    km_changes found = {0};
    KM_TRY(read_head(store, coordinator_id, &found));
    int64_t revision = found.revision;
    found.diverged = revision < since;
    found.incomplete = found.diverged || since == 0;
    if (found.incomplete || revision == since) {
        *out = found;
        return KM_SUCCESS;
    }

    // The first row is the last revision up to `since`: that very one, unless it was pruned or never happened here.
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "(SELECT revision, kind, namespace, name FROM changes WHERE revision <= $1"
                  " ORDER BY revision DESC LIMIT 1) UNION ALL "
                  "(SELECT revision, kind, namespace, name FROM changes WHERE revision > $1 AND revision <= $2"
                  " ORDER BY revision LIMIT $3) ORDER BY revision",
                  KM_VALUES(km_number_value(since), km_number_value(revision), km_number_value(MAX_ROWS_PER_POLL)),
                  &rows));

    int64_t first = rows.count > 0 ? km_rows_number(&rows, 0, 0) : revision;
    found.diverged = first < since;
    found.incomplete = first != since || rows.count > MAX_ROWS_PER_POLL;
    found.changes = KM_ARENA_NEW(arena, km_change, rows.count);
    for (size_t row = 1; row < rows.count && !found.incomplete; row++)
        take_change(&rows, row, arena, &found);
    *out = found;
    return KM_SUCCESS;
}
