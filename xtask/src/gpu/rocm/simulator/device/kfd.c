// The requests that the runtime makes of /dev/kfd.
#include "device.h"

#include <errno.h>
#include <time.h>

enum { PAGE = 4096, EVENTS = 4096 };

// Newer than the headers of some systems.
enum { AVAILABLE_MEMORY = 0x23 };

static int list_apertures(struct kfd_ioctl_get_process_apertures_new_args *arguments) {
    struct kfd_process_device_apertures *apertures = (void *)arguments->kfd_process_device_apertures_ptr;
    arguments->num_of_nodes = 1;
    if (apertures) {
        *apertures = (struct kfd_process_device_apertures){
            .lds_base = 1ull << 48, .lds_limit = (1ull << 48) + UINT32_MAX,
            .scratch_base = 2ull << 48, .scratch_limit = (2ull << 48) + UINT32_MAX,
            .gpuvm_base = 16 * PAGE, .gpuvm_limit = (1ull << 47) - 1,
            .gpu_id = GPU_ID,
        };
    }
    return 0;
}

static int allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments) {
    static _Atomic uint32_t allocations;
    arguments->handle = (uint64_t)GPU_ID << 32 | ++allocations;
    // The program's own memory has two addresses: the GPU's, and the host's in `mmap_offset`.
    int is_programs = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
    uint64_t host = is_programs ? arguments->mmap_offset : arguments->va_addr;
    if (arguments->va_addr) gfx_allocate(arguments->va_addr, arguments->size, host, arguments->handle);
    if (!is_programs) arguments->mmap_offset = PAGE;
    return 0;
}

static int read_clocks(struct kfd_ioctl_get_clock_counters_args *arguments) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    arguments->system_clock_freq = 1000000000;
    arguments->system_clock_counter = now.tv_sec * arguments->system_clock_freq + now.tv_nsec;
    arguments->gpu_clock_counter = arguments->cpu_clock_counter = arguments->system_clock_counter;
    return 0;
}

static int create_event(struct kfd_ioctl_create_event_args *arguments) {
    static _Atomic uint32_t events;
    arguments->event_id = arguments->event_slot_index = arguments->event_trigger_data = events++ % (EVENTS - 1) + 1;
    arguments->event_page_offset = PAGE;
    return 0;
}

#define REQUEST(name) case _IOC_NR(AMDKFD_IOC_##name)
#define ARGUMENTS(name) ((struct kfd_ioctl_##name##_args *)arguments)

int answer_kfd(unsigned long request, void *arguments) {
    // By number alone, since the size that is part of a request grows from one ROCm to the next.
    switch (_IOC_NR(request)) {
    REQUEST(GET_VERSION):
        *ARGUMENTS(get_version) = (struct kfd_ioctl_get_version_args){1, 14};
        return 0;
    REQUEST(GET_PROCESS_APERTURES_NEW): return list_apertures(arguments);
    REQUEST(ALLOC_MEMORY_OF_GPU): return allocate(arguments);
    REQUEST(FREE_MEMORY_OF_GPU):
        gfx_free(ARGUMENTS(free_memory_of_gpu)->handle);
        return 0;
    REQUEST(MAP_MEMORY_TO_GPU):
    REQUEST(UNMAP_MEMORY_FROM_GPU):
        ARGUMENTS(map_memory_to_gpu)->n_success = ARGUMENTS(map_memory_to_gpu)->n_devices;
        return 0;
    case AVAILABLE_MEMORY:
        *(uint64_t *)arguments = GPU_MEMORY;
        return 0;
    REQUEST(GET_CLOCK_COUNTERS): return read_clocks(arguments);
    REQUEST(CREATE_EVENT): return create_event(arguments);
    // There are no interrupts. After each wait, the runtime looks at its signals again.
    REQUEST(WAIT_EVENTS):
        wait_for_a_completion();
        ARGUMENTS(wait_events)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        return 0;
    REQUEST(CREATE_QUEUE): return create_queue(arguments);
    REQUEST(DESTROY_QUEUE): return destroy_queue(ARGUMENTS(destroy_queue)->queue_id);
    // XNACK is off, as it is by default on a card.
    REQUEST(SET_XNACK_MODE):
        ARGUMENTS(set_xnack_mode)->xnack_enabled = 0;
        return 0;
    // The others set or free something, which this device has no use for.
    default: return 0;
    }
}
