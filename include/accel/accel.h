/* SPDX-License-Identifier: MIT */
/*
 * All of libaccel. It has three levels, and each can be used alone: the
 * runtime, command buffers, and graphs. docs/glossary.md defines the terms.
 */
#ifndef ACCEL_ACCEL_H
#define ACCEL_ACCEL_H

#include "accel/runtime.h"
#include "accel/cmdbuf.h"
#include "accel/graph.h"
#include "accel/recipe.h"
#include "accel/target.h"
#include "accel/pool.h"
#include "accel/tensor.h"
#include "accel/cache.h"
#include "accel/collective.h"
#include "accel/shard.h"
#include "accel/kernel.h"
#include "accel/inspect.h"
#include "accel/replay.h"
#include "accel/monitor.h"
#include "accel/ops.h"

#endif
