/* SPDX-License-Identifier: MIT */
/* The length of an array. */
#ifndef COMMON_COUNT_H
#define COMMON_COUNT_H

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#endif
