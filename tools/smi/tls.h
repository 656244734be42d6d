/* SPDX-License-Identifier: MIT */
/* The certificates of a server that only known clients may use. */
#ifndef SMI_TLS_H
#define SMI_TLS_H

/* In PEM. */
struct tls {
    char *key, *certificate;
    char *client_authority;
};

/* Creates a key and a self-signed certificate. Exits on failure. */
struct tls *tls_new(const char *client_authority_file);
void tls_free(struct tls *tls);

#endif
