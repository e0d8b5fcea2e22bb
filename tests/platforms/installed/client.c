// A user's program: it knows only the installed header and library.
#include <keymill.h>
#include <stdio.h>

int main(void) {
    km_client *client = NULL;
    km_secret sealed = {0}, opened = {0};
    const km_span none = {0}, text = {(const uint8_t *)"hello", 5};
    km_status status = km_client_open(NULL, NULL, &client);
    if (status.code == KM_OK)
        status = km_encrypt(client, "installed", text, none, &sealed);
    if (status.code == KM_OK)
        status = km_decrypt(client, "installed", (km_span){sealed.data, sealed.len}, none, &opened);
    if (status.code == KM_OK)
        printf("%.*s\n", (int)opened.len, (const char *)opened.data);
    else
        fprintf(stderr, "%s\n", status.message);
    km_secret_free(&sealed);
    km_secret_free(&opened);
    km_client_free(&client);
    return status.code != KM_OK;
}
