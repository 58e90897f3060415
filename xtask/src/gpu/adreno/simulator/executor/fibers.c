// Runs a work-group on one thread, with a stack for each work-item. A subgroup runs until all its
// lanes wait at a barrier or have ended, and then the next one does. For x86-64 only.
#include "executor.h"

#include <math.h>
#include <string.h>

// The odd part keeps the stacks out of each other's cache sets.
enum { STACK_SIZE = (256 << 10) + 320 };

enum state { READY, AT_STEP, AT_FOLD, AT_SHUFFLE, AT_BARRIER, ENDED };

struct registers {
    void *instruction, *stack, *frame;
};

struct fiber {
    struct work_item item;
    enum state state;
    struct registers saved;
    // What it brought to the subgroup's operation at which it waits.
    enum fold operation;
    unsigned from_lane;
    double number;
    void *value;
    size_t size;
};

struct work_item *sim_item;

static struct fiber fibers[MAX_GROUP_SIZE], caller;
static _Alignas(64) char stacks[MAX_GROUP_SIZE][STACK_SIZE];
// The running subgroup is from `first` to `end`.
static struct fiber *running, *first, *end, *next, *group_end;
static void (*kernel)(void);

static inline void switch_registers(struct registers *save, struct registers *load) {
    __asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, (%0); mov %%rsp, 8(%0); mov %%rbp, 16(%0);"
                     "mov 8(%1), %%rsp; mov 16(%1), %%rbp; jmp *(%1); 1:"
                     : "+D"(save), "+S"(load)
                     :
                     : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
                       "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
                       "xmm12", "xmm13", "xmm14", "xmm15");
}

// Returns how many there were.
static int wake(struct fiber *from, struct fiber *to, enum state state) {
    int count = 0;
    for (struct fiber *each = from; each < to; each++)
        if (each->state == state) each->state = READY, count++;
    return count;
}

static int finish_shuffle(void) {
    static char values[MAX_SUB_GROUP_SIZE][128];
    for (struct fiber *lane = first; lane < end; lane++)
        if (lane->state == AT_SHUFFLE) memcpy(values[lane - first], lane->value, lane->size);
    for (struct fiber *lane = first; lane < end; lane++) {
        if (lane->state != AT_SHUFFLE) continue;
        if (lane->from_lane >= end - first || first[lane->from_lane].state != AT_SHUFFLE)
            fail("takes a value from lane %u of its subgroup, which does not take part", lane->from_lane);
        memcpy(lane->value, values[lane->from_lane], lane->size);
    }
    return wake(first, end, AT_SHUFFLE);
}

static int finish_fold(void) {
    double totals[] = {[SUM] = 0, [MINIMUM] = INFINITY, [MAXIMUM] = -INFINITY};
    for (struct fiber *lane = first; lane < end; lane++) {
        if (lane->state != AT_FOLD) continue;
        double own = lane->number;
        lane->number = totals[SUM] + (lane->operation == INCLUSIVE_SUM ? own : 0);
        totals[SUM] += own;
        if (own < totals[MINIMUM]) totals[MINIMUM] = own;
        if (own > totals[MAXIMUM]) totals[MAXIMUM] = own;
    }
    for (struct fiber *lane = first; lane < end; lane++)
        if (lane->state == AT_FOLD && lane->operation <= MAXIMUM) lane->number = totals[lane->operation];
    return wake(first, end, AT_FOLD);
}

static void enter_sub_group(struct fiber *start) {
    next = first = start;
    end = start + start->item.sub_group_size;
}

// When no lane of the subgroup can go on, completes what they wait for. Returns 0 at the group's end.
static __attribute__((noinline)) int advance(void) {
    if (wake(first, end, AT_STEP) || finish_shuffle() || finish_fold()) {
        enter_sub_group(first);
    } else if (end < group_end) {
        enter_sub_group(end);
    } else if (wake(fibers, group_end, AT_BARRIER)) {
        enter_sub_group(fibers);
    } else {
        return 0;
    }
    return 1;
}

static __attribute__((noinline)) void wait_as(enum state state) {
    struct fiber *waiting = running;
    waiting->state = state;
    do {
        while (next < end && next->state != READY) next++;
    } while (next == end && advance());
    running = next < end ? next++ : &caller;
    sim_item = &running->item;
    switch_registers(&waiting->saved, &running->saved);
}

void sim_barrier(void) { wait_as(AT_BARRIER); }

void sim_step(void) { wait_as(AT_STEP); }

double sim_fold(double value, enum fold operation) {
    running->number = value;
    running->operation = operation;
    wait_as(AT_FOLD);
    return running->number;
}

void sim_shuffle(unsigned long value_address, unsigned long size, unsigned from_lane) {
    running->value = (void *)value_address;
    running->size = size;
    running->from_lane = from_lane;
    wait_as(AT_SHUFFLE);
}

static void run_work_item(void) {
    kernel();
    wait_as(ENDED);
}

void run_work_group(void (*work)(void)) {
    const unsigned long *size = sim_group.size;
    unsigned count = size[0] * size[1] * size[2], lanes = sim_launch.max_sub_group_size;
    sim_group.sub_groups = (count + lanes - 1) / lanes;
    group_end = fibers;
    for (unsigned z = 0, sub_group = 0, lane = 0; z < size[2]; z++) {
        for (unsigned y = 0; y < size[1]; y++) {
            for (unsigned x = 0; x < size[0]; x++) {
                unsigned left = count - sub_group * lanes;
                // A function starts with a return address on a stack that was aligned.
                char *stack = stacks[group_end - fibers] + STACK_SIZE - sizeof(void *);
                group_end->item = (struct work_item){{x, y, z}, sub_group, lane, left < lanes ? left : lanes};
                group_end->saved = (struct registers){run_work_item, stack, NULL};
                group_end++->state = READY;
                if (++lane == lanes) lane = 0, sub_group++;
            }
        }
    }
    kernel = work;
    running = &caller;
    enter_sub_group(fibers);
    wait_as(ENDED);
}
