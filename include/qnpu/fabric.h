/* SPDX-License-Identifier: MIT */
/*
 * The topology of a fabric, derived from the chips' hardware parameters. The
 * chip uses it for routing and timing, and the compiler to choose a
 * collective's algorithm.
 *
 * A chip's ports are divided evenly among its directions, called "ways" here.
 * In a torus, way 2d leads up axis d and way 2d + 1 leads down it. In an
 * all-to-all fabric there is one way to each other chip of the group, in chip
 * order, and a last one to the switch that joins the groups.
 */
#ifndef QNPU_FABRIC_H
#define QNPU_FABRIC_H

#include <math.h>
#include <stdint.h>

#include "figures.h"

#define QNPU_FABRIC_AXES	3
#define QNPU_SWITCH_HOPS	2

struct qnpu_fabric_shape {
	/* Axis 0 varies fastest in chip numbers. If all-to-all, it is the group. */
	unsigned int size[QNPU_FABRIC_AXES];
	/* The number of torus axes, or 0 if all-to-all. */
	unsigned int dims;
	unsigned int ways;
	unsigned int group;
};

/* The smallest divisor of @chips that is at least its @axes-th root. */
static inline unsigned int qnpu_longest_side(unsigned int chips, unsigned int axes)
{
	unsigned int side = 1;

	while (chips % side || pow(side, axes) < chips) {
		side++;
	}
	return side;
}

/* Axes whose length is given as zero are made as equal as possible. */
static inline struct qnpu_fabric_shape qnpu_fabric_shape(const uint64_t *figures)
{
	unsigned int left = figures[QNPU_FIGURE_CHIPS], axis;
	struct qnpu_fabric_shape shape = {
		.size = { 1, 1, 1 },
		.dims = figures[QNPU_FIGURE_LINK_DIMS],
		.ways = 2 * figures[QNPU_FIGURE_LINK_DIMS],
		.group = figures[QNPU_FIGURE_LINK_GROUP],
	};

	if (!shape.dims) {
		shape.ways = shape.group;
		shape.size[0] = shape.group;
		shape.size[1] = (left + shape.group - 1) / shape.group;
	}
	for (axis = 0; axis < shape.dims; axis++) {
		shape.size[axis] = axis < 2 ? figures[QNPU_FIGURE_FABRIC_X + axis] : 0;
		if (!shape.size[axis]) {
			shape.size[axis] = qnpu_longest_side(left, shape.dims - axis);
		}
		left = (left + shape.size[axis] - 1) / shape.size[axis];
	}
	return shape;
}

/* The difference between the numbers of neighbouring chips along @axis. */
static inline unsigned int qnpu_fabric_stride(const struct qnpu_fabric_shape *shape,
					      unsigned int axis)
{
	return (axis > 0 ? shape->size[0] : 1) * (axis > 1 ? shape->size[1] : 1);
}

static inline unsigned int qnpu_fabric_place(const struct qnpu_fabric_shape *shape,
					     unsigned int chip, unsigned int axis)
{
	return chip / qnpu_fabric_stride(shape, axis) % shape->size[axis];
}

static inline int qnpu_fabric_wraps(const struct qnpu_fabric_shape *shape, unsigned int axis)
{
	return shape->size[axis] > 2 && shape->size[axis] % shape->group == 0;
}

/* A shortest path, as one leg for each axis that it travels along. */
struct qnpu_route {
	unsigned int legs, hops;
	unsigned int way[QNPU_FABRIC_AXES];
	/* The number of links that each leg crosses. */
	unsigned int links[QNPU_FABRIC_AXES];
};

/* The route from a chip to itself has no legs. */
static inline struct qnpu_route qnpu_route(const struct qnpu_fabric_shape *shape,
					   unsigned int from, unsigned int to)
{
	struct qnpu_route route = { 0 };
	unsigned int axis;

	if (!shape->dims && from != to) {
		int near = from / shape->group == to / shape->group;

		route.legs = 1;
		route.links[0] = 1;
		route.way[0] = near ? to % shape->group - (to > from) : shape->ways - 1;
		route.hops = near ? 1 : QNPU_SWITCH_HOPS;
	}
	for (axis = 0; axis < shape->dims; axis++) {
		unsigned int start = qnpu_fabric_place(shape, from, axis);
		unsigned int end = qnpu_fabric_place(shape, to, axis);
		unsigned int down = end < start, links = down ? start - end : end - start;

		if (qnpu_fabric_wraps(shape, axis) && 2 * links > shape->size[axis]) {
			links = shape->size[axis] - links;
			down = !down;
		}
		if (links) {
			route.way[route.legs] = 2 * axis + down;
			route.links[route.legs++] = links;
			route.hops += links;
		}
	}
	return route;
}

/* Nanoseconds to send @bytes over all the ports of one way. */
static inline double qnpu_way_ns(const uint64_t *figures, const struct qnpu_fabric_shape *shape,
				 double bytes)
{
	return bytes * 1e12 * shape->ways / fmax(figures[QNPU_FIGURE_LINK_COUNT], 1) /
	       figures[QNPU_FIGURE_LINK_RATE] / figures[QNPU_FIGURE_LINK_EFFICIENCY];
}

#endif
