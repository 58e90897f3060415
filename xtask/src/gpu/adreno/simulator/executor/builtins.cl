// OpenCL C's built-in functions. The launch of a kernel that calls another is a gap of the simulator.
#include <opencl-c-base.h>
#include "executor.h"
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define INLINE __attribute__((always_inline))
#define BUILTIN __attribute__((overloadable, always_inline))

// These stay the same through a launch, so their loads can move out of loops.
extern constant struct segment sim_segments[SEGMENTS];
extern constant struct launch sim_launch;

extern global struct work_group sim_group;
extern global struct work_item *global sim_item;

#define WIDTHS(F, ...) F(2, __VA_ARGS__) F(3, __VA_ARGS__) F(4, __VA_ARGS__) F(8, __VA_ARGS__) F(16, __VA_ARGS__)
#define INTEGERS(F) F(char) F(uchar) F(short) F(ushort) F(int) F(uint) F(long) F(ulong)
#define REALS(F) F(half) F(float)
#define EACH(N, T, value) { T##N result; for (int i = 0; i < N; i++) result[i] = value; return result; }

#include "numbers.h"
#include "memory.h"

// Work-items.

#define BY_DIMENSION(name, value, beyond) BUILTIN size_t name(uint d) { return d < 3 ? value : beyond; }
BY_DIMENSION(get_global_id, sim_launch.offset[d] + sim_group.id[d] * sim_launch.enqueued_size[d] + sim_item->local_id[d], 0)
BY_DIMENSION(get_global_offset, sim_launch.offset[d], 0)
BY_DIMENSION(get_global_size, sim_launch.global_size[d], 1)
BY_DIMENSION(get_group_id, sim_group.id[d], 0)
BY_DIMENSION(get_num_groups, sim_launch.groups[d], 1)
BY_DIMENSION(get_local_id, sim_item->local_id[d], 0)
BY_DIMENSION(get_local_size, sim_group.size[d], 1)
BY_DIMENSION(get_enqueued_local_size, sim_launch.enqueued_size[d], 1)
BUILTIN uint get_work_dim(void) { return sim_launch.dimensions; }
BUILTIN void barrier(cl_mem_fence_flags flags) { sim_barrier(); }
BUILTIN void work_group_barrier(cl_mem_fence_flags flags) { sim_barrier(); }
BUILTIN void mem_fence(cl_mem_fence_flags flags) {}

// Subgroups.

BUILTIN uint get_sub_group_id(void) { return sim_item->sub_group; }
BUILTIN uint get_sub_group_local_id(void) { return sim_item->lane; }
BUILTIN uint get_sub_group_size(void) { return sim_item->sub_group_size; }
BUILTIN uint get_max_sub_group_size(void) { return sim_launch.max_sub_group_size; }
BUILTIN uint get_num_sub_groups(void) { return sim_group.sub_groups; }
BUILTIN void sub_group_barrier(cl_mem_fence_flags flags) { sim_fold(0, SUM); }

#define FOLDS(T)                                                                       \
    BUILTIN T sub_group_reduce_add(T x) { return sim_fold(x, SUM); }                   \
    BUILTIN T sub_group_reduce_min(T x) { return sim_fold(x, MINIMUM); }               \
    BUILTIN T sub_group_reduce_max(T x) { return sim_fold(x, MAXIMUM); }               \
    BUILTIN T sub_group_scan_inclusive_add(T x) { return sim_fold(x, INCLUSIVE_SUM); } \
    BUILTIN T sub_group_scan_exclusive_add(T x) { return sim_fold(x, EXCLUSIVE_SUM); }
REALS(FOLDS) FOLDS(int) FOLDS(uint)

#define BROADCAST(N, T) BUILTIN T##N sub_group_broadcast(T##N x, uint lane) { sim_shuffle((ulong)&x, sizeof x, lane); return x; }
#define BROADCASTS(T) BROADCAST(, T) WIDTHS(BROADCAST, T)
INTEGERS(BROADCASTS) REALS(BROADCASTS)

// Qualcomm's extensions, which qualcomm.h declares.

INLINE int sim_shuffle_xor(private void *value, uint size, uint mask) {
    uint partner = sim_item->lane ^ mask;
    bool exists = partner < sim_item->sub_group_size;
    sim_shuffle((ulong)value, size, exists ? partner : sim_item->lane);
    return exists;
}

// Work-groups run one after another, so no two that are running share a number.
INLINE uint qcom_get_physical_sub_group_id(void) { return sim_item->sub_group; }

// The lanes meet first, so that none is still reading what the first lane overwrites.
INLINE void qcom_sub_group_constant_load8(constant void *to, constant void *from, int to_offset, int from_offset, int count) {
    if (sim_fold(1, EXCLUSIVE_SUM) != 0) return;
    private half *source = LOAD(half, (constant half8 *)from + from_offset, 8ul * count);
    private half *target = (private half *)address_of((ulong)((constant half8 *)to + to_offset), count * sizeof(half8), 1);
    for (int i = 0; i < 8 * count; i++) target[i] = source[i];
}

INLINE void qcom_sub_group_sync(int what) { sim_step(); }
