/* The loops that need wide vectors. They check nothing: their callers check the shapes.
 *
 * On x86-64 each is compiled twice, and the processor picks one, so a wheel runs anywhere. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PANEL 16      /* outputs whose weights are stored together */
#define SCAN_ROWS 8   /* a block of 8-bit vectors has so many rows, */
#define SCAN_DEPTH 4  /* interleaved so many values at a time */

#define INLINE static inline __attribute__((always_inline))
#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)
#define UNROLLED _Pragma("GCC unroll 8")

typedef float floats __attribute__((vector_size(32), aligned(4), may_alias));
#define AT(pointer) (*(floats *)(pointer))
#define SUM(v) (((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7])))

static int uses_avx2;

#ifdef __x86_64__
#include <immintrin.h>
#define AVX2 static __attribute__((target("avx2,fma")))
#define HAS_AVX2 (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define AVX2 static
#define HAS_AVX2 0
#endif

#define KERNEL(name, parameters, arguments)                                     \
    INLINE void name##_plain parameters;                                        \
    AVX2 void name##_avx2 parameters { name##_plain arguments; }                \
    static void name parameters {                                               \
        if (uses_avx2) name##_avx2 arguments; else name##_plain arguments;      \
    }                                                                           \
    INLINE void name##_plain parameters

INLINE void multiply_tile(const int rows, const float *in, ptrdiff_t row_step, ptrdiff_t step,
                          ptrdiff_t depth, const float *panel, float *out, ptrdiff_t out_step) {
    floats left[6], right[6];
    UNROLLED EACH(r, rows) left[r] = AT(panel), right[r] = AT(panel + 8);
    EACH(k, depth) {
        panel += PANEL;
        floats first = AT(panel), second = AT(panel + 8);
        UNROLLED EACH(r, rows) {
            float value = in[r * row_step + k * step];
            left[r] += value * first, right[r] += value * second;
        }
    }
    UNROLLED EACH(r, rows) AT(out + r * out_step) = left[r], AT(out + r * out_step + 8) = right[r];
}

/* in [rows, depth] x weights [panels, bias and depth, PANEL] -> out [rows, panels * PANEL] */
KERNEL(multiply,
       (const float *in, ptrdiff_t rows, ptrdiff_t row_step, ptrdiff_t step, ptrdiff_t depth,
        const float *weights, ptrdiff_t panels, float *out),
       (in, rows, row_step, step, depth, weights, panels, out)) {
#define TILES(size, fits)                                                       \
    for (; fits; r += size)                                                     \
        multiply_tile(size, in + r * row_step, row_step, step, depth,           \
                      weights + p * (depth + 1) * PANEL,                        \
                      out + (r * panels + p) * PANEL, panels * PANEL)
    EACH(p, panels) {
        ptrdiff_t r = 0;
        TILES(6, rows - r >= 6 && rows - r != 8);
        TILES(4, rows - r >= 4);
        TILES(2, rows - r >= 2);
        TILES(1, rows - r >= 1);
    }
}

INLINE void dot_tile(const int rows, const float *vector, const float *matrix, ptrdiff_t step,
                     ptrdiff_t width, float *out) {
    floats sums[8] = {0};
    ptrdiff_t whole = width & ~7, k = 0;
    if (rows == 1) { /* one chain of sums would wait for itself */
        for (; k + 32 <= whole; k += 32)
            UNROLLED EACH(i, 4) sums[i] += AT(vector + k + 8 * i) * AT(matrix + k + 8 * i);
        sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (; k < whole; k += 8)
        UNROLLED EACH(r, rows) sums[r] += AT(vector + k) * AT(matrix + r * step + k);
    UNROLLED EACH(r, rows) {
        float sum = SUM(sums[r]);
        for (k = whole; k < width; k++) sum += vector[k] * matrix[r * step + k];
        out[r] = sum;
    }
}

/* vector [width] x matrix [rows, width], whose rows are `step` apart -> out [rows] */
KERNEL(dots,
       (const float *vector, const float *matrix, ptrdiff_t rows, ptrdiff_t step, ptrdiff_t width,
        float *out),
       (vector, matrix, rows, step, width, out)) {
    ptrdiff_t r = 0;
    for (; r + 8 <= rows; r += 8) dot_tile(8, vector, matrix + r * step, step, width, out + r);
    for (; r + 4 <= rows; r += 4) dot_tile(4, vector, matrix + r * step, step, width, out + r);
    for (; r < rows; r++) dot_tile(1, vector, matrix + r * step, step, width, out + r);
}

/* weights [rows] x matrix [rows, width], whose rows are `step` apart -> out [width] */
KERNEL(mix,
       (const float *weights, const float *matrix, ptrdiff_t rows, ptrdiff_t step, ptrdiff_t width,
        float *out),
       (weights, matrix, rows, step, width, out)) {
    ptrdiff_t k = 0;
    for (; k + 64 <= width; k += 64) {
        floats sums[8] = {0};
        EACH(r, rows) UNROLLED EACH(i, 8) sums[i] += weights[r] * AT(matrix + r * step + k + 8 * i);
        UNROLLED EACH(i, 8) AT(out + k + 8 * i) = sums[i];
    }
    for (; k < width; k++) {
        out[k] = 0;
        EACH(r, rows) out[k] += weights[r] * matrix[r * step + k];
    }
}

KERNEL(add_scaled, (float *sums, const float *values, float scale, ptrdiff_t count),
       (sums, values, scale, count)) {
    _Pragma("omp simd") EACH(i, count) sums[i] += scale * values[i];
}

KERNEL(clip, (const float *values, float low, float high, ptrdiff_t count, float *out),
       (values, low, high, count, out)) {
    _Pragma("omp simd") EACH(i, count) {
        float raised = values[i] < low ? low : values[i];
        out[i] = raised > high ? high : raised;
    }
}

KERNEL(layer_norm,
       (const float *values, const float *scale, const float *shift, ptrdiff_t count, float *out),
       (values, scale, shift, count, out)) {
    float mean = 0, squares = 0;
    _Pragma("omp simd reduction(+:mean)") EACH(i, count) mean += values[i];
    mean /= count;
    _Pragma("omp simd reduction(+:squares)")
    EACH(i, count) squares += (values[i] - mean) * (values[i] - mean);
    float inverse = 1 / sqrtf(squares / count + 1e-5f);
    _Pragma("omp simd") EACH(i, count) out[i] = (values[i] - mean) * inverse * scale[i] + shift[i];
}

#ifdef __x86_64__
AVX2 void scan_avx2(const int8_t *query, const uint8_t *codes, ptrdiff_t blocks, ptrdiff_t groups,
                    float *out) {
    const __m256i ones = _mm256_set1_epi16(1);
    EACH(b, blocks) {
        __m256i sums = _mm256_setzero_si256();
        UNROLLED EACH(g, groups) {
            int32_t values;
            if (g % 2 == 0) __builtin_prefetch((const __m256i *)codes + b * groups + g + 64);
            memcpy(&values, query + g * SCAN_DEPTH, sizeof values);
            __m256i stored = _mm256_loadu_si256((const __m256i *)codes + b * groups + g);
            __m256i pairs = _mm256_maddubs_epi16(stored, _mm256_set1_epi32(values));
            sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, ones));
        }
        _mm256_storeu_ps(out + b * SCAN_ROWS, _mm256_cvtepi32_ps(sums));
    }
}
#endif

/* query [groups * SCAN_DEPTH] x codes [blocks, groups, SCAN_ROWS, SCAN_DEPTH] -> out [rows].
 * The query has 7 bits, since with 8 the 16-bit sums of pairs would saturate. */
static void scan(const int8_t *query, const uint8_t *codes, ptrdiff_t blocks, ptrdiff_t groups,
                 float *out) {
#ifdef __x86_64__
    if (uses_avx2) {
        scan_avx2(query, codes, blocks, groups, out);
        return;
    }
#endif
    enum { LANES = SCAN_ROWS * SCAN_DEPTH };
    int8_t repeated[groups][LANES];
    EACH(g, groups) EACH(i, LANES) repeated[g][i] = query[g * SCAN_DEPTH + i % SCAN_DEPTH];
    EACH(b, blocks) {
        int32_t sums[LANES] = {0};
        EACH(g, groups) {
            const uint8_t *stored = codes + (b * groups + g) * LANES;
            _Pragma("omp simd") EACH(i, LANES) sums[i] += (int16_t)(stored[i] * repeated[g][i]);
        }
        EACH(r, SCAN_ROWS)
            out[b * SCAN_ROWS + r] = sums[4 * r] + sums[4 * r + 1] + sums[4 * r + 2] + sums[4 * r + 3];
    }
}
