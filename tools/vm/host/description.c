/* SPDX-License-Identifier: MIT */
/*
 * Encodes a snapshot's description. When a key is added, its absence must mean
 * the behaviour from before it existed.
 */
#include "description.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "options.h"

#define DEFAULT_WINDOW_GIB 128
#define MACHINE_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"

static void add_text(Buffer *bytes, const char *key, const char *value)
{
    buffer_add_word(bytes, key);
    buffer_add_word(bytes, value);
}

static void add_number(Buffer *bytes, const char *key, long value)
{
    char *text = xasprintf("%ld", value);

    add_text(bytes, key, text);
    free(text);
}

void description_encode(const Snapshot *snapshot, Buffer *bytes)
{
    for (size_t i = 0; i < snapshot->options.count; i++) {
        add_text(bytes, "option", snapshot->options.items[i]);
    }
    for (size_t i = 0; i < snapshot->exports.folders.count; i++) {
        add_text(bytes, "share", snapshot->exports.folders.items[i]);
    }
    add_text(bytes, "transport",
             snapshot->exports.virtiofs ? "virtiofs" : "9p");
    add_number(bytes, "cached-shares", snapshot->exports.cached);
    for (size_t i = 0; i < snapshot->open_files.count; i++) {
        add_text(bytes, "open-file", snapshot->open_files.items[i]);
    }
    add_number(bytes, "slot-window", snapshot->window_gib);
    add_number(bytes, "pci-hole", snapshot->hole_gib);
    add_text(bytes, "machine", snapshot->machine);
    add_number(bytes, "plugged", snapshot->plugged);
    add_number(bytes, "last-session", snapshot->last_session);
    for (size_t i = 0; i < snapshot->commands.count; i++) {
        const GuestCommand *command = &snapshot->commands.items[i];
        char *text = xasprintf("%u %s %s", command->session, command->modes,
                               command->program);

        add_text(bytes, "command", text);
        free(text);
    }
    add_number(bytes, "own-session", snapshot->own_session);
    add_text(bytes, "reports", snapshot->reports ? snapshot->reports : "");
}

static bool decode_command(Snapshot *snapshot, char *text)
{
    static const char modes[] = { FILE_CLOSED, FILE_PIPE, FILE_TERMINAL,
                                  FILE_AS_STDOUT, '\0' };
    const char *number = strsep(&text, " "), *its_modes = strsep(&text, " ");
    long session;

    if (!text || !parse_number(number, 1, snapshot->last_session, &session) ||
        commands_find(&snapshot->commands, session) || strlen(its_modes) != 3 ||
        strspn(its_modes, modes) != 3) {
        return false;
    }
    commands_add(&snapshot->commands, session, its_modes, text)->waiting = true;
    return true;
}

static bool decode_once(char **field, const char *value)
{
    if (*field) {
        return false;
    }
    *field = xasprintf("%s", value);
    return true;
}

static bool decode_pair(Snapshot *snapshot, const char *key, char *value)
{
    if (strcmp(key, "option") == 0) {
        words_add(&snapshot->options, "%s", value);
        return starts_with(value, "--") && value[2];
    }
    if (strcmp(key, "share") == 0) {
        words_add(&snapshot->exports.folders, "%s", value);
        return *value == '/' && snapshot->exports.folders.count <= MAX_EXPORTS;
    }
    if (strcmp(key, "transport") == 0) {
        snapshot->exports.virtiofs = strcmp(value, "virtiofs") == 0;
        return snapshot->exports.virtiofs || strcmp(value, "9p") == 0;
    }
    if (strcmp(key, "cached-shares") == 0) {
        return parse_number(value, 0, LONG_MAX, &snapshot->exports.cached);
    }
    if (strcmp(key, "open-file") == 0) {
        words_add(&snapshot->open_files, "%s", value);
        return strchr(value, '/');
    }
    if (strcmp(key, "slot-window") == 0) {
        return parse_number(value, 1, INT_MAX, &snapshot->window_gib);
    }
    if (strcmp(key, "pci-hole") == 0) {
        return parse_number(value, 0, INT_MAX, &snapshot->hole_gib);
    }
    if (strcmp(key, "machine") == 0) {
        return *value && !value[strspn(value, MACHINE_CHARACTERS)] &&
               decode_once(&snapshot->machine, value);
    }
    if (strcmp(key, "plugged") == 0) {
        return parse_number(value, 0, (1L << MAX_SLOTS) - 1,
                            &snapshot->plugged);
    }
    if (strcmp(key, "last-session") == 0) {
        return parse_number(value, snapshot->last_session, INT_MAX,
                            &snapshot->last_session);
    }
    if (strcmp(key, "command") == 0) {
        return decode_command(snapshot, value);
    }
    if (strcmp(key, "own-session") == 0) {
        return parse_number(value, 0, INT_MAX, &snapshot->own_session) &&
               (!snapshot->own_session ||
                commands_find(&snapshot->commands, snapshot->own_session));
    }
    return strcmp(key, "reports") == 0 &&
           decode_once(&snapshot->reports, value);
}

bool description_decode(Snapshot *snapshot, const char *bytes, size_t size,
                        Buffer *error)
{
    Words words = { 0 };
    size_t at = 0;
    bool whole;

    snapshot->window_gib = DEFAULT_WINDOW_GIB;
    words_split(&words, bytes, size);
    while (at + 1 < words.count &&
           decode_pair(snapshot, words.items[at], words.items[at + 1])) {
        at += 2;
    }
    whole = at == words.count && snapshot->machine && !bytes[size - 1];
    if (!whole) {
        buffer_printf(error,
                      "its description is damaged, or from a later release, "
                      "at entry %zu",
                      at / 2 + 1);
    }
    words_free(&words);
    return whole;
}
