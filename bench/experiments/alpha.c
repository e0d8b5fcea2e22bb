// The published experiment on a Cryptech Alpha, repeated on the emulator's queueing model: key size, clients, blinding.
#include <math.h>
#include <stdlib.h>

#include "bench/experiments/alpha_load.h"
#include "bench/experiments/experiment.h"
#include "bench/process/progress.h"
#include "common/base/clock.h"

static const unsigned sizes[] = {1024, 2048, 4096};
static const char *const blindings[] = {"on", "off", "amortised"};
enum { CELLS_OF_SIZE = KM_COUNT(blindings) * KM_ALPHA_MAX_CLIENTS, CELLS = KM_COUNT(sizes) * CELLS_OF_SIZE };
// A client is timed for this long. The slowest rows, at 6.5 s a signature, take longer.
#define TIMED_US (3 * KM_US_PER_SECOND)
#define ROUND_US (32 * KM_US_PER_SECOND)

static const km_metric published_rate = {"published_ops_per_second", "Published", KM_UNIT_PER_SECOND,
                                         KM_BETTER_NEITHER};
static const km_metric deviation = {"deviation", "Off the published rate", KM_UNIT_SHARE, KM_BETTER_NEITHER};

// Each cell has a card of its own. Those of one key size run at once, since they sleep nearly all the time; with the
// other sizes beside them, OpenSSL's slow signatures would delay the quick ones.
typedef struct {
    km_testbed *testbed;
    km_alpha_key keys[KM_COUNT(sizes)];
    struct {
        km_alpha_load *load;
        km_point *point;
        double published; // 0 if there is no such row.
    } cells[CELLS];
    size_t count;
} grid;

static void grid_free(grid *all) {
    for (size_t i = 0; i < all->count; i++)
        km_alpha_load_free(&all->cells[i].load);
    for (size_t i = 0; i < KM_COUNT(sizes); i++)
        km_alpha_key_free(&all->keys[i]);
    km_testbed_free(&all->testbed);
}

static const double *find_published(const char *blinding, unsigned bits) {
    for (size_t i = 0; i < KM_COUNT(km_alpha_published); i++)
        if (km_alpha_published[i].bits == bits && strcmp(km_alpha_published[i].blinding, blinding) == 0)
            return km_alpha_published[i].rates;
    return NULL;
}

static KM_RESULT add_curve(grid *all, km_chart *chart, size_t size, const char *blinding) {
    km_arena *arena = chart->study->arena;
    const double *published = find_published(blinding, sizes[size]);
    km_curve *curve =
        km_study_curve(chart->study, km_arena_printf(arena, "RSA-%u, blinding %s", sizes[size], blinding));
    curve->marks = published ? 0 : KM_MARK_PROJECTED;
    km_chart_line(chart, curve, &km_metric_throughput,
                  km_arena_printf(arena, "Blinding %s, %s", blinding, published ? "model" : "prediction"));
    if (published)
        km_chart_line(chart, curve, &published_rate, km_arena_printf(arena, "Blinding %s, published", blinding))
            ->style = KM_LINE_REFERENCE;
    for (size_t clients = 1; clients <= KM_ALPHA_MAX_CLIENTS; clients++) {
        size_t cell = all->count++;
        all->cells[cell].point =
            km_curve_point(curve, (double)clients, "%zu client%s", clients, clients > 1 ? "s" : "");
        all->cells[cell].published = published ? published[clients - 1] : 0;
        if (published)
            km_point_add(all->cells[cell].point, &published_rate, published[clients - 1]);
        KM_TRY(km_alpha_load_open(all->testbed->scratch, blinding, &all->keys[size], clients, &all->cells[cell].load));
    }
    return KM_SUCCESS;
}

static int compare_numbers(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static KM_RESULT run_round(grid *all, km_figure *worst, km_figure *median) {
    km_progress_step("alpha: a key size at a time", ROUND_US);
    double deviations[CELLS];
    size_t compared = 0;
    for (size_t i = 0; i < all->count; i++) {
        bool begins_key_size = i % CELLS_OF_SIZE == 0;
        if (begins_key_size)
            for (size_t next = i; next < i + CELLS_OF_SIZE; next++)
                KM_TRY(km_alpha_load_start(all->cells[next].load, TIMED_US));

        double rate = 0;
        KM_TRY(km_alpha_load_finish(all->cells[i].load, &rate));
        km_point_add(all->cells[i].point, &km_metric_throughput, rate);
        if (all->cells[i].published > 0) {
            deviations[compared] = fabs(rate / all->cells[i].published - 1);
            km_point_add(all->cells[i].point, &deviation, deviations[compared++]);
        }
    }
    if (compared > 0) {
        qsort(deviations, compared, sizeof *deviations, compare_numbers);
        km_figure_add(worst, deviations[compared - 1]);
        km_figure_add(median, (deviations[(compared - 1) / 2] + deviations[compared / 2]) / 2);
    }
    return KM_SUCCESS;
}

static KM_RESULT run(const km_plan *plan, km_study *study) {
    static const km_metric worst_metric = {"worst_deviation", "Worst of the 48 published rows: off by", KM_UNIT_SHARE,
                                           KM_BETTER_LOWER};
    static const km_metric median_metric = {"median_deviation", "Median of them: off by", KM_UNIT_SHARE,
                                            KM_BETTER_LOWER};
    km_figure *worst = km_study_finding(study, &worst_metric, 0.10);
    km_figure *median = km_study_finding(study, &median_metric, 0.02);
    km_study_note(study,
                  "The published rates are Rob Austein's, from \"RSA timing experiments with multiple cores\" on "
                  "the Cryptech Tech list. They alone were measured on a card.");
    km_study_note(study, "The model has three numbers for each eight rows, and was fitted to those same rows: this "
                         "shows that a queue explains them, not that it predicts others.");
    km_study_note(study, "The cards keep real time, so on a busy machine the rates come out too low.");
    km_study_note(study, "Amortised blinding was never measured. The prediction makes new factors for every 32nd "
                         "signature.");

    KM_AUTO(grid) all = {.testbed = KM_NEW(km_testbed)};
    KM_TRY(km_testbed_make_scratch(all.testbed));
    for (size_t size = 0; size < KM_COUNT(sizes); size++) {
        KM_TRY(km_alpha_key_make(sizes[size], &all.keys[size]));
        km_chart *chart = km_study_chart(study, km_arena_printf(study->arena, "RSA-%u", sizes[size]), "Clients");
        for (size_t i = 0; i < KM_COUNT(blindings); i++)
            KM_TRY(add_curve(&all, chart, size, blindings[i]));
    }

    size_t rounds = plan->quick ? 1 : plan->rounds;
    km_progress_start((int64_t)rounds * ROUND_US);
    for (size_t round = 0; round < rounds; round++)
        KM_TRY(run_round(&all, worst, median));
    return KM_SUCCESS;
}

const km_experiment km_experiment_alpha = {
    .id = "alpha",
    .title = "One Cryptech Alpha: key size, clients and blinding",
    .about =
        "Clients sign without pause through Keymill's driver, on an emulated card that takes as long as a queueing "
        "model says. Every signature is compared with OpenSSL's. No physical card is involved.",
    .marks = KM_MARK_MODELLED | KM_MARK_EMULATED,
    .run = run,
};
