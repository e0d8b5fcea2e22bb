// kmsctl card: the cards that hold keys, and which of them get copies.
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/offline/card_enrolment.h"
#include "store/cards.h"

static KM_RESULT list(km_cli *cli) {
    Pb__ListCardsRequest request = PB__LIST_CARDS_REQUEST__INIT;
    Pb__ListCardsResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_LIST_CARDS, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;

    KM_AUTO(km_table) table = {0};
    km_table_row(&table, "CARD", "BACKEND", "GROUP", "NODE", "LOCATION", "ENROLLED", "KEYS", "MISSING", "ORPHANS",
                 "STATE");
    for (size_t i = 0; i < response->n_cards; i++) {
        const Pb__Card *card = response->cards[i];
        bool asked = card->worker_id[0] && !card->detail[0];
        km_table_row(&table, card->id, card->backend, card->group, card->node, card->location,
                     card->id[0] ? km_cli_yes_no(card->enrolled) : "", asked ? km_cli_number(cli, card->keys) : "",
                     asked ? km_cli_number(cli, card->missing_keys) : "",
                     asked ? km_cli_number(cli, card->orphan_count) : "",
                     km_arena_printf(&cli->arena, "%s%s%s", card->state, card->detail[0] ? ": " : "", card->detail));
    }
    km_table_print(&table);
    return KM_SUCCESS;
}

static KM_RESULT read_card_id(km_cli *cli, km_card_id *out) {
    km_status status = km_card_id_parse(km_cli_operand(cli, 0), out);
    return status.code == KM_OK ? status : km_cli_misuse(cli, "%s", status.message);
}

static const km_option enrol_options[] = {
    {"group", KM_OPTION_TEXT, "NAME", "default", .help = "The group, as the card's worker was given it."},
    {0},
};

static KM_RESULT enrol(km_cli *cli) {
    km_card_id id;
    KM_TRY(read_card_id(cli, &id));
    Pb__Card card = PB__CARD__INIT;
    card.id = id.text;
    card.backend = KM_CRYPTECH_BACKEND;
    card.group = km_options_text(cli->options, "group");
    card.enrolled = true;
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));
    KM_TRY(km_card_enrol(&offline, card.group, &id));
    km_cli_done(cli, &card, "The card %s is enrolled, and gets a copy of each key of the group '%s'.", id.text,
                card.group);
    return KM_SUCCESS;
}

static KM_RESULT remove_card(km_cli *cli) {
    km_card_id id;
    KM_TRY(read_card_id(cli, &id));
    KM_TRY(km_cli_confirm(cli, "The card %s will get no more copies, and destroying a key will not wait for it.",
                          id.text));
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open(cli, &offline));

    KM_AUTO(km_transaction) change = {0};
    KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
    KM_TRY(km_store_delete_enrolment(offline.store, &id));
    KM_TRY(km_offline_audit(&offline, "card.remove", id.text, ""));
    KM_TRY(km_transaction_commit(&change));
    Pb__Card card = PB__CARD__INIT;
    card.id = id.text;
    card.backend = KM_CRYPTECH_BACKEND;
    km_cli_done(cli, &card,
                "The card %s is no longer enrolled. It keeps its keys: erase it only once 'kmsctl card list' shows "
                "that another card has them all.",
                id.text);
    return KM_SUCCESS;
}

const km_command km_card_commands[] = {
    {.name = "card list",
     .summary = "List the cards, with the keys that each has and lacks.",
     .example = "kmsctl card list --json",
     .traits = KM_CLI_RPC,
     .run = list},
    {.name = "card enrol",
     .summary = "Let a Cryptech card have copies of its group's keys; take its id from its worker's log.",
     .operands = "CARD-ID",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl card enrol 5f1c0e6a9b3d47728c64d0b1e2a3f495 --database-url-file db.url --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON,
     .options = enrol_options,
     .run = enrol},
    {.name = "card remove",
     .summary = "End a card's enrolment.",
     .operands = "CARD-ID",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl card remove 5f1c0e6a9b3d47728c64d0b1e2a3f495 --database-url-file db.url --root-key root.key",
     .traits = KM_CLI_OFFLINE | KM_CLI_JSON | KM_CLI_CONFIRMS,
     .run = remove_card},
    {0},
};
