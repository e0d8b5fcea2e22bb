#include "client/kmsctl/formats/state_file.h"

#include "tests/support/unit.h"

static void items_are_printed_in_order_under_their_namespaces(void **unused) {
    (void)unused;
    KM_AUTO(km_arena) arena = {0};
    Pb__Rule rule = PB__RULE__INIT;
    rule.operations = (const char *[]){"encrypt", "*"};
    rule.n_operations = 2;
    Pb__Policy policy = PB__POLICY__INIT;
    policy.name = "no";
    policy.deny = (Pb__Rule *[]){&rule};
    policy.n_deny = 1;
    Pb__Role role = PB__ROLE__INIT;
    role.name = "ci";
    role.ttl_seconds = 5400;
    Pb__Issuer issuer = PB__ISSUER__INIT;
    issuer.name = "sso";
    issuer.url = "https://sso.example.org";
    issuer.ca_pem = "one\ntwo\n";
    Pb__Namespace empty = PB__NAMESPACE__INIT;
    empty.name = "1e3";

    km_state state = {0};
    km_state_add(&state, &arena, "payments", &role)->comment = "Review\rthis.";
    km_state_add(&state, &arena, "", &policy);
    km_state_add(&state, &arena, "", &empty);
    km_state_add(&state, &arena, "", &issuer);
    KM_AUTO(km_buffer) text = {0};
    km_state_print(&state, "First\n\nThird", &text);
    assert_string_equal(km_buffer_text(&text), "# First\n#\n# Third\n"
                                               "version: 1\n"
                                               "issuers:\n"
                                               "  sso:\n"
                                               "    url: https://sso.example.org\n"
                                               "    ca_pem: |\n"
                                               "      one\n"
                                               "      two\n"
                                               "policies:\n"
                                               "  \"no\":\n"
                                               "    deny:\n"
                                               "      - operations: [encrypt, \"*\"]\n"
                                               "namespaces:\n"
                                               "  \"1e3\": {}\n"
                                               "  payments:\n"
                                               "    roles:\n"
                                               "      # Review?this.\n"
                                               "      ci:\n"
                                               "        ttl: 1h30m\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(items_are_printed_in_order_under_their_namespaces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
