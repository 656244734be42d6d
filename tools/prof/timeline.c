/* SPDX-License-Identifier: MIT */
/* Draws the engines in modelled time: the longest job, and its whole stream. */
#include <math.h>

#include "../common/svg.h"
#include "prof.h"

#define WIDTH 1100
#define LEFT 60
#define ROOM (WIDTH - LEFT - 30)
#define LANE 24
#define PANEL (3 * SVG_LINE + QNPU_ENGINE_COUNT * LANE + 20)
#define LEGEND (2 * SVG_LINE)
/* Thinner bars are merged, which bounds the size of the file. */
#define LEAST_BAR 0.5

typedef struct Panel {
    const Stream *stream;
    uint64_t start_ps, end_ps;
    double top;
} Panel;

static double span_of(const Panel *panel)
{
    return fmax((double)(panel->end_ps - panel->start_ps), 1);
}

static double x_of(const Panel *panel, uint64_t ps)
{
    return LEFT + ROOM * (double)(ps - panel->start_ps) / span_of(panel);
}

static void draw_axis(FILE *out, const Panel *panel)
{
    double span = span_of(panel) / PS_PER_US, step = svg_tick_step(span, 8);
    double bottom = panel->top + QNPU_ENGINE_COUNT * LANE;

    for (unsigned tick = 0; tick * step <= span; tick++) {
        double x = LEFT + ROOM * tick * step / span;

        fprintf(out,
                "<path d='M%.1f %.1fV%.1f' stroke='#ddd'/>\n"
                "<text x='%.1f' y='%.1f' text-anchor='middle'>%g %s</text>\n",
                x, panel->top, bottom, x, bottom + SVG_LINE,
                tick * step / (step >= 1000 ? 1000 : 1),
                step >= 1000 ? "ms" : "us");
    }
    for (unsigned engine = 0; engine < QNPU_ENGINE_COUNT; engine++) {
        svg_text(out, 16, panel->top + engine * LANE + SVG_LINE, LEFT, "",
                 engine_names[engine]);
    }
}

static void draw_panel(FILE *out, const Recording *recording,
                       const Panel *panel, const char *title)
{
    double reached[QNPU_ENGINE_COUNT] = { 0 };

    svg_text(out, 16, panel->top - 8, ROOM, "font-weight='bold'", title);
    draw_axis(out, panel);
    for (size_t i = 0; i < panel->stream->count; i++) {
        const Event *event = &panel->stream->events[i];
        const struct qnpu_trace_record *r = &event->record;

        if (is_job(event) || r->start_ps < panel->start_ps ||
            r->end_ps > panel->end_ps ||
            x_of(panel, r->end_ps) <= reached[r->engine]) {
            continue;
        }

        double x = fmax(x_of(panel, r->start_ps), reached[r->engine]);
        double width = fmax(x_of(panel, r->end_ps) - x, LEAST_BAR);
        double y = panel->top + r->engine * LANE;

        reached[r->engine] = x + width;
        fprintf(out,
                "<rect x='%.2f' y='%.1f' width='%.2f' height='%d' "
                "fill='%s'><title>",
                x, y, width, LANE - 4, svg_colour(bottleneck_of(event)));
        svg_escape(out, name_of(recording, event), SIZE_MAX);
        fprintf(out, ": %.4g us, modelled</title></rect>\n",
                (double)(r->end_ps - r->start_ps) / PS_PER_US);
        if (width > 8 * SVG_COLUMN) {
            svg_text(out, x + 3, y + SVG_LINE, width - 6, "fill='white'",
                     name_of(recording, event));
        }
    }
}

static void draw_legend(FILE *out)
{
    svg_text(out, 16, SVG_HEADING + 10, 100, "", "bound by");
    for (unsigned i = 0; i < COUNT(resource_names); i++) {
        fprintf(out, "<rect x='%u' y='%d' width='12' height='12' fill='%s'/>\n",
                90 + 80 * i, SVG_HEADING, svg_colour(i));
        svg_text(out, 106 + 80 * i, SVG_HEADING + 10, 64, "",
                 resource_names[i]);
    }
}

static Panel longest_job(const Recording *recording)
{
    Panel panel = { recording->streams,
                    .top = SVG_HEADING + LEGEND + 2 * SVG_LINE };

    for (size_t s = 0; s < recording->count; s++) {
        for (size_t i = 0; i < recording->streams[s].count; i++) {
            const struct qnpu_trace_record *r =
                &recording->streams[s].events[i].record;

            if (r->end_ps - r->start_ps > panel.end_ps - panel.start_ps) {
                panel = (Panel){ &recording->streams[s], r->start_ps, r->end_ps,
                                 panel.top };
            }
        }
    }
    return panel;
}

void write_timeline(FILE *out, const Recording *recording,
                    const json_t *summary)
{
    Panel panel = longest_job(recording);

    svg_begin(out, WIDTH, SVG_HEADING + LEGEND + 2 * PANEL, "Modelled timeline",
              panel.stream->title);
    draw_legend(out);
    draw_panel(out, recording, &panel, "The longest job");
    panel.start_ps = 0;
    panel.end_ps = panel.stream->events[panel.stream->count - 1].record.end_ps;
    panel.top += PANEL;
    draw_panel(out, recording, &panel, "All jobs of its stream");
    svg_end(out);
}
