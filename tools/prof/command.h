/* SPDX-License-Identifier: MIT */
/* Runs the command that is profiled. */
#ifndef PROF_COMMAND_H
#define PROF_COMMAND_H

#include "prof.h"

/*
 * Returns its status, as a shell would. Its records are written to @folder,
 * because a command in a VM can write there too.
 */
int command_record(char **argv, const char *folder, Recording *recording);

#endif
