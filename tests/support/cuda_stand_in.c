/* A stand-in for libcuda.so.1 with one device, whose UUID is sixteen bytes of 0xbb. */
#include <string.h>

enum { SUCCESS = 0, NOT_INITIALIZED = 3, INVALID_DEVICE = 101 };
static int started;

int cuInit(unsigned flags) { return started = 1, SUCCESS; }

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return !started ? NOT_INITIALIZED : ordinal ? INVALID_DEVICE : SUCCESS;
}

int cuDeviceGetUuid_v2(char *uuid, int device) { return memset(uuid, 0xbb, 16), SUCCESS; }
