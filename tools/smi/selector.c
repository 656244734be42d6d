/* SPDX-License-Identifier: MIT */
/* Label selectors, which are applied as they are read. */
#include "selector.h"

#include <stdbool.h>
#include <string.h>

#define SPACES " \t\r\n"
#define WORD_ENDS SPACES ",()!=<>"

/* Each of these also skips the spaces after what it consumes. */
static bool take(const char **text, const char *token)
{
    size_t length = strlen(token);

    if (strncmp(*text, token, length) != 0) {
        return false;
    }
    *text += length + strspn(*text + length, SPACES);
    return true;
}

/* Consumes a word, which may be empty, and returns whether it is @value. */
static bool take_value(const char **text, const char *value)
{
    size_t length = strcspn(*text, WORD_ENDS);
    bool same = value && !strncmp(*text, value, length) && !value[length];

    *text += length + strspn(*text + length, SPACES);
    return same;
}

static enum selection selected_if(bool in)
{
    return in ? SELECTION_IN : SELECTION_OUT;
}

static enum selection take_set(const char **text, const char *value,
                               bool wanted)
{
    bool found = false;

    if (!take(text, "(")) {
        return SELECTION_INVALID;
    }
    do {
        found |= take_value(text, value);
    } while (take(text, ","));
    return take(text, ")") ? selected_if(found == wanted) : SELECTION_INVALID;
}

static enum selection take_requirement(const char **text, const json_t *labels)
{
    bool absent = take(text, "!");
    size_t length = strcspn(*text, WORD_ENDS);
    const char *value =
        json_string_value(json_object_getn(labels, *text, length));

    if (!length) {
        return SELECTION_INVALID;
    }
    take_value(text, NULL);
    if (absent) {
        return selected_if(!value);
    }
    if (take(text, "==") || take(text, "=")) {
        return selected_if(take_value(text, value));
    }
    if (take(text, "!=")) {
        return selected_if(!take_value(text, value));
    }
    if (take(text, "in")) {
        return take_set(text, value, true);
    }
    return take(text, "notin") ? take_set(text, value, false)
                               : selected_if(value);
}

enum selection selector_apply(const char *selector, const json_t *labels)
{
    bool in = true;

    take(&selector, "");
    for (bool more = *selector; more; more = take(&selector, ",")) {
        enum selection one = take_requirement(&selector, labels);

        if (one == SELECTION_INVALID) {
            return one;
        }
        in &= one == SELECTION_IN;
    }
    return *selector ? SELECTION_INVALID : selected_if(in);
}
