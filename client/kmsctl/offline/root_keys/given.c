#include "client/kmsctl/offline/root_keys/given.h"

#include "client/kmsctl/offline/root_keys/shamir.h"
#include "common/base/arena.h"
#include "worker/keyring/root_key_file.h"

enum { MAX_GIVEN_SHARES = 4 * KM_MAX_SHARES, MAX_SHOWN_PATH_BYTES = 64 };

typedef struct {
    const char *path; // As errors show it.
    km_share share;
    bool used;
} share_file;

typedef struct {
    km_root_key **roots;
    size_t max_count, *count;
    km_arena *arena;
    share_file *files;
    size_t file_count;
} key_reader;

static KM_RESULT check_room(const key_reader *run) {
    if (*run->count < run->max_count)
        return KM_SUCCESS;
    return km_fail(KM_INVALID, "give at most %zu root key%s", run->max_count,
                   run->max_count == 1 ? ", or its shares" : "s");
}

static KM_RESULT add_key(const key_reader *run, km_span key) {
    KM_TRY(check_room(run));
    KM_TRY(km_root_key_from_bytes(key, &run->roots[*run->count]));
    ++*run->count;
    return KM_SUCCESS;
}

// An error has room for two short paths, and it is their ends that tell shares apart.
static const char *shorten(const char *path, km_arena *arena) {
    size_t len = strlen(path);
    return len > MAX_SHOWN_PATH_BYTES ? km_arena_printf(arena, "...%s", path + len - MAX_SHOWN_PATH_BYTES) : path;
}

static KM_RESULT read_location(key_reader *run, const char *location) {
    if (km_root_key_is_in_token(location)) {
        KM_TRY(check_room(run));
        KM_TRY(km_root_key_open(location, &run->roots[*run->count]));
        ++*run->count;
        return KM_SUCCESS;
    }
    if (run->file_count == MAX_GIVEN_SHARES)
        return km_fail(KM_INVALID, "give fewer than %d shares", MAX_GIVEN_SHARES);

    KM_AUTO(km_secret) text = {0};
    KM_TRY(km_root_key_file_read(location, &text));
    km_status status = km_share_parse(km_secret_span(&text), &run->files[run->file_count].share);
    if (status.code == KM_OK) {
        run->files[run->file_count++].path = shorten(location, run->arena);
        return KM_SUCCESS;
    }
    if (status.code != KM_NOT_FOUND)
        return km_fail(status.code, "%s %s", shorten(location, run->arena), status.message);
    KM_AUTO(km_buffer) key = {0};
    KM_TRY(km_root_key_file_parse(km_secret_span(&text), location, &key));
    return add_key(run, km_buffer_span(&key));
}

static bool of_same_key(const share_file *a, const share_file *b) {
    return memcmp(a->share.split.key_id, b->share.split.key_id, KM_ID_BYTES) == 0;
}

static KM_RESULT check_pairs(const key_reader *run) {
    for (const share_file *later = run->files; later < run->files + run->file_count; later++) {
        for (const share_file *earlier = run->files; earlier < later; earlier++) {
            if (!of_same_key(earlier, later))
                continue;
            if (!km_split_equal(&earlier->share.split, &later->share.split))
                return km_fail(KM_INVALID,
                               "%s and %s are from two different splits of one key; shares combine only with "
                               "those that were made with them",
                               earlier->path, later->path);
            if (earlier->share.number == later->share.number)
                return km_fail(KM_INVALID, "%s and %s are both share number %u; give each share once", earlier->path,
                               later->path, later->share.number);
        }
    }
    return KM_SUCCESS;
}

static KM_RESULT too_few(const key_reader *run, const share_file *first, size_t given) {
    for (const share_file *other = run->files; other < run->files + run->file_count; other++)
        if (!of_same_key(first, other))
            return km_fail(KM_INVALID,
                           "too few shares: the key of %s needs %u and has %zu; %s is a share of another key",
                           first->path, first->share.split.threshold, given, other->path);
    return km_fail(KM_INVALID, "too few shares: the key of %s needs %u of its %u shares, and %zu %s given", first->path,
                   first->share.split.threshold, first->share.split.count, given, given == 1 ? "was" : "were");
}

// Combines that file's share with the later ones of its key.
static KM_RESULT combine_from(const key_reader *run, share_file *first) {
    const km_share *shares[KM_MAX_SHARES]; // check_pairs has shown that their numbers differ.
    size_t count = 0;
    for (share_file *file = first; file < run->files + run->file_count; file++) {
        if (of_same_key(first, file)) {
            shares[count++] = &file->share;
            file->used = true;
        }
    }
    if (count < first->share.split.threshold)
        return too_few(run, first, count);

    KM_AUTO(km_secret) key = {0};
    km_status status = km_shamir_combine(shares, count, &key);
    if (status.code == KM_DATA_LOSS)
        return km_fail(KM_DATA_LOSS,
                       "%s and the shares given with it do not combine to their key: one was changed on purpose, "
                       "with its checksum; try another set of %u",
                       first->path, first->share.split.threshold);
    KM_TRY(status);
    return add_key(run, km_secret_span(&key));
}

km_status km_given_root_keys_open(const char *const *locations, km_root_key **roots, size_t max_count, size_t *count) {
    KM_AUTO(km_arena) arena = {0};
    key_reader run = {.roots = roots, .max_count = max_count, .count = count, .arena = &arena};
    run.files = KM_ARENA_NEW(&arena, share_file, MAX_GIVEN_SHARES);
    for (; *locations; locations++)
        KM_TRY(read_location(&run, *locations));
    KM_TRY(check_pairs(&run));
    for (size_t i = 0; i < run.file_count; i++)
        if (!run.files[i].used)
            KM_TRY(combine_from(&run, &run.files[i]));
    return KM_SUCCESS;
}

km_status km_given_root_key_open(const char *const *locations, km_root_key **out) {
    KM_AUTO_PTR(km_root_key) root = NULL;
    size_t count = 0;
    KM_TRY(km_given_root_keys_open(locations, &root, 1, &count));
    *out = root;
    root = NULL;
    return KM_SUCCESS;
}
