#include "client/kmsctl/offline/root_keys/share_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include "client/kmsctl/offline/root_keys/given.h"
#include "client/kmsctl/offline/root_keys/shamir.h"
#include "common/system/file.h"
#include "worker/keyring/root_key_file.h"
#include "worker/keys/material.h"

km_share_files km_share_files_plan(const char *prefix, unsigned threshold, unsigned count, km_arena *arena) {
    km_share_files files = {.threshold = threshold, .count = count};
    for (unsigned i = 0; i < count; i++)
        files.paths[i] = km_arena_printf(arena, "%s.share-%u", prefix, i + 1);
    return files;
}

static bool exists(const char *path) {
    struct stat unwanted;
    return lstat(path, &unwanted) == 0;
}

// Opens the key as a recovery would, from `threshold` files in a row, so that every file takes part in some.
static KM_RESULT check_files_give(const km_share_files *files, const km_root_key *root) {
    for (unsigned first = 0; first + files->threshold <= files->count; first++) {
        const char *chosen[KM_MAX_SHARES + 1] = {0};
        memcpy(chosen, files->paths + first, files->threshold * sizeof *chosen);
        KM_AUTO_PTR(km_root_key) combined = NULL;
        KM_TRY(km_given_root_key_open(chosen, &combined));
        if (!km_span_equal(km_root_key_id(combined), km_root_key_id(root)))
            return km_fail(KM_DATA_LOSS, "%.160s is not a share of the key that was split", chosen[0]);
    }
    return KM_SUCCESS;
}

static KM_RESULT write_and_check(const km_share_files *files, const km_root_key *root, unsigned *written) {
    KM_AUTO(km_arena) arena = {0};
    km_share *shares = KM_ARENA_NEW(&arena, km_share, files->count);
    km_span key;
    KM_TRY(km_root_key_insecure_bytes(root, &key));
    KM_TRY(km_shamir_split(key, files->threshold, files->count, shares));
    for (; *written < files->count; ++*written) {
        KM_AUTO(km_buffer) line = {0};
        KM_TRY(km_share_format(&shares[*written], &line));
        KM_TRY(km_file_write(files->paths[*written], km_buffer_span(&line), S_IRUSR | S_IWUSR, false));
    }
    return check_files_give(files, root);
}

km_status km_share_files_write(const km_share_files *files, const km_root_key *root) {
    for (unsigned i = 0; i < files->count; i++)
        if (exists(files->paths[i]))
            return km_fail(KM_EXISTS, "%.160s exists already, and a share is never replaced; choose another name",
                           files->paths[i]);
    unsigned written = 0;
    km_status status = write_and_check(files, root, &written);
    // Nothing depends on these files yet: the key is either new and unused, or still where it was.
    while (status.code != KM_OK && written > 0)
        unlink(files->paths[--written]);
    return status;
}

static KM_RESULT open_existing(const km_share_files *files, km_root_key **out) {
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_secret) text = {0};
    km_share *first = KM_ARENA_NEW(&arena, km_share, 1);
    KM_TRY(km_root_key_file_read(files->paths[0], &text));
    if (km_share_parse(km_secret_span(&text), first).code != KM_OK || first->split.threshold != files->threshold ||
        first->split.count != files->count)
        return km_fail(KM_EXISTS, "%.160s exists already, and is no share of %u out of %u; choose another name",
                       files->paths[0], files->threshold, files->count);
    return km_given_root_key_open(files->paths, out);
}

km_status km_share_files_open_or_create(const km_share_files *files, km_root_key **out) {
    unsigned present = 0;
    for (unsigned i = 0; i < files->count; i++)
        if (exists(files->paths[i]))
            present++;
    if (present == files->count)
        return open_existing(files, out);

    KM_AUTO(km_buffer) key = {0};
    KM_AUTO_PTR(km_root_key) root = NULL;
    KM_TRY(km_random_secret(KM_AEAD_KEY_BYTES, &key));
    KM_TRY(km_root_key_from_bytes(km_buffer_span(&key), &root));
    KM_TRY(km_share_files_write(files, root));
    *out = root;
    root = NULL;
    return KM_SUCCESS;
}
