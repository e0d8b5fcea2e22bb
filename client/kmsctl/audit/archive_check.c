#include "client/kmsctl/audit/archive_check.h"

#include <stdlib.h>

#include "client/kmsctl/audit/archive_format.h"
#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/stream.h"

// A chunk's records go in one call. Each has 64 digits of MAC, so a chunk holds fewer than the call's limit of 5,000.
enum { CHUNK_BYTES = 256 << 10, MAX_CHUNK_RECORDS = 5000 };

typedef struct km_checked_archive {
    const char *path;
    km_audit_head previous, last;
} checked_archive;

// Gets records in order, and the head before the first of them.
typedef KM_RESULT chunk_visitor(void *context, const km_audit_head *before, Pb__AuditRecord **records, size_t count);

typedef struct {
    km_audit_archive_parser parser;
    uint64_t lines;
    chunk_visitor *visit;
    void *context;
} archive_reader;

// Leaves the start of an unfinished line in *text, unless the file ends there.
static KM_RESULT read_chunk(archive_reader *reader, km_buffer *text, bool at_end) {
    KM_AUTO(km_arena) arena = {0};
    Pb__AuditRecord **records = KM_ARENA_NEW(&arena, Pb__AuditRecord *, MAX_CHUNK_RECORDS);
    size_t count = 0;
    km_audit_head before = reader->parser.last;
    km_span rest = km_buffer_span(text);
    while (rest.len > 0 && count < MAX_CHUNK_RECORDS && (at_end || memchr(rest.data, '\n', rest.len))) {
        reader->lines++;
        if (count == 0)
            before = reader->parser.last;
        km_status status =
            km_audit_archive_parse_line(&reader->parser, km_span_split(&rest, '\n'), &arena, &records[count]);
        if (status.code != KM_OK)
            return km_fail(status.code, "line %llu: %s", (unsigned long long)reader->lines, status.message);
        if (records[count])
            count++;
    }
    if (rest.len > KM_AUDIT_ARCHIVE_MAX_LINE_BYTES)
        return km_fail(KM_INVALID, "line %llu is longer than %d bytes, which no line of an archive is",
                       (unsigned long long)reader->lines + 1, KM_AUDIT_ARCHIVE_MAX_LINE_BYTES);
    km_buffer_consume(text, text->len - rest.len);
    return count > 0 ? reader->visit(reader->context, &before, records, count) : KM_SUCCESS;
}

static KM_RESULT read_chunks(archive_reader *reader, km_input *input) {
    if (input->size == 0)
        return km_fail(KM_INVALID, "it is empty, or not a regular file");
    KM_AUTO(km_buffer) text = {0};
    for (bool at_end = false; !at_end;) {
        uint64_t done = input->done;
        KM_TRY(km_input_read(input, CHUNK_BYTES, &text));
        at_end = input->done == done;
        KM_TRY(read_chunk(reader, &text, at_end));
    }
    return km_audit_archive_parse_end(&reader->parser);
}

static KM_RESULT read_archive(const char *path, archive_reader *reader) {
    if (strcmp(path, "-") == 0)
        return km_fail(KM_INVALID, "an archive may be read more than once, so it cannot be standard input");
    KM_AUTO(km_input) input = {0};
    KM_TRY(km_input_open(path, &input));
    km_status status = read_chunks(reader, &input);
    return status.code == KM_OK ? status : km_fail(status.code, "%.100s: %s", path, status.message);
}

typedef struct {
    km_client *client;
    bool reached_current_key;
} mac_check;

static KM_RESULT check_macs(void *context, const km_audit_head *before, Pb__AuditRecord **records, size_t count) {
    mac_check *check = context;
    KM_AUTO(km_arena) arena = {0};
    Pb__VerifyAuditRequest request = PB__VERIFY_AUDIT_REQUEST__INIT;
    request.after_head = km_audit_head_text(before, &arena);
    request.archived = records;
    request.n_archived = count;
    Pb__VerifyAuditResponse *response = NULL;
    KM_TRY(km_backoff_rpc(check->client, KM_METHOD_VERIFY_AUDIT, &request, &arena, &response));
    if (response->fault[0])
        return km_fail(KM_DATA_LOSS, "it is not intact, or is another cluster's: %s", response->fault);
    check->reached_current_key |= !response->ends_under_retired_key;
    return KM_SUCCESS;
}

typedef struct {
    const km_audit_head *wanted;
    bool found;
} head_search;

static KM_RESULT look_for_head(void *context, const km_audit_head *before, Pb__AuditRecord **records, size_t count) {
    head_search *search = context;
    int64_t place = search->wanted->sequence - before->sequence - 1;
    if (place < 0 || place >= (int64_t)count)
        return KM_SUCCESS;
    km_audit_head head;
    KM_TRY(km_audit_head_of(records[place], &head));
    search->found = km_audit_head_equal(&head, search->wanted);
    return KM_SUCCESS;
}

static KM_RESULT file_holds(const checked_archive *file, const km_audit_head *head, bool *out) {
    *out = km_audit_head_equal(head, &file->previous) || km_audit_head_equal(head, &file->last);
    if (head->sequence <= file->previous.sequence || head->sequence >= file->last.sequence)
        return KM_SUCCESS;
    head_search search = {.wanted = head};
    KM_TRY(read_archive(file->path, &(archive_reader){.visit = look_for_head, .context = &search}));
    *out = search.found;
    return KM_SUCCESS;
}

km_status km_audit_archives_hold(const km_audit_archives *archives, const km_audit_head *head, bool *out) {
    *out = false;
    for (size_t i = 0; i < archives->count && !*out; i++)
        KM_TRY(file_holds(&archives->files[i], head, out));
    return KM_SUCCESS;
}

// Each MAC covers all the records before it. So two files agree if both have the head at which the first of them ends.
static KM_RESULT add_to_stretch(km_audit_archives *archives, const checked_archive *next) {
    if (next->previous.sequence > archives->last.sequence)
        return km_fail(KM_DATA_LOSS, "records %lld to %lld, before %.100s, are in none of the archives",
                       (long long)archives->last.sequence + 1, (long long)next->previous.sequence, next->path);

    bool goes_further = next->last.sequence > archives->last.sequence, agrees = false;
    KM_TRY(goes_further ? file_holds(next, &archives->last, &agrees)
                        : km_audit_archives_hold(archives, &next->last, &agrees));
    if (!agrees)
        return km_fail(KM_DATA_LOSS, "%.100s is from another history than the archives before it, as after a restore",
                       next->path);
    archives->count++;
    if (goes_further)
        archives->last = next->last;
    return KM_SUCCESS;
}

static int compare_starts(const void *a, const void *b) {
    int64_t first = ((const checked_archive *)a)->previous.sequence;
    int64_t second = ((const checked_archive *)b)->previous.sequence;
    return (first > second) - (first < second);
}

km_status km_audit_archives_check(km_cli *cli, const char *const *paths, km_audit_archives *out) {
    size_t count = 0;
    while (paths[count])
        count++;
    KM_TRY(km_cli_connect(cli));
    checked_archive *files = KM_ARENA_NEW(&cli->arena, checked_archive, count);
    mac_check check = {.client = cli->client};
    for (size_t i = 0; i < count; i++) {
        archive_reader reader = {.visit = check_macs, .context = &check};
        KM_TRY(read_archive(paths[i], &reader));
        files[i] = (checked_archive){.path = paths[i], .previous = reader.parser.previous, .last = reader.parser.last};
    }

    qsort(files, count, sizeof *files, compare_starts);
    *out = (km_audit_archives){.files = files, .count = 1, .previous = files[0].previous, .last = files[0].last};
    out->ends_under_retired_key = !check.reached_current_key;
    for (size_t i = 1; i < count; i++)
        KM_TRY(add_to_stretch(out, &files[i]));
    return KM_SUCCESS;
}

km_status km_audit_verify_stretch(km_cli *cli, const char *after_head, Pb__VerifyAuditResponse **out,
                                  km_audit_head *start) {
    Pb__VerifyAuditRequest request = PB__VERIFY_AUDIT_REQUEST__INIT;
    request.after_head = after_head;
    KM_TRY(km_backoff_call(cli, KM_METHOD_VERIFY_AUDIT, &request, out));
    return km_audit_head_parse(km_span_of((*out)->pruned_head), start);
}

km_status km_audit_archives_check_join(km_cli *cli, const km_audit_archives *archives) {
    Pb__VerifyAuditResponse *after = NULL;
    km_audit_head start;
    KM_TRY(km_audit_verify_stretch(cli, km_audit_head_text(&archives->last, &cli->arena), &after, &start));
    if (start.sequence > archives->last.sequence)
        return km_fail(KM_DATA_LOSS, "records %lld to %lld were pruned, and are in none of the archives",
                       (long long)archives->last.sequence + 1, (long long)start.sequence);
    if (after->fault[0])
        return km_fail(KM_DATA_LOSS, "the audit log does not go on from the archives: %s", after->fault);
    return KM_SUCCESS;
}
