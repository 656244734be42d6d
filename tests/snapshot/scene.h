/* SPDX-License-Identifier: MIT */
/*
 * Two streams whose jobs keep every engine in the middle of a packet. All their
 * memory is HBM, so the chip's state is the whole of it, and strides of zero
 * keep it small. version-1.state was saved from it: if the jobs change, keep
 * what that sample needs.
 */
#ifndef TESTS_SNAPSHOT_SCENE_H
#define TESTS_SNAPSHOT_SCENE_H

#include "state.h"

/* Every host has this SIMD level. Chip 1 is not there. */
#define SCENE_SETTINGS "simd=portable,chips=2"

/*
 * Submits the jobs to a rig from paused_rig(), and leaves it paused. The
 * convolution's outputs share one place, which keeps a state small, unless they
 * are @spread. Several workers would race for that place.
 */
void scene_begin(struct rig *rig, bool spread);
/* Every job has ended, or its stream has stopped. */
/* Instead: four jobs that each repeat a fill by jumping back. */
void scene_begin_jumps(struct rig *rig, uint64_t iterations);
bool scene_is_over(const struct rig *rig);
/* Lets the paused chip run one slice. */
void scene_step(struct rig *rig);
/* Says what is wrong with the results and the counters, or returns NULL. */
const char *scene_check(struct rig *rig);

#endif
