/* SPDX-License-Identifier: MIT */
/* Draws the longest ops under the chip's peak rates. */
#include "../common/plot.h"
#include "prof.h"
#include "qnpu/timing.h"

#define MOST_OPS 200

enum {
    ON_MME,
    ON_TPC,
    KINDS
};

typedef struct Marks {
    PlotPoint points[KINDS][MOST_OPS];
    size_t counts[KINDS];
    double left, right;
} Marks;

static void place(Marks *marks, const json_t *op)
{
    double mme = number_at(op, "mme_ops"),
           work = mme + number_at(op, "tpc_lanes");
    double x = work / number_at(op, "hbm_traffic_bytes");
    unsigned kind = mme > 0 ? ON_MME : ON_TPC;

    if (x > 0 && isfinite(x)) {
        marks->points[kind][marks->counts[kind]++] =
            (PlotPoint){ x, work / number_at(op, "modelled_us") / 1e3,
                         json_string_value(json_object_get(op, "name")) };
        marks->left = fmin(marks->left, x);
        marks->right = fmax(marks->right, x);
    }
}

/* Rates are in 10^9 a second. */
static PlotSeries roof(const char *name, double peak, double hbm,
                       const Marks *marks, PlotPoint points[3])
{
    double left = fmin(marks->left, peak / hbm);

    points[0] = (PlotPoint){ left, left * hbm };
    points[1] = (PlotPoint){ peak / hbm, peak };
    points[2] = (PlotPoint){ fmax(marks->right, 2 * peak / hbm), peak };
    return (PlotSeries){ name, PLOT_GUIDE, points, 3 };
}

void write_roofline(FILE *out, const Recording *recording,
                    const json_t *summary)
{
    const struct accel_profile_header *header = &recording->streams[0].header;
    const uint64_t *figures = header->figures;
    const json_t *ops = json_object_get(summary, "ops");
    double hbm = (double)figures[QNPU_FIGURE_HBM_RATE] / 1e9;
    double wide = 2 * qnpu_mme_peak(figures, QNPU_BF16, QNPU_BF16);
    double narrow = 2 * fmax(qnpu_mme_peak(figures, QNPU_E4M3, QNPU_E4M3),
                             qnpu_mme_peak(figures, QNPU_I8, QNPU_I8));
    Marks marks = { .left = 1, .right = 4 * narrow / hbm };
    PlotPoint corners[2][3];
    char note[128];

    for (size_t i = 0; i < json_array_size(ops) && i < MOST_OPS; i++) {
        place(&marks, json_array_get(ops, i));
    }
    snprintf(note, sizeof(note),
             "%s; of the %d longest ops, those that compute and use HBM",
             header->profile, MOST_OPS);

    const PlotSeries series[] = {
        { "ops on the MME", PLOT_MARKS, marks.points[ON_MME],
          marks.counts[ON_MME] },
        { "ops on the TPC alone", PLOT_MARKS, marks.points[ON_TPC],
          marks.counts[ON_TPC] },
        roof("HBM, and the bf16 peak", wide, hbm, &marks, corners[0]),
        roof("the 8-bit peak", narrow, hbm, &marks, corners[1]),
    };
    const Plot plot = {
        .x = { "operations per byte of HBM traffic", PLOT_LOG },
        .y = { "modelled Gop/s", PLOT_LOG },
        .series = series,
        .count = COUNT(series) - (narrow <= wide),
    };

    figure_write(out, &(Figure){ "Modelled roofline", note, &plot, 1 });
}
