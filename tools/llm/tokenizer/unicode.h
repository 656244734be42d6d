/* SPDX-License-Identifier: MIT */
/* The transforms of valid UTF-8 that tokenizers use. */
#ifndef LLM_TOKENIZER_UNICODE_H
#define LLM_TOKENIZER_UNICODE_H

#include "util/memory.h"

/* Flags; NFD has neither, NFKC has both. */
enum {
    FORM_COMPOSED = 1,
    FORM_COMPATIBLE = 2
};

void unicode_normalize(GString *out, Span text, unsigned form);

bool unicode_is_space(int32_t character);
bool unicode_is_word(int32_t character);

/* Byte-level vocabularies spell each byte as one printable character. */
void bytes_to_printable(GString *out, Span bytes);
/* A token with any other character stands for itself. */
void bytes_from_printable(GString *out, Span token);

#endif
