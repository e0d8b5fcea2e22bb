#include "client/kmsctl/cli/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/kmsctl/cli/role_tokens.h"
#include "common/crypto/wrap.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"
#include "common/system/process.h"

static bool is_standard(const char *path) {
    return !path || strcmp(path, "-") == 0;
}

static KM_RESULT failed(const char *verb, const char *name) {
    return km_fail(errno == EEXIST ? KM_EXISTS : KM_PRECONDITION, "cannot %s %.160s: %m", verb, name);
}

km_status km_input_open(const char *path, km_input *out) {
    const char *name = is_standard(path) ? "standard input" : path;
    int fd = is_standard(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return failed("read", name);
    *out = (km_input){.name = name, .fd = fd};
    struct stat file;
    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode))
        out->size = (uint64_t)file.st_size;
    return KM_SUCCESS;
}

km_status km_input_read_some(km_input *input, size_t len, km_buffer *out) {
    ssize_t got = TEMP_FAILURE_RETRY(read(input->fd, km_buffer_reserve(out, len), len));
    if (got < 0)
        return failed("read", input->name);
    // Ctrl-C also ends the program that fills a pipe, which must not pass for the end of its output.
    KM_TRY(km_role_tokens_check_not_interrupted());
    out->len += (size_t)got;
    input->done += (size_t)got;
    return KM_SUCCESS;
}

km_status km_input_read(km_input *input, size_t len, km_buffer *out) {
    for (size_t end = out->len + len; out->len < end;) {
        size_t before = out->len;
        KM_TRY(km_input_read_some(input, end - out->len, out));
        if (out->len == before)
            break;
    }
    return KM_SUCCESS;
}

void km_input_free(km_input *input) {
    if (input->name)
        close(input->fd);
    *input = (km_input){0};
}

bool km_output_is_descriptor(const char *path) {
    return is_standard(path) || strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
           km_span_starts_with(km_span_of(path), "/dev/fd/") || km_span_starts_with(km_span_of(path), "/proc/self/fd/");
}

static bool names_standard_error(const char *path) {
    return strcmp(path, "/dev/stderr") == 0 || strcmp(path, "/dev/fd/2") == 0 || strcmp(path, "/proc/self/fd/2") == 0;
}

bool km_output_exists(const char *path) {
    struct stat file;
    return !km_output_is_descriptor(path) && stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

static int open_folder_of(const char *path, int flags) {
    KM_AUTO(km_secret) copy = km_secret_copy(km_span_of(path));
    return open(dirname((char *)copy.data), flags | O_CLOEXEC, 0600);
}

static const char *name_draft(km_output *output) {
    uint8_t random[4];
    km_random(random, sizeof random);
    km_buffer_printf(&output->draft, "%s.part-", output->name);
    km_hex_encode(KM_SPAN(random), &output->draft);
    return km_buffer_text(&output->draft);
}

km_status km_output_check_replaceable(const char *path) {
    KM_AUTO(km_secret) text = {0};
    if (km_output_exists(path) && km_file_read_secret(path, &text).code == KM_OK &&
        km_span_starts_with(km_secret_span(&text), KM_ROOT_KEY_MAGIC))
        return km_fail(KM_EXISTS, "%.160s holds a root key, which is never replaced; name another file", path);
    return KM_SUCCESS;
}

km_status km_output_open(const char *path, bool replace, km_output *out) {
    bool standard = is_standard(path) || strcmp(path, "/dev/stdout") == 0, exists = km_output_exists(path);
    if (exists && !replace)
        return km_fail(KM_EXISTS, "%.160s exists already", path);
    KM_TRY(km_output_check_replaceable(path));

    *out = (km_output){.name = standard ? "standard output" : path, .replace = replace};
    if (standard) {
        out->fd = dup(STDOUT_FILENO);
    } else if (names_standard_error(path)) { // Opened anew, a file would be written from its start, over the messages.
        out->fd = dup(STDERR_FILENO);
    } else if (!exists && access(path, F_OK) == 0) { // A device or a named pipe.
        out->fd = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        out->is_file = true;
        out->fd = open_folder_of(path, O_TMPFILE | O_WRONLY);
        if (out->fd < 0 && errno == EOPNOTSUPP)
            out->fd = open(name_draft(out), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    return out->fd < 0 ? failed("write", out->name) : KM_SUCCESS;
}

km_status km_output_write(km_output *output, km_span bytes) {
    return km_write_all(output->fd, bytes, output->name);
}

// linkat cannot replace a file. So an unnamed file that is to replace one gets a temporary name, and is then renamed.
static bool give_name(km_output *output) {
    if (output->draft.len == 0) {
        char self[32];
        snprintf(self, sizeof self, "/proc/self/fd/%d", output->fd);
        const char *name = output->replace ? name_draft(output) : output->name;
        if (linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) != 0)
            return false;
        if (!output->replace)
            return true;
    }
    // A file system that has no unnamed files may have no hard links either, so here a check must do.
    if (!output->replace && access(output->name, F_OK) == 0) {
        errno = EEXIST;
        return false;
    }
    return rename(km_buffer_text(&output->draft), output->name) == 0;
}

km_status km_output_commit(km_output *output) {
    if (!output->is_file)
        return KM_SUCCESS;
    if (fsync(output->fd) != 0 || !give_name(output))
        return failed("write", output->name);
    int folder = open_folder_of(output->name, O_RDONLY | O_DIRECTORY);
    km_status status = folder >= 0 && fsync(folder) == 0 ? KM_SUCCESS : failed("sync the folder of", output->name);
    if (folder >= 0)
        close(folder);
    return status;
}

void km_output_free(km_output *output) {
    if (output->name && output->fd >= 0) {
        close(output->fd);
        if (output->draft.len > 0)
            unlink(km_buffer_text(&output->draft));
    }
    km_buffer_free(&output->draft);
    *output = (km_output){0};
}
