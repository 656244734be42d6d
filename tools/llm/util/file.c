/* SPDX-License-Identifier: MIT */
/* Whole files and folders. */
#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define UTF8_BOM "\xef\xbb\xbf"

enum {
    READ_STEP = 64 << 10
};

void close_fd_at(const int *fd)
{
    if (*fd >= 0) {
        close(*fd);
    }
}

bool file_exists(const char *folder, const char *name)
{
    g_autofree char *path = g_strdup_printf("%s/%s", folder, name);

    return access(path, F_OK) == 0;
}

bool is_inner_path(const char *path)
{
    g_autofree char *fenced = g_strdup_printf("/%s/", path);

    return !strstr(fenced, "//") && !strstr(fenced, "/./") &&
           !strstr(fenced, "/../");
}

bool file_read_fd(int fd, const char *path, size_t limit, GString *out,
                  Error *err)
{
    size_t step = READ_STEP, total = 0;
    struct stat status;

    if (fstat(fd, &status) < 0) {
        return fail(err, "cannot read %s: %s", path, strerror(errno));
    }
    /* Each read is a round trip to the host in a guest, so ask for it all. */
    step = MAX(step, (size_t)status.st_size);
    while (MAX(total, (size_t)status.st_size) <= limit) {
        ssize_t got = read(fd, string_extend(out, step), step);

        g_string_truncate(out, out->len - step + (size_t)MAX(got, 0));
        if (got == 0) {
            return true;
        }
        if (got < 0 && errno != EINTR) {
            return fail(err, "cannot read %s: %s", path, strerror(errno));
        }
        total += (size_t)MAX(got, 0);
        step = READ_STEP;
    }
    return fail(err, "%s is larger than the limit of %zu bytes", path, limit);
}

bool file_read(const char *path, size_t limit, GString *out, Error *err)
{
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) {
        return fail(err, "cannot open %s: %s", path, strerror(errno));
    }
    return file_read_fd(fd, path, limit, out, err);
}

bool file_read_at(int fd, const char *path, uint64_t offset, void *data,
                  size_t size, Error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t got =
            pread(fd, (char *)data + done, size - done, (off_t)(offset + done));

        if (got == 0) {
            return fail(err, "%s became shorter while it was being read", path);
        }
        if (got < 0 && errno != EINTR) {
            return fail(err, "cannot read %s: %s", path, strerror(errno));
        }
        done += (size_t)MAX(got, 0);
    }
    return true;
}

bool file_write_all(int fd, Span bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put = write(fd, bytes.data + done, bytes.size - done);

        if (put < 0 && errno != EINTR) {
            return false;
        }
        done += (size_t)MAX(put, 0);
    }
    return true;
}

/* Returns an unused name in the same folder as `path`. */
static char *temporary_for(const char *path)
{
    char *temporary = g_strdup_printf("%s.%ld.tmp", path, (long)getpid());

    unlink(temporary);
    return temporary;
}

static bool publish(bool written, const char *temporary, const char *path,
                    Error *err)
{
    if (written && rename(temporary, path) == 0) {
        return true;
    }
    error_set(err, "cannot write %s: %s", path, strerror(errno));
    unlink(temporary);
    return false;
}

bool file_replace(const char *path, Span contents, Error *err)
{
    g_autofree char *temporary = temporary_for(path);
    autoclose int fd =
        open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

    return publish(fd >= 0 && file_write_all(fd, contents), temporary, path,
                   err);
}

bool file_replace_with_link(const char *path, const char *target, Error *err)
{
    g_autofree char *temporary = temporary_for(path);

    return publish(symlink(target, temporary) == 0, temporary, path, err);
}

bool file_make_parents(const char *path, Error *err)
{
    g_autofree char *folder = g_path_get_dirname(path);

    return g_mkdir_with_parents(folder, 0777) == 0 ||
           fail(err, "cannot create %s: %s", folder, strerror(errno));
}

bool text_is_utf16(Span text)
{
    return span_starts_with(text, span_of("\xff\xfe")) ||
           span_starts_with(text, span_of("\xfe\xff"));
}

void text_remove_bom(GString *text)
{
    g_autofree char *utf8 = NULL;
    size_t size;

    if (g_str_has_prefix(text->str, UTF8_BOM)) {
        g_string_erase(text, 0, strlen(UTF8_BOM));
    } else if (text_is_utf16(string_span(text))) {
        utf8 = g_convert(text->str, (gssize)text->len, "UTF-8", "UTF-16", NULL,
                         &size, NULL);
    }
    /* Text that does not convert is left, to be refused as invalid UTF-8. */
    if (utf8) {
        string_append(g_string_truncate(text, 0), (Span){ utf8, size });
    }
}

void text_remove_carriage_returns(GString *text)
{
    size_t kept = 0;

    for (size_t at = 0; at < text->len; at++) {
        if (text->str[at] != '\r' || text->str[at + 1] != '\n') {
            text->str[kept++] = text->str[at];
        }
    }
    g_string_truncate(text, kept);
}
