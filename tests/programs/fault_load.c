// fault_load SEED PREFIX: steady mixed load through libkeymill, for tests that break the cluster meanwhile.
//
// It remembers every key, rotation and ciphertext that was acknowledged, and prints its counts as a JSON line ten times
// a second. On SIGTERM, or after five minutes, it checks all that it remembers and prints a last line with "checked".
// "data" counts calls on two keys that never change, and "rounds" each of the threads that make them. "changes" counts
// creations, rotations and their first uses.
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "client/lib/rpc.h"
#include "common/base/thread.h"
#include "tests/support/unit.h"

enum { DATA_THREADS = 3, MAX_KEYS = 4096, MAX_RECORDS = 1 << 18, MAX_PLAINTEXT_BYTES = 300, MAX_SECONDS = 300 };
enum { DATA_PAUSE_US = 3000, CHANGE_PAUSE_US = 30000, CHECK_BATCH = 256 };

typedef struct {
    char name[64];
    uint32_t rotations, undecided_rotations; // A change that failed may have been applied, once.
} key;

typedef struct {
    const key *key;
    uint64_t seed; // Of the plaintext.
    km_secret ciphertext;
} record;

typedef struct {
    atomic_uint done, errors;
} tally;

// What one thread has done.
typedef struct {
    uint64_t seed;
    pthread_t thread;
    record *records;
    size_t record_count;
    atomic_uint rounds;
} actor;

static actor actors[DATA_THREADS + 1];
static km_client *client;
static const char *prefix;
static key keys[MAX_KEYS], signing_key; // keys[0] never changes.
static size_t key_count = 1;
static tally data, changes;
static atomic_uint wrong;
static atomic_bool stopping;

static bool count(tally *of, const char *what, km_status status) {
    ++*(status.code == KM_OK ? &of->done : &of->errors);
    if (status.code != KM_OK && of->errors <= 20)
        fprintf(stderr, "%s failed: %s: %s\n", what, km_code_name(status.code), status.message);
    return status.code == KM_OK;
}

static void expect(bool holds, const char *what, const char *name) {
    if (!holds && ++wrong <= 20)
        fprintf(stderr, "wrong: %s: %s\n", name, what);
}

static km_span plaintext_of(uint64_t seed, uint8_t room[MAX_PLAINTEXT_BYTES]) {
    size_t len = test_random(&seed) % MAX_PLAINTEXT_BYTES;
    for (size_t i = 0; i < len; i++)
        room[i] = (uint8_t)test_random(&seed);
    return (km_span){room, len};
}

static bool is_plaintext_of(const record *entry, const km_secret *decrypted) {
    return km_span_equal(km_secret_span(decrypted), plaintext_of(entry->seed, (uint8_t[MAX_PLAINTEXT_BYTES]){0}));
}

static void encrypt_and_record(actor *self, tally *of, const key *with) {
    record made = {.key = with, .seed = test_random(&self->seed)};
    km_span plaintext = plaintext_of(made.seed, (uint8_t[MAX_PLAINTEXT_BYTES]){0});
    if (count(of, "encrypt", km_encrypt(client, with->name, plaintext, (km_span){0}, &made.ciphertext)))
        self->records[self->record_count++] = made;
}

static void decrypt_one(actor *self) {
    const record *entry = &self->records[test_random(&self->seed) % self->record_count];
    KM_AUTO(km_secret) plaintext = {0};
    km_span ciphertext = km_secret_span(&entry->ciphertext);
    if (count(&data, "decrypt", km_decrypt(client, entry->key->name, ciphertext, (km_span){0}, &plaintext)))
        expect(is_plaintext_of(entry, &plaintext), "another plaintext came back", entry->key->name);
}

static void sign_and_verify(actor *self) {
    km_span message = plaintext_of(test_random(&self->seed), (uint8_t[MAX_PLAINTEXT_BYTES]){0});
    KM_AUTO(km_secret) signature = {0};
    if (count(&data, "sign", km_sign(client, signing_key.name, message, &signature)))
        count(&data, "verify", km_verify(client, signing_key.name, message, km_secret_span(&signature)));
}

static void *use_keys(void *argument) {
    for (actor *self = argument; !stopping && self->record_count < MAX_RECORDS; usleep(DATA_PAUSE_US)) {
        uint32_t choice = test_random(&self->seed) % 4;
        if (choice < 2 || self->record_count == 0)
            encrypt_and_record(self, &data, &keys[0]);
        else if (choice == 2)
            decrypt_one(self);
        else
            sign_and_verify(self);
        self->rounds++;
    }
    return NULL;
}

static void *change_keys(void *argument) {
    unsigned attempt = 0;
    for (actor *self = argument; !stopping && self->record_count < MAX_RECORDS; usleep(CHANGE_PAUSE_US)) {
        bool creates = key_count == 1 || (key_count < MAX_KEYS && test_random(&self->seed) % 4 == 0);
        key *changed = &keys[creates ? key_count : 1 + test_random(&self->seed) % (key_count - 1)];
        if (creates)
            snprintf(changed->name, sizeof changed->name, "%s-%u", prefix, ++attempt);
        bool done = creates ? count(&changes, "create", km_key_create(client, changed->name, "aes256-gcm96"))
                            : count(&changes, "rotate", km_key_rotate(client, changed->name));
        if (creates)
            key_count += done;
        else
            ++*(done ? &changed->rotations : &changed->undecided_rotations);
        if (done)
            encrypt_and_record(self, &changes, changed);
    }
    return NULL;
}

static void check_key(const key *remembered) {
    KM_AUTO(km_arena) arena = {0};
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    Pb__DescribeKeyResponse *response = NULL;
    request.key = remembered->name;
    km_status status = km_rpc(client, KM_METHOD_DESCRIBE_KEY, &request, &arena, &response);
    expect(status.code == KM_OK, status.message, remembered->name);
    if (status.code != KM_OK)
        return;
    uint32_t rotations = response->key->latest_version - 1;
    expect(rotations >= remembered->rotations, "an acknowledged rotation is lost", remembered->name);
    expect(rotations <= remembered->rotations + remembered->undecided_rotations, "a rotation was applied twice",
           remembered->name);
}

static void check_records(const record *records, size_t record_count) {
    static km_request requests[CHECK_BATCH];
    static km_reply replies[CHECK_BATCH];
    for (size_t i = 0; i < record_count; i++)
        requests[i] = (km_request){
            .op = KM_OP_DECRYPT, .key = records[i].key->name, .input = km_secret_span(&records[i].ciphertext)};
    km_status status = km_run(client, requests, record_count, replies);
    expect(status.code == KM_OK, status.message, "decrypting what was acknowledged");
    for (size_t i = 0; i < record_count; i++) {
        expect(is_plaintext_of(&records[i], &replies[i].output), "a ciphertext is lost", records[i].key->name);
        km_reply_free(&replies[i]);
    }
}

static size_t check_everything(void) {
    size_t checked = key_count;
    for (size_t i = 0; i < key_count; i++)
        check_key(&keys[i]);
    for (const actor *each = actors; each < actors + KM_COUNT(actors); checked += each++->record_count)
        for (size_t i = 0; i < each->record_count; i += CHECK_BATCH)
            check_records(each->records + i, KM_MIN(each->record_count - i, CHECK_BATCH));
    return checked;
}

static void report(const char *more) {
    printf("{\"rounds\":");
    for (size_t i = 0; i < DATA_THREADS; i++)
        printf("%c%u", i ? ',' : '[', actors[i].rounds);
    printf("],\"data\":%u,\"data_errors\":%u,\"changes\":%u,\"change_errors\":%u,\"wrong\":%u%s}\n", data.done,
           data.errors, changes.done, changes.errors, wrong, more);
    fflush(stdout);
}

static KM_RESULT run(uint64_t seed) {
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
    snprintf(keys[0].name, sizeof keys[0].name, "%s-steady", prefix);
    snprintf(signing_key.name, sizeof signing_key.name, "%s-signing", prefix);
    KM_TRY(km_client_open(NULL, NULL, &client));
    KM_TRY(km_key_create(client, keys[0].name, "aes256-gcm96"));
    KM_TRY(km_key_create(client, signing_key.name, "ecdsa-p256"));
    for (size_t i = 0; i < KM_COUNT(actors); i++) {
        actors[i] = (actor){.seed = seed * KM_COUNT(actors) + i, .records = km_alloc(MAX_RECORDS, sizeof(record))};
        KM_TRY(km_thread_start("load", i < DATA_THREADS ? use_keys : change_keys, &actors[i], &actors[i].thread));
    }
    const struct timespec tick = km_timespec(KM_US_PER_SECOND / 10);
    for (int ticks = 0; ticks < MAX_SECONDS * 10 && sigtimedwait(&ending, NULL, &tick) != SIGTERM; ticks++)
        report("");
    stopping = true;
    for (size_t i = 0; i < KM_COUNT(actors); i++)
        pthread_join(actors[i].thread, NULL);
    char checked[32];
    snprintf(checked, sizeof checked, ",\"checked\":%zu", check_everything());
    report(checked);
    km_client_free(&client);
    return KM_SUCCESS;
}

int main(int argc, char **argv) {
    uint64_t seed = 0;
    if (argc != 3 || !km_span_to_u64(km_span_of(argv[1]), &seed)) {
        fprintf(stderr, "usage: fault_load SEED PREFIX\n");
        return 2;
    }
    prefix = argv[2];
    km_status status = run(seed);
    if (status.code != KM_OK)
        fprintf(stderr, "fault_load: %s\n", status.message);
    return status.code != KM_OK || wrong > 0;
}
