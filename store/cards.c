#include "store/cards.h"

#include "store/version_row.h"

km_status km_store_put_enrolment(km_store *store, const Pb__WrappedVersion *enrolment) {
    km_value id = km_bytes_value(km_pb_span(enrolment->version_id));
    int64_t others = 0;
    KM_TRY(km_sql_number(store, "SELECT count(*) FROM card_enrolments WHERE card_id <> $1", KM_VALUES(id), &others));
    if (others >= KM_MAX_ENROLMENTS)
        return km_fail(KM_PRECONDITION, "%d cards are enrolled, which is the limit", KM_MAX_ENROLMENTS);
    KM_AUTO(km_buffer) record = {0};
    km_pack(enrolment, &record);
    return km_row_write(store, "card_enrolments",
                        "INSERT INTO card_enrolments (card_id, record, mac) VALUES ($1, $2, $3) "
                        "ON CONFLICT (card_id) DO UPDATE SET (record, mac) = ($2, $3)",
                        KM_VALUES(id, km_bytes_value(km_buffer_span(&record))));
}

km_status km_store_delete_enrolment(km_store *store, const km_card_id *card) {
    KM_AUTO(km_rows) deleted = {0};
    KM_TRY(km_sql(store, "DELETE FROM card_enrolments WHERE card_id = $1",
                  KM_VALUES(km_bytes_value(KM_SPAN(card->bytes))), &deleted));
    if (deleted.count == 0)
        return km_fail(KM_NOT_FOUND, "the card %s is not enrolled; run 'kmsctl card list' to see the cards",
                       card->text);
    return KM_SUCCESS;
}

km_status km_store_list_enrolments(km_store *store, km_arena *arena, Pb__WrappedVersion ***out, size_t *count) {
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store, "SELECT card_id, record, mac FROM card_enrolments ORDER BY card_id LIMIT $1",
                  KM_VALUES(km_number_value(KM_MAX_ENROLMENTS)), &rows));
    Pb__WrappedVersion **enrolments = KM_ARENA_NEW(arena, Pb__WrappedVersion *, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        KM_TRY(km_row_check(store, "card_enrolments", &rows, row, NULL));
        KM_TRY(km_rows_message(&rows, row, 1, &pb__wrapped_version__descriptor, arena, &enrolments[row]));
    }
    *out = enrolments;
    *count = rows.count;
    return KM_SUCCESS;
}

km_status km_store_find_versions(km_store *store, km_span ids, km_arena *arena, km_known_version **out, size_t *count) {
    enum { PUBLIC_KEY_PEM = 4, RECORD };
    KM_AUTO(km_rows) rows = {0};
    KM_TRY(km_sql(store,
                  "SELECT * FROM (SELECT " KM_VERSION_COLUMNS " FROM key_versions"
                  " UNION ALL SELECT " KM_VERSION_COLUMNS " FROM trimmed_versions) v WHERE id IN"
                  " (SELECT substring($1 FROM at FOR 16) FROM generate_series(1, length($1), 16) at) ORDER BY id",
                  KM_VALUES(km_bytes_value(ids)), &rows));
    km_known_version *known = KM_ARENA_NEW(arena, km_known_version, rows.count);
    for (size_t row = 0; row < rows.count; row++) {
        KM_TRY(km_row_check(store, KM_VERSION_MAC_TABLE, &rows, row, NULL));
        KM_TRY(km_rows_message(&rows, row, RECORD, &pb__wrapped_version__descriptor, arena, &known[row].version));
        known[row].public_key_pem = km_rows_text(&rows, row, PUBLIC_KEY_PEM, arena);
    }
    *out = known;
    *count = rows.count;
    return KM_SUCCESS;
}
