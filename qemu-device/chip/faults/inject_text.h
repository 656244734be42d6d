/* SPDX-License-Identifier: MIT */
/* The names of the faults, and the text that arms one. */
#ifndef QNPU_CHIP_INJECT_TEXT_H
#define QNPU_CHIP_INJECT_TEXT_H

#include "../engine/fault_slot.h"

bool qnpu_injection_parse(struct qnpu_injection *injection, const char *text,
                          const uint64_t *figures, struct qnpu_message *why);
bool qnpu_fault_find(const char *name, enum qnpu_fault *fault,
                     struct qnpu_message *why);
/* False if the fault takes no value. */
bool qnpu_fault_range(enum qnpu_fault fault, const uint64_t *figures,
                      uint64_t *least, uint64_t *most);
/* Fills in the name and the description. */
struct qnpu_fault_status qnpu_fault_describe(enum qnpu_fault fault);

#endif
