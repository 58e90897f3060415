// A library that is preloaded into the program under test, and answers in place of the amdgpu driver.
#pragma once

#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/kfd_ioctl.h>
#include <stdint.h>

#include "interpreter.h"

#define PRIVATE __attribute__((visibility("hidden")))

// The function that ours of this name hides.
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

// Adds a record to the journal, whose form journal.rs describes.
PRIVATE void record(const char *format, ...) __attribute__((format(printf, 1, 2)));

// Returns 0, or the number of an error.
PRIVATE int answer_kfd(unsigned long request, void *arguments);

PRIVATE int create_queue(struct kfd_ioctl_create_queue_args *arguments);
PRIVATE int destroy_queue(uint32_t id);

// Whether the runtime has opened the device.
PRIVATE int is_device_open(void);

// Whether the device executes kernels, and does not only load them.
PRIVATE int computes(void);

// Returns when a packet has completed, or after a short time.
PRIVATE void wait_for_a_completion(void);

// A function of a library that the program has loaded, and whose file name has this prefix.
PRIVATE void *rocm_function(const char *prefix, const char *name);

PRIVATE void start_interpreter(void);

// Has the interpreter list the unknown instructions and the metadata of every loaded code object.
PRIVATE void survey_code_objects(void);
