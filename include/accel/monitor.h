/* SPDX-License-Identifier: MIT */
/*
 * Monitors devices without opening them.
 *
 * A reading is a snapshot of the state of every device that this process could
 * open. It keeps no device open, and needs no permission on the device nodes.
 * It can be taken while a device is hung, wedged, being reset or being removed;
 * such a device delays it by at most a second.
 */
#ifndef ACCEL_MONITOR_H
#define ACCEL_MONITOR_H

#include "accel/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

struct accel_reading;

enum accel_reading_flags {
    /* Also search /proc for the processes that have a device open. */
    ACCEL_READING_PROCESSES = 1 << 0,
};

/* Succeeds even if there are no devices. */
enum accel_status accel_reading_take(uint32_t flags,
                                     struct accel_reading **reading);
void accel_reading_destroy(struct accel_reading *reading);

/*
 * In the functions below, @device is an index below this count, as for
 * accel_device_open(). Adding or removing a device may change the indices of
 * others, but not their names.
 */
unsigned accel_reading_device_count(const struct accel_reading *reading);

enum accel_health {
    /* The device accepts work, even if one of its jobs has hung. */
    ACCEL_HEALTH_RUNNING = 1,
    /* Work waits for the end of a PCI reset. */
    ACCEL_HEALTH_RESETTING = 2,
    /* Recovery has failed: see accel_device_reset(). */
    ACCEL_HEALTH_WEDGED = 3,
    /*
     * The device is being added or removed. Only its name, path and address are
     * known.
     */
    ACCEL_HEALTH_ABSENT = 4,
};

/* "running", "resetting", "wedged", "absent", or NULL. */
const char *accel_health_name(enum accel_health health);

/* The strings are valid as long as the reading, and are never NULL. */
struct accel_device_state {
    size_t struct_size;
    const char *name;        /* "accel1"; on the sim backend, "sim1" */
    const char *path;        /* "/dev/accel/accel1"; empty on sim */
    const char *pci_address; /* "0000:02:00.0"; empty on sim */
    const char *profile;
    const char *firmware_version;
    /* The fabric's topology: "all-to-all-8" (for 8 chips) or "torus-4x2x2". */
    const char *topology;
    enum accel_health health;
    uint32_t chip_id;
    uint32_t chips; /* in its fabric, which may span several hosts */
    uint32_t port_count;
    uint64_t hbm_total;
    uint64_t hbm_used;
    uint64_t hbm_available;

    /*
     * The remaining fields, the counters and the ports are as the chip reported
     * them at @time_ns, on CLOCK_MONOTONIC. @responding says whether the chip
     * answered when this reading was taken.
     */
    uint64_t time_ns;
    /*
     * Time spent on jobs since power-on, which no reset clears. Between two
     * readings, utilisation is the change in @busy_ns divided by the change in
     * @time_ns. The counters "mme_ns", "tpc_ns", "dma0_ns", "dma1_ns" and
     * "nic_ns" divide @busy_ns among the engines.
     */
    uint64_t busy_ns;
    double celsius;
    double throttle_celsius;
    double watts;
    double limit_watts;
    double joules; /* since power-on */
    bool throttled;
    bool responding;
    uint8_t reserved[6];
};

enum accel_status accel_reading_get_device(const struct accel_reading *reading,
                                           unsigned device,
                                           struct accel_device_state *state);

/*
 * Like the accel_device_get functions in accel/runtime.h. An absent device
 * gives DEVICE_LOST.
 */
enum accel_status accel_reading_get_figure(const struct accel_reading *reading,
                                           unsigned device, const char *name,
                                           uint64_t *value);
enum accel_status accel_reading_get_counter(const struct accel_reading *reading,
                                            unsigned device, const char *name,
                                            uint64_t *value);
enum accel_status accel_reading_get_port(const struct accel_reading *reading,
                                         unsigned device, unsigned port,
                                         struct accel_port_info *info);

/*
 * The number of links on a shortest path to the chip @chip_id, whether they are
 * up or not: 0 to itself, 1 to a neighbour, 2 through a switch. INVALID unless
 * both chips are in the fabric.
 */
enum accel_status accel_reading_get_hops(const struct accel_reading *reading,
                                         unsigned device, uint32_t chip_id,
                                         unsigned *hops);

/*
 * How many errors or recovery steps of one kind the driver has counted since it
 * was bound to the device: "ecc_corrected", "chip_resets". The sim backend
 * counts none, and gives UNSUPPORTED.
 */
enum accel_status
accel_reading_get_incidents(const struct accel_reading *reading,
                            unsigned device, const char *name, uint64_t *count);
/*
 * The names that accel_reading_get_incidents() accepts, from index 0 until
 * NULL.
 */
const char *accel_incident_name(unsigned index);

/*
 * One process's use of one device. An open device that several processes share,
 * as after fork(), is attributed to the one with the lowest pid.
 */
struct accel_process_state {
    size_t struct_size;
    /* Set by the process itself, so it may hold any bytes, not just UTF-8. */
    const char *name;
    int32_t pid;
    uint32_t device;
    uint64_t hbm_bytes;
    uint64_t host_bytes;
    uint64_t busy_ns;
};

/*
 * Processes are sorted by pid. Only root sees other users' processes. The list
 * is empty without ACCEL_READING_PROCESSES, and on the sim backend.
 */
unsigned accel_reading_process_count(const struct accel_reading *reading);
enum accel_status accel_reading_get_process(const struct accel_reading *reading,
                                            unsigned index,
                                            struct accel_process_state *state);

/*
 * Does a PCI reset, which ends every stream, wipes HBM and recovers a wedged
 * device. The device keeps its name. Needs root and a writable /sys. Returns
 * DEVICE_LOST if the device is not running afterwards.
 */
enum accel_status accel_device_reset(const char *pci_address);

#ifdef __cplusplus
}
#endif

#endif
