/* SPDX-License-Identifier: MIT */
/*
 * The format of a device's "telemetry" file in sysfs. One read() returns a
 * sample of everything that a monitor needs, in the CPU's byte order. The
 * struct is only ever appended to.
 *
 * A read queries the chip, and waits at most one second. If the chip is being
 * reset, is wedged or does not respond in time, the previous sample is
 * returned.
 */
#ifndef QNPU_TELEMETRY_FORMAT_H
#define QNPU_TELEMETRY_FORMAT_H

#include <linux/types.h>

/* The counters in the "errors" directory. They start at zero when the driver binds. */
enum drm_qnpu_incident {
	DRM_QNPU_INCIDENT_FAULTS = 0,
	DRM_QNPU_INCIDENT_TIMEOUTS = 1,
	DRM_QNPU_INCIDENT_BAD_COMPLETIONS = 2,
	DRM_QNPU_INCIDENT_LOST_INTERRUPTS = 3,
	DRM_QNPU_INCIDENT_FIRMWARE_FAILURES = 4,
	DRM_QNPU_INCIDENT_ENGINE_RESETS = 5,
	DRM_QNPU_INCIDENT_CHIP_RESETS = 6,
	DRM_QNPU_INCIDENT_HBM_LOSSES = 7,
	DRM_QNPU_INCIDENT_ECC_CORRECTED = 8,
	DRM_QNPU_INCIDENT_ECC_UNCORRECTED = 9,
	DRM_QNPU_INCIDENT_RETIRED_PAGES = 10,
	DRM_QNPU_INCIDENT_THROTTLES = 11,
	DRM_QNPU_INCIDENT_PCIE_ERRORS = 12,
	DRM_QNPU_INCIDENT_LINK_DOWNS = 13,
	DRM_QNPU_INCIDENT_END
};

/* The lengths of the arrays below. Entries that are not in use are zero. */
#define DRM_QNPU_TELEMETRY_INCIDENTS	24
#define DRM_QNPU_TELEMETRY_FIGURES	64
#define DRM_QNPU_TELEMETRY_COUNTERS	64
#define DRM_QNPU_TELEMETRY_PORTS	64

/** enum drm_qnpu_health - Whether a device accepts work. */
enum drm_qnpu_health {
	/** @DRM_QNPU_HEALTH_RUNNING: It accepts work, resuming first if necessary. */
	DRM_QNPU_HEALTH_RUNNING = 1,
	/** @DRM_QNPU_HEALTH_RESETTING: Work waits for the end of a PCI reset. */
	DRM_QNPU_HEALTH_RESETTING = 2,
	/** @DRM_QNPU_HEALTH_WEDGED: It accepts none until a rebind or a PCI reset. */
	DRM_QNPU_HEALTH_WEDGED = 3,
};

/** struct drm_qnpu_telemetry_port - A port, as in struct drm_qnpu_port_state. */
struct drm_qnpu_telemetry_port {
	/** @state: An enum qnpu_port_state. */
	__u32 state;
	/** @peer: The chip-id at its far end, or QNPU_PEER_NONE. */
	__u32 peer;
	/** @tx_bytes: Sent since power-on, with headers. */
	__u64 tx_bytes;
	/** @rx_bytes: Received likewise. */
	__u64 rx_bytes;
	/** @tx_frames: Sent since power-on. */
	__u64 tx_frames;
	/** @rx_frames: Received likewise. */
	__u64 rx_frames;
};

/** struct drm_qnpu_telemetry_chip - One sample of the chip's registers. */
struct drm_qnpu_telemetry_chip {
	/** @time_ns: When it was taken, on CLOCK_MONOTONIC. */
	__u64 time_ns;
	/** @temperature: In millidegrees Celsius. */
	__u64 temperature;
	/** @throttle_at: Likewise. */
	__u64 throttle_at;
	/** @throttled: 0 or 1. */
	__u64 throttled;
	/** @power: In microwatts. */
	__u64 power;
	/** @energy: In microjoules since power-on. */
	__u64 energy;
	/** @counters: By enum qnpu_counter. */
	__u64 counters[DRM_QNPU_TELEMETRY_COUNTERS];
	/** @ports: The first link-count entries are valid. */
	struct drm_qnpu_telemetry_port ports[DRM_QNPU_TELEMETRY_PORTS];
};

/** struct drm_qnpu_telemetry - The content of the file. */
struct drm_qnpu_telemetry {
	/** @health: An enum drm_qnpu_health. */
	__u32 health;
	/** @responding: 1 if the chip answered this read, and 0 if @chip is older. */
	__u32 responding;
	/** @firmware_version: Major in bits 31:16, minor in 15:0. */
	__u32 firmware_version;
	/** @pad: Zero. */
	__u32 pad;
	/** @profile: Its name, with a NUL. */
	char profile[32];
	/** @hbm_used: As in struct drm_qnpu_memory_info. */
	__u64 hbm_used;
	/** @hbm_available: Likewise. */
	__u64 hbm_available;
	/** @incidents: By enum drm_qnpu_incident. */
	__u64 incidents[DRM_QNPU_TELEMETRY_INCIDENTS];
	/** @figures: By enum qnpu_figure. */
	__u64 figures[DRM_QNPU_TELEMETRY_FIGURES];
	/** @chip: Sensors, counters and ports. */
	struct drm_qnpu_telemetry_chip chip;
};

#endif
