/* SPDX-License-Identifier: MIT */
/* Certificates, with GnuTLS. */
#include "tls.h"

#include <gnutls/x509.h>
#include <stdlib.h>
#include <string.h>

#include "../common/fail.h"

#define NAME "accel-smi"
#define NEVER ((time_t)-1)

static void check(int result)
{
    if (result < 0) {
        fail("cannot make a certificate: %s", gnutls_strerror(result));
    }
}

static char *take_text(gnutls_datum_t *datum)
{
    char *text = allocated(strndup((const char *)datum->data, datum->size));

    gnutls_free(datum->data);
    return text;
}

/* libmicrohttpd refuses a file with one bad certificate, and gives no cause. */
static char *read_authority(const char *path)
{
    gnutls_x509_crt_t *certificates;
    gnutls_datum_t file;
    unsigned count;
    int result;

    if (gnutls_load_file(path, &file) < 0) {
        fail("cannot read %s: %m", path);
    }
    result = gnutls_x509_crt_list_import2(&certificates, &count, &file,
                                          GNUTLS_X509_FMT_PEM, 0);
    if (result < 0) {
        fail("%s must hold whole certificates in PEM: %s", path,
             gnutls_strerror(result));
    }
    for (unsigned i = 0; i < count; i++) {
        gnutls_x509_crt_deinit(certificates[i]);
    }
    gnutls_free(certificates);
    return take_text(&file);
}

static char *certify(gnutls_x509_privkey_t key)
{
    gnutls_x509_crt_t certificate;
    gnutls_datum_t pem;

    check(gnutls_x509_crt_init(&certificate));
    check(gnutls_x509_crt_set_version(certificate, 3));
    check(gnutls_x509_crt_set_serial(certificate, "\1", 1));
    check(gnutls_x509_crt_set_dn(certificate, "CN=" NAME, NULL));
    check(gnutls_x509_crt_set_activation_time(certificate, time(NULL)));
    check(gnutls_x509_crt_set_expiration_time(certificate, NEVER));
    check(gnutls_x509_crt_set_key(certificate, key));
    check(gnutls_x509_crt_sign2(certificate, certificate, key,
                                GNUTLS_DIG_SHA256, 0));
    check(gnutls_x509_crt_export2(certificate, GNUTLS_X509_FMT_PEM, &pem));
    gnutls_x509_crt_deinit(certificate);
    return take_text(&pem);
}

struct tls *tls_new(const char *client_authority_file)
{
    struct tls *tls = allocated(calloc(1, sizeof(*tls)));
    gnutls_x509_privkey_t key;
    gnutls_datum_t pem;

    tls->client_authority = read_authority(client_authority_file);
    check(gnutls_x509_privkey_init(&key));
    check(gnutls_x509_privkey_generate(
        key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1),
        0));
    check(gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_PEM, &pem));
    tls->key = take_text(&pem);
    tls->certificate = certify(key);
    gnutls_x509_privkey_deinit(key);
    return tls;
}

void tls_free(struct tls *tls)
{
    if (tls) {
        free(tls->key);
        free(tls->certificate);
        free(tls->client_authority);
        free(tls);
    }
}
