// Fitting the law. n / X(n) = a + b * (n - 1) + c * n * (n - 1) is linear in a, b and c, where a is 1 / single.
// Each row is divided by its left side, so that every point counts by its relative error.
#include "bench/stats/usl.h"

#include <math.h>

enum { TERMS = 3 };

// Solves the normal equations with the terms in `used` (a bit each), and the others held at 0. Returns the squared
// error, or INFINITY if a coefficient is negative.
static double solve(const double *n, const double *throughput, size_t count, unsigned used, double *solution) {
    double matrix[TERMS][TERMS + 1] = {{0}};
    for (size_t i = 0; i < count; i++) {
        double row[TERMS + 1] = {throughput[i] / n[i], throughput[i] * (n[i] - 1) / n[i], throughput[i] * (n[i] - 1),
                                 1};
        for (unsigned j = 0; j < TERMS; j++)
            if (!(used >> j & 1))
                row[j] = 0;
        for (size_t j = 0; j < TERMS; j++)
            for (size_t k = 0; k <= TERMS; k++)
                matrix[j][k] += row[j] * row[k];
    }

    double sums[TERMS] = {matrix[0][TERMS], matrix[1][TERMS], matrix[2][TERMS]};
    // The matrix is positive definite, so elimination needs no pivoting.
    for (unsigned j = 0; j < TERMS; j++) {
        if (!(used >> j & 1))
            matrix[j][j] = 1;
        for (size_t other = 0; other < TERMS; other++) {
            double factor = other == j ? 0 : matrix[other][j] / matrix[j][j];
            for (size_t k = 0; k <= TERMS; k++)
                matrix[other][k] -= factor * matrix[j][k];
        }
    }

    double error = (double)count;
    for (size_t j = 0; j < TERMS; j++) {
        solution[j] = matrix[j][TERMS] / matrix[j][j];
        if (!(solution[j] >= 0))
            return INFINITY;
        error -= solution[j] * sums[j];
    }
    return solution[0] > 0 ? error : INFINITY;
}

bool km_usl_fit(const double *n, const double *throughput, size_t count, km_usl *out) {
    if (count < KM_USL_MIN_POINTS)
        return false;
    for (size_t i = 0; i < count; i++)
        if (!(n[i] >= 1 && throughput[i] > 0))
            return false;

    double least = INFINITY;
    km_usl law = {0};
    // Tries each set of terms that includes the first, which is bit 0.
    for (unsigned used = 1; used < 1U << TERMS; used += 2) {
        double solution[TERMS] = {0};
        double error = solve(n, throughput, count, used, solution);
        // A further term is kept only if it lowers the error by more than rounding could.
        if (error < least - 1e-12) {
            least = error;
            law = (km_usl){.single = 1 / solution[0],
                           .contention = solution[1] / solution[0],
                           .crosstalk = solution[2] / solution[0]};
        }
    }
    if (isinf(least))
        return false;
    for (size_t i = 0; i < count; i++)
        law.worst_miss = fmax(law.worst_miss, fabs(km_usl_throughput(&law, n[i]) / throughput[i] - 1));
    *out = law;
    return true;
}

double km_usl_throughput(const km_usl *law, double n) {
    return law->single * n / (1 + law->contention * (n - 1) + law->crosstalk * n * (n - 1));
}

double km_usl_peak(const km_usl *law) {
    if (law->contention >= 1)
        return 1;
    return law->crosstalk > 0 ? fmax(1, sqrt((1 - law->contention) / law->crosstalk)) : INFINITY;
}
