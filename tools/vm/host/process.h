/* SPDX-License-Identifier: MIT */
/* Processes that do not outlive the one that started them. */
#ifndef VM_PROCESS_H
#define VM_PROCESS_H

#include <sys/types.h>

/* fork(), with a child that is killed when the caller ends. */
pid_t fork_dependent(void);

#endif
