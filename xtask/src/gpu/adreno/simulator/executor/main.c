// Linked with one kernel, this is a program that makes one launch of it.
//
// Its arguments are the numbers of `struct launch`, but for `groups`, and then the kernel's:
//   value:HEX | local:SIZE | memory:OFFSET:SIZE:WRITABLE:WIDTH:HEIGHT:DEPTH:CHANNELS:FORMAT:PATH
// It exits with 1 if the kernel is at fault, and with 2 if it could not run. With 0, what it prints is a remark.
#define _GNU_SOURCE
#include "executor.h"

#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CPU_SECONDS = 120, CANNOT_RUN = 2 };

struct segment sim_segments[SEGMENTS] = {{.size = 1ul << 47, .writable_size = 1ul << 47}};
struct launch sim_launch;
struct work_group sim_group;

// Each has room for the largest vector. Argument N has segment N + 1.
static char arguments[FIRST_VARIABLE_SEGMENT - 1][ARGUMENT_SIZE];

// These two are generated for each kernel.
void sim_declare_variables(void);
void sim_call_kernel(void *arguments);

void fail(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vdprintf(STDERR_FILENO, format, values);
    va_end(values);
    unsigned long id[3];
    for (int d = 0; d < 3; d++) id[d] = sim_group.id[d] * sim_launch.enqueued_size[d] + sim_item->local_id[d];
    dprintf(STDERR_FILENO, ", in work-item (%lu, %lu, %lu)\n", id[0], id[1], id[2]);
    _exit(EXIT_FAILURE);
}

void sim_out_of_bounds(unsigned long pointer, unsigned long size, int is_write) {
    unsigned long number = (pointer + (1ul << (SEGMENT_SHIFT - 1))) >> SEGMENT_SHIFT;
    const char *verb = is_write ? "writes" : "reads";
    if (number >= SEGMENTS) fail("%s through a pointer to nothing", verb);
    struct segment *segment = &sim_segments[number];
    char name[48] = "an array of the program";
    if (number < FIRST_VARIABLE_SEGMENT) snprintf(name, sizeof name, "the memory of argument %ld", number - 1);
    if (is_write && !segment->writable_size) fail("writes to %s, which is read-only", name);
    fail("%s out of bounds: %lu bytes at offset %ld of %s, which has %lu", verb, size, pointer - (number << SEGMENT_SHIFT),
         name, segment->size);
}

void sim_bad_pixel(unsigned long image, int x, int y, int z, int is_write) {
    static int has_overread;
    if (!is_write && sim_launch.may_overread) {
        if (!has_overread) dprintf(STDERR_FILENO, "reads past the end of an image, and was given NaN\n");
        has_overread = 1;
        return;
    }
    unsigned long number = image >> SEGMENT_SHIFT;
    const struct segment *shape = &sim_segments[number];
    const char *verb = is_write ? "writes" : "reads";
    if (z || shape->depth > 1)
        fail("%s out of bounds: pixel (%d, %d, %d) of argument %lu, an image of %lu by %lu by %lu", verb, x, y, z, number - 1,
             shape->width, shape->height, shape->depth);
    fail("%s out of bounds: pixel (%d, %d) of argument %lu, an image of %lu by %lu", verb, x, y, number - 1, shape->width,
         shape->height);
}

void sim_declare_variable(unsigned long number, unsigned long address, unsigned long size, int is_writable, int is_local) {
    sim_segments[number] = (struct segment){address, size, is_writable ? size : 0, .is_local = is_local};
}

static void on_signal(int number) {
    switch (number) {
    case SIGXCPU: fail("did not end within %d seconds", CPU_SECONDS);
    case SIGFPE: fail("makes a division that overflows");
    case SIGILL: fail("goes out of bounds of a private array, or does something else that is undefined");
    default: fail("uses a null or invalid pointer");
    }
}

static void report_signals(void) {
    // The work-item's own stack may be what went wrong.
    static char stack[1 << 17];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGXCPU};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_SECONDS, 2 * CPU_SECONDS});
}

static unsigned long map_file(const char *path, unsigned long length) {
    int file = open(path, O_RDWR);
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) err(CANNOT_RUN, "%s", path);
    close(file);
    return (unsigned long)start;
}

static void set_argument(unsigned long index, char **texts) {
    const char *text = texts[index];
    // Kernels compare pointers, so arguments that are one buffer share the segment of the first.
    for (unsigned long earlier = 0; earlier < index && !strncmp(text, "memory:", 7); earlier++) {
        if (strcmp(text, texts[earlier])) continue;
        memcpy(arguments[index], arguments[earlier], ARGUMENT_SIZE);
        return;
    }
    struct segment *segment = &sim_segments[index + 1];
    unsigned long pointer = (index + 1) << SEGMENT_SHIFT, offset, is_writable;
    int path = 0;
    if (!strncmp(text, "value:", 6)) {
        for (size_t i = 0; text[6 + 2 * i]; i++) sscanf(text + 6 + 2 * i, "%2hhx", (unsigned char *)&arguments[index][i]);
        return;
    }
    if (sscanf(text, "local:%lu", &segment->size) == 1) {
        sim_declare_variable(index + 1, (unsigned long)calloc(segment->size, 1), segment->size, 1, 1);
    } else if (sscanf(text, "memory:%lu:%lu:%lu:%lu:%lu:%lu:%lu:%lu:%n", &offset, &segment->size, &is_writable,
                      &segment->width, &segment->height, &segment->depth, &segment->channels, &segment->format, &path) == 8) {
        segment->address = map_file(text + path, offset + segment->size) + offset;
        segment->writable_size = is_writable ? segment->size : 0;
    } else {
        errx(CANNOT_RUN, "bad argument %s", text);
    }
    memcpy(arguments[index], &pointer, sizeof pointer);
}

static char **read_numbers(char **words, unsigned long *numbers, int count) {
    for (int i = 0; i < count; i++) numbers[i] = strtoul(*words++, NULL, 10);
    return words;
}

static void call_kernel(void) { sim_call_kernel(arguments); }

int main(int count, char **words) {
    struct launch *launch = &sim_launch;
    words = read_numbers(words + 1, &launch->dimensions, 1);
    words = read_numbers(words, launch->offset, 3);
    words = read_numbers(words, launch->global_size, 3);
    words = read_numbers(words, launch->enqueued_size, 3);
    words = read_numbers(words, &launch->max_sub_group_size, 1);
    words = read_numbers(words, &launch->is_skewed, 1);
    words = read_numbers(words, &launch->may_overread, 1);
    for (unsigned long index = 0; words[index]; index++) set_argument(index, words);
    sim_declare_variables();
    report_signals();

    const unsigned long *global = launch->global_size, *local = launch->enqueued_size;
    unsigned long *groups = launch->groups, *id = sim_group.id;
    for (int d = 0; d < 3; d++) groups[d] = (global[d] + local[d] - 1) / local[d];
    for (id[2] = 0; id[2] < groups[2]; id[2]++) {
        for (id[1] = 0; id[1] < groups[1]; id[1]++) {
            for (id[0] = 0; id[0] < groups[0]; id[0]++) {
                // The last group of a dimension may be smaller.
                for (int d = 0; d < 3; d++) sim_group.size[d] = id[d] + 1 < groups[d] ? local[d] : global[d] - id[d] * local[d];
                run_work_group(call_kernel);
            }
        }
    }
    return EXIT_SUCCESS;
}
