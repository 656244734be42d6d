/* SPDX-License-Identifier: MIT */
/*
 * The requests that change a running VM's devices. The guest can make them too,
 * and has no other access to QEMU's monitor. Their text reaches the monitor
 * only as JSON values.
 */
#include "request.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "qemu.h"

#define MAX_REQUEST 1024
#define REMOVAL_TIMEOUT_MS 30000

typedef struct Request {
    Link *supervisor;
    const Qmp *qmp;
    const Options *options;
    int device;
    const char *argument;
    Buffer text; /* the result, or the error */
} Request;

static bool set_property(Request *request, const char *name, json_t *value)
{
    json_t *result = qmp_call(request->qmp, "qom-set",
                              json_pack("{s:o, s:s, s:o}", "path",
                                        qmp_device_path(request->device),
                                        "property", name, "value", value),
                              &request->text);
    bool done = result;

    json_decref(result);
    return done;
}

static bool ask_guest(Request *request, const char *verb)
{
    Message message;
    char slot[16];

    snprintf(slot, sizeof(slot), "%d", request->device + 1);
    link_send_words(request->supervisor, MSG_TASK, 0, verb, slot, NULL);
    while (link_wait(request->supervisor, &message, NO_DEADLINE)) {
        if (message.type == MSG_REPLY) {
            buffer_printf(&request->text, "%s", message_word(&message, 1));
            return message_number(&message, 0) == 0;
        }
    }
    return false;
}

static bool inject(Request *request)
{
    return set_property(request, "inject", json_string(request->argument));
}

static bool clear(Request *request)
{
    return set_property(request, "clear-fault", json_string(request->argument));
}

static bool list(Request *request)
{
    json_t *faults = qmp_get(request->qmp, qmp_device_path(request->device),
                             "faults", &request->text);
    char *text = json_dumps(faults, 0);
    bool done = text;

    if (text) {
        buffer_printf(&request->text, "%s", text);
    }
    free(text);
    json_decref(faults);
    return done;
}

/* The human monitor's device_add reads properties just as -device does. */
static bool plug(Request *request)
{
    char *device = qemu_device(request->options, request->device);
    json_t *result =
        qmp_call(request->qmp, "human-monitor-command",
                 json_pack("{s:s+}", "command-line", "device_add ", device),
                 &request->text);
    const char *error = json_string_value(result);
    bool added = error && !*error;

    if (error && *error) {
        buffer_printf(&request->text, "%.*s", (int)strcspn(error, "\r\n"),
                      error);
    }
    json_decref(result);
    free(device);
    return added && ask_guest(request, "await");
}

static bool unplug(Request *request)
{
    int64_t deadline;

    if (!ask_guest(request, "unplug")) {
        return false;
    }
    deadline = now_ms() + REMOVAL_TIMEOUT_MS;
    while (qmp_is_plugged(request->qmp, request->device)) {
        if (now_ms() > deadline) {
            buffer_printf(&request->text,
                          "the guest has let go of device %d, "
                          "but QEMU still has it",
                          request->device);
            return false;
        }
        sleep_ms(10);
    }
    return true;
}

/* The default is device 0, or for a plug the first empty slot. */
static bool choose_device(Request *request, const char *word, bool plugged)
{
    int slots = request->options->slots;
    long device = 0;

    if (*word && !parse_number(word, 0, slots - 1, &device)) {
        buffer_printf(&request->text,
                      "there is no device %s: the VM has %d slots (--slots)",
                      word, slots);
        return false;
    }
    if (!*word && !plugged) {
        while (device < slots && qmp_is_plugged(request->qmp, (int)device)) {
            device++;
        }
        if (device == slots) {
            buffer_printf(&request->text,
                          "none of the VM's %d slots is empty (--slots)",
                          slots);
            return false;
        }
    }
    request->device = (int)device;
    if (qmp_is_plugged(request->qmp, request->device) != plugged) {
        buffer_printf(&request->text, "device %ld is %s plugged in", device,
                      plugged ? "not" : "already");
        return false;
    }
    return true;
}

static bool carry_out(Request *request, const Message *message)
{
    static const struct {
        const char *name;
        bool (*run)(Request *request);
    } verbs[] = {
        { "inject", inject }, { "clear", clear },   { "list", list },
        { "plug", plug },     { "unplug", unplug },
    };

    if (message->size > MAX_REQUEST) {
        buffer_printf(&request->text, "the request is over %d bytes long",
                      MAX_REQUEST);
        return false;
    }
    for (size_t i = 0; i < COUNT(verbs); i++) {
        if (strcmp(message_word(message, 0), verbs[i].name) == 0) {
            return choose_device(request, message_word(message, 1),
                                 verbs[i].run != plug) &&
                   verbs[i].run(request);
        }
    }
    buffer_printf(&request->text, "unknown request");
    return false;
}

void request_serve(const Message *message, Link *supervisor, const Qmp *qmp,
                   const Options *options)
{
    Request request = { .supervisor = supervisor,
                        .qmp = qmp,
                        .options = options,
                        .argument = message_word(message, 2) };
    bool done = carry_out(&request, message);

    link_send_status(supervisor, MSG_REPLY, 0, done ? 0 : EXIT_FAILURE,
                     buffer_data(&request.text));
    link_flush(supervisor, NO_DEADLINE);
    buffer_free(&request.text);
}
