/* SPDX-License-Identifier: MIT */
/* Searches for the best-connected set of devices. */
#include "prefer.h"

/* Enough to try every set of up to 18 devices. Beyond that, low indices win. */
#define MAX_TRIES 50000

typedef struct Search {
    const Inventory *inventory;
    DeviceSet available;
    unsigned tries;
    DeviceSet best;
    unsigned best_score;
} Search;

static unsigned links_within(const Inventory *inventory, DeviceSet set)
{
    unsigned ends = 0;

    for (DeviceSet left = set; left; left &= left - 1) {
        const Device *device = &inventory->devices[__builtin_ctzll(left)];

        ends += __builtin_popcountll(device->neighbours & set);
    }
    return ends;
}

static void weigh(Search *search, DeviceSet set)
{
    unsigned score =
        links_within(search->inventory, set) * MAX_DEVICES * MAX_DEVICES +
        links_within(search->inventory, search->available & ~set);

    if (!search->tries++ || score > search->best_score) {
        search->best = set;
        search->best_score = score;
    }
}

static void grow(Search *search, DeviceSet set, DeviceSet candidates,
                 int missing)
{
    if (!missing) {
        weigh(search, set);
        return;
    }
    while (__builtin_popcountll(candidates) >= missing &&
           search->tries < MAX_TRIES) {
        DeviceSet lowest = candidates & -candidates;

        candidates ^= lowest;
        grow(search, set | lowest, candidates, missing - 1);
    }
}

DeviceSet prefer(const Inventory *inventory, DeviceSet available,
                 DeviceSet required, unsigned count)
{
    Search search = { inventory, available };

    grow(&search, required, available & ~required,
         (int)count - __builtin_popcountll(required));
    return search.best;
}
