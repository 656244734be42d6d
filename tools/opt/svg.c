/* SPDX-License-Identifier: MIT */
/*
 * The memory plan as a picture: a box for each value, over time and addresses.
 */
#include <inttypes.h>
#include <string.h>

#include "../common/count.h"
#include "../common/svg.h"
#include "opt.h"

/* In pixels. */
#define LEFT 90
#define RIGHT 20
#define TOP 40
#define MIN_WIDTH 960
#define MAX_WIDTH 30000
#define PACKET_WIDTH 12
#define PANEL_HEIGHT 300
#define PANEL_PITCH 370
#define CHARACTER_WIDTH 6.1
#define LINE_HEIGHT 13
#define TICKS 4

typedef struct Panel {
    bool sram;
    double top, width;
    size_t packets, count;
    uint64_t used;
} Panel;

static void write_bytes(FILE *out, double bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    size_t unit = 0;

    for (; bytes >= 1024 && unit + 1 < COUNT(units); unit++) {
        bytes /= 1024;
    }
    fprintf(out, "%.4g %s", bytes, units[unit]);
}

static double x_of(const Panel *panel, size_t packet)
{
    return LEFT + panel->width * (double)packet / (double)panel->packets;
}

static void write_value(FILE *out, const Panel *panel,
                        const struct accel_placement *value)
{
    double scale = PANEL_HEIGHT / (double)(panel->used ? panel->used : 1);
    double x = x_of(panel, value->first),
           width = x_of(panel, value->last + 1) - x;
    double height = (double)value->bytes * scale;
    double y =
        panel->top + PANEL_HEIGHT - (double)value->offset * scale - height;

    fprintf(out,
            "<rect x='%.2f' y='%.2f' width='%.2f' height='%.2f' fill='%s' "
            "stroke='#333' stroke-width='0.5'><title>",
            x, y, width, height < 0.5 ? 0.5 : height,
            panel->sram ? "#a6cee3" : "#fdbf6f");
    svg_escape(out, value->name, SIZE_MAX);
    fprintf(out,
            ": %" PRIu64 " bytes at %" PRIu64
            ", packets %zu to %zu</title></rect>\n",
            value->bytes, value->offset, value->first, value->last);

    /* The label runs along the longer side, and is cut to fit. */
    bool upright =
        height > width && width < CHARACTER_WIDTH * (double)strlen(value->name);

    if (width >= LINE_HEIGHT && height >= LINE_HEIGHT) {
        fprintf(
            out,
            "<text transform='translate(%.2f %.2f) rotate(%d)' font-size='10'>",
            x + (upright ? 11 : 3), upright ? y + height - 3 : y + 11,
            upright ? -90 : 0);
        svg_escape(
            out, value->name,
            (size_t)(((upright ? height : width) - 6) / CHARACTER_WIDTH));
        fputs("</text>\n", out);
    }
}

static void write_axes(FILE *out, const Panel *panel)
{
    double bottom = panel->top + PANEL_HEIGHT;
    size_t step = 1;

    fprintf(out,
            "<rect x='%d' y='%.0f' width='%.0f' height='%d' fill='#f7f7f7' "
            "stroke='#999'/>\n",
            LEFT, panel->top, panel->width, PANEL_HEIGHT);
    for (int tick = 0; tick <= (panel->used ? TICKS : 0); tick++) {
        fprintf(out, "<text x='%d' y='%.0f' text-anchor='end'>", LEFT - 6,
                bottom + 4 - (double)PANEL_HEIGHT * tick / TICKS);
        write_bytes(out, (double)panel->used * tick / TICKS);
        fputs("</text>\n", out);
    }
    while (x_of(panel, step) - LEFT < 50) {
        step *= 2;
    }
    for (size_t packet = 0; packet < panel->packets; packet += step) {
        fprintf(out,
                "<text x='%.0f' y='%.0f' text-anchor='middle'>%zu</text>\n",
                (x_of(panel, packet) + x_of(panel, packet + 1)) / 2,
                bottom + 15, packet);
    }
    fprintf(out, "<text x='%d' y='%.0f'>packets, in the graph's order</text>\n",
            LEFT, bottom + 30);
}

static void write_panel(FILE *out, const Plan *plan, const Panel *panel)
{
    fprintf(out, "<text x='%d' y='%.0f' font-weight='bold'>%s: %zu value%s in ",
            LEFT, panel->top - 8, panel->sram ? "SRAM" : "Spilled to HBM",
            panel->count, panel->count == 1 ? "" : "s");
    write_bytes(out, (double)panel->used);
    if (panel->sram) {
        fputs(" of ", out);
        write_bytes(out, (double)plan->sram_size);
    }
    fputs("</text>\n", out);
    write_axes(out, panel);
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->values[i].in_sram == panel->sram) {
            write_value(out, panel, &plan->values[i]);
        }
    }
}

void write_svg(FILE *out, const Plan *plan)
{
    Panel panels[2] = { { .sram = true }, { .sram = false } };
    size_t packets = 1;

    for (size_t i = 0; i < plan->count; i++) {
        const struct accel_placement *value = &plan->values[i];
        Panel *panel = &panels[!value->in_sram];

        panel->count++;
        if (value->offset + value->bytes > panel->used) {
            panel->used = value->offset + value->bytes;
        }
        packets = value->last < packets ? packets : value->last + 1;
    }

    size_t width = packets * PACKET_WIDTH;
    int count = panels[1].count ? 2 : 1;

    width = width < MIN_WIDTH   ? MIN_WIDTH
            : width > MAX_WIDTH ? MAX_WIDTH
                                : width;
    fprintf(out,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%d' "
            "font-family='monospace' font-size='12'>\n"
            "<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='22' font-size='15'>Memory plan",
            LEFT + width + RIGHT, TOP + count * PANEL_PITCH, LEFT);
    svg_escape(out, plan->title, SIZE_MAX);
    fprintf(out, "%s</text>\n", count == 1 ? "; nothing spills to HBM" : "");
    for (int i = 0; i < count; i++) {
        panels[i].top = TOP + 20 + i * PANEL_PITCH;
        panels[i].width = (double)width;
        panels[i].packets = packets;
        write_panel(out, plan, &panels[i]);
    }
    fputs("</svg>\n", out);
}
