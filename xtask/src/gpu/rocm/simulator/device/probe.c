// Usage: probe LIBRARY   Succeeds if that HIP runtime starts on the simulated GPU, and can use a queue.
// It has no kernels, so its failure says nothing about the program under test.
#include <dlfcn.h>
#include <err.h>
#include <stddef.h>

#define CALL(name, parameters, ...)                                     \
    do {                                                                \
        int(*function) parameters = dlsym(runtime, #name);              \
        if (!function) errx(1, "the HIP runtime has no " #name);        \
        int error = function(__VA_ARGS__);                              \
        if (error) errx(1, #name " failed with the error %d", error);   \
    } while (0)

int main(int count, char **words) {
    void *runtime = dlopen(words[1], RTLD_NOW), *memory;
    if (!runtime) errx(1, "%s", dlerror());
    CALL(hipSetDevice, (int), 0);
    CALL(hipMalloc, (void **, size_t), &memory, 1024);
    CALL(hipMemset, (void *, int, size_t), memory, 0, 1024);
    CALL(hipDeviceSynchronize, (void));
    return 0;
}
