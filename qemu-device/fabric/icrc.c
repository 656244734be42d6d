/* SPDX-License-Identifier: MIT */
/*
 * The invariant CRC: Ethernet's CRC-32 of the whole packet, with ones in the
 * fields that a router may change. A UDP socket does not expose the IP header,
 * so this assumes the header that Linux builds for an unconnected socket with
 * fragmentation disabled.
 */
#include "udp.h"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <string.h>

#define POLYNOMIAL 0xedb88320
#define SLICES 8
#define BTH_VARIANT_BYTE 4

/* Table N is for a byte that is followed by N more bytes. */
static uint32_t tables[SLICES][256];

static void make_tables(void)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;

        for (unsigned bit = 0; bit < 8 * SLICES; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
            tables[bit / 8][byte] = crc;
        }
    }
}

static uint32_t extend(uint32_t crc, const void *data, size_t size)
{
    const uint8_t *bytes = data;

    for (; size >= SLICES; size -= SLICES, bytes += SLICES) {
        uint64_t word;

        memcpy(&word, bytes, sizeof(word));
        word ^= crc;
        crc = 0;
#pragma GCC unroll 8
        for (unsigned i = 0; i < SLICES; i++) {
            crc ^= tables[SLICES - 1 - i][word >> 8 * i & 0xff];
        }
    }
    while (size--) {
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes++) & 0xff];
    }
    return crc;
}

uint32_t qnpu_icrc(const struct sockaddr_in *from, const struct sockaddr_in *to,
                   const uint8_t *bytes, uint32_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint16_t length = sizeof(struct udphdr) + size + QNPU_ICRC_SIZE;
    struct {
        uint64_t local_route;
        struct iphdr ip;
        struct udphdr udp;
        uint8_t bth[QNPU_BTH_SIZE];
    } head = {
        .local_route = UINT64_MAX,
        .ip = { .version = IPVERSION,
                .ihl = sizeof(head.ip) / 4,
                .tos = UINT8_MAX,
                .tot_len = htons(sizeof(head.ip) + length),
                .frag_off = htons(IP_DF),
                .ttl = UINT8_MAX,
                .protocol = IPPROTO_UDP,
                .check = UINT16_MAX,
                .saddr = from->sin_addr.s_addr,
                .daddr = to->sin_addr.s_addr },
        .udp = { .source = from->sin_port,
                 .dest = to->sin_port,
                 .len = htons(length),
                 .check = UINT16_MAX },
    };

    pthread_once(&once, make_tables);
    memcpy(head.bth, bytes, sizeof(head.bth));
    head.bth[BTH_VARIANT_BYTE] = UINT8_MAX;
    return ~extend(extend(UINT32_MAX, &head, sizeof(head)),
                   bytes + QNPU_BTH_SIZE, size - QNPU_BTH_SIZE);
}
