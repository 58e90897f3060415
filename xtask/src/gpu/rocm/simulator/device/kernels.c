// HIP loads a kernel when it is first launched, and a test launches few. So this notes each kernel
// that the program registers, and has HIP load them all when the program ends. That takes
// seconds, so a device that computes leaves it out.
#include "device.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static struct kernel {
    struct kernel *next;
    const void *host_function;
    const char *name, *file;
    // The library that holds it, through which its HIP runtime is found.
    void *library;
} *kernels;

static void *hip_function(void *library, const char *name) {
    void *function = dlsym(RTLD_NEXT, name);
    return function ? function : dlsym(library, name);
}

// The variable has patterns for file names, with slashes between them.
static int is_without_code(const char *file) {
    char *patterns = strdupa(getenv("CROSSDOCK_DEVICE_WITHOUT_CODE"));
    for (char *pattern; (pattern = strsep(&patterns, "/"));)
        if (*pattern && !fnmatch(pattern, file, 0)) return 1;
    return 0;
}

// The compiler writes a call of this for each kernel. Constructors make them, one at a time.
void __hipRegisterFunction(void *module, const void *host_function, char *device_function, const char *name, unsigned limit,
                           void *thread, void *block, void *block_size, void *grid_size, int *wave_size) {
    static void *last_module, *library;
    static const char *file;
    static __typeof__(__hipRegisterFunction) *real;
    if (module != last_module) {
        Dl_info found = {.dli_fname = ""};
        dladdr(__builtin_return_address(0), &found);
        file = basename(found.dli_fname);
        // This also keeps the library loaded to the end.
        library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        real = hip_function(library, __func__);
        last_module = module;
    }
    struct kernel *kernel = malloc(sizeof *kernel);
    if (!kernel) abort();
    *kernel = (struct kernel){kernels, host_function, name, file, library};
    kernels = kernel;
    real(module, host_function, device_function, name, limit, thread, block, block_size, grid_size, wave_size);
}

static void *load_kernels(void *unused) {
    for (struct kernel *kernel = kernels; kernel; kernel = kernel->next) {
        if (is_without_code(kernel->file)) continue;
        int (*get_attributes)(void *, const void *) = hip_function(kernel->library, "hipFuncGetAttributes");
        const char *(*describe)(int) = hip_function(kernel->library, "hipGetErrorString");
        uint64_t attributes[64];
        int error = get_attributes(attributes, kernel->host_function);
        if (error) {
            record("fault the kernel %s of %s does not load: %s", kernel->name, kernel->file, describe(error));
            break;
        }
        record("ready %s %s", kernel->name, kernel->file);
    }
    if (getenv("CROSSDOCK_DEVICE_SURVEYS")) survey_code_objects();
    return NULL;
}

// On a thread of its own, since HIP's variables for this one have been destroyed by now.
static void at_exit(void *unused) {
    pthread_t thread;
    if (!is_device_open() || computes()) return;
    if (pthread_create(&thread, NULL, load_kernels, NULL) || pthread_join(thread, NULL)) abort();
}

// A thread's destructors run before the handlers of `atexit`, with which the kernels are unregistered.
__attribute__((constructor)) static void start(void) {
    extern int __cxa_thread_atexit_impl(void (*destructor)(void *), void *object, void *library);
    extern void *__dso_handle;
    __cxa_thread_atexit_impl(at_exit, NULL, &__dso_handle);
}
