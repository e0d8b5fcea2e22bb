// old_client KEY: a program written against release 1.0.0. It passes the structs whose layout the library must keep.
#include <stdio.h>

#include <keymill.h>

static int failed(km_status status) {
    if (status.code != KM_OK)
        fprintf(stderr, "%s\n", status.message);
    return status.code != KM_OK;
}

int main(int argc, char **argv) {
    km_client *client = NULL;
    km_client_config config = KM_CLIENT_CONFIG_INIT;
    if (argc != 2 || failed(km_client_open_with(&config, &client)))
        return 1;

    // Two of each, so that a struct that has grown puts the second in the wrong place.
    km_request requests[2] = {{.op = KM_OP_ENCRYPT, .key = argv[1], .input = {(const uint8_t *)"first", 5}},
                              {.op = KM_OP_ENCRYPT, .key = argv[1], .input = {(const uint8_t *)"sample", 6}}};
    km_reply replies[2];
    if (failed(km_run(client, requests, 2, replies)))
        return 1;
    km_span ciphertext = {replies[1].output.data, replies[1].output.len};
    km_secret plaintext = {0};
    if (failed(km_decrypt(client, argv[1], ciphertext, (km_span){0}, &plaintext)))
        return 1;
    printf("version %u: %.*s\n", replies[1].key_version, (int)plaintext.len, (const char *)plaintext.data);

    km_secret_free(&plaintext);
    km_reply_free(&replies[0]);
    km_reply_free(&replies[1]);
    km_client_free(&client);
    return 0;
}
