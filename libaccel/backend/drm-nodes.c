/* SPDX-License-Identifier: MIT */
/*
 * The drm backend's devices, as /dev and /sys show them.
 *
 * A container's /sys lists every device of its host, so the list comes from
 * /dev. A node is traced to /sys by its number, since it may have been renamed.
 */
#include "backend/drm-nodes.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/error.h"

#define NODE_FOLDER "/dev/accel"
#define BOUND_NODES "/sys/bus/pci/drivers/" DRIVER_NAME "/*/accel/accel*"

typedef ARRAY(struct backend_node) NodeList;

/* @file starts with a slash, or is empty for the PCI device's folder itself. */
static void sysfs_path(char path[PATH_MAX], dev_t number, const char *file)
{
    snprintf(path, PATH_MAX, "/sys/dev/char/%u:%u/device%s", major(number),
             minor(number), file);
}

/* The last component of a symlink's target. */
static bool link_name(dev_t number, const char *file, char *name, size_t size)
{
    char path[PATH_MAX], target[PATH_MAX];
    ssize_t length;

    sysfs_path(path, number, file);
    length = readlink(path, target, sizeof(target) - 1);
    if (length < 0) {
        return false;
    }
    target[length] = '\0';
    return (size_t)snprintf(name, size, "%s", basename(target)) < size;
}

static bool identify(const char *name, struct backend_node *node)
{
    char driver[sizeof(DRIVER_NAME)];
    struct stat file;

    if ((size_t)snprintf(node->name, sizeof(node->name), "%s", name) >=
        sizeof(node->name)) {
        return false;
    }
    snprintf(node->path, sizeof(node->path), NODE_FOLDER "/%s", node->name);
    if (lstat(node->path, &file) || !S_ISCHR(file.st_mode)) {
        return false;
    }
    node->number = file.st_rdev;
    return link_name(node->number, "/driver", driver, sizeof(driver)) &&
           !strcmp(driver, DRIVER_NAME) &&
           link_name(node->number, "", node->pci_address,
                     sizeof(node->pci_address));
}

/* The caller frees the items, whatever the outcome. */
static enum accel_status list_nodes(NodeList *nodes)
{
    enum accel_status status = ACCEL_OK;
    struct dirent **entries;
    int count = scandir(NODE_FOLDER, &entries, NULL, versionsort);

    if (count < 0) {
        return errno == ENOENT
                   ? ACCEL_OK
                   : error_from_errno(-errno, "cannot list " NODE_FOLDER);
    }
    for (int i = 0; i < count; i++) {
        struct backend_node node;

        if (status == ACCEL_OK && identify(entries[i]->d_name, &node)) {
            status = array_push(nodes, &node);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

enum accel_status drm_count(unsigned *count)
{
    NodeList nodes = { 0 };
    enum accel_status status = list_nodes(&nodes);

    *count = status == ACCEL_OK ? nodes.count : 0;
    free(nodes.items);
    return status;
}

static enum accel_status explain_no_node(void)
{
    glob_t bound = { 0 };

    if (glob(BOUND_NODES, 0, NULL, &bound) == 0) {
        error_set(ACCEL_ERROR_NO_DEVICE,
                  "the kernel has a qnpu device, but " NODE_FOLDER
                  "/%s is missing; a container must be given that file",
                  basename(bound.gl_pathv[0]));
    } else {
        error_set(ACCEL_ERROR_NO_DEVICE,
                  "there is no qnpu device: run the program in a guest that "
                  "has one (accel-vm -- PROGRAM), or set ACCEL_BACKEND=sim to "
                  "emulate one in this process");
    }
    globfree(&bound);
    return ACCEL_ERROR_NO_DEVICE;
}

static enum accel_status pick_node(const NodeList *nodes, unsigned index,
                                   struct backend_node *node)
{
    if (!nodes->count) {
        return explain_no_node();
    }
    if (index >= nodes->count) {
        return error_set(ACCEL_ERROR_NO_DEVICE,
                         "there is no device %u: the last is %zu (accel-vm "
                         "--devices N gives more)",
                         index, nodes->count - 1);
    }
    *node = nodes->items[index];
    return ACCEL_OK;
}

enum accel_status drm_find_node(unsigned index, struct backend_node *node)
{
    NodeList nodes = { 0 };
    enum accel_status status = list_nodes(&nodes);

    if (status == ACCEL_OK) {
        status = pick_node(&nodes, index, node);
    }
    free(nodes.items);
    return status;
}

/* Leaves the health at zero if the driver is being bound or unbound. */
static enum accel_status read_telemetry(const struct backend_node *node,
                                        struct drm_qnpu_telemetry *telemetry)
{
    char path[PATH_MAX];
    ssize_t size = -1;
    int fd, err;

    memset(telemetry, 0, sizeof(*telemetry));
    sysfs_path(path, node->number, "/telemetry");
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        size = TEMP_FAILURE_RETRY(read(fd, telemetry, sizeof(*telemetry)));
    }
    err = size < 0 ? -errno : size == sizeof(*telemetry) ? 0 : -EPROTO;
    if (fd >= 0) {
        close(fd);
    }
    return !err || err == -ENOENT || err == -ENODEV
               ? ACCEL_OK
               : error_from_errno(err, "cannot read %s", path);
}

static enum accel_status survey_node(struct backend_survey *survey,
                                     const struct backend_node *node)
{
    struct backend_sample sample = { .node = *node, .has_stats = true };

    TRY(read_telemetry(node, &sample.telemetry));
    return array_push(&survey->samples, &sample);
}

enum accel_status drm_survey(struct backend_survey *survey)
{
    NodeList nodes = { 0 };
    enum accel_status status = list_nodes(&nodes);

    for (size_t i = 0; i < nodes.count && status == ACCEL_OK; i++) {
        status = survey_node(survey, &nodes.items[i]);
    }
    free(nodes.items);
    return status;
}

/* The vendor id of a device that has left the bus reads as all ones. */
static bool is_off_the_bus(const struct backend_node *node)
{
    char path[PATH_MAX];
    uint16_t vendor;
    bool off;
    int fd;

    sysfs_path(path, node->number, "/config");
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    off = read(fd, &vendor, sizeof(vendor)) == sizeof(vendor) &&
          vendor == UINT16_MAX;
    close(fd);
    return off;
}

static enum accel_status reset_node(const struct backend_node *node)
{
    struct drm_qnpu_telemetry telemetry;
    char path[PATH_MAX];
    int fd, err;

    /* The kernel would wait for it for minutes, uninterruptibly. */
    if (is_off_the_bus(node)) {
        return error_set(ACCEL_ERROR_DEVICE_LOST,
                         "cannot reset %s: it has dropped off the bus (in "
                         "accel-vm, clear the fault all-ones first)",
                         node->name);
    }
    sysfs_path(path, node->number, "/reset");
    fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0 && (errno == EACCES || errno == EPERM || errno == EROFS)) {
        return error_set(ACCEL_ERROR_SYSTEM,
                         "no permission to reset %s: that takes root, and a "
                         "/sys that is writable",
                         node->name);
    }
    if (fd < 0) {
        return error_from_errno(-errno, "cannot open %s", path);
    }
    err = write(fd, "1", 1) < 0 ? -errno : 0;
    close(fd);
    /* The PCI core returns ENOTTY when no reset method worked. */
    if (err && err != -ENOTTY) {
        return error_from_errno(err, "cannot reset %s", node->name);
    }

    TRY(read_telemetry(node, &telemetry));
    if (err || telemetry.health != DRM_QNPU_HEALTH_RUNNING) {
        return error_set(ACCEL_ERROR_DEVICE_LOST,
                         "%s did not come back from its reset; the kernel's "
                         "log says why",
                         node->name);
    }
    return ACCEL_OK;
}

static enum accel_status reset_among(const NodeList *nodes,
                                     const char *pci_address)
{
    for (size_t i = 0; i < nodes->count; i++) {
        if (!strcmp(nodes->items[i].pci_address, pci_address)) {
            return reset_node(&nodes->items[i]);
        }
    }
    return error_set(ACCEL_ERROR_NO_DEVICE,
                     "there is no qnpu device at \"%.64s\"", pci_address);
}

enum accel_status drm_reset(const char *pci_address)
{
    NodeList nodes = { 0 };
    enum accel_status status = list_nodes(&nodes);

    if (status == ACCEL_OK) {
        status = reset_among(&nodes, pci_address);
    }
    free(nodes.items);
    return status;
}
