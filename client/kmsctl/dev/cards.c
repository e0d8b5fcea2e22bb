#include "client/kmsctl/dev/cards.h"

#include <errno.h>
#include <sys/stat.h>

#include "client/kmsctl/dev/processes.h"
#include "client/kmsctl/offline/card_enrolment.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"
#include "common/system/process.h"

#define PIN_FILE "cards/pin"

static const char *socket_of(km_dev *dev, unsigned number) {
    return km_dev_socket_name(dev, km_dev_text(dev, "card-%u.sock", number));
}

static KM_RESULT make_pin(km_dev *dev) {
    if (mkdir(km_dev_path(dev, "cards"), S_IRWXU) != 0 && errno != EEXIST)
        return km_fail(KM_PRECONDITION, "cannot make %.160s: %m", km_dev_path(dev, "cards"));
    uint8_t pin[16];
    km_random(pin, sizeof pin);
    const char *line = km_dev_text(dev, "%s\n", km_hex_text(KM_SPAN(pin), &dev->cli->arena));
    km_status written = km_file_write(km_dev_path(dev, PIN_FILE), km_span_of(line), S_IRUSR | S_IWUSR, false);
    return written.code == KM_EXISTS ? KM_SUCCESS : written;
}

km_status km_dev_describe_card(km_dev *dev, unsigned number, km_daemon *daemon) {
    KM_TRY(km_dev_program(dev, "keymill-card-emulator", &daemon->argv[0]));
    KM_TRY(make_pin(dev));
    km_daemon_add(daemon, "--socket", socket_of(dev, number), "--multiplexer", "--pin-file", km_dev_path(dev, PIN_FILE),
                  "--state", km_dev_text(dev, "%s/cards/card-%u.state", dev->dir, number), "--fault-file",
                  km_dev_text(dev, "%s/run/card-%u.fault", dev->dir, number));
    km_dev_add_extra_arguments(dev, "card-arg", daemon);
    daemon->socket_path = km_dev_text(dev, "%s/run/card-%u.sock", dev->dir, number);
    return KM_SUCCESS;
}

// The smallest transport key, because each new emulator has to make one.
km_status km_dev_describe_card_worker(km_dev *dev, unsigned number, km_daemon *daemon) {
    KM_TRY(km_dev_describe_worker(dev, daemon));
    km_daemon_add(daemon, "--backend", KM_CRYPTECH_BACKEND, "--card-socket", socket_of(dev, number), "--card-pin-file",
                  km_dev_path(dev, PIN_FILE), "--card-transport-bits", "2048");
    return KM_SUCCESS;
}

static bool is_ours(km_dev *dev, const Pb__Card *card) {
    for (unsigned number = 1; number <= km_dev_setting_number(dev, "emulated-cards"); number++) {
        if (strcmp(card->location, socket_of(dev, number)) == 0)
            return true;
    }
    return false;
}

static KM_RESULT unlock(km_dev *dev, km_offline *offline) {
    KM_TRY(km_offline_open_roots(offline, (const char *const[]){km_dev_path(dev, "root.key"), NULL}));
    KM_TRY(km_offline_connect(offline, dev->database_url));
    return km_offline_reload(offline);
}

// It takes the coordinator's word for the cards' ids, which an operator with real cards must not.
km_status km_dev_enrol_cards(km_dev *dev, const char *token) {
    if (km_dev_setting_number(dev, "emulated-cards") == 0)
        return KM_SUCCESS;
    KM_AUTO_PTR(km_client) client = NULL;
    KM_TRY(km_dev_open_client(dev, token, &client));
    Pb__ListCardsRequest request = PB__LIST_CARDS_REQUEST__INIT;
    Pb__ListCardsResponse *response;
    KM_TRY(km_rpc(client, KM_METHOD_LIST_CARDS, &request, &dev->cli->arena, &response));

    KM_AUTO(km_offline) offline = {0};
    for (size_t i = 0; i < response->n_cards; i++) {
        const Pb__Card *card = response->cards[i];
        if (card->enrolled || !is_ours(dev, card))
            continue;
        if (card->detail[0])
            return km_fail(KM_UNAVAILABLE, "cannot enrol %.100s: %s", card->location, card->detail);
        km_card_id id;
        KM_TRY(km_card_id_parse(card->id, &id));
        if (!offline.store)
            KM_TRY(unlock(dev, &offline));
        KM_TRY(km_card_enrol(&offline, card->group, &id));
    }
    return KM_SUCCESS;
}
