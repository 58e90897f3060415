// The built-in functions that convert and compute. Halves are computed as floats, and then rounded.

#define CONVERT_VECTOR(N, To, From, suffix) BUILTIN To##N convert_##To##N##suffix(From##N x) { return __builtin_convertvector(x, To##N); }
#define CONVERT(To, From, suffix) BUILTIN To convert_##To##suffix(From x) { return x; } WIDTHS(CONVERT_VECTOR, To, From, suffix)
// Each suffix here names the rounding that is the default.
#define CONVERSIONS(From)                                                                              \
    CONVERT(char, From, ) CONVERT(uchar, From, ) CONVERT(short, From, ) CONVERT(ushort, From, )        \
    CONVERT(int, From, ) CONVERT(uint, From, ) CONVERT(long, From, ) CONVERT(ulong, From, )            \
    CONVERT(half, From, ) CONVERT(float, From, ) CONVERT(half, From, _rte) CONVERT(float, From, _rte)     \
    CONVERT(int, From, _rtz)
INTEGERS(CONVERSIONS) REALS(CONVERSIONS)

#define SATURATE_VECTOR(N, To) BUILTIN To##N convert_##To##N##_sat_rte(float##N x) EACH(N, To, convert_##To##_sat_rte(x[i]))
#define SATURATE(To, lowest, highest)                                                                  \
    BUILTIN To convert_##To##_sat_rte(float x) {                                                       \
        return x != x ? 0 : x < lowest ? lowest : x > highest ? highest : (To)__builtin_rintf(x);      \
    }                                                                                                  \
    WIDTHS(SATURATE_VECTOR, To)
SATURATE(char, -128, 127) SATURATE(uchar, 0, 255)

// Each defines a function for a scalar type, and for its vectors element by element.
#define UNARY_VECTOR(N, T, name) BUILTIN T##N name(T##N x) EACH(N, T, name(x[i]))
#define UNARY(T, name, value) BUILTIN T name(T x) { return value; } WIDTHS(UNARY_VECTOR, T, name)

#define BINARY_VECTOR(N, T, name)                                  \
    BUILTIN T##N name(T##N x, T##N y) EACH(N, T, name(x[i], y[i])) \
    BUILTIN T##N name(T##N x, T y) EACH(N, T, name(x[i], y))
#define BINARY(T, name, value) BUILTIN T name(T x, T y) { return value; } WIDTHS(BINARY_VECTOR, T, name)

#define TERNARY_VECTOR(N, T, name)                                               \
    BUILTIN T##N name(T##N x, T##N y, T##N z) EACH(N, T, name(x[i], y[i], z[i])) \
    BUILTIN T##N name(T##N x, T y, T z) EACH(N, T, name(x[i], y, z))
#define TERNARY(T, name, value) BUILTIN T name(T x, T y, T z) { return value; } WIDTHS(TERNARY_VECTOR, T, name)

#define ORDERED(T) BINARY(T, min, y < x ? y : x) BINARY(T, max, x < y ? y : x) TERNARY(T, clamp, min(max(x, y), z))
INTEGERS(ORDERED) REALS(ORDERED)

#define BITS(T) UNARY(T, popcount, __builtin_popcountl((ulong)x & (~0ul >> (64 - 8 * sizeof(T)))))
INTEGERS(BITS)

// A scalar chooses by whether it is zero, and a vector by the top bit of each element.
#define SELECT_VECTOR(N, T, Mask) BUILTIN T##N select(T##N x, T##N y, Mask##N mask) EACH(N, T, mask[i] < 0 ? y[i] : x[i])
#define SELECT(T, Mask) BUILTIN T select(T x, T y, Mask mask) { return mask ? y : x; } WIDTHS(SELECT_VECTOR, T, Mask)
SELECT(half, short) SELECT(float, int) SELECT(int, int) SELECT(uint, int)

#define PRODUCTS(T, Wide) BINARY(T, mul_hi, (Wide)x * y >> 32) BINARY(T, mul24, x * y) TERNARY(T, mad24, x * y + z)
PRODUCTS(int, long) PRODUCTS(uint, ulong)

#define FROM_LIBM(T, name) UNARY(T, name, __builtin_##name##f(x))
#define DOT(N, T) BUILTIN T dot(T##N x, T##N y) { T sum = 0; for (int i = 0; i < N; i++) sum += x[i] * y[i]; return sum; }
#define MATHEMATICS(T)                                                                                          \
    FROM_LIBM(T, ceil) FROM_LIBM(T, cos) FROM_LIBM(T, erf) FROM_LIBM(T, exp) FROM_LIBM(T, exp2)                 \
    FROM_LIBM(T, expm1) FROM_LIBM(T, fabs) FROM_LIBM(T, floor) FROM_LIBM(T, log) FROM_LIBM(T, log1p)            \
    FROM_LIBM(T, log2) FROM_LIBM(T, rint) FROM_LIBM(T, round) FROM_LIBM(T, sin) FROM_LIBM(T, sqrt)              \
    FROM_LIBM(T, tanh) FROM_LIBM(T, trunc) FROM_LIBM(T, tan) FROM_LIBM(T, asin) FROM_LIBM(T, acos)              \
    FROM_LIBM(T, atan) FROM_LIBM(T, sinh) FROM_LIBM(T, cosh) FROM_LIBM(T, cbrt) FROM_LIBM(T, erfc)              \
    FROM_LIBM(T, log10) UNARY(T, native_sqrt, sqrt(x)) UNARY(T, native_rsqrt, 1 / sqrt(x))                      \
    UNARY(T, native_log, log(x)) UNARY(T, native_exp2, exp2(x)) BINARY(T, native_divide, x / y)                 \
    BINARY(T, atan2, __builtin_atan2f(x, y)) BINARY(T, fmod, __builtin_fmodf(x, y))                             \
    BINARY(T, copysign, __builtin_copysignf(x, y)) BINARY(T, hypot, __builtin_hypotf(x, y))                     \
    UNARY(T, rsqrt, 1 / sqrt(x)) UNARY(T, native_exp, exp(x)) UNARY(T, native_recip, 1 / x)                     \
    BINARY(T, fmax, __builtin_fmaxf(x, y)) BINARY(T, fmin, __builtin_fminf(x, y)) BINARY(T, pow, __builtin_powf(x, y)) \
    TERNARY(T, mad, x * y + z) TERNARY(T, fma, __builtin_fmaf(x, y, z)) DOT(2, T) DOT(3, T) DOT(4, T)           \
    UNARY(T, sign, x > 0 ? (T)1 : x < 0 ? (T)-1 : x == 0 ? x : (T)0)                                            \
    BUILTIN int isfinite(T x) { return __builtin_isfinite((float)x) != 0; }                                     \
    BUILTIN int isinf(T x) { return __builtin_isinf((float)x) != 0; }                                           \
    BUILTIN int isnan(T x) { return __builtin_isnan((float)x) != 0; }
REALS(MATHEMATICS)
