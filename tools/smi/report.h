/* SPDX-License-Identifier: MIT */
/*
 * A report: a reading as JSON, {"devices": [...], "processes": [...]}. Every
 * form of output is made from it, so that they all agree. Each record has all
 * of its fields, and one that is not known is null.
 */
#ifndef SMI_REPORT_H
#define SMI_REPORT_H

#include <jansson.h>

#include "accel/monitor.h"

/* Utilisation is measured from the first of @earlier that has the device. */
json_t *report_new(const struct accel_reading *reading,
                   struct accel_reading *const *earlier, size_t earlier_count);

/* Records whose values are all null, to list the names of the fields. */
json_t *report_blank_device(void);
json_t *report_blank_process(void);

/*
 * Keeps only the devices in @list, which has the syntax of --device, and their
 * processes. NULL keeps all. With @strict, it exits with an error if a listed
 * device is missing or if there is no device at all.
 */
void report_select(json_t *report, const char *list, bool strict);

/* By a path such as "hbm.used_bytes"; NULL if there is no such field. */
json_t *field(const json_t *record, const char *path);

static inline const char *field_text(const json_t *record, const char *path)
{
    return json_string_value(field(record, path));
}

static inline double field_number(const json_t *record, const char *path)
{
    return json_number_value(field(record, path));
}

/*
 * A value as one line with control characters escaped, to free(). Null gives an
 * empty string.
 */
char *value_text(const json_t *value);

#endif
