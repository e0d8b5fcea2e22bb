#include "common/system/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/fallible.h"
#include "common/base/search.h"

static KM_RESULT failed(const char *verb, const char *path) {
    km_code code = KM_PRECONDITION;
    if (errno == ENOENT)
        code = KM_NOT_FOUND;
    else if (errno == EEXIST)
        code = KM_EXISTS;
    return km_fail(code, "cannot %s %.160s: %m", verb, path);
}

static KM_RESULT read_all(int fd, const char *name, size_t max_bytes, km_buffer *out) {
    size_t start = out->len;
    for (;;) {
        if (!km_buffer_try_reserve(out, KM_KIB(16)))
            return KM_OUT_OF_MEMORY;
        ssize_t got = read(fd, out->data + out->len, KM_KIB(16));
        if (got == 0)
            return KM_SUCCESS;
        if (got < 0 && errno != EINTR)
            return failed("read", name);
        out->len += (size_t)KM_MAX(got, 0);
        if (out->len - start > max_bytes)
            return km_fail(KM_INVALID, "%.160s is too large: the limit is %zu bytes", name, max_bytes);
    }
}

km_status km_file_read(const char *path, size_t max_bytes, km_buffer *out) {
    if (strcmp(path, "-") == 0)
        return read_all(STDIN_FILENO, "standard input", max_bytes, out);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return failed("read", path);
    km_status status = read_all(fd, path, max_bytes, out);
    close(fd);
    return status;
}

static KM_RESULT from_utf16(km_span text, const char *what, km_buffer *out) {
    size_t room = text.len * 2;
    if (!km_buffer_try_reserve(out, room))
        return KM_OUT_OF_MEMORY;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return km_fail(KM_INVALID, "%.160s is UTF-16, which this system cannot convert; save it as UTF-8", what);

    size_t left = room;
    char *from = (char *)text.data;
    char *to = (char *)out->data + out->len;
    size_t result = iconv(converter, &from, &text.len, &to, &left);
    iconv_close(converter);
    out->len += room - left;
    return result == (size_t)-1 ? km_fail(KM_INVALID, "%.160s is damaged UTF-16; save it as UTF-8", what) : KM_SUCCESS;
}

km_status km_text_normalize(km_span text, const char *what, km_buffer *out) {
    KM_AUTO(km_buffer) converted = {0};
    if (km_span_starts_with(text, "\xFF\xFE") || km_span_starts_with(text, "\xFE\xFF")) {
        KM_TRY(from_utf16(text, what, &converted));
        text = km_buffer_span(&converted);
    }
    km_span_skip(&text, KM_BYTE_ORDER_MARK);

    // The extra byte is for the NUL of km_buffer_text.
    if (!km_buffer_try_reserve(out, text.len + 1))
        return KM_OUT_OF_MEMORY;

    // A run of CRs is dropped if an LF follows it. Otherwise it becomes one LF.
    for (size_t i = 0; i < text.len; i++) {
        if (text.data[i] != '\r')
            km_buffer_append_byte(out, text.data[i]);
        else if (i + 1 == text.len || (text.data[i + 1] != '\n' && text.data[i + 1] != '\r'))
            km_buffer_append_byte(out, '\n');
    }
    return KM_SUCCESS;
}

km_status km_file_read_text(const char *path, size_t max_bytes, km_buffer *out) {
    KM_AUTO(km_buffer) raw = {0};
    KM_TRY(km_file_read(path, max_bytes, &raw));
    return km_text_normalize(km_buffer_span(&raw), path, out);
}

km_status km_file_read_secret(const char *path, km_secret *out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, KM_KIB(64), &text));
    km_span secret = km_span_trim(km_buffer_span(&text));
    if (secret.len == 0)
        return km_fail(KM_INVALID, "%.160s is empty", path);
    return km_secret_try_copy(secret, out);
}

km_status km_write_all(int fd, km_span bytes, const char *what) {
    while (bytes.len > 0) {
        ssize_t written = write(fd, bytes.data, bytes.len);
        if (written < 0 && errno != EINTR)
            return failed("write", what);
        bytes = km_span_from(bytes, (size_t)KM_MAX(written, 0));
    }
    return KM_SUCCESS;
}

km_status km_file_sync_folder_of(const char *path) {
    KM_AUTO(km_secret) copy = km_secret_copy(km_span_of(path));
    int fd = open(dirname((char *)copy.data), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    km_status status = fd >= 0 && fsync(fd) == 0 ? KM_SUCCESS : failed("sync the folder of", path);
    if (fd >= 0)
        close(fd);
    return status;
}

static KM_RESULT fill_and_place(int fd, const char *draft, const char *path, km_span bytes, mode_t mode, bool replace) {
    KM_TRY(km_write_all(fd, bytes, path));
    if (fchmod(fd, mode) != 0 || fsync(fd) != 0)
        return failed("write", path);

    // Unlike rename, link fails if the path is taken.
    int result = replace ? rename(draft, path) : link(draft, path);
    if (result != 0)
        return failed("write", path);
    return km_file_sync_folder_of(path);
}

km_status km_file_write(const char *path, km_span bytes, mode_t mode, bool replace) {
    KM_AUTO(km_buffer) draft = {0};
    km_buffer_printf(&draft, "%s.XXXXXX", path);
    char *draft_path = (char *)km_buffer_text(&draft);
    int fd = mkostemp(draft_path, O_CLOEXEC);
    if (fd < 0)
        return failed("write", path);
    km_status status = fill_and_place(fd, draft_path, path, bytes, mode, replace);
    close(fd);
    unlink(draft_path);
    return status;
}
