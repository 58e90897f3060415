// Each queue has a thread that completes its packets without executing them.
#include "device.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

enum { QUEUES = 256, INVALID = 1, KERNEL_DISPATCH = 2 };

// The start of AMD's amd_signal_t.
struct signal {
    int64_t kind;
    _Atomic int64_t value;
    uint64_t mailbox, event, start_time, end_time;
};

// What the kinds of HSA's packets have in common. Only a dispatch has a kernel.
struct packet {
    _Atomic uint16_t header;
    uint8_t sizes[30];
    uint64_t kernel, arguments, reserved;
    struct signal *completion;
};

static struct queue {
    struct kfd_ioctl_create_queue_args shape;
    _Atomic int is_open;
    pthread_t thread;
} queues[QUEUES];

static void *drain(void *argument) {
    struct queue *queue = argument;
    struct packet *ring = (void *)queue->shape.ring_base_address;
    _Atomic uint64_t *done = (void *)queue->shape.read_pointer_address, *written = (void *)queue->shape.write_pointer_address;
    while (queue->is_open) {
        struct packet *packet = &ring[*done % (queue->shape.ring_size / sizeof *packet)];
        // The runtime takes a place in the ring first, and writes the header last.
        uint8_t type = *done < *written ? packet->header : INVALID;
        if (type == INVALID) {
            usleep(200);
            continue;
        }
        if (type == KERNEL_DISPATCH) record("launched %" PRIx64, packet->kernel);
        struct signal *completion = packet->completion;
        packet->header = INVALID;
        ++*done;
        if (completion) completion->start_time = 1, completion->end_time = 2, completion->value--;
    }
    return NULL;
}

int create_queue(struct kfd_ioctl_create_queue_args *arguments) {
    static _Atomic uint32_t count;
    uint32_t id = count++;
    if (id >= QUEUES) return ENOMEM;
    arguments->queue_id = id;
    arguments->doorbell_offset = id * sizeof(uint64_t);
    queues[id].shape = *arguments;
    queues[id].is_open = 1;
    return pthread_create(&queues[id].thread, NULL, drain, &queues[id]);
}

int destroy_queue(uint32_t id) {
    if (id >= QUEUES || !queues[id].is_open) return EINVAL;
    queues[id].is_open = 0;
    return pthread_join(queues[id].thread, NULL);
}
