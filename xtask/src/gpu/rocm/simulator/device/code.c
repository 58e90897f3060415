// Connects the interpreter to the bundle's own ROCm: comgr disassembles, and the HSA runtime lists
// the code objects that it has loaded.
#include "device.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct search {
    const char *prefix;
    void *library;
};

static int try_library(struct dl_phdr_info *loaded, size_t size, void *argument) {
    struct search *search = argument;
    if (strncmp(basename(loaded->dlpi_name), search->prefix, strlen(search->prefix))) return 0;
    search->library = (void *)loaded->dlpi_name;
    return 1;
}

// By the start of the file's name, since each ROCm has its own versions.
void *rocm_function(const char *prefix, const char *name) {
    struct search search = {prefix};
    void *library = dl_iterate_phdr(try_library, &search) ? dlopen(search.library, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        record("broken the program has not loaded a %s with %s", prefix, name);
        _exit(EXIT_FAILURE);
    }
    return function;
}

struct disassembly {
    const uint8_t *code;
    size_t size;
    char *text;
    size_t room;
};

static uint64_t read_code(uint64_t from, char *to, uint64_t size, void *argument) {
    struct disassembly *job = argument;
    if (from >= job->size) return 0;
    if (size > job->size - from) size = job->size - from;
    memcpy(to, job->code + from, size);
    return size;
}

static void keep_text(const char *text, void *argument) {
    struct disassembly *job = argument;
    *stpncpy(job->text, text, strnlen(text, job->room - 1)) = 0;
}

static void ignore_address(uint64_t address, void *argument) {}

static size_t disassemble(const uint8_t *code, size_t size, char *text, size_t room) {
    static uint64_t handle;
    static int (*next_instruction)(uint64_t handle, uint64_t address, void *argument, uint64_t *size);
    if (!next_instruction) {
        int (*create)(const char *, void *, void *, void *, uint64_t *) =
            rocm_function("libamd_comgr.so", "amd_comgr_create_disassembly_info");
        char target[64];
        snprintf(target, sizeof target, "amdgcn-amd-amdhsa--%s", getenv("CROSSDOCK_DEVICE_ISA"));
        if (create(target, read_code, keep_text, ignore_address, &handle)) return 0;
        next_instruction = rocm_function("libamd_comgr.so", "amd_comgr_disassemble_instruction");
    }
    uint64_t length;
    return next_instruction(handle, 0, &(struct disassembly){code, size, text, room}, &length) ? 0 : length;
}

static void record_text(const char *text) { record("%s", text); }

void start_interpreter(void) {
    gfx_start(&(struct gfx_settings){
        .isa = atoi(getenv("CROSSDOCK_DEVICE_VERSION")),
        .disassemble = disassemble,
        .record = record_text,
        .skipped = getenv("CROSSDOCK_DEVICE_SKIP"),
        .skewed = getenv("CROSSDOCK_DEVICE_SKEW"),
    });
}

// From hsa_ven_amd_loader.h.
struct segment {
    uint64_t agent, executable;
    int storage_type;
    const void *storage;
    size_t storage_size, storage_offset;
    const void *base;
    size_t size;
};

struct loader {
    int (*query_host_address)(const void *device_address, const void **host_address);
    int (*query_segment_descriptors)(struct segment *segments, size_t *count);
};

void survey_code_objects(void) {
    enum { AMD_LOADER = 0x201 };
    int (*get_extension)(uint16_t, uint16_t, size_t, void *) =
        rocm_function("libhsa-runtime64.so", "hsa_system_get_major_extension_table");
    struct loader loader;
    size_t count = 0;
    struct segment *segments;
    if (get_extension(AMD_LOADER, 1, sizeof loader, &loader) || loader.query_segment_descriptors(NULL, &count) ||
        !(segments = calloc(count, sizeof *segments)) || loader.query_segment_descriptors(segments, &count)) {
        record("broken the HSA runtime does not list its code objects");
        return;
    }
    // The runtime loads each code object as one segment, and keeps a copy that the host can read.
    for (size_t index = 0; index < count; index++) {
        const void *image;
        if (!loader.query_host_address(segments[index].base, &image)) gfx_survey(image, segments[index].size);
    }
    free(segments);
}
