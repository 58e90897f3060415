// The calls for buffers and images.
#include "icd.h"

#include <pthread.h>
#include <stdlib.h>

// Whether kernels may write to it.
static uint64_t is_writable(const char *call, cl_mem_flags flags) {
    cl_mem_flags known = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY | CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR |
                         CL_MEM_ALLOC_HOST_PTR | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS;
    if (flags & ~known) lack("%s: it does not have the flags %#lx", call, flags & ~known);
    return !(flags & CL_MEM_READ_ONLY);
}

// OpenCL lets a device work on a copy of the memory of CL_MEM_USE_HOST_PTR until it is mapped.
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *bytes, cl_int *status) {
    REQUIRE(!bytes == !(flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR)), "%s: the host pointer and the flags disagree",
            __func__);
    cl_mem buffer = create((struct object){.kind = MEMORY, .context = OBJECT(context, CONTEXT), .flags = flags,
                                           .type = CL_MEM_OBJECT_BUFFER, .size = size,
                                           .host = flags & CL_MEM_USE_HOST_PTR ? bytes : NULL},
                           status);
    SEND(bytes, bytes ? size : 0, LIVE(buffer, MEMORY), is_writable(__func__, flags), size);
    return buffer;
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags, size_t size,
                                    void *bytes, cl_int *status) {
    if (properties && properties[0]) lack("%s: it does not have the property %#lx", __func__, properties[0]);
    return clCreateBuffer(context, flags, size, bytes, status);
}

cl_mem clCreateSubBuffer(cl_mem whole, cl_mem_flags flags, cl_buffer_create_type type, const void *info, cl_int *status) {
    const cl_buffer_region *region = info;
    REQUIRE(type == CL_BUFFER_CREATE_TYPE_REGION && region, "%s: it was given no region", __func__);
    struct object *parent = OBJECT(whole, MEMORY);
    cl_mem buffer = create((struct object){.kind = MEMORY, .context = parent->context, .parent = parent,
                                           .flags = flags ? flags : parent->flags, .type = CL_MEM_OBJECT_BUFFER,
                                           .offset = region->origin, .size = region->size,
                                           .host = parent->host ? parent->host + region->origin : NULL},
                           status);
    SEND(NULL, 0, LIVE(buffer, MEMORY), is_writable(__func__, flags), LIVE(whole, MEMORY), region->origin, region->size);
    return buffer;
}

cl_mem clCreateImage(cl_context context, cl_mem_flags flags, const cl_image_format *format, const cl_image_desc *shape,
                     void *bytes, cl_int *status) {
    cl_channel_order order = format->image_channel_order;
    cl_channel_type type = format->image_channel_data_type;
    int channels = order == CL_R ? 1 : order == CL_RG ? 2 : order == CL_RGBA ? 4 : 0;
    int letter = type == CL_FLOAT ? 'f' : type == CL_HALF_FLOAT ? 'h' : type == CL_UNSIGNED_INT32 ? 'u' : 0;
    cl_mem_object_type kind = shape->image_type;
    int dimensions = kind == CL_MEM_OBJECT_IMAGE1D_BUFFER ? 1 : kind == CL_MEM_OBJECT_IMAGE2D ? 2 : kind == CL_MEM_OBJECT_IMAGE3D ? 3 : 0;
    if (!channels || !letter) lack("%s: it does not have the format %#x, %#x", __func__, order, type);
    if (!dimensions || bytes || shape->image_row_pitch)
        lack("%s: it has only images of buffers, and 2D and 3D ones with no pitch or host pointer", __func__);
    REQUIRE(dimensions < 3 || !shape->buffer, "%s: a 3D image cannot be made from a buffer", __func__);
    struct object *parent = shape->buffer || dimensions == 1 ? OBJECT(shape->buffer, MEMORY) : NULL;
    size_t height = dimensions > 1 ? shape->image_height : 1, depth = dimensions > 2 ? shape->image_depth : 1;
    cl_mem image = create((struct object){.kind = MEMORY, .context = OBJECT(context, CONTEXT), .parent = parent, .flags = flags,
                                          .type = shape->image_type,
                                          .size = shape->image_width * height * depth * channels * (letter == 'h' ? 2 : 4)},
                          status);
    SEND(NULL, 0, LIVE(image, MEMORY), is_writable(__func__, flags), (uint64_t)parent, dimensions, shape->image_width, height,
         depth, channels, letter);
    return image;
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size,
                            const void *bytes, EVENTS) {
    REQUIRE(bytes, "%s: the host pointer is null", __func__);
    SEND(bytes, size, LIVE(buffer, MEMORY), offset);
    return ENQUEUE();
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *bytes,
                           EVENTS) {
    REQUIRE(bytes, "%s: the host pointer is null", __func__);
    send_call(__func__, NUMBERS(LIVE(buffer, MEMORY), offset, size), NULL, 0, bytes);
    return ENQUEUE();
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                           size_t size, EVENTS) {
    SEND(NULL, 0, LIVE(from, MEMORY), from_offset, LIVE(to, MEMORY), to_offset, size);
    return ENQUEUE();
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern, size_t pattern_size, size_t offset,
                           size_t size, EVENTS) {
    SEND(pattern, pattern ? pattern_size : 0, LIVE(buffer, MEMORY), offset, size);
    return ENQUEUE();
}

// A mapping is a copy of a range, which goes back to the buffer when it is unmapped.
static struct mapping {
    struct mapping *next;
    cl_mem buffer;
    void *bytes;
    size_t offset, size;
    int is_writable;
} *mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset, size_t size,
                         EVENTS, cl_int *status) {
    struct object *object = OBJECT(buffer, MEMORY);
    REQUIRE(size && size <= object->size && offset <= object->size - size,
            "%s: %zu bytes at offset %zu are out of bounds of a buffer of %zu", __func__, size, offset, object->size);
    void *bytes = object->host ? object->host + offset : resize(NULL, size);
    send_call(__func__, NUMBERS(LIVE(buffer, MEMORY), offset, size), NULL, 0, bytes);
    struct mapping *mapping = resize(NULL, sizeof *mapping);
    pthread_mutex_lock(&mappings_lock);
    *mapping = (struct mapping){mappings, buffer, bytes, offset, size, flags != CL_MAP_READ};
    mappings = mapping;
    pthread_mutex_unlock(&mappings_lock);
    ENQUEUE();
    if (status) *status = CL_SUCCESS;
    return bytes;
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void *bytes, EVENTS) {
    pthread_mutex_lock(&mappings_lock);
    struct mapping **link = &mappings;
    while (*link && ((*link)->buffer != buffer || (*link)->bytes != bytes)) link = &(*link)->next;
    struct mapping *mapping = *link;
    REQUIRE(mapping, "%s: the pointer is no mapping of this buffer", __func__);
    *link = mapping->next;
    pthread_mutex_unlock(&mappings_lock);
    if (mapping->is_writable) SEND(bytes, mapping->size, LIVE(buffer, MEMORY), mapping->offset);
    if (!OBJECT(buffer, MEMORY)->host) free(bytes);
    free(mapping);
    return ENQUEUE();
}

void add_memory(cl_icd_dispatch *calls) {
    ADD(clCreateBuffer), ADD(clCreateBufferWithProperties), ADD(clCreateSubBuffer), ADD(clCreateImage);
    ADD(clEnqueueWriteBuffer), ADD(clEnqueueReadBuffer), ADD(clEnqueueCopyBuffer), ADD(clEnqueueFillBuffer);
    ADD(clEnqueueMapBuffer), ADD(clEnqueueUnmapMemObject);
}
