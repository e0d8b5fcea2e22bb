// keymill-kms-plugin: lets kube-apiserver encrypt what it stores with a key that stays in Keymill.
#include <signal.h>
#include <stdlib.h>

#include "client/kms_plugin/service.h"
#include "client/lib/client_options.h"
#include "common/base/log.h"
#include "common/base/log_queue.h"
#include "common/base/name.h"
#include "common/system/exit.h"
#include "common/system/process.h"

// Under kube-apiserver's default of 3 s, so that it hears the cause of a failure and not only a timeout.
enum { DEFAULT_TIMEOUT_MS = 2800 };

static const km_option plugin_options[] = {
    {"key", KM_OPTION_TEXT, "NAME", .help = "The symmetric key that wraps the API server's seeds.", .required = true},
    {"socket", KM_OPTION_TEXT, "PATH", "/run/keymill/kms.sock", .help = "The Unix socket that kube-apiserver calls."},
    {"log-level", KM_OPTION_TEXT, "LEVEL", "info", .help = "debug, info, warning or error."},
    {0},
};

static const km_command_line command = {
    .name = "keymill-kms-plugin",
    .summary = "Serves Kubernetes' KMS v2 on a Unix socket, with a key in Keymill. --timeout is 2.8s unless given.",
    .example =
        "keymill-kms-plugin --key kubernetes --addr tls+tcp://kms.example.com:7100 --token-file /etc/keymill/token",
    .tables = (const km_option *const[]){plugin_options, km_client_options, NULL},
    .is_server = true,
};

static void on_signal(evutil_socket_t number, short what, void *service) {
    (void)number, (void)what;
    km_log(KM_LOG_INFO, "draining");
    km_kms_service_drain(service);
}

static KM_RESULT serve(struct event_base *base, km_client *client, const km_options *options) {
    const char *key = km_options_text(options, "key"), *socket_path = km_options_text(options, "socket");
    KM_AUTO_PTR(km_kms_provider) provider = km_kms_provider_new(client, key);
    KM_AUTO_PTR(km_kms_service) service = NULL;
    KM_TRY(km_kms_service_open(base, socket_path, provider, &service));

    struct event *signals[] = {evsignal_new(base, SIGTERM, on_signal, service),
                               evsignal_new(base, SIGINT, on_signal, service)};
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        if (!signals[i] || event_add(signals[i], NULL) != 0)
            km_panic("out of memory");

    km_log(KM_LOG_INFO, "serving", "socket", socket_path, "key", key);
    int result = event_base_dispatch(base);
    km_exit_set_deadline();
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        event_free(signals[i]);
    return result < 0 ? km_fail(KM_INTERNAL, "the event loop failed") : KM_SUCCESS;
}

static KM_RESULT run(const km_options *options) {
    KM_TRY(km_log_start(command.name, km_options_text(options, "log-level")));
    KM_TRY(km_log_queue_start());
    KM_TRY(km_name_check(km_span_of(km_options_text(options, "key")), "key"));

    km_client_config config = km_client_options_read(options);
    config.renew_token = true;
    if (config.timeout_ms == 0)
        config.timeout_ms = DEFAULT_TIMEOUT_MS;
    KM_AUTO_PTR(km_client) client = NULL;
    KM_TRY(km_client_open_with(&config, &client));

    struct event_base *base = event_base_new();
    if (!base)
        return km_fail(KM_INTERNAL, "cannot make an event loop");
    km_status status = serve(base, client, options);
    event_base_free(base);
    return status;
}

int main(int argc, char **argv) {
    km_process_protect();
    km_process_reread_files_on_sighup();
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_status status = run(options);
    if (status.code != KM_OK)
        km_log(KM_LOG_ERROR, "cannot serve", "error", status.message);
    return status.code == KM_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
