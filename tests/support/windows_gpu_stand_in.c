/* Stand-ins for what Wine lacks: the GPU counters of pdh.dll, the adapters of dxgi.dll, and page
 * files. Every layout and constant comes from the Windows headers.
 *
 * Every call reads the file named by WINDOWS_STAND_IN_STATE. Its lines:
 *
 *   adapter LUID VENDOR DEDICATED SHARED FLAGS "NAME"
 *   counter "PATH" INSTANCE BYTES STATUS
 *   pagefile TOTAL_PAGES USED_PAGES
 *   error ERROR_OF_ADDING_A_COUNTER
 */
#define COBJMACROS
#define PSAPI_VERSION 1
#include <windows.h>

#include <initguid.h> /* Makes the next header define its ids. */

#include <dxgi.h>
#include <pdh.h>
#include <pdhmsg.h>
#include <psapi.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX = 64, TEXT = 100 };

typedef struct { char path[TEXT], instance[TEXT]; long long bytes; unsigned long status; } value;
typedef struct {
    DXGI_ADAPTER_DESC1 adapters[MAX];
    value values[MAX];
    ENUM_PAGE_FILE_INFORMATION files[MAX];
    unsigned adapter_count, value_count, file_count;
    unsigned long error;
} state;

static void load(state *s) {
    char line[512], name[TEXT];
    FILE *file = NULL;
    /* A file that is being replaced cannot be opened. */
    for (int tries = 0; tries < 200 && !(file = fopen(getenv("WINDOWS_STAND_IN_STATE"), "r")); tries++)
        Sleep(5);
    memset(s, 0, sizeof *s);
    while (file && fgets(line, sizeof line, file)) {
        DXGI_ADAPTER_DESC1 *a = &s->adapters[s->adapter_count];
        value *v = &s->values[s->value_count];
        ENUM_PAGE_FILE_INFORMATION *f = &s->files[s->file_count];
        if (sscanf(line, "adapter %lu %u %llu %llu %u \"%99[^\"]\"", &a->AdapterLuid.LowPart,
                   &a->VendorId, &a->DedicatedVideoMemory, &a->SharedSystemMemory, &a->Flags, name) == 6) {
            mbstowcs(a->Description, name, TEXT);
            s->adapter_count++;
        }
        s->value_count += sscanf(line, "counter \"%99[^\"]\" %99s %lld %lu", v->path, v->instance,
                                 &v->bytes, &v->status) == 4;
        s->file_count += sscanf(line, "pagefile %llu %llu", &f->TotalSize, &f->TotalInUse) == 2;
        sscanf(line, "error %lu", &s->error);
    }
    if (file) fclose(file);
}

/* Counters. As on a Windows in another language, only the English call knows these names. */

PDH_STATUS WINAPI PdhOpenQueryW(LPCWSTR source, DWORD_PTR data, PDH_HQUERY *query) {
    return *query = calloc(1, sizeof(state)), ERROR_SUCCESS;
}

typedef struct { state *query; char path[TEXT]; } counter;

PDH_STATUS WINAPI PdhAddEnglishCounterW(PDH_HQUERY query, LPCWSTR path, DWORD_PTR data, PDH_HCOUNTER *handle) {
    state s;
    load(&s);
    if (s.error) return s.error;
    counter *c = *handle = calloc(1, sizeof *c);
    c->query = query;
    wcstombs(c->path, path, TEXT - 1);
    return ERROR_SUCCESS;
}

PDH_STATUS WINAPI PdhCollectQueryData(PDH_HQUERY query) {
    load(query);
    return ((state *)query)->value_count ? ERROR_SUCCESS : PDH_NO_DATA;
}

PDH_STATUS WINAPI PdhGetFormattedCounterArrayW(PDH_HCOUNTER handle, DWORD format, LPDWORD size,
                                               LPDWORD count, PPDH_FMT_COUNTERVALUE_ITEM_W items) {
    counter *c = handle;
    value *first = c->query->values, *end = first + c->query->value_count;
    DWORD found = 0, needed = 0, room = *size;
    if (!(format & PDH_FMT_LARGE)) return PDH_INVALID_ARGUMENT;
    for (value *v = first; v < end; v++)
        if (!strcmp(v->path, c->path))
            found++, needed += sizeof *items + (strlen(v->instance) + 1) * sizeof(WCHAR);
    if (!found) return PDH_NO_DATA;
    *size = needed, *count = found;
    if (room < needed) return PDH_MORE_DATA;
    WCHAR *name = (WCHAR *)(items + found); /* The names follow the items, in the same buffer. */
    for (value *v = first; v < end; v++)
        if (!strcmp(v->path, c->path)) {
            items->szName = name;
            items->FmtValue.CStatus = v->status;
            items++->FmtValue.largeValue = v->bytes;
            name += mbstowcs(name, v->instance, strlen(v->instance) + 1) + 1;
        }
    return ERROR_SUCCESS;
}

/* Adapters. A method that is not set here is a null pointer, so a wrong slot crashes. */

typedef struct { IDXGIAdapter1 base; DXGI_ADAPTER_DESC1 description; } adapter;

static ULONG WINAPI release_adapter(IDXGIAdapter1 *self) { return free(self), 0; }
static ULONG WINAPI release_factory(IDXGIFactory1 *self) { return 0; }

static HRESULT WINAPI describe(IDXGIAdapter1 *self, DXGI_ADAPTER_DESC1 *description) {
    return *description = ((adapter *)self)->description, S_OK;
}

static IDXGIAdapter1Vtbl adapter_methods = {.Release = release_adapter, .GetDesc1 = describe};

static HRESULT WINAPI enumerate(IDXGIFactory1 *self, UINT number, IDXGIAdapter1 **found) {
    state s;
    load(&s);
    if (number >= s.adapter_count) return DXGI_ERROR_NOT_FOUND;
    adapter *one = malloc(sizeof *one);
    *one = (adapter){{&adapter_methods}, s.adapters[number]};
    return *found = &one->base, S_OK;
}

static IDXGIFactory1Vtbl factory_methods = {.Release = release_factory, .EnumAdapters1 = enumerate};
static IDXGIFactory1 factory = {&factory_methods};

HRESULT WINAPI CreateDXGIFactory1(REFIID wanted, void **made) {
    if (!IsEqualGUID(wanted, &IID_IDXGIFactory1)) return E_NOINTERFACE;
    return *made = &factory, S_OK;
}

BOOL WINAPI EnumPageFilesW(PENUM_PAGE_FILE_CALLBACKW tell, LPVOID context) {
    state s;
    load(&s);
    for (unsigned i = 0; i < s.file_count; i++)
        if (!tell(context, &s.files[i], L"C:\\pagefile.sys")) break;
    return TRUE;
}
