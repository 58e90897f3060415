// The device's files, and the calls of libdrm that the runtime makes on them.
#include "device.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

static const char TOPOLOGY[] = "/sys/devices/virtual/kfd/kfd/topology";

static int kfd = -2, render_node = -2;

int is_device_open(void) { return kfd >= 0; }

int computes(void) { return getenv("CROSSDOCK_DEVICE_COMPUTES") != NULL; }

void record(const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    int journal = open(getenv("CROSSDOCK_DEVICE_JOURNAL"), O_WRONLY | O_CREAT | O_APPEND, 0600);
    if (length < 0 || write(journal, text, length + 1) != length + 1) abort();
    close(journal);
    free(text);
}

static const char *redirect(const char *path, char *moved) {
    if (strncmp(path, TOPOLOGY, strlen(TOPOLOGY))) return path;
    snprintf(moved, PATH_MAX, "%s%s", getenv("CROSSDOCK_DEVICE_TOPOLOGY"), path + strlen(TOPOLOGY));
    return moved;
}

FILE *fopen(const char *path, const char *mode) { return REAL(fopen)(redirect(path, (char[PATH_MAX]){0}), mode); }

DIR *opendir(const char *path) { return REAL(opendir)(redirect(path, (char[PATH_MAX]){0})); }

// Each caller closes what it gets, so each gets a descriptor of its own.
int drmOpenRender(int minor) {
    if (render_node < 0) render_node = memfd_create("render node", MFD_CLOEXEC);
    return dup(render_node);
}

int open(const char *path, int flags, ...) {
    va_list values;
    va_start(values, flags);
    mode_t mode = va_arg(values, mode_t);
    va_end(values);
    if (!strcmp(path, "/dev/kfd")) {
        start_interpreter();
        return kfd = memfd_create("kfd", MFD_CLOEXEC);
    }
    if (!strncmp(path, "/dev/dri/renderD", strlen("/dev/dri/renderD"))) return drmOpenRender(0);
    return REAL(open)(path, flags, mode);
}

int ioctl(int file, unsigned long request, ...) {
    va_list values;
    va_start(values, request);
    void *arguments = va_arg(values, void *);
    va_end(values);
    if (file != kfd) return REAL(ioctl)(file, request, arguments);
    errno = answer_kfd(request, arguments);
    return errno ? -1 : 0;
}

// The GPU's memory and doorbells are plain memory, which costs nothing until it is touched.
void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    // mmap64 is the same function, and looking it up could allocate memory.
    if (file != kfd && file != render_node) return mmap64(address, size, access, flags, file, offset);
    return mmap64(address, size, PROT_READ | PROT_WRITE, (flags & MAP_FIXED) | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

int drmClose(int file) { return close(file); }

int drmCommandWriteRead(int file, unsigned long command, void *data, unsigned long size) { return -EINVAL; }

int amdgpu_device_initialize(int file, uint32_t *major, uint32_t *minor, void **device) {
    *major = 3, *minor = 57, *device = &render_node;
    return 0;
}

int amdgpu_device_deinitialize(void *device) { return 0; }

int amdgpu_device_get_fd(void *device) { return render_node; }

const char *amdgpu_get_marketing_name(void *device) { return "Simulated GPU"; }

// The start of libdrm's amdgpu_gpu_info. The runtime takes the ISA from the topology, and not from this.
struct gpu_info {
    uint32_t asic, revision, external_revision, family;
    uint64_t flags;
};

int amdgpu_query_gpu_info(void *device, struct gpu_info *info) {
    // The family only chooses the layout of images, and the runtime refuses to start with none.
    enum { FAMILY_GC_11 = 145 };
    *info = (struct gpu_info){.family = FAMILY_GC_11};
    return 0;
}
