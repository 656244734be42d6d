/* SPDX-License-Identifier: MIT */
/* The prompts, from whichever option gives them. */
#ifndef LLM_CLI_PROMPT_H
#define LLM_CLI_PROMPT_H

#include "cli/options.h"
#include "tokenizer/tokenizer.h"

/* Reads the prompt of --prompt, --prompt-file or --prompt-ids. */
bool prompt_read(const Options *options, const Tokenizer *tokenizer, Ids *ids,
                 Error *err);

/*
 * A visitor may take ownership of `ids`, leaving it empty. Lines count from 1.
 */
typedef bool PromptVisitor(void *opaque, Ids *ids, size_t line, Error *err);

/* Visits each prompt of a --prompts file. A message names the line. */
bool prompt_read_lines(const Options *options, const Tokenizer *tokenizer,
                       PromptVisitor *visit, void *opaque, Error *err);

/* Prefixes the error message with the file's name and the line. */
void prompt_locate_error(const char *path, size_t line, Error *err);

#endif
