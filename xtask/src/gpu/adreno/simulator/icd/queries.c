// What the device says of itself and of its objects. Its limits are macros, which the device process also enforces.
#include "icd.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_int answer(const char *call, const void *value, size_t size, size_t room, void *out, size_t *out_size) {
    REQUIRE(!out || room >= size, "%s: the answer takes %zu bytes, and there is room for %zu", call, size, room);
    if (out) memcpy(out, value, size);
    if (out_size) *out_size = size;
    return CL_SUCCESS;
}

#define TEXT(query, text) case query: return answer(__func__, text, strlen(text) + 1, room, out, out_size)
#define VALUE(query, type, ...) case query: return answer(__func__, &(type){__VA_ARGS__}, sizeof(type), room, out, out_size)
#define UNKNOWN default: lack("%s: it does not have the query %#x", __func__, query)
#define ANSWER size_t room, void *out, size_t *out_size

typedef size_t three_sizes[3];

// With -Bsymbolic these names stay ours, though the ICD loader exports them too.
cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info query, ANSWER) {
    LIVE(platform, PLATFORM);
    switch (query) {
        TEXT(CL_PLATFORM_NAME, "QUALCOMM Snapdragon(TM)");
        TEXT(CL_PLATFORM_VENDOR, "Crossdock's simulator");
        TEXT(CL_PLATFORM_VERSION, "OpenCL 3.0 simulated");
        TEXT(CL_PLATFORM_PROFILE, "FULL_PROFILE");
        TEXT(CL_PLATFORM_EXTENSIONS, "cl_khr_icd");
        TEXT(CL_PLATFORM_ICD_SUFFIX_KHR, "SIMULATED");
        VALUE(CL_PLATFORM_NUMERIC_VERSION, cl_version, CL_MAKE_VERSION(3, 0, 0));
        UNKNOWN;
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, ANSWER) {
    LIVE(device, DEVICE);
    char name[64], version[64], language[64];
    const char *model = getenv("CROSSDOCK_ADRENO");
    snprintf(name, sizeof name, "QUALCOMM Adreno(TM) %s", model);
    snprintf(version, sizeof version, "OpenCL 3.0 Adreno(TM) %s", model);
    snprintf(language, sizeof language, "OpenCL C 3.0 Adreno(TM) %s", model);
    switch (query) {
        TEXT(CL_DEVICE_NAME, name);
        TEXT(CL_DEVICE_VENDOR, "QUALCOMM");
        TEXT(CL_DEVICE_VERSION, version);
        TEXT(CL_DEVICE_OPENCL_C_VERSION, language);
        // ggml chooses kernels by the compiler's version. The Adreno 643 is known to have E031.50.
        TEXT(CL_DRIVER_VERSION, "OpenCL 3.0 simulated Compiler E031.50.02.00");
        TEXT(CL_DEVICE_EXTENSIONS, "cl_khr_fp16 cl_khr_subgroups cl_khr_3d_image_writes cl_qcom_reqd_sub_group_size "
                                   "cl_qcom_subgroup_shuffle");
        VALUE(CL_DEVICE_OPENCL_C_ALL_VERSIONS, cl_name_version, CL_MAKE_VERSION(3, 0, 0), "OpenCL C");
        VALUE(CL_DEVICE_PLATFORM, void *, &the_platform);
        VALUE(CL_DEVICE_TYPE, cl_device_type, CL_DEVICE_TYPE_GPU);
        VALUE(CL_DEVICE_GLOBAL_MEM_SIZE, cl_ulong, 4ul * MAX_BUFFER_SIZE);
        VALUE(CL_DEVICE_LOCAL_MEM_SIZE, cl_ulong, LOCAL_MEMORY_SIZE);
        VALUE(CL_DEVICE_MAX_MEM_ALLOC_SIZE, cl_ulong, MAX_BUFFER_SIZE);
        VALUE(CL_DEVICE_MEM_BASE_ADDR_ALIGN, cl_uint, 8 * BUFFER_ALIGNMENT);
        VALUE(CL_DEVICE_MAX_WORK_GROUP_SIZE, size_t, MAX_GROUP_SIZE);
        VALUE(CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT, cl_bool, CL_TRUE);
        VALUE(CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, size_t, MAX_IMAGE_PIXELS);
        VALUE(CL_DEVICE_IMAGE2D_MAX_WIDTH, size_t, MAX_IMAGE_SIDE);
        VALUE(CL_DEVICE_IMAGE2D_MAX_HEIGHT, size_t, MAX_IMAGE_SIDE);
        VALUE(CL_DEVICE_SVM_CAPABILITIES, cl_device_svm_capabilities, 0);
        TEXT(CL_DEVICE_PROFILE, "FULL_PROFILE");
        TEXT(CL_DEVICE_BUILT_IN_KERNELS, "");
        TEXT(CL_DEVICE_IL_VERSION, "");
        VALUE(CL_DEVICE_NUMERIC_VERSION, cl_version, CL_MAKE_VERSION(3, 0, 0));
        VALUE(CL_DEVICE_VENDOR_ID, cl_uint, 0x5143);
        VALUE(CL_DEVICE_PARENT_DEVICE, void *, NULL);
        VALUE(CL_DEVICE_MAX_COMPUTE_UNITS, cl_uint, 2);
        VALUE(CL_DEVICE_MAX_CLOCK_FREQUENCY, cl_uint, 1);
        VALUE(CL_DEVICE_ADDRESS_BITS, cl_uint, 64);
        VALUE(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS, cl_uint, 3);
        VALUE(CL_DEVICE_MAX_WORK_ITEM_SIZES, three_sizes, MAX_GROUP_SIZE, MAX_GROUP_SIZE, MAX_GROUP_SIZE);
        VALUE(CL_DEVICE_MAX_NUM_SUB_GROUPS, cl_uint, MAX_GROUP_SIZE / DEFAULT_SUB_GROUP_SIZE);
        VALUE(CL_DEVICE_MAX_PARAMETER_SIZE, size_t, 1024);
        VALUE(CL_DEVICE_MAX_CONSTANT_ARGS, cl_uint, 8);
        VALUE(CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE, cl_ulong, 64 << 10);
        VALUE(CL_DEVICE_MAX_READ_IMAGE_ARGS, cl_uint, 128);
        VALUE(CL_DEVICE_MAX_WRITE_IMAGE_ARGS, cl_uint, 64);
        VALUE(CL_DEVICE_IMAGE3D_MAX_WIDTH, size_t, MAX_IMAGE_SIDE);
        VALUE(CL_DEVICE_IMAGE3D_MAX_HEIGHT, size_t, MAX_IMAGE_SIDE);
        VALUE(CL_DEVICE_IMAGE3D_MAX_DEPTH, size_t, MAX_IMAGE_DEPTH);
        VALUE(CL_DEVICE_GLOBAL_MEM_CACHE_TYPE, cl_device_mem_cache_type, CL_READ_WRITE_CACHE);
        VALUE(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, cl_ulong, 128 << 10);
        VALUE(CL_DEVICE_GLOBAL_MEM_CACHELINE_SIZE, cl_uint, 64);
        VALUE(CL_DEVICE_LOCAL_MEM_TYPE, cl_device_local_mem_type, CL_LOCAL);
        VALUE(CL_DEVICE_PROFILING_TIMER_RESOLUTION, size_t, 1000);
        VALUE(CL_DEVICE_QUEUE_PROPERTIES, cl_command_queue_properties, CL_QUEUE_PROFILING_ENABLE);
        VALUE(CL_DEVICE_EXECUTION_CAPABILITIES, cl_device_exec_capabilities, CL_EXEC_KERNEL);
        VALUE(CL_DEVICE_DOUBLE_FP_CONFIG, cl_device_fp_config, 0);
        case CL_DEVICE_HALF_FP_CONFIG:
        VALUE(CL_DEVICE_SINGLE_FP_CONFIG, cl_device_fp_config, CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN);
        case CL_DEVICE_AVAILABLE: case CL_DEVICE_COMPILER_AVAILABLE: case CL_DEVICE_LINKER_AVAILABLE:
        case CL_DEVICE_ENDIAN_LITTLE: case CL_DEVICE_HOST_UNIFIED_MEMORY:
        VALUE(CL_DEVICE_IMAGE_SUPPORT, cl_bool, CL_TRUE);
        VALUE(CL_DEVICE_ERROR_CORRECTION_SUPPORT, cl_bool, CL_FALSE);
        case CL_DEVICE_PREFERRED_VECTOR_WIDTH_CHAR: case CL_DEVICE_PREFERRED_VECTOR_WIDTH_SHORT:
        case CL_DEVICE_PREFERRED_VECTOR_WIDTH_INT: case CL_DEVICE_PREFERRED_VECTOR_WIDTH_LONG:
        case CL_DEVICE_PREFERRED_VECTOR_WIDTH_HALF: case CL_DEVICE_PREFERRED_VECTOR_WIDTH_FLOAT:
        VALUE(CL_DEVICE_REFERENCE_COUNT, cl_uint, 1);
        VALUE(CL_DEVICE_PREFERRED_VECTOR_WIDTH_DOUBLE, cl_uint, 0);
        UNKNOWN;
    }
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info query, ANSWER) {
    LIVE(kernel, KERNEL);
    if (device) LIVE(device, DEVICE);
    switch (query) {
        VALUE(CL_KERNEL_WORK_GROUP_SIZE, size_t, MAX_GROUP_SIZE);
        VALUE(CL_KERNEL_PRIVATE_MEM_SIZE, cl_ulong, 0);
        VALUE(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, size_t, DEFAULT_SUB_GROUP_SIZE);
        UNKNOWN;
    }
}

cl_int clGetContextInfo(cl_context context, cl_context_info query, ANSWER) {
    struct object *object = OBJECT(context, CONTEXT);
    switch (query) {
        VALUE(CL_CONTEXT_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_CONTEXT_NUM_DEVICES, cl_uint, 1);
        VALUE(CL_CONTEXT_DEVICES, void *, &the_device);
        UNKNOWN;
    }
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, cl_command_queue_info query, ANSWER) {
    struct object *object = OBJECT(queue, QUEUE);
    switch (query) {
        VALUE(CL_QUEUE_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_QUEUE_CONTEXT, void *, object->context);
        VALUE(CL_QUEUE_DEVICE, void *, &the_device);
        VALUE(CL_QUEUE_PROPERTIES, cl_command_queue_properties, object->flags);
        UNKNOWN;
    }
}

cl_int clGetMemObjectInfo(cl_mem memory, cl_mem_info query, ANSWER) {
    struct object *object = OBJECT(memory, MEMORY);
    switch (query) {
        VALUE(CL_MEM_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_MEM_CONTEXT, void *, object->context);
        VALUE(CL_MEM_ASSOCIATED_MEMOBJECT, void *, object->parent);
        VALUE(CL_MEM_TYPE, cl_mem_object_type, object->type);
        VALUE(CL_MEM_FLAGS, cl_mem_flags, object->flags);
        VALUE(CL_MEM_OFFSET, size_t, object->offset);
        VALUE(CL_MEM_SIZE, size_t, object->size);
        VALUE(CL_MEM_HOST_PTR, void *, object->host);
        UNKNOWN;
    }
}

cl_int clGetProgramInfo(cl_program program, cl_program_info query, ANSWER) {
    struct object *object = OBJECT(program, PROGRAM);
    switch (query) {
        VALUE(CL_PROGRAM_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_PROGRAM_CONTEXT, void *, object->context);
        VALUE(CL_PROGRAM_NUM_DEVICES, cl_uint, 1);
        VALUE(CL_PROGRAM_DEVICES, void *, &the_device);
        TEXT(CL_PROGRAM_SOURCE, object->text);
        // This says that there is no binary, so a program that caches them keeps none.
        VALUE(CL_PROGRAM_BINARY_SIZES, size_t, 0);
        UNKNOWN;
    }
}

// A build that fails ends the program, so no log has anything to say.
cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info query, ANSWER) {
    const char *options = OBJECT(program, PROGRAM)->options;
    LIVE(device, DEVICE);
    switch (query) {
        VALUE(CL_PROGRAM_BUILD_STATUS, cl_build_status, options ? CL_BUILD_SUCCESS : CL_BUILD_NONE);
        TEXT(CL_PROGRAM_BUILD_OPTIONS, options ? options : "");
        TEXT(CL_PROGRAM_BUILD_LOG, "");
        UNKNOWN;
    }
}

cl_int clGetKernelInfo(cl_kernel kernel, cl_kernel_info query, ANSWER) {
    struct object *object = OBJECT(kernel, KERNEL);
    cl_uint arguments;
    send_call(__func__, NUMBERS(LIVE(kernel, KERNEL)), NULL, 0, &arguments);
    switch (query) {
        VALUE(CL_KERNEL_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_KERNEL_CONTEXT, void *, object->context);
        VALUE(CL_KERNEL_PROGRAM, void *, object->parent);
        VALUE(CL_KERNEL_NUM_ARGS, cl_uint, arguments);
        TEXT(CL_KERNEL_FUNCTION_NAME, object->text);
        UNKNOWN;
    }
}

cl_int clGetEventInfo(cl_event event, cl_event_info query, ANSWER) {
    struct object *object = OBJECT(event, EVENT);
    switch (query) {
        VALUE(CL_EVENT_REFERENCE_COUNT, cl_uint, object->references);
        VALUE(CL_EVENT_CONTEXT, void *, object->context);
        VALUE(CL_EVENT_COMMAND_QUEUE, void *, object->parent);
        VALUE(CL_EVENT_COMMAND_EXECUTION_STATUS, cl_int, CL_COMPLETE);
        UNKNOWN;
    }
}

// The simulator has no measure of time, so each step of a command takes a microsecond.
cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info query, ANSWER) {
    if (!(OBJECT(event, EVENT)->parent->flags & CL_QUEUE_PROFILING_ENABLE)) return CL_PROFILING_INFO_NOT_AVAILABLE;
    switch (query) {
        VALUE(CL_PROFILING_COMMAND_QUEUED, cl_ulong, 1000);
        VALUE(CL_PROFILING_COMMAND_SUBMIT, cl_ulong, 2000);
        VALUE(CL_PROFILING_COMMAND_START, cl_ulong, 3000);
        VALUE(CL_PROFILING_COMMAND_END, cl_ulong, 4000);
        VALUE(CL_PROFILING_COMMAND_COMPLETE, cl_ulong, 4000);
        UNKNOWN;
    }
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *out, cl_uint *count) {
    LIVE(platform, PLATFORM);
    cl_uint found = (type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT)) != 0;
    if (count) *count = found;
    if (found && room && out) *out = (cl_device_id)&the_device;
    return found ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

cl_int clIcdGetPlatformIDsKHR(cl_uint room, cl_platform_id *out, cl_uint *count) {
    if (count) *count = 1;
    if (room && out) *out = (cl_platform_id)&the_platform;
    return CL_SUCCESS;
}

// The ICD loader starts here.
void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return clIcdGetPlatformIDsKHR;
    return strcmp(name, "clGetPlatformInfo") ? NULL : clGetPlatformInfo;
}

void add_queries(cl_icd_dispatch *calls) {
    calls->clGetPlatformIDs = clIcdGetPlatformIDsKHR;
    ADD(clGetPlatformInfo), ADD(clGetDeviceIDs), ADD(clGetDeviceInfo), ADD(clGetContextInfo), ADD(clGetCommandQueueInfo);
    ADD(clGetMemObjectInfo), ADD(clGetProgramInfo), ADD(clGetProgramBuildInfo), ADD(clGetKernelInfo);
    ADD(clGetKernelWorkGroupInfo), ADD(clGetEventInfo), ADD(clGetEventProfilingInfo);
}
