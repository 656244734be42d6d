/* SPDX-License-Identifier: MIT */
/* The prompts, from whichever option gives them. */
#ifndef LLM_CLI_PROMPT_H
#define LLM_CLI_PROMPT_H

#include "cli/options.h"
#include "tokenizer/tokenizer.h"

/* The one prompt of any option but --prompts. */
bool prompt_read(const Options *options, const Tokenizer *tokenizer, Ids *ids,
                 Error *err);

/* It may take `ids`, and leave an empty list. Lines count from 1. */
typedef bool PromptVisitor(void *opaque, Ids *ids, size_t line, Error *err);

/* Visits each prompt of a --prompts file. A message names the line. */
bool prompt_read_lines(const Options *options, const Tokenizer *tokenizer,
                       PromptVisitor *visit, void *opaque, Error *err);

/* Puts the file's name and the line before the message. */
void prompt_blame(const char *path, size_t line, Error *err);

#endif
