/* A stand-in for libnvidia-ml.so.1, for the real pynvml to load.
 *
 * Every call reads the file named by NVML_STAND_IN_STATE, so a test changes the "hardware"
 * by replacing that file. Its lines:
 *
 *   init ERROR
 *   gpu UUID NAME TOTAL RESERVED USED OPEN_ERROR MEMORY_ERROR LIST_ERROR PARENT HANGS
 *   process GPU_LINE PID BYTES IS_GRAPHICS
 *   container PID_OFFSET
 *
 * To those come the living processes of held_stand_in.h, listed with PID_OFFSET added.
 * PARENT is -1 for a card, else the line of the card that this MIG instance is part of.
 * Built with -DOLD_DRIVER, it lacks memory version 2 and process lists version 3.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7 };
enum { MAX = 16 };

typedef unsigned long long bytes;
typedef void *handle;
typedef struct { bytes total, free, used; } memory_v1;
typedef struct { unsigned version; bytes total, reserved, free, used; } memory_v2;
typedef struct { unsigned pid; bytes used; unsigned gpu_instance, compute_instance; } process_info;

typedef struct {
    char uuid[80], name[80];
    bytes total, reserved, used;
    int open_error, memory_error, list_error, parent, hangs;
} gpu;
typedef struct { int gpu; unsigned pid; bytes used; int graphics; } process;
typedef struct { int init_error, gpu_count, process_count; gpu gpus[MAX]; process processes[MAX]; } state;

#ifdef _WIN32 /* No allocator stands in there. */
static void add_holders(state *s, int pid_offset) {}
#else
#include <glob.h>

static void add_holders(state *s, int pid_offset) {
    char pattern[4096];
    glob_t found = {0};
    int prefix = snprintf(pattern, sizeof pattern, "%s.held.*", getenv("NVML_STAND_IN_STATE")) - 1;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && s->process_count < MAX; i++) {
        int card, pid;
        bytes held = 0;
        sscanf(found.gl_pathv[i] + prefix, "%d.%d", &card, &pid);
        char program[40]; /* A process that has ended has none, even before it is collected. */
        snprintf(program, sizeof program, "/proc/%d/exe", pid);
        FILE *file = access(program, F_OK) ? NULL : fopen(found.gl_pathv[i], "r");
        if (file && fread(&held, sizeof held, 1, file) && held) {
            s->gpus[card].used += held;
            s->processes[s->process_count++] = (process){card, pid + pid_offset, held, 0};
        }
        if (file) fclose(file);
    }
    globfree(&found);
}
#endif

static state load(void) {
    state s = {0};
    int pid_offset = 0;
    char line[512];
    FILE *file = fopen(getenv("NVML_STAND_IN_STATE"), "r");
    while (file && fgets(line, sizeof line, file) && s.gpu_count < MAX && s.process_count < MAX) {
        gpu *g = &s.gpus[s.gpu_count];
        process *p = &s.processes[s.process_count];
        sscanf(line, "init %d", &s.init_error);
        sscanf(line, "container %d", &pid_offset);
        s.gpu_count += sscanf(line, "gpu %79s \"%79[^\"]\" %llu %llu %llu %d %d %d %d %d", g->uuid,
                              g->name, &g->total, &g->reserved, &g->used, &g->open_error,
                              &g->memory_error, &g->list_error, &g->parent, &g->hangs) == 10;
        s.process_count +=
            sscanf(line, "process %d %u %llu %d", &p->gpu, &p->pid, &p->used, &p->graphics) == 4;
    }
    if (file) fclose(file);
    add_holders(&s, pid_offset);
    return s;
}

static int line_of(handle device) { return (int)(intptr_t)device - 1; }
static gpu gpu_of(handle device) { return load().gpus[line_of(device)]; }

/* The line of the nth entry with this parent, or -1. */
static int nth(int parent, unsigned n) {
    state s = load();
    for (int i = 0; i < s.gpu_count; i++)
        if (s.gpus[i].parent == parent && n-- == 0) return i;
    return -1;
}

static int open_nth(int parent, unsigned n, handle *device) {
    int line = nth(parent, n);
    if (line < 0) return NOT_FOUND;
    *device = (handle)(intptr_t)(line + 1);
    return gpu_of(*device).open_error;
}

static int list(handle device, int graphics, unsigned *count, process_info *infos) {
    state s = load();
    unsigned found = 0, room = infos ? *count : 0;
    if (s.gpus[line_of(device)].list_error) return s.gpus[line_of(device)].list_error;
    for (process *p = s.processes; p < s.processes + s.process_count; p++)
        if (p->gpu == line_of(device) && p->graphics == graphics && found++ < room)
            infos[found - 1] = (process_info){p->pid, p->used, 0, 0};
    *count = found;
    return found > room ? TOO_SMALL : SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) { return load().init_error; }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int error) { return "stand-in error"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    for (*count = 0; nth(-1, *count) >= 0;) ++*count;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned n, handle *device) { return open_nth(-1, n, device); }

int nvmlDeviceGetName(handle device, char *text, unsigned size) {
    gpu g = gpu_of(device);
    return snprintf(text, size, "%s", g.name) < 0;
}

int nvmlDeviceGetUUID(handle device, char *text, unsigned size) {
    gpu g = gpu_of(device);
    return snprintf(text, size, "%s", g.uuid) < 0;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending) {
    *current = *pending = nth(line_of(device), 0) >= 0;
    return *current ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) { return *count = 7, SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned n, handle *instance) {
    return open_nth(line_of(device), n, instance);
}

int nvmlDeviceGetMemoryInfo(handle device, memory_v1 *memory) {
    gpu g = gpu_of(device);
    *memory = (memory_v1){g.total, g.total - g.used - g.reserved, g.used + g.reserved};
    return g.memory_error;
}

int nvmlDeviceGetComputeRunningProcesses_v2(handle device, unsigned *count, process_info *infos) {
    return list(device, 0, count, infos);
}

#ifndef OLD_DRIVER
int nvmlDeviceGetMemoryInfo_v2(handle device, memory_v2 *memory) {
    while (gpu_of(device).hangs) usleep(20000);
    gpu g = gpu_of(device);
    if (memory->version != (sizeof *memory | 2 << 24)) return INVALID_ARGUMENT;
    *memory = (memory_v2){memory->version, g.total, g.reserved, g.total - g.used - g.reserved, g.used};
    return g.memory_error;
}

int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count, process_info *infos) {
    return list(device, 0, count, infos);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(handle device, unsigned *count, process_info *infos) {
    return list(device, 1, count, infos);
}
#endif
