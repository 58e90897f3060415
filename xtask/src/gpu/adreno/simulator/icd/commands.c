// The calls for contexts, queues, programs, kernels and events.
#include "icd.h"

#include <string.h>

typedef void (*error_callback)(const char *, const void *, size_t, void *);

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *devices,
                           error_callback notify, void *data, cl_int *status) {
    REQUIRE(count && devices, "%s: it was given no device", __func__);
    for (cl_uint i = 0; i < count; i++) LIVE(devices[i], DEVICE);
    return create((struct object){.kind = CONTEXT}, status);
}

cl_context clCreateContextFromType(const cl_context_properties *properties, cl_device_type type, error_callback notify,
                                   void *data, cl_int *status) {
    cl_int found = clGetDeviceIDs((cl_platform_id)&the_platform, type, 0, NULL, NULL);
    if (status) *status = found;
    return found == CL_SUCCESS ? create((struct object){.kind = CONTEXT}, status) : NULL;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                      cl_int *status) {
    LIVE(device, DEVICE);
    return create((struct object){.kind = QUEUE, .context = OBJECT(context, CONTEXT), .flags = properties}, status);
}

cl_command_queue clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                    const cl_queue_properties *properties, cl_int *status) {
    cl_command_queue_properties flags = 0;
    for (; properties && properties[0]; properties += 2)
        if (properties[0] == CL_QUEUE_PROPERTIES) flags = properties[1];
    return clCreateCommandQueue(context, device, flags, status);
}

// Adds to a string that may be null.
static char *append(char *text, const char *more, size_t length) {
    size_t start = text ? strlen(text) : 0;
    text = resize(text, start + length + 1);
    memcpy(text + start, more, length);
    text[start + length] = 0;
    return text;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts, const size_t *lengths,
                                     cl_int *status) {
    REQUIRE(count && texts, "%s: it was given no source", __func__);
    char *source = NULL;
    for (cl_uint i = 0; i < count; i++) source = append(source, texts[i], lengths && lengths[i] ? lengths[i] : strlen(texts[i]));
    cl_program program = create((struct object){.kind = PROGRAM, .context = OBJECT(context, CONTEXT), .text = source}, status);
    SEND(source, strlen(source), LIVE(program, PROGRAM));
    return program;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices, const char *options,
                      void (*notify)(cl_program, void *), void *data) {
    for (cl_uint i = 0; i < count; i++) LIVE(devices[i], DEVICE);
    if (!options) options = "";
    SEND(options, strlen(options), LIVE(program, PROGRAM));
    OBJECT(program, PROGRAM)->options = append(NULL, options, strlen(options));
    if (notify) notify(program, data);
    return CL_SUCCESS;
}

cl_int clUnloadPlatformCompiler(cl_platform_id platform) { return CL_SUCCESS; }

cl_kernel clCreateKernel(cl_program program, const char *name, cl_int *status) {
    struct object *parent = OBJECT(program, PROGRAM);
    char *text = append(NULL, name, strlen(name));
    cl_kernel kernel = create((struct object){.kind = KERNEL, .context = parent->context, .parent = parent, .text = text}, status);
    char exists;
    send_call(__func__, NUMBERS(LIVE(kernel, KERNEL), LIVE(program, PROGRAM)), name, strlen(name), &exists);
    if (exists) return kernel;
    // This is how ggml asks whether a build of a program has an optional kernel, so it is no fault.
    if (status) *status = CL_INVALID_KERNEL_NAME;
    return NULL;
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    SEND(value, value ? size : 0, LIVE(kernel, KERNEL), index, size);
    return CL_SUCCESS;
}

cl_int enqueue(const char *call, cl_command_queue queue, EVENTS) {
    struct object *parent = (struct object *)live(call, queue, QUEUE);
    REQUIRE(!waits == !earlier, "%s: the list of events and its length disagree", call);
    for (cl_uint i = 0; i < waits; i++) live(call, earlier[i], EVENT);
    if (event) *event = create((struct object){.kind = EVENT, .context = parent->context, .parent = parent}, NULL);
    return CL_SUCCESS;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                              const size_t *global, const size_t *local, EVENTS) {
    REQUIRE(dimensions >= 1 && dimensions <= 3 && global, "%s: the range must have 1 to 3 dimensions", __func__);
#define THREE(sizes, unused) sizes ? sizes[0] : unused, sizes && dimensions > 1 ? sizes[1] : unused, sizes && dimensions > 2 ? sizes[2] : unused
    SEND(NULL, 0, LIVE(kernel, KERNEL), dimensions, local != NULL, THREE(offset, 0), THREE(global, 1), THREE(local, 1));
    return ENQUEUE();
}

cl_int clEnqueueTask(cl_command_queue queue, cl_kernel kernel, EVENTS) {
    return clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, &(size_t){1}, waits, earlier, event);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENTS) { return ENQUEUE(); }

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS) { return ENQUEUE(); }

cl_int clEnqueueBarrier(cl_command_queue queue) { return enqueue(__func__, queue, 0, NULL, NULL); }

cl_int clEnqueueMarker(cl_command_queue queue, cl_event *event) { return enqueue(__func__, queue, 0, NULL, event); }

cl_int clFlush(cl_command_queue queue) { return enqueue(__func__, queue, 0, NULL, NULL); }

cl_int clFinish(cl_command_queue queue) { return enqueue(__func__, queue, 0, NULL, NULL); }

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    for (cl_uint i = 0; i < count; i++) LIVE(events[i], EVENT);
    return CL_SUCCESS;
}

cl_int clSetEventCallback(cl_event event, cl_int state, void (*notify)(cl_event, cl_int, void *), void *data) {
    LIVE(event, EVENT);
    notify(event, state, data);
    return CL_SUCCESS;
}

void add_commands(cl_icd_dispatch *calls) {
    ADD(clCreateContext), ADD(clCreateContextFromType), ADD(clCreateCommandQueue), ADD(clCreateCommandQueueWithProperties);
    ADD(clCreateProgramWithSource), ADD(clBuildProgram), ADD(clUnloadPlatformCompiler), ADD(clCreateKernel), ADD(clSetKernelArg);
    ADD(clEnqueueNDRangeKernel), ADD(clEnqueueTask), ADD(clEnqueueBarrierWithWaitList), ADD(clEnqueueMarkerWithWaitList);
    ADD(clEnqueueBarrier), ADD(clEnqueueMarker), ADD(clFlush), ADD(clFinish), ADD(clWaitForEvents), ADD(clSetEventCallback);
}
