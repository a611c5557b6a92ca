// A stand-in for libcuda, built against NVIDIA's cuda.h. It holds its caller to the API's rules, and runs kernels on the
// processor. `scripts/emulate cuda` builds it.
//
// A stream's work runs only when something waits for it, so a buffer that is reused too early gives wrong results.
// With STAND_IN_DRY set, kernels and copies to the device are skipped, and only the host's share of the work is left.
//
// STAND_IN_DEVICES is the number of devices. STAND_IN_FREE is the bytes that other programs leave, and is read at each use.
// A module takes MODULE_BYTES of them.

#include <cuda.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#define REQUIRE(rule) \
    if (!(rule)) std::fprintf(stderr, "%s requires %s\n", __func__, #rule), std::abort()
#define IN_CONTEXT            \
    REQUIRE(pushed_here > 0); \
    std::lock_guard<std::mutex> held(one_at_a_time)

static const CUresult OK = CUDA_SUCCESS;
static const CUcontext PRIMARY = reinterpret_cast<CUcontext>(8);
static const bool IS_DRY = std::getenv("STAND_IN_DRY");
static thread_local int pushed_here;
static std::mutex one_at_a_time;
static std::map<CUdeviceptr, size_t> allocations;
static const size_t TOTAL_BYTES = size_t{80} << 30, MODULE_BYTES = 256 << 10;
static size_t modules;

static size_t setting(const char* name, size_t otherwise) {
    const char* text = std::getenv(name);
    return text ? std::stoull(text) : otherwise;
}

static size_t free_bytes() {
    size_t left = setting("STAND_IN_FREE", TOTAL_BYTES), taken = modules * MODULE_BYTES;
    for (const auto& allocation : allocations) taken += allocation.second;
    return left > taken ? left - taken : 0;
}

struct CUstream_st {
    std::deque<std::function<void()>> waiting;
    size_t done = 0;

    size_t queued() const { return done + waiting.size(); }
    void run_until(size_t count) {
        for (; done < count; done++, waiting.pop_front()) waiting.front()();
    }
};

struct CUevent_st {
    CUstream stream = nullptr;
    size_t after = 0;
};

// A launch, with its own copy of the arguments. `run_grid` is in launch.h.
struct Launch {
    void (*run_grid)(CUdeviceptr, unsigned, unsigned, unsigned, unsigned, unsigned);
    CUdeviceptr table;
    unsigned start, stride, blocks, jobs, threads;

    explicit Launch(const CUDA_KERNEL_NODE_PARAMS& given)
        : run_grid(reinterpret_cast<decltype(run_grid)>(given.func)),
          table(*static_cast<CUdeviceptr*>(given.kernelParams[0])),
          start(*static_cast<unsigned*>(given.kernelParams[1])),
          stride(*static_cast<unsigned*>(given.kernelParams[2])),
          blocks(given.gridDimX),
          jobs(given.gridDimY),
          threads(given.blockDimX) {
        REQUIRE(blocks > 0 && 0 < jobs && jobs <= 65535 && 0 < threads && threads <= 1024);
        REQUIRE(given.gridDimZ == 1 && given.blockDimY == 1 && given.blockDimZ == 1);
        REQUIRE(!given.sharedMemBytes && !given.extra && !given.kern && !given.ctx);
    }
    void operator()() const {
        if (!IS_DRY) run_grid(table, start, stride, blocks, jobs, threads);
    }
};

struct CUgraph_st : std::vector<Launch> {};
struct CUgraphExec_st : std::vector<Launch> {};

static bool is_allocated(CUdeviceptr address, size_t bytes) {
    auto own = allocations.upper_bound(address);
    return own != allocations.begin() && (--own, address + bytes <= own->first + own->second);
}

CUresult cuInit(unsigned flags) {
    REQUIRE(flags == 0);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? CUDA_ERROR_NO_DEVICE : OK;
}
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "an error of the stand-in", OK; }
CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, OK; }
CUresult cuDeviceGetCount(int* count) { return *count = setting("STAND_IN_DEVICES", 1), OK; }
CUresult cuDeviceGet(CUdevice* device, int position) {
    return *device = position, size_t(position) < setting("STAND_IN_DEVICES", 1) ? OK : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int room, CUdevice device) { return std::snprintf(name, room, "stand-in %d", device), OK; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = 9, OK;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = 0, OK;
        case CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO: return *value = 2, OK;
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) { return *context = PRIMARY, OK; }
CUresult cuCtxPushCurrent(CUcontext context) {
    REQUIRE(context == PRIMARY);
    return pushed_here++, OK;
}
CUresult cuCtxPopCurrent(CUcontext*) {
    IN_CONTEXT;
    return pushed_here--, OK;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
    IN_CONTEXT;
    return *stream = new CUstream_st, OK;
}
CUresult cuStreamSynchronize(CUstream stream) {
    IN_CONTEXT;
    return stream->run_until(stream->queued()), OK;
}
CUresult cuStreamDestroy(CUstream stream) {
    IN_CONTEXT;
    REQUIRE(stream->waiting.empty());
    return delete stream, OK;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
    IN_CONTEXT;
    return *event = new CUevent_st, OK;
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
    IN_CONTEXT;
    return *event = {stream, stream->queued()}, OK;
}
CUresult cuEventSynchronize(CUevent event) {
    IN_CONTEXT;
    if (event->stream) event->stream->run_until(event->after);
    return OK;
}
CUresult cuEventDestroy(CUevent event) {
    IN_CONTEXT;
    return delete event, OK;
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
    IN_CONTEXT;
    return (*memory = std::malloc(bytes)) ? OK : CUDA_ERROR_OUT_OF_MEMORY;
}
CUresult cuMemFreeHost(void* memory) {
    IN_CONTEXT;
    return std::free(memory), OK;
}
CUresult cuMemGetInfo(size_t* free, size_t* total) {
    IN_CONTEXT;
    return *free = free_bytes(), *total = TOTAL_BYTES, OK;
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
    IN_CONTEXT;
    REQUIRE(bytes > 0);
    if (bytes > free_bytes()) return CUDA_ERROR_OUT_OF_MEMORY;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    // A device's new memory is not zero.
    if (!IS_DRY) std::memset(memory, 0xa5, bytes);
    return allocations[*address = reinterpret_cast<CUdeviceptr>(memory)] = bytes, OK;
}
CUresult cuMemFree(CUdeviceptr address) {
    IN_CONTEXT;
    REQUIRE(allocations.count(address));
    munmap(reinterpret_cast<void*>(address), allocations[address]);
    return allocations.erase(address), OK;
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(is_allocated(to, bytes));
    if (!IS_DRY) stream->waiting.push_back([=] { std::memcpy(reinterpret_cast<void*>(to), from, bytes); });
    return OK;
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    IN_CONTEXT;
    REQUIRE(is_allocated(from, bytes));
    return stream->waiting.push_back([=] { std::memcpy(to, reinterpret_cast<void*>(from), bytes); }), OK;
}

// The image is a kernel's text; see nvrtc.cpp. STAND_IN_FOLDER has the two headers, and keeps what is compiled.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    IN_CONTEXT;
    if (free_bytes() < MODULE_BYTES) return CUDA_ERROR_OUT_OF_MEMORY;
    const std::string text = static_cast<const char*>(image), folder = std::getenv("STAND_IN_FOLDER");
    const std::string name = std::to_string(std::hash<std::string>{}(text)), library = folder + "/" + name + ".so";
    if (access(library.c_str(), R_OK) != 0) {
        const std::string own = name + "-" + std::to_string(getpid());
        std::ofstream(folder + "/" + own + ".cpp") << "#include \"builtins.h\"\n" << text << "\n#include \"launch.h\"\n";
        const std::string command = "cd \"$STAND_IN_FOLDER\" && c++ -w -O1 -march=native -ffp-contract=off -shared -fPIC " +
                                    own + ".cpp -o " + own + ".so && mv " + own + ".so " + name + ".so";
        if (std::system(command.c_str()) != 0) return CUDA_ERROR_INVALID_IMAGE;
    }
    return (*module = static_cast<CUmodule>(dlopen(library.c_str(), RTLD_NOW))) ? (modules++, OK) : CUDA_ERROR_INVALID_IMAGE;
}
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    IN_CONTEXT;
    if (!dlsym(module, name)) return CUDA_ERROR_NOT_FOUND;
    return *function = static_cast<CUfunction>(dlsym(module, "run_grid")), OK;
}
CUresult cuModuleUnload(CUmodule module) {
    IN_CONTEXT;
    return dlclose(module), modules--, OK;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments, void** extra) {
    IN_CONTEXT;
    const Launch launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, arguments, extra, nullptr, nullptr});
    return stream->waiting.push_back(launch), OK;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
    IN_CONTEXT;
    REQUIRE(flags == 0);
    return *graph = new CUgraph_st, OK;
}
// Nodes are numbered from 1, and must form a chain.
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* before, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* given) {
    IN_CONTEXT;
    REQUIRE(graph->empty() ? count == 0 : count == 1 && reinterpret_cast<size_t>(*before) == graph->size());
    graph->emplace_back(*given);
    return *node = reinterpret_cast<CUgraphNode>(graph->size()), OK;
}
CUresult cuGraphDestroy(CUgraph graph) {
    IN_CONTEXT;
    return delete graph, OK;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long) {
    IN_CONTEXT;
    return *ready = new CUgraphExec_st{*graph}, OK;
}
CUresult cuGraphLaunch(CUgraphExec ready, CUstream stream) {
    IN_CONTEXT;
    return stream->waiting.insert(stream->waiting.end(), ready->begin(), ready->end()), OK;
}
CUresult cuGraphExecDestroy(CUgraphExec ready) {
    IN_CONTEXT;
    return delete ready, OK;
}
