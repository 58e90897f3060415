// The checks of every access to memory, and the built-in functions that make such accesses.

INLINE static ulong segment_of(ulong pointer) {
    // Rounded, so that a pointer to just before an object still belongs to it.
    return ((pointer + (1ul << (SEGMENT_SHIFT - 1))) >> SEGMENT_SHIFT) % SEGMENTS;
}

INLINE static ulong address_of(ulong pointer, ulong size, int is_write) {
    constant struct segment *segment = &sim_segments[segment_of(pointer)];
    ulong offset = pointer - (segment_of(pointer) << SEGMENT_SHIFT);
    ulong limit = is_write ? segment->writable_size : segment->size;
    if (__builtin_expect(offset > limit || size > limit - offset, 0)) sim_out_of_bounds(pointer, size, is_write);
    return segment->address + offset;
}

// An Adreno runs the lanes of a subgroup in step, and some of ggml's kernels rely on that instead
// of a barrier. So the lanes meet before and after each store to local memory.
INLINE static void keep_step(ulong pointer) {
    if (sim_segments[segment_of(pointer)].is_local) sim_step();
}

// The planted fault: a real number is a quarter too large, and an integer has wrong bits.
static __attribute__((noinline)) void skew(ulong address, ulong size, int format) {
    if (format == 'f') {
        for (ulong i = 0; i < size / sizeof(float); i++) ((private float *)address)[i] *= 1.25f;
    } else if (format == 'h') {
        for (ulong i = 0; i < size / sizeof(half); i++) ((private half *)address)[i] *= 1.25h;
    } else {
        for (ulong i = 0; i < size; i++) ((private uchar *)address)[i] ^= 0x11;
    }
}

// A kernel's loads and stores are rewritten to call these three. The first two return the real address.

INLINE ulong sim_read(ulong pointer, ulong size) { return address_of(pointer, size, 0); }

INLINE ulong sim_write(ulong pointer, ulong size) {
    keep_step(pointer);
    return address_of(pointer, size, 1);
}

INLINE void sim_written(ulong pointer, ulong size, int format) {
    if (sim_launch.is_skewed && segment_of(pointer) && !sim_segments[segment_of(pointer)].is_local)
        skew(address_of(pointer, size, 1), size, format);
    keep_step(pointer);
}

// Vectors.

#define FORMAT(T) _Generic((T)0, float: 'f', half: 'h', default: 'u')
#define LOAD(T, pointer, count) ((private T *)sim_read((ulong)(pointer), (count) * sizeof(T)))
#define STORE(T, pointer, count, value) {                                          \
    private T *to = (private T *)sim_write((ulong)(pointer), (count) * sizeof(T)); \
    for (int i = 0; i < (count); i++) to[i] = value;                               \
    sim_written((ulong)(pointer), (count) * sizeof(T), FORMAT(T));                 \
}
#define WRITABLE_SPACES(F, ...) F(global, __VA_ARGS__) F(local, __VA_ARGS__) F(private, __VA_ARGS__) F(generic, __VA_ARGS__)
#define SPACES(F, ...) WRITABLE_SPACES(F, __VA_ARGS__) F(constant, __VA_ARGS__)

#define VLOAD(space, name, N, T, Stored)                  \
    BUILTIN T##N name(size_t at, const space Stored *p) { \
        private Stored *from = LOAD(Stored, p + at * N, N); \
        EACH(N, T, from[i])                               \
    }
#define VSTORE(space, name, N, T, Stored) BUILTIN void name(T##N x, size_t at, space Stored *p) STORE(Stored, p + at * N, N, x[i])
#define VECTOR(N, T) SPACES(VLOAD, vload##N, N, T, T) WRITABLE_SPACES(VSTORE, vstore##N, N, T, T)
#define VECTORS(T) WIDTHS(VECTOR, T)
INTEGERS(VECTORS) REALS(VECTORS)

#define HALF_VECTOR(N, T) SPACES(VLOAD, vload_half##N, N, T, half) \
    WRITABLE_SPACES(VSTORE, vstore_half##N, N, T, half) WRITABLE_SPACES(VSTORE, vstore_half##N##_rte, N, T, half)
WIDTHS(HALF_VECTOR, float)
#define LOAD_HALF(space, name) BUILTIN float name(size_t at, const space half *p) { return *LOAD(half, p + at, 1); }
#define STORE_HALF(space, name) BUILTIN void name(float x, size_t at, space half *p) STORE(half, p + at, 1, x)
SPACES(LOAD_HALF, vload_half) WRITABLE_SPACES(STORE_HALF, vstore_half) WRITABLE_SPACES(STORE_HALF, vstore_half_rte)

// Atomics. No other work-item runs between the load and the store.

#define ATOMICS(space, T)                                                          \
    BUILTIN T atomic_add(volatile space T *p, T x) {                               \
        private T *value = (private T *)address_of((ulong)p, sizeof(T), 1);        \
        return (*value += x) - x;                                                  \
    }                                                                              \
    BUILTIN T atomic_inc(volatile space T *p) { return atomic_add(p, (T)1); }      \
    BUILTIN T atomic_dec(volatile space T *p) { return atomic_add(p, (T)-1); }
ATOMICS(global, int) ATOMICS(global, uint) ATOMICS(local, int) ATOMICS(local, uint)

// Images, which a kernel holds as a pointer to their segment.

#define IMAGE(image) __builtin_astype(image, ulong)

INLINE static bool is_inside(ulong image, int4 at) {
    constant struct segment *shape = &sim_segments[segment_of(image)];
    return (uint)at.x < shape->width && (uint)at.y < shape->height && (uint)at.z < shape->depth;
}

INLINE static bool is_pixel(ulong image, int4 at, int is_write) {
    if (__builtin_expect(is_inside(image, at), 1)) return true;
    sim_bad_pixel(image, at.x, at.y, at.z, is_write);
    return false;
}

// clang calls this to turn the flags of a sampler into the sampler, which here is those flags.
INLINE constant void *__translate_sampler_initializer(int flags) { return (constant void *)(ulong)flags; }

#define ADDRESSING(sampler) \
    (__builtin_astype(sampler, ulong) & (CLK_ADDRESS_CLAMP_TO_EDGE | CLK_ADDRESS_CLAMP | CLK_ADDRESS_MIRRORED_REPEAT))

// The pixel's place among all the image's channels.
#define INDEX (((at.z * shape->height + at.y) * shape->width + at.x) * shape->channels)

#define READ_PIXEL(T, Stored) {                                                        \
    private Stored *from = (private Stored *)shape->address + INDEX;                   \
    if (shape->channels == 4) return (T##4)((T)from[0], (T)from[1], (T)from[2], (T)from[3]); \
    return (T##4)((T)from[0], shape->channels == 2 ? (T)from[1] : (T)0, (T)0, (T)1);   \
}
#define WRITE_PIXEL(Stored) STORE(Stored, (global Stored *)image + INDEX, shape->channels, pixel[i])

#define READ_AND_WRITE(suffix, T, Image, At, place)                                    \
    BUILTIN T##4 read_image##suffix(read_only Image image, At at) { return read_pixel_##suffix(IMAGE(image), place); } \
    BUILTIN void write_image##suffix(write_only Image image, At at, T##4 pixel) { write_pixel_##suffix(IMAGE(image), place, pixel); }
#define SAMPLE(suffix, T, Image, At, place)                                            \
    BUILTIN T##4 read_image##suffix(read_only Image image, sampler_t sampler, At at) { \
        return sample_##suffix(IMAGE(image), ADDRESSING(sampler), place);              \
    }

// OpenCL leaves the use of an image as another type undefined. ggml does it, and expects the bits as they are.
#define PIXELS(suffix, T, Wide, Bits)                                                  \
    INLINE static T##4 read_pixel_##suffix(ulong image, int4 at) {                     \
        constant struct segment *shape = &sim_segments[segment_of(image)];             \
        if (!is_pixel(image, at, 0)) return as_##T##4((Bits##4)-1);                    \
        if (shape->format == 'h') READ_PIXEL(T, half) else READ_PIXEL(T, Wide)         \
    }                                                                                  \
    INLINE static void write_pixel_##suffix(ulong image, int4 at, T##4 pixel) {        \
        constant struct segment *shape = &sim_segments[segment_of(image)];             \
        is_pixel(image, at, 1);                                                        \
        if (shape->format == 'h') WRITE_PIXEL(half) else WRITE_PIXEL(Wide)             \
    }                                                                                  \
    INLINE static T##4 sample_##suffix(ulong image, ulong addressing, int4 at) {       \
        constant struct segment *shape = &sim_segments[segment_of(image)];             \
        if (addressing == CLK_ADDRESS_CLAMP && !is_inside(image, at))                  \
            return (T##4)((T)0, (T)0, (T)0, (T)(shape->channels != 4));                \
        if (addressing == CLK_ADDRESS_CLAMP_TO_EDGE)                                   \
            at = clamp(at, (int4)0, (int4)((int)shape->width, (int)shape->height, (int)shape->depth, 1) - 1); \
        return read_pixel_##suffix(image, at);                                         \
    }                                                                                  \
    READ_AND_WRITE(suffix, T, image1d_buffer_t, int, (int4)(at, 0, 0, 0))              \
    READ_AND_WRITE(suffix, T, image2d_t, int2, (int4)(at, 0, 0))                       \
    READ_AND_WRITE(suffix, T, image3d_t, int4, at)                                     \
    SAMPLE(suffix, T, image2d_t, int2, (int4)(at, 0, 0)) SAMPLE(suffix, T, image3d_t, int4, at)
PIXELS(f, float, float, int) PIXELS(h, half, float, short) PIXELS(ui, uint, uint, int)
