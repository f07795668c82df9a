/* A stand-in for the calls of macOS's libSystem, to be preloaded on Linux.
 *
 * The structures are those of <sys/resource.h> and <sys/sysctl.h>. A footprint is the process's
 * real resident size plus COMPRESSED, so it follows real allocations and cannot pass for `rss`.
 * The file named by MACOS_STAND_IN_STATE holds: PRESSURE SWAP_TOTAL SWAP_USED METAL_IMAGE
 * Built with -DNO_RESET, it lacks the private call that resets the peak.
 */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COMPRESSED (1000ull << 20)

struct rusage_info_v4 {
    uint8_t ri_uuid[16];
    uint64_t ri_user_time, ri_system_time, ri_pkg_idle_wkups, ri_interrupt_wkups, ri_pageins,
        ri_wired_size, ri_resident_size, ri_phys_footprint, ri_proc_start_abstime,
        ri_proc_exit_abstime, ri_child_user_time, ri_child_system_time, ri_child_pkg_idle_wkups,
        ri_child_interrupt_wkups, ri_child_pageins, ri_child_elapsed_abstime, ri_diskio_bytesread,
        ri_diskio_byteswritten, ri_cpu_time_qos_default, ri_cpu_time_qos_maintenance,
        ri_cpu_time_qos_background, ri_cpu_time_qos_utility, ri_cpu_time_qos_legacy,
        ri_cpu_time_qos_user_initiated, ri_cpu_time_qos_user_interactive, ri_billed_system_time,
        ri_serviced_system_time, ri_logical_writes, ri_lifetime_max_phys_footprint,
        ri_instructions, ri_cycles, ri_billed_energy, ri_serviced_energy,
        ri_interval_max_phys_footprint, ri_runnable_time;
};
struct xsw_usage { uint64_t xsu_total, xsu_avail, xsu_used; uint32_t xsu_pagesize; int xsu_encrypted; };

static FILE *open_of(int pid, const char *format, const char *mode) {
    char path[80];
    snprintf(path, sizeof path, format, pid);
    return fopen(path, mode);
}

int proc_pid_rusage(int pid, int flavor, struct rusage_info_v4 *usage) {
    FILE *status = flavor == 4 ? open_of(pid, "/proc/%d/status", "r") : NULL;
    unsigned long long resident = 0, peak = 0;
    char line[256];
    if (!status) return -1;
    while (fgets(line, sizeof line, status)) {
        sscanf(line, "VmRSS: %llu", &resident);
        sscanf(line, "VmHWM: %llu", &peak);
    }
    fclose(status);
    memset(usage, 0x11, sizeof *usage); /* A field read at the wrong offset is absurdly large. */
    usage->ri_resident_size = resident << 10;
    usage->ri_phys_footprint = (resident << 10) + COMPRESSED;
    usage->ri_interval_max_phys_footprint = (peak << 10) + COMPRESSED;
    usage->ri_proc_exit_abstime = !resident; /* A zombie still answers. */
    return 0;
}

#ifndef NO_RESET
int proc_reset_footprint_interval(int pid) {
    FILE *file = open_of(pid, "/proc/%d/clear_refs", "w");
    return file ? (fputs("5", file), fclose(file)) : -1;
}
#endif

int proc_listchildpids(int pid, int *pids, int size) {
    DIR *all = opendir("/proc");
    int count = 0;
    for (struct dirent *entry; (entry = readdir(all)) && count < size / (int)sizeof *pids;) {
        int other = atoi(entry->d_name), parent = 0;
        FILE *stat = other ? open_of(other, "/proc/%d/stat", "r") : NULL;
        if (!stat) continue;
        if (fscanf(stat, "%*[^)]) %*c %d", &parent) == 1 && parent == pid) pids[count++] = other;
        fclose(stat);
    }
    closedir(all);
    return count;
}

static struct state { int pressure; unsigned long long swap_total, swap_used; char image[200]; } load(void) {
    struct state s = {0};
    FILE *file = fopen(getenv("MACOS_STAND_IN_STATE"), "r");
    if (fscanf(file, "%d %llu %llu %199s", &s.pressure, &s.swap_total, &s.swap_used, s.image) < 4) abort();
    fclose(file);
    return s;
}

int sysctlbyname(const char *name, void *old, size_t *size, void *new, size_t new_size) {
    struct state s = load();
    struct xsw_usage swap = {s.swap_total, s.swap_total - s.swap_used, s.swap_used, 16384, 1};
    if (new || new_size) return -1;
    if (!strcmp(name, "vm.swapusage") && *size >= sizeof swap)
        return memcpy(old, &swap, *size = sizeof swap), 0;
    if (!strcmp(name, "kern.memorystatus_vm_pressure_level") && *size >= sizeof s.pressure)
        return memcpy(old, &s.pressure, *size = sizeof s.pressure), 0;
    return -1;
}

uint32_t _dyld_image_count(void) { return strcmp(load().image, "none") ? 2 : 1; }

const char *_dyld_get_image_name(uint32_t number) {
    static struct state s;
    s = load();
    return number ? s.image : "/usr/lib/libSystem.B.dylib";
}
