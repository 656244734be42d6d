/* SPDX-License-Identifier: MIT */
/* What firmware and a driver would do for the device below root port @dev. */
#ifndef TESTS_QTEST_DEVICE_H
#define TESTS_QTEST_DEVICE_H

#include <linux/pci_regs.h>

#include "../driver/packets.h"
#include "qemu.h"
#include "qnpu/figures.h"
#include "qnpu/mmu.h"
#include "qnpu/regs.h"
#include "qnpu/stream.h"

#define QNPU0 "-device qnpu,id=qnpu0,bus=rp0"
#define QNPU1 "-device qnpu,id=qnpu1,bus=rp1"
#define SMALL ",hbm-size=1G"

/* Where things are on the bus. */
#define PORT_CONFIG(dev) (0xb0000000 + (((dev) + 1) << 15))
#define CONFIG(dev) (0xb0000000 + (((dev) + 1) << 20))
#define HBM(dev) (((dev) + 1ULL) << 40)
#define REGS(dev) (HBM(dev) + 512 * GIB)
#define DOORBELLS(dev) (REGS(dev) + GIB)

/*
 * Stream 0 sees huge pages: at VA_RAM the guest's RAM from RAM(dev), at VA_HBM
 * the start of HBM, and at VA_SPARE what map_spare() put there.
 */
#define HUGE_PAGE (2 * MIB)
#define RAM(dev) (32 * MIB * ((dev) + 1))
#define VA_RAM (2 * HUGE_PAGE)
#define VA_HBM (4 * HUGE_PAGE)
#define VA_SPARE (6 * HUGE_PAGE)
#define RING(dev) (RAM(dev) + HUGE_PAGE + 64 * KIB)
#define ring_field(dev, field)                              \
    bus_read(RING(dev) + offsetof(struct qnpu_ring, field), \
             sizeof(((struct qnpu_ring *)0)->field))

/* Return the address of a capability of the function at @config. */
uint64_t find_capability(uint64_t config, unsigned id);
uint64_t find_extended_capability(uint64_t config, unsigned id);
void set_bits(uint64_t addr, uint16_t bits);

/* Assigns the BARs and turns on memory, bus mastering and MSI-X. */
void enumerate(int dev);
/* Lets PCIe errors through to the root port. */
void enable_error_reporting(int dev);
void boot(int dev);
/* Makes context 0 and stream 0. */
void open_stream(int dev);
/* Starts QEMU and does all three for device 0. */
void start_with_stream(const char *args);
void wipe(int dev);
void function_reset(int dev);
void hot_add(int dev, const char *properties);
void hot_remove(int dev);

uint64_t reg_read(int dev, unsigned reg);
void reg_write(int dev, unsigned reg, uint64_t value);
/* Return the command's status. */
unsigned command_with(int dev, unsigned code, const uint64_t *args);
#define command(dev, code, ...) \
    command_with(dev, code, (uint64_t[QNPU_CMD_ARGS]){ __VA_ARGS__ })

/* Whether the vector's message has arrived since the last call. */
bool take_interrupt(int dev, unsigned vector);

void map_spare(int dev, uint64_t bus_addr);
void submit(int dev, unsigned engine, const struct packets *p);
/* Waits for all submitted jobs, and returns the stream's error class. */
unsigned finish(int dev);
unsigned run(int dev, unsigned engine, const struct packets *p);
unsigned run_store(int dev, uint64_t va, uint64_t value);
/* Starts a job that counts at VA_RAM for ever, and sees it count. */
void start_counting(int dev);
void assert_counting(int dev);
void assert_not_counting(int dev);
void assert_gemm_is_right(int dev);

#endif
