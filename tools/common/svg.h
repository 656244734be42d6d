/* SPDX-License-Identifier: MIT */
/* The parts that every SVG picture has. Lengths are in pixels. */
#ifndef COMMON_SVG_H
#define COMMON_SVG_H

#include <stdint.h>
#include <stdio.h>

/* The width of a character at the usual size. The font is monospaced. */
#define SVG_COLUMN 6.7
#define SVG_LINE 14
/* The height of the heading that svg_begin() draws. */
#define SVG_HEADING 56

/* @note is a second line under the title, or NULL. */
void svg_begin(FILE *out, double width, double height, const char *title,
               const char *note);
void svg_end(FILE *out);

/* Escapes any bytes as XML text, cut to @columns (SIZE_MAX for no limit). */
void svg_escape(FILE *out, const char *text, size_t columns);

/* A text element of at most @width. @attributes is markup. */
void svg_text(FILE *out, double x, double y, double width,
              const char *attributes, const char *text);

/* Colours that differ for colour-blind readers too. They repeat. */
#define SVG_COLOURS 7
const char *svg_colour(size_t index);

/* 1, 2 or 5 times a power of ten, which cuts @range into about @parts. */
double svg_tick_step(double range, double parts);

#endif
