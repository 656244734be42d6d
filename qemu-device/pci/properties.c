/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The properties that choose the chip.
 *
 * They are kept as text until the device is realized, so that a hardware
 * parameter overrides the profile in whichever order the two are given, and so
 * that the chip's own parser reads them, as it does outside QEMU.
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/visitor.h"
#include "device.h"

typedef struct Setting {
    const char *name;
    const char *description;
} Setting;

#define FIGURE(name, value, property, meaning) [value] = { property, meaning },

static const Setting settings[QNPU_SETTING_COUNT] = {
    [QNPU_SETTING_PROFILE] = { "profile",
                               "the chip that sets the default parameters" },
    [QNPU_SETTING_THREADS] = { "threads", "host threads that do the work" },
    [QNPU_SETTING_HOST_MEMORY] = { "host-memory",
                                   "cap on allocated HBM and SRAM in bytes" },
    [QNPU_SETTING_SIMD] = { "simd", "host SIMD level (default: the best)" },
    [QNPU_SETTING_CHECK] = { "check",
                             "report races and stray accesses (on/off)" },
    [QNPU_SETTING_NODES] = { "nodes",
                             "each node's ADDRESS[:PORT], with + between" },
    [QNPU_SETTING_LINK_MTU] = { "link-mtu",
                                "payload of a datagram between nodes" },
    QNPU_FIGURES(FIGURE)
};

static bool build_config(QnpuState *s, struct qnpu_config *config, Error **errp)
{
    struct qnpu_message why;
    bool ok = qnpu_config_init(config, s->settings[QNPU_SETTING_PROFILE], &why);

    for (int i = 0; ok && i < QNPU_SETTING_PROFILE; i++) {
        if (s->settings[i]) {
            ok =
                qnpu_config_set(config, settings[i].name, s->settings[i], &why);
        }
    }
    if (!ok) {
        error_setg(errp, "%s", why.text);
    }
    return ok;
}

static char *format_setting(const struct qnpu_config *config, int index)
{
    switch (index) {
    case QNPU_SETTING_PROFILE:
        return g_strdup(config->profile);
    case QNPU_SETTING_THREADS:
        return g_strdup_printf("%u", config->threads);
    case QNPU_SETTING_HOST_MEMORY:
        return g_strdup_printf("%" PRIu64, config->host_memory);
    case QNPU_SETTING_SIMD:
        return g_strdup(config->simd);
    case QNPU_SETTING_CHECK:
        return g_strdup(config->check ? "on" : "off");
    default:
        return g_strdup_printf("%" PRIu64, config->figures[index]);
    }
}

/* Returns the effective value, whether it is the user's or a default. */
static void get_setting(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    QnpuState *s = QNPU(obj);
    const Setting *setting = opaque;
    struct qnpu_config config = s->config;
    g_autofree char *text = NULL;

    if (setting - settings > QNPU_SETTING_PROFILE) {
        text = g_strdup(s->settings[setting - settings] ?: "");
        visit_type_str(v, name, &text, errp);
    } else if (DEVICE(s)->realized || build_config(s, &config, errp)) {
        text = format_setting(&config, setting - settings);
        visit_type_str(v, name, &text, errp);
    }
}

static void set_setting(Object *obj, Visitor *v, const char *name, void *opaque,
                        Error **errp)
{
    QnpuState *s = QNPU(obj);
    const Setting *setting = opaque;
    char *text;

    if (DEVICE(s)->realized) {
        error_setg(errp, "'%s' cannot change once the device is plugged in",
                   name);
        return;
    }
    if (visit_type_str(v, name, &text, errp)) {
        g_free(s->settings[setting - settings]);
        s->settings[setting - settings] = text;
    }
}

void qnpu_properties_add(ObjectClass *klass)
{
    for (int i = 0; i < QNPU_SETTING_COUNT; i++) {
        object_class_property_add(klass, settings[i].name, "str", get_setting,
                                  set_setting, NULL, (void *)&settings[i]);
        object_class_property_set_description(klass, settings[i].name,
                                              settings[i].description);
    }
}

bool qnpu_properties_apply(QnpuState *s, Error **errp)
{
    const char *nodes = s->settings[QNPU_SETTING_NODES];
    const char *mtu = s->settings[QNPU_SETTING_LINK_MTU];
    struct qnpu_message why;

    if (!qnpu_nodes_parse(&s->nodes, nodes ?: "", &why) ||
        (mtu && !qnpu_nodes_parse_mtu(&s->nodes, mtu, &why))) {
        error_setg(errp, "%s", why.text);
        return false;
    }
    return build_config(s, &s->config, errp);
}
