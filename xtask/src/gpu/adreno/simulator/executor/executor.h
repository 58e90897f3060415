// What the executor, in C, shares with the built-in functions, in OpenCL C.
//
// A kernel never holds the real address of a buffer. Its pointers have the number of a segment in
// their upper bits and an offset below, so each access is checked against the very object that
// its pointer came from. Segment 0 is the whole address space, for private memory.
#pragma once

struct segment {
    unsigned long address, size, writable_size, is_local;
    // These are for images. The format is 'f' for float, 'h' for half or 'u' for unsigned.
    unsigned long width, height, depth, channels, format;
};

struct work_item {
    unsigned long local_id[3];
    unsigned sub_group, lane, sub_group_size;
};

struct launch {
    unsigned long dimensions, offset[3], global_size[3], enqueued_size[3], groups[3], max_sub_group_size;
    // Whether a planted fault makes every stored value wrong.
    unsigned long is_skewed;
    // Whether a read past the end of an image gives NaN, and does not end the kernel.
    unsigned long may_overread;
};

struct work_group {
    unsigned long id[3], size[3];
    unsigned sub_groups;
};

enum fold { SUM, MINIMUM, MAXIMUM, INCLUSIVE_SUM, EXCLUSIVE_SUM };

// Each of these returns when the other work-items that take part have called it too.
void sim_barrier(void);
void sim_step(void);
double sim_fold(double value, enum fold operation);
void sim_shuffle(unsigned long value_address, unsigned long size, unsigned from_lane);

// This ends the kernel, and says why.
__attribute__((noreturn)) void sim_out_of_bounds(unsigned long pointer, unsigned long size, int is_write);

// This returns only if it is a read that the launch may make.
void sim_bad_pixel(unsigned long image, int x, int y, int z, int is_write);

#ifndef __OPENCL_C_VERSION__
extern struct launch sim_launch;
extern struct work_group sim_group;
extern struct work_item *sim_item;

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

// Runs every work-item of `sim_group` to its end.
void run_work_group(void (*work)(void));
#endif
