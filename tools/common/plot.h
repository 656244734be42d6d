/* SPDX-License-Identifier: MIT */
/* Line and scatter plots as SVG. Every string may hold any bytes. */
#ifndef COMMON_PLOT_H
#define COMMON_PLOT_H

#include <stdbool.h>
#include <stdio.h>

/* A point is skipped if it is not finite, or not positive on a log axis. */
typedef struct PlotPoint {
    double x, y;
    /*
     * May be NULL. Shown as a tooltip, and drawn if earlier labels leave room.
     */
    const char *label;
} PlotPoint;

typedef enum PlotStyle {
    PLOT_CURVE, /* marks, joined in their order */
    PLOT_MARKS,
    PLOT_GUIDE, /* a dashed line, such as a limit */
} PlotStyle;

typedef struct PlotSeries {
    const char *name; /* for the legend, or NULL */
    PlotStyle style;
    const PlotPoint *points;
    size_t count;
} PlotSeries;

typedef enum PlotScale {
    PLOT_LINEAR, /* includes zero */
    PLOT_LOG,
    PLOT_LOG2, /* with ticks at powers of two */
} PlotScale;

typedef struct PlotAxis {
    const char *label;
    PlotScale scale;
} PlotAxis;

typedef struct Plot {
    const char *title; /* or NULL */
    PlotAxis x, y;
    const PlotSeries *series;
    size_t count;
} Plot;

/* One picture, with its plots in rows of two. */
typedef struct Figure {
    const char *title;
    const char *note; /* a line under the title, or NULL */
    const Plot *plots;
    size_t count;
} Figure;

void figure_write(FILE *out, const Figure *figure);
/* On failure, errno has the cause. */
bool figure_save(const char *path, const Figure *figure);

#endif
