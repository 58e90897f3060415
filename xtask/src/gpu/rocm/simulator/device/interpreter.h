// The interface of the interpreter in xtask/interpreter. Its driver.rs has the details.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct gfx_settings {
    // As Linux numbers it.
    uint32_t isa;
    // Writes the first instruction of `code` to `text`, as a C string. Returns its size, or 0 if it
    // is not valid.
    size_t (*disassemble)(const uint8_t *code, size_t size, char *text, size_t room);
    // Adds a record to the journal. Any thread may call it.
    void (*record)(const char *text);
    // The kernels to plant a fault in, or null.
    const char *skipped, *skewed;
};

void gfx_start(const struct gfx_settings *settings);
void gfx_allocate(uint64_t start, uint64_t size, uint64_t host, uint64_t handle);
void gfx_free(uint64_t handle);
bool gfx_dispatch(const void *packet, const void *queue);
void gfx_survey(const void *image, uint64_t size);
