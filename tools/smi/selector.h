/* SPDX-License-Identifier: MIT */
/*
 * Kubernetes' label selectors, such as "node=a,device notin (accel0,accel1)".
 */
#ifndef SMI_SELECTOR_H
#define SMI_SELECTOR_H

#include <jansson.h>

enum selection {
    SELECTION_INVALID,
    SELECTION_OUT,
    SELECTION_IN,
};

/* @labels is an object of strings. It does not affect a selector's validity. */
enum selection selector_apply(const char *selector, const json_t *labels);

#endif
