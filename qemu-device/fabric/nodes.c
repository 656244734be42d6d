/* SPDX-License-Identifier: MIT */
/* Reads the list of a fabric's nodes. */
#include "udp.h"

#include <arpa/inet.h>
#include <string.h>

#include "../chip/util/util.h"

#define MAX_ITEM 32

static bool parse_decimal(const char *text, uint64_t most, uint64_t *number)
{
    return !text[strspn(text, "0123456789")] &&
           qnpu_parse_number(text, number) && *number <= most;
}

/* Returns a range's first address, and the low byte of its last address. */
static bool parse_item(char *item, struct sockaddr_in *first, uint64_t *last)
{
    char *port_text = item, *last_text = strsep(&port_text, ":");
    const char *address = strsep(&last_text, "-");
    uint64_t port = QNPU_ROCE_PORT;
    uint32_t host;

    *first = (struct sockaddr_in){ .sin_family = AF_INET };
    if (inet_pton(AF_INET, address, &first->sin_addr) != 1 ||
        (port_text && !parse_decimal(port_text, UINT16_MAX, &port))) {
        return false;
    }
    first->sin_port = htons(port);
    host = ntohl(first->sin_addr.s_addr);
    *last = host & UINT8_MAX;
    return port && host && host < INADDR_UNSPEC_GROUP &&
           (!last_text || (parse_decimal(last_text, UINT8_MAX, last) &&
                           *last >= (host & UINT8_MAX)));
}

static bool add_node(struct qnpu_nodes *nodes, struct sockaddr_in address,
                     struct qnpu_message *why)
{
    if (qnpu_nodes_find(nodes, &address) < nodes->count) {
        return qnpu_explain(why, "nodes has %s twice",
                            qnpu_address_text(&address).text);
    }
    if (nodes->count == QNPU_MAX_NODES) {
        return qnpu_explain(why, "there can be at most %d nodes",
                            QNPU_MAX_NODES);
    }
    nodes->addresses[nodes->count++] = address;
    return true;
}

bool qnpu_nodes_parse(struct qnpu_nodes *nodes, const char *text,
                      struct qnpu_message *why)
{
    nodes->count = 0;
    for (bool more = *text; more; text++) {
        size_t length = strcspn(text, "+");
        char item[MAX_ITEM + 1] = "";
        struct sockaddr_in address;
        uint64_t last;

        memcpy(item, text, qnpu_min(length, MAX_ITEM));
        if (length > MAX_ITEM || !parse_item(item, &address, &last)) {
            return qnpu_explain(why,
                                "nodes takes ADDRESS[-LAST][:PORT] with + "
                                "between, each the IPv4 address of one host, "
                                "not \"%.*s\"",
                                (int)qnpu_min(length, 64), text);
        }
        for (uint32_t host = ntohl(address.sin_addr.s_addr),
                      end = (host & ~UINT8_MAX) + last;
             host <= end; host++) {
            address.sin_addr.s_addr = htonl(host);
            if (!add_node(nodes, address, why)) {
                return false;
            }
        }
        text += length;
        more = *text;
    }
    return true;
}

bool qnpu_nodes_parse_mtu(struct qnpu_nodes *nodes, const char *text,
                          struct qnpu_message *why)
{
    uint64_t mtu;

    if (!qnpu_parse_number(text, &mtu) || mtu < QNPU_LEAST_MTU ||
        mtu > QNPU_ROCE_MTU || mtu & (mtu - 1)) {
        return qnpu_explain(
            why, "link-mtu must be 256, 512, 1024, 2048 or 4096, not \"%.32s\"",
            text);
    }
    nodes->mtu = mtu;
    return true;
}

unsigned qnpu_nodes_find(const struct qnpu_nodes *nodes,
                         const struct sockaddr_in *address)
{
    unsigned node = 0;

    while (node < nodes->count &&
           !qnpu_address_is(&nodes->addresses[node], address)) {
        node++;
    }
    return node;
}
