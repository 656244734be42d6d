/* SPDX-License-Identifier: MIT */
/* --device: filters a report by device. */
#include <stdlib.h>
#include <string.h>

#include "report.h"
#include "smi.h"

static bool is_called(const json_t *device, const char *word)
{
    static const char *const names[] = { "index", "name", "path",
                                         "pci_address" };
    bool called = false;

    for (size_t i = 0; i < COUNT(names) && !called; i++) {
        char *name = value_text(field(device, names[i]));

        called = !strcasecmp(name, word);
        free(name);
    }
    return called;
}

/* The library's message distinguishes a bare host from a container. */
static _Noreturn void fail_for_lack_of_devices(void)
{
    struct accel_device *device;

    fail("%s", accel_device_open(0, &device) ? accel_last_error()
                                             : "there was no qnpu device");
}

/* An object whose keys are the names of the devices in @list. */
static json_t *find_names(const json_t *devices, const char *list, bool strict)
{
    char *copy = allocated(strdup(list)), *rest = copy;
    json_t *names = allocated(json_object());

    for (const char *word; (word = strsep(&rest, ","));) {
        const json_t *device;
        bool found = false;
        size_t i;

        json_array_foreach(devices, i, device)
        {
            if (is_called(device, word)) {
                json_object_set(names, field_text(device, "name"), json_true());
                found = true;
            }
        }
        if (strict && !found) {
            fail("there is no device '%s'; accel-smi lists those that there "
                 "are",
                 word);
        }
    }
    free(copy);
    return names;
}

static void keep(json_t *records, const char *key, const json_t *names)
{
    for (size_t i = json_array_size(records); i-- > 0;) {
        if (!json_object_get(names,
                             field_text(json_array_get(records, i), key))) {
            json_array_remove(records, i);
        }
    }
}

void report_select(json_t *report, const char *list, bool strict)
{
    json_t *devices = field(report, "devices");

    if (strict && !json_array_size(devices)) {
        fail_for_lack_of_devices();
    }
    if (list) {
        json_t *names = find_names(devices, list, strict);

        keep(devices, "name", names);
        keep(field(report, "processes"), "device", names);
        json_decref(names);
    }
}
