// Each queue has a thread that takes its packets in order. A device that computes gives each
// dispatch to the interpreter, and any other completes it at once.
#include "device.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { QUEUES = 256 };

// The types of HSA's packets, and the one format of AMD's own packets that waits.
enum { VENDOR = 0, INVALID = 1, KERNEL_DISPATCH = 2, BARRIER_AND = 3, BARRIER_OR = 5, BARRIER_VALUE = 2 };

// The start of AMD's amd_signal_t.
struct signal {
    int64_t kind;
    _Atomic int64_t value;
    uint64_t mailbox, event, start_time, end_time;
};

struct packet {
    _Atomic uint16_t header;
    uint8_t vendor_format;
    union {
        struct {
            uint8_t sizes[24];
            uint64_t kernel;
        } dispatch;
        struct signal *dependencies[5];
        struct {
            struct signal *signal;
            int64_t value, mask;
            enum { EQUAL, NOT_EQUAL, LESS, NOT_LESS } condition;
        } wait;
    };
    uint64_t reserved;
    struct signal *completion;
};

_Static_assert(sizeof(struct packet) == 64, "every packet has this size");

static struct queue {
    struct kfd_ioctl_create_queue_args shape;
    _Atomic int is_open;
    pthread_t thread;
} queues[QUEUES];

static pthread_mutex_t completions = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t completed = PTHREAD_COND_INITIALIZER;

// The limit covers a completion that came just before the wait, and signals that the host sets.
void wait_for_a_completion(void) {
    enum { LIMIT = 2000000, SECOND = 1000000000 };
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_nsec += LIMIT;
    if (end.tv_nsec >= SECOND) end.tv_nsec -= SECOND, end.tv_sec++;
    pthread_mutex_lock(&completions);
    pthread_cond_timedwait(&completed, &completions, &end);
    pthread_mutex_unlock(&completions);
}

// HIP asks the HSA runtime to spin, which would take a core from the interpreter.
int64_t hsa_signal_wait_scacquire(uint64_t signal, int condition, int64_t value, uint64_t timeout, int how) {
    enum { BLOCKED = 0 };
    static __typeof__(hsa_signal_wait_scacquire) *_Atomic real;
    if (!real) real = rocm_function("libhsa-runtime64.so", __func__);
    return real(signal, condition, value, timeout, BLOCKED);
}

static int is_blocked(const struct packet *packet, uint8_t type) {
    if (type == VENDOR && packet->vendor_format == BARRIER_VALUE && packet->wait.signal) {
        int64_t found = packet->wait.signal->value & packet->wait.mask;
        switch (packet->wait.condition) {
        case EQUAL: return found != packet->wait.value;
        case NOT_EQUAL: return found == packet->wait.value;
        case LESS: return found >= packet->wait.value;
        case NOT_LESS: return found < packet->wait.value;
        }
    }
    if (type != BARRIER_AND && type != BARRIER_OR) return 0;
    int pending = 0, done = 0;
    for (int index = 0; index < 5; index++) {
        const struct signal *dependency = packet->dependencies[index];
        if (dependency && dependency->value) pending++;
        else if (dependency) done++;
    }
    return pending && (type == BARRIER_AND || !done);
}

static void dispatch(const struct queue *queue, const struct packet *packet) {
    // Where amd_queue_t has its read pointer.
    enum { READ_POINTER = 128 };
    if (!computes()) {
        record("launched %" PRIx64, packet->dispatch.kernel);
    } else if (!gfx_dispatch(packet, (void *)(queue->shape.read_pointer_address - READ_POINTER))) {
        // `exit` would wait for this very queue.
        _exit(EXIT_FAILURE);
    }
}

static void *drain(void *argument) {
    struct queue *queue = argument;
    struct packet *ring = (void *)queue->shape.ring_base_address;
    _Atomic uint64_t *done = (void *)queue->shape.read_pointer_address, *written = (void *)queue->shape.write_pointer_address;
    // The doorbell is plain memory, so the queue is polled, and less often the longer it is idle.
    enum { SHORTEST_PAUSE = 50, LONGEST_PAUSE = 2000 };
    int pause = SHORTEST_PAUSE;
    while (queue->is_open) {
        struct packet *packet = &ring[*done % (queue->shape.ring_size / sizeof *packet)];
        // The runtime takes a place in the ring first, and writes the header last.
        uint8_t type = *done < *written ? packet->header : INVALID;
        if (type == INVALID || is_blocked(packet, type)) {
            usleep(pause);
            if (pause < LONGEST_PAUSE) pause += pause / 4;
            continue;
        }
        pause = SHORTEST_PAUSE;
        if (type == KERNEL_DISPATCH) dispatch(queue, packet);
        struct signal *completion = packet->completion;
        packet->header = INVALID;
        ++*done;
        if (completion) {
            completion->start_time = 1, completion->end_time = 2, completion->value--;
            pthread_cond_broadcast(&completed);
        }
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
