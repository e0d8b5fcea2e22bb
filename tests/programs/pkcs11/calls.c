// calls FD: makes the calls of a PKCS#11 module that tests/harness/pkcs11.py sends over that socket. A sanitized module
// cannot be loaded into Python, and here each buffer has its exact size and is freed as soon as its call returns.
//
// A request is a line: the function's place in the function list, and then its arguments, with spaces between all
// words.
//
//     42           a number, which takes a CK_ULONG inside a block
//     { ... }      a pointer to a block, which has numbers, pointers, and bytes such as x00ff
//     [ ... }      the same, but the block is never freed
//
// The reply is a line with the return code, and then the bytes of each block that exists, oldest first.
#include <stdio.h>

#include "common/formats/encoding.h"
#include "tests/programs/pkcs11/host.h"

enum { MAX_BLOCKS = 1024, MAX_ARGUMENTS = 8 };

// Every argument of every function is a CK_ULONG or a pointer, and a function ignores those that it does not have.
typedef CK_RV any_function(CK_ULONG, CK_ULONG, CK_ULONG, CK_ULONG, CK_ULONG, CK_ULONG, CK_ULONG, CK_ULONG);

typedef struct {
    uint8_t *data;
    size_t len;
    bool kept;
} block;

static block blocks[MAX_BLOCKS];
static size_t block_count;

static const char *next_word(char **line) {
    const char *word = strsep(line, " \n");
    return word ? word : "";
}

static CK_ULONG read_argument(const char *word, char **line) {
    if (*word != '{' && *word != '[')
        return strtoul(word, NULL, 10);

    assert_true(block_count < MAX_BLOCKS);
    block *made = &blocks[block_count++];
    made->kept = *word == '[';
    KM_AUTO(km_buffer) content = {0};
    for (word = next_word(line); *word && *word != '}'; word = next_word(line)) {
        if (*word == 'x') {
            assert_ok(km_hex_decode(km_span_of(word + 1), "bytes", &content));
        } else {
            CK_ULONG number = read_argument(word, line);
            km_buffer_append(&content, (km_span){(const uint8_t *)&number, sizeof number});
        }
    }

    made->len = content.len;
    made->data = malloc(content.len ? content.len : 1);
    assert_non_null(made->data);
    if (content.len > 0)
        memcpy(made->data, content.data, content.len);
    return (CK_ULONG)made->data;
}

static CK_RV call(char *line) {
    any_function *function = NULL;
    size_t place = strtoul(next_word(&line), NULL, 10);
    memcpy(&function, (char *)p11 + offsetof(CK_FUNCTION_LIST, C_Initialize) + place * sizeof function,
           sizeof function);

    CK_ULONG a[MAX_ARGUMENTS];
    for (size_t i = 0; i < MAX_ARGUMENTS; i++)
        a[i] = read_argument(next_word(&line), &line);
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static void reply_and_free(int fd, CK_RV code) {
    KM_AUTO(km_buffer) text = {0};
    size_t kept = 0;
    for (size_t i = 0; i < block_count; i++) {
        km_buffer_append_text(&text, " x");
        km_hex_encode((km_span){blocks[i].data, blocks[i].len}, &text);
        if (blocks[i].kept)
            blocks[kept++] = blocks[i];
        else
            free(blocks[i].data);
    }
    block_count = kept;
    dprintf(fd, "%lu%s\n", code, km_buffer_text(&text));
}

int main(int argc, char **argv) {
    FILE *requests = argc == 2 ? fdopen((int)strtol(argv[1], NULL, 10), "r") : NULL;
    if (!requests)
        return 2;
    test_module_load();

    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, requests) > 0)
        reply_and_free(fileno(requests), call(line));
    free(line);
    return fclose(requests) != 0;
}
