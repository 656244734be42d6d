/* SPDX-License-Identifier: MIT */
/* Line and scatter plots as SVG. */
#include "plot.h"

#include <math.h>

#include "svg.h"
#include "text.h"

/* In pixels: a plot's cell, and the margins of its frame in that cell. */
#define ALONE_WIDTH 900
#define ALONE_HEIGHT 540
#define CELL_WIDTH 520
#define CELL_HEIGHT 350
#define LEFT 72
#define RIGHT 24
#define BOTTOM 52
#define MARK 4
#define KEY 22
#define TICK_PITCH 70

#define MAX_LABELS 64
#define LABEL_COLUMNS 28
#define MAX_LEGEND_ROWS 6
/* Keeps the arithmetic on a range finite. */
#define MAX_VALUE 1e100

typedef struct Box {
    double x, y, width, height;
} Box;

/* @low and @high are logarithms on a log axis. */
typedef struct Range {
    PlotScale scale;
    double low, high;
} Range;

typedef struct Canvas {
    FILE *out;
    const Plot *plot;
    Box frame;
    Range x, y;
    Box labels[MAX_LABELS];
    size_t label_count;
} Canvas;

static double to_scale(PlotScale scale, double value)
{
    return scale == PLOT_LINEAR ? value
           : scale == PLOT_LOG  ? log10(value)
                                : log2(value);
}

static bool fits(PlotScale scale, double value)
{
    return fabs(value) < MAX_VALUE &&
           (scale == PLOT_LINEAR || value > 1 / MAX_VALUE);
}

static bool is_drawn(const Plot *plot, const PlotPoint *point)
{
    return fits(plot->x.scale, point->x) && fits(plot->y.scale, point->y);
}

static Range find_range(const Plot *plot, bool vertical)
{
    PlotScale scale = vertical ? plot->y.scale : plot->x.scale;
    double low = INFINITY, high = -INFINITY, pad;

    for (size_t s = 0; s < plot->count; s++) {
        for (size_t i = 0; i < plot->series[s].count; i++) {
            const PlotPoint *point = &plot->series[s].points[i];

            if (is_drawn(plot, point)) {
                double at = to_scale(scale, vertical ? point->y : point->x);

                low = fmin(low, at);
                high = fmax(high, at);
            }
        }
    }
    if (low > high) {
        return (Range){ scale, 0, 1 };
    }
    if (scale != PLOT_LINEAR) {
        /* Span at least one whole power, so that the axis has ticks. */
        pad = fmax((high - low) * 0.05, (1.1 - (high - low)) / 2);
        return (Range){ scale, low - pad, high + pad };
    }
    low = fmin(low, 0) * 1.08;
    high = fmax(high, 0) * 1.08;
    return (Range){ scale, low, high - low > 1 / MAX_VALUE ? high : 1 };
}

static double fraction(const Range *range, double value)
{
    return (to_scale(range->scale, value) - range->low) /
           (range->high - range->low);
}

static double x_of(const Canvas *c, double value)
{
    return c->frame.x + c->frame.width * fraction(&c->x, value);
}

static double y_of(const Canvas *c, double value)
{
    return c->frame.y + c->frame.height * (1 - fraction(&c->y, value));
}

static void write_tick(const Canvas *c, bool vertical, double value)
{
    static const char *const prefixes[] = { "", "k", "M", "G", "T", "P" };
    const Range *range = vertical ? &c->y : &c->x;
    const Box *f = &c->frame;
    double share = fraction(range, value), shown = value;
    size_t prefix = 0;
    char text[32];

    if (share < -1e-9 || share > 1 + 1e-9) {
        return;
    }
    if (range->scale != PLOT_LOG2 && fabs(value) >= 1e4 && fabs(value) < 1e18) {
        for (; fabs(shown) >= 1000; shown /= 1000) {
            prefix++;
        }
    }
    snprintf(text, sizeof(text), "%g%s", shown + 0.0, prefixes[prefix]);
    if (vertical) {
        fprintf(c->out, "<path d='M%.1f %.1fh%.1f' stroke='#e4e4e4'/>\n", f->x,
                y_of(c, value), f->width);
        svg_text(c->out, f->x - 6, y_of(c, value) + 4, LEFT,
                 "text-anchor='end'", text);
    } else {
        fprintf(c->out, "<path d='M%.1f %.1fv%.1f' stroke='#e4e4e4'/>\n",
                x_of(c, value), f->y, f->height);
        svg_text(c->out, x_of(c, value), f->y + f->height + 16, LEFT,
                 "text-anchor='middle'", text);
    }
}

static void write_ticks(const Canvas *c, bool vertical)
{
    const Range *r = vertical ? &c->y : &c->x;
    double room = (vertical ? c->frame.height : c->frame.width) / TICK_PITCH;
    double span = r->high - r->low;
    double step = r->scale == PLOT_LINEAR ? svg_tick_step(span, room)
                                          : ceil(span / (1.6 * room));

    for (int i = (int)floor(r->low / step); i <= r->high / step; i++) {
        double at = i * step;

        if (r->scale == PLOT_LINEAR) {
            write_tick(c, vertical, at);
            continue;
        }
        write_tick(c, vertical, pow(r->scale == PLOT_LOG ? 10 : 2, at));
        if (r->scale == PLOT_LOG && span < room / 2) {
            write_tick(c, vertical, 2 * pow(10, at));
            write_tick(c, vertical, 5 * pow(10, at));
        }
    }
}

static void write_axes(const Canvas *c)
{
    const Box *f = &c->frame;

    write_ticks(c, false);
    write_ticks(c, true);
    fprintf(c->out,
            "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' fill='none' "
            "stroke='#888'/>\n",
            f->x, f->y, f->width, f->height);
    svg_text(c->out, f->x + f->width / 2, f->y + f->height + 34, f->width,
             "text-anchor='middle'", c->plot->x.label);
    svg_text(c->out, -(f->y + f->height / 2), f->x - LEFT + 20,
             f->height + BOTTOM, "text-anchor='middle' transform='rotate(-90)'",
             c->plot->y.label);
}

static void begin_line(FILE *out, PlotStyle style, size_t index)
{
    fprintf(out,
            "<polyline fill='none' stroke='%s' stroke-width='1.6'%s points='",
            svg_colour(index),
            style == PLOT_GUIDE ? " stroke-dasharray='6 3'" : "");
}

static void begin_mark(FILE *out, double x, double y, size_t index)
{
    fprintf(out,
            "<circle cx='%.1f' cy='%.1f' r='%d' fill='%s' fill-opacity='0.85' "
            "stroke='white' stroke-width='0.5'>",
            x, y, MARK, svg_colour(index));
}

static void write_series(const Canvas *c, size_t index)
{
    const PlotSeries *series = &c->plot->series[index];

    if (series->style != PLOT_MARKS) {
        begin_line(c->out, series->style, index);
        for (size_t i = 0; i < series->count; i++) {
            const PlotPoint *p = &series->points[i];

            if (is_drawn(c->plot, p)) {
                fprintf(c->out, "%.1f,%.1f ", x_of(c, p->x), y_of(c, p->y));
            }
        }
        fputs("'/>\n", c->out);
    }
    for (size_t i = 0; series->style != PLOT_GUIDE && i < series->count; i++) {
        const PlotPoint *p = &series->points[i];

        if (is_drawn(c->plot, p)) {
            begin_mark(c->out, x_of(c, p->x), y_of(c, p->y), index);
            fputs("<title>", c->out);
            svg_escape(c->out, p->label ? p->label : "", SIZE_MAX);
            fprintf(c->out, "%s%.4g, %.4g</title></circle>\n",
                    p->label ? ": " : "", p->x, p->y);
        }
    }
}

static bool overlap(const Box *a, const Box *b)
{
    return a->x < b->x + b->width && b->x < a->x + a->width &&
           a->y < b->y + b->height && b->y < a->y + a->height;
}

static bool is_free(const Canvas *c, const Box *box)
{
    const Box *f = &c->frame;

    for (size_t i = 0; i < c->label_count; i++) {
        if (overlap(box, &c->labels[i])) {
            return false;
        }
    }
    return box->x >= f->x && box->x + box->width <= f->x + f->width &&
           box->y >= f->y && box->y + box->height <= f->y + f->height;
}

/* Places the label at the first free corner of the mark. */
static void write_label(Canvas *c, const PlotPoint *p)
{
    double width =
        SVG_COLUMN * fmin((double)text_columns(p->label), LABEL_COLUMNS);

    for (int corner = 0; corner < 4; corner++) {
        Box box = { x_of(c, p->x) + (corner & 1 ? -MARK - width : MARK + 1),
                    y_of(c, p->y) + (corner & 2 ? -SVG_LINE - 1 : 1), width,
                    SVG_LINE };

        if (is_free(c, &box)) {
            svg_text(c->out, box.x, box.y + SVG_LINE - 3, width + 1, "",
                     p->label);
            c->labels[c->label_count++] = box;
            return;
        }
    }
}

static void write_labels(Canvas *c)
{
    for (size_t s = 0; s < c->plot->count; s++) {
        const PlotSeries *series = &c->plot->series[s];

        for (size_t i = 0; i < series->count && c->label_count < MAX_LABELS;
             i++) {
            if (series->points[i].label &&
                is_drawn(c->plot, &series->points[i])) {
                write_label(c, &series->points[i]);
            }
        }
    }
}

/* Returns the y below it. */
static double write_legend(FILE *out, const Plot *plot, Box room)
{
    double x = room.x, y = room.y;

    for (size_t s = 0; s < plot->count; s++) {
        const PlotSeries *series = &plot->series[s];
        double width;

        if (!series->name) {
            continue;
        }
        width = fmin(SVG_COLUMN * (double)text_columns(series->name) + 1,
                     room.width - KEY);
        if (x > room.x && x + KEY + width > room.x + room.width) {
            if (y >= room.y + (MAX_LEGEND_ROWS - 1) * SVG_LINE) {
                break;
            }
            x = room.x;
            y += SVG_LINE;
        }
        if (series->style != PLOT_MARKS) {
            begin_line(out, series->style, s);
            fprintf(out, "%.1f,%.1f %.1f,%.1f'/>\n", x, y + 7, x + KEY - 6,
                    y + 7);
        }
        if (series->style != PLOT_GUIDE) {
            begin_mark(out, x + 8, y + 7, s);
            fputs("</circle>\n", out);
        }
        svg_text(out, x + KEY, y + 11, width, "", series->name);
        x += KEY + width + 16;
    }
    return x > room.x ? y + SVG_LINE : y;
}

static void write_plot(FILE *out, const Plot *plot, Box cell)
{
    Canvas c = { out, plot, .x = find_range(plot, false),
                 .y = find_range(plot, true) };
    Box *f = &c.frame;

    *f = (Box){ cell.x + LEFT, cell.y, cell.width - LEFT - RIGHT };
    if (plot->title) {
        svg_text(out, f->x, f->y + 11, f->width, "font-weight='bold'",
                 plot->title);
        f->y += SVG_LINE + 2;
    }
    f->y = write_legend(out, plot, *f) + 6;
    f->height = cell.y + cell.height - BOTTOM - f->y;
    write_axes(&c);
    for (size_t s = 0; s < plot->count; s++) {
        write_series(&c, s);
    }
    write_labels(&c);
}

void figure_write(FILE *out, const Figure *figure)
{
    bool alone = figure->count < 2;
    double width = alone ? ALONE_WIDTH : CELL_WIDTH;
    double height = alone ? ALONE_HEIGHT : CELL_HEIGHT;
    size_t rows = (figure->count + 1) / 2;

    svg_begin(out, alone ? width : 2 * width,
              SVG_HEADING + (double)rows * height, figure->title, figure->note);
    for (size_t i = 0; i < figure->count; i++) {
        size_t row = i / 2;

        write_plot(out, &figure->plots[i],
                   (Box){ i % 2 ? width : 0, SVG_HEADING + (double)row * height,
                          width, height });
    }
    svg_end(out);
}

bool figure_save(const char *path, const Figure *figure)
{
    FILE *out = fopen(path, "we");
    bool failed;

    if (!out) {
        return false;
    }
    figure_write(out, figure);
    failed = ferror(out);
    return fclose(out) == 0 && !failed;
}
