// TLS settings and the engine for nng, through links on loopback.
#include <stdatomic.h>
#include <stdio.h>

#include "client/kmsctl/formats/authority.h"
#include "common/net/nng/link.h"
#include "common/system/file.h"
#include "tests/support/loopback.h"

#define WORKER_ID "spiffe://example.org/worker"

typedef struct {
    char url[64];
    km_tls *server_tls, *client_tls;
    km_listener *listener;
    km_dialers *dialers;
    km_dialer *dialer;
    char fingerprint[KM_FINGERPRINT_SIZE];
    atomic_uint admitted, gone, peer;
    atomic_size_t received_bytes;
} fixture;

static char folder[] = "/tmp/tls-test-XXXXXX";
static const char *const holders[] = {"ca", "other-ca", "server", "worker", "stranger", "expired", "brief", "live"};

// The tests run in the folder.
static const char *path(const char *holder, const char *ending, char room[32]) {
    snprintf(room, 32, "%s.%s", holder, ending);
    return room;
}
#define CERT(holder) path(holder, "crt", (char[32]){0})
#define KEY(holder) path(holder, "key", (char[32]){0})

static void certify(const char *holder, const char *authority, km_certificate_use use, int64_t seconds) {
    KM_AUTO(km_certified_key) issuer = {0};
    KM_AUTO(km_certified_key) made = {0};
    km_certificate_order order = {.use = use, .common_name = holder, .valid_seconds = seconds};
    if (authority) {
        static const char *const names[] = {"kms.example.org", NULL}, *const addresses[] = {"127.0.0.1", NULL};
        static const char *const ids[] = {WORKER_ID, NULL};
        assert_ok(km_certified_key_read(CERT(authority), KEY(authority), &issuer));
        order.dns_names = names, order.addresses = addresses, order.spiffe_ids = ids;
    }
    assert_ok(km_certified_key_make(&order, authority ? &issuer : NULL, &made));
    assert_ok(km_certified_key_write(&made, CERT(holder), KEY(holder), true));
}

static void admit(void *context, const km_peer *peer) {
    fixture *f = context;
    memcpy(f->fingerprint, peer->fingerprint, sizeof f->fingerprint);
    km_listener_admit(f->listener, peer->id);
    f->admitted++;
}

static void joined(void *context, const km_peer *peer) {
    ((fixture *)context)->peer = peer->id;
}

static void count(void *context, uint32_t peer, km_message *message) {
    (void)peer;
    ((fixture *)context)->received_bytes += km_message_span(message).len;
    km_message_free(&message);
}

static void left(void *context, uint32_t peer) {
    (void)peer;
    ((fixture *)context)->gone++;
}

static km_link_events added(void *context, km_dialer *dialer, const char *url) {
    (void)url;
    ((fixture *)context)->dialer = dialer;
    return (km_link_events){joined, count, left, context};
}

static void removed(void *context, void *events_context) {
    (void)context, (void)events_context;
}

static void serve(fixture *f, km_tls_role role, const char *holder) {
    assert_ok(km_tls_open(&(km_tls_config){role, CERT(holder), KEY(holder), "ca.crt", .quiet = true}, &f->server_tls));
    km_listener_config config = {.urls = (const char *[]){f->url, NULL}, .tls = f->server_tls};
    assert_ok(km_listener_open(&config, &(km_link_events){admit, count, left, f}, &f->listener));
}

static void dial(fixture *f, const char *holder, const char *authority, const char *server_name) {
    km_dialers_free(&f->dialers);
    km_tls_free(&f->client_tls);
    f->peer = 0;
    km_tls_config tls = {KM_TLS_CLIENT, holder ? CERT(holder) : NULL, holder ? KEY(holder) : NULL, CERT(authority),
                         .quiet = true};
    assert_ok(km_tls_open(&tls, &f->client_tls));
    km_dialers_config config = {(const char *[]){f->url, NULL}, f->client_tls, server_name, added, removed, f};
    assert_ok(km_dialers_open(&config, &f->dialers));
}

static bool fails_with(fixture *f, const char *words) {
    return strstr(km_dialers_last_failure(f->dialers).message, words) != NULL;
}

TEST(mutual_tls_names_the_peer_and_carries_large_messages) {
    fixture *f = *state;
    serve(f, KM_TLS_MUTUAL_SERVER, "server");
    dial(f, "worker", "ca", "kms.example.org");
    WAIT_FOR(f->admitted == 1 && f->peer);
    KM_AUTO_PTR(km_certificates) chain = NULL;
    char fingerprint[KM_FINGERPRINT_SIZE];
    assert_ok(km_certificates_read(CERT("worker"), &chain));
    assert_ok(km_certificate_fingerprint(sk_X509_value(chain, 0), fingerprint));
    assert_string_equal(f->fingerprint, fingerprint);

    KM_AUTO(km_secret) large = km_secret_new(KM_MIB(8));
    km_dialer_send(f->dialer, f->peer, (km_span[]){km_secret_span(&large)}, 1);
    WAIT_FOR(f->received_bytes == large.len);
}

TEST(a_client_without_a_certificate_has_no_fingerprint) {
    fixture *f = *state;
    serve(f, KM_TLS_SERVER, "server");
    dial(f, NULL, "ca", NULL);
    WAIT_FOR(f->admitted == 1);
    assert_string_equal(f->fingerprint, "");
}

TEST(each_bad_certificate_is_refused_with_its_cause) {
    fixture *f = *state;
    serve(f, KM_TLS_MUTUAL_SERVER, "server");
    const char *cases[][4] = {
        {"worker", "other-ca", NULL, "its certificate is not trusted"},
        {"worker", "ca", "other.example.org", "not for the name 'other.example.org'"},
        {NULL, "ca", NULL, "it refused our certificate"},
        {"stranger", "ca", NULL, "it refused our certificate"},
        {"expired", "ca", NULL, "certificate expired"},
        {"server", "ca", NULL, "unsupported certificate"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++) {
        dial(f, cases[i][0], cases[i][1], cases[i][2]);
        WAIT_FOR(fails_with(f, cases[i][3]));
    }
    assert_int_equal(f->admitted, 0);
    dial(f, "worker", "ca", NULL);
    WAIT_FOR(f->admitted == 1);
}

TEST(changed_files_are_used_at_once_and_broken_ones_leave_the_old) {
    fixture *f = *state;
    certify("live", "other-ca", KM_CERTIFICATE_SERVER, 3600);
    serve(f, KM_TLS_SERVER, "live");
    dial(f, NULL, "ca", NULL);
    WAIT_FOR(fails_with(f, "not trusted"));
    certify("live", "ca", KM_CERTIFICATE_SERVER, 3600);
    WAIT_FOR(f->admitted == 1);
    assert_ok(km_file_write("live.crt", km_span_of("-----BEGIN CERTIFICATE-----\nMII"), 0600, true));
    dial(f, NULL, "ca", NULL);
    WAIT_FOR(f->admitted == 2);
}

TEST(a_connection_ends_with_its_certificate) {
    fixture *f = *state;
    serve(f, KM_TLS_MUTUAL_SERVER, "server");
    certify("brief", "ca", KM_CERTIFICATE_CLIENT, 3);
    dial(f, "brief", "ca", NULL);
    WAIT_FOR(f->admitted == 1 && f->peer);
    WAIT_FOR((km_dialer_send(f->dialer, f->peer, NULL, 0), f->gone > 0));
    WAIT_FOR(fails_with(f, "certificate expired"));
}

TEST(dialers_can_close_at_any_moment) {
    fixture *f = *state;
    uint64_t seed = test_seed();
    serve(f, KM_TLS_SERVER, "server");
    for (int i = 0; i < 60; i++) {
        dial(f, NULL, "ca", NULL);
        usleep(test_random(&seed) % 3000);
        if (i % 2) {
            WAIT_FOR(f->peer);
            km_dialer_send(f->dialer, f->peer, NULL, 0);
        }
    }
    WAIT_FOR(f->peer);
}

TEST(unusable_files_are_named) {
    km_tls *tls = NULL;
    const struct {
        km_tls_config config;
        const char *words;
    } cases[] = {
        {{KM_TLS_SERVER, "server.crt", "worker.key", .quiet = true}, "worker.key does not belong"},
        {{KM_TLS_SERVER, "server.key", "server.key", .quiet = true}, "server.key holds no PEM certificate"},
        {{KM_TLS_SERVER, "server.crt", "server.crt", .quiet = true}, "server.crt holds no PEM private key"},
        {{KM_TLS_SERVER, "server.crt", .quiet = true}, "give both"},
        {{KM_TLS_MUTUAL_SERVER, "server.crt", "server.key", .quiet = true}, "needs the authority"},
    };
    for (size_t i = 0; i < KM_COUNT(cases); i++)
        assert_fails(km_tls_open(&cases[i].config, &tls), KM_INVALID, cases[i].words);
}

static int make_certificates(void **state) {
    (void)state;
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return -1;
    certify("ca", NULL, KM_CERTIFICATE_AUTHORITY, 3600);
    certify("other-ca", NULL, KM_CERTIFICATE_AUTHORITY, 3600);
    certify("server", "ca", KM_CERTIFICATE_SERVER, 3600);
    certify("worker", "ca", KM_CERTIFICATE_CLIENT, 3600);
    certify("stranger", "other-ca", KM_CERTIFICATE_CLIENT, 3600);
    certify("expired", "ca", KM_CERTIFICATE_CLIENT, -60);
    return 0;
}

static int remove_certificates(void **state) {
    (void)state;
    for (size_t i = 0; i < KM_COUNT(holders); i++) {
        unlink(CERT(holders[i]));
        unlink(KEY(holders[i]));
    }
    return rmdir(folder);
}

static int set_up(void **state) {
    fixture *f = *state = KM_NEW(fixture);
    snprintf(f->url, sizeof f->url, "tls+tcp://127.0.0.1:%u", test_free_port());
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    km_dialers_free(&f->dialers);
    km_listener_free(&f->listener);
    km_tls_free(&f->client_tls);
    km_tls_free(&f->server_tls);
    free(f);
    return 0;
}

#define TLS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TLS_TEST(mutual_tls_names_the_peer_and_carries_large_messages),
        TLS_TEST(a_client_without_a_certificate_has_no_fingerprint),
        TLS_TEST(each_bad_certificate_is_refused_with_its_cause),
        TLS_TEST(changed_files_are_used_at_once_and_broken_ones_leave_the_old),
        TLS_TEST(a_connection_ends_with_its_certificate),
        TLS_TEST(dialers_can_close_at_any_moment),
        TLS_TEST(unusable_files_are_named),
    };
    return cmocka_run_group_tests(tests, make_certificates, remove_certificates);
}
