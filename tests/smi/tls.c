/* SPDX-License-Identifier: MIT */
/* The file of authorities that --client-ca names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "../../tools/smi/tls.h"

#define AUTHORITY                                                        \
    "-----BEGIN CERTIFICATE-----\n"                                      \
    "MIIBcjCCARegAwIBAgIUPHyieb+zS/W2Fqbda205aN7w6HUwCgYIKoZIzj0EAwIw\n" \
    "DjEMMAoGA1UEAwwDY2FhMB4XDTI2MTIyNTIyMDcwMVoXDTI3MDEyNDIyMDcwMVow\n" \
    "DjEMMAoGA1UEAwwDY2FhMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAErvEw4ZiZ\n" \
    "ByLyoUsnWjiuDSQfzNUwa320N8AcrIK4WQUnbioYV6XxOklByeW17ovlANghu7lD\n" \
    "E8FjM4JzCKWw8KNTMFEwHQYDVR0OBBYEFKU1g00zdpDHw1T49eO/GfU+okl8MB8G\n" \
    "A1UdIwQYMBaAFKU1g00zdpDHw1T49eO/GfU+okl8MA8GA1UdEwEB/wQFMAMBAf8w\n" \
    "CgYIKoZIzj0EAwIDSQAwRgIhANsGF8j6i9b1QdH+e84z/fi0V86/Do0vYS+Xalp8\n" \
    "yf25AiEA7Kr8M1C1YxMSsgi00q/OKR5ad3UQCWHtGM5Qfat0TdM=\n"             \
    "-----END CERTIFICATE-----\n"
#define CUT_SHORT "-----BEGIN CERTIFICATE-----\nMIIB\n"

static const char *file_of(const char *text)
{
    static char path[32];
    int fd = memfd_create("authority", 0);

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return path;
}

static void a_bundle_is_kept_whole(void **state)
{
    static const char bundle[] = "\xef\xbb\xbf" AUTHORITY "a note\n" AUTHORITY;
    struct tls *tls = tls_new(file_of(bundle));

    assert_string_equal(tls->client_authority, bundle);
    tls_free(tls);
}

static void assert_refused(const char *text)
{
    const char *path = file_of(text);
    int errors = memfd_create("errors", 0), status;
    char message[1024] = "";
    pid_t child;

    fflush(NULL);
    child = fork();
    if (child == 0) {
        dup2(errors, STDERR_FILENO);
        tls_new(path);
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) != EXIT_SUCCESS);
    assert_true(pread(errors, message, sizeof(message) - 1, 0) > 0);
    assert_non_null(strstr(message, path));
    assert_non_null(strstr(message, "whole certificates in PEM"));
    close(errors);
}

static void a_file_with_a_bad_certificate_or_none_is_named(void **state)
{
    assert_refused("");
    assert_refused(CUT_SHORT);
    assert_refused(AUTHORITY CUT_SHORT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bundle_is_kept_whole),
        cmocka_unit_test(a_file_with_a_bad_certificate_or_none_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
