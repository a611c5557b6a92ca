// A stand-in for NVRTC, whose "cubin" is the kernel's own text. The driver's stand-in compiles that for the processor.

#include <cstdlib>
#include <cstring>

extern "C" {
int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 99, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int* list) { return *list = 90, 0; }
int nvrtcCreateProgram(char** program, const char* text, const char*, int, const char* const*, const char* const*) {
    return *program = strdup(text), 0;
}
int nvrtcCompileProgram(char*, int, const char* const*) { return 0; }
int nvrtcGetCUBINSize(char* program, size_t* bytes) { return *bytes = std::strlen(program) + 1, 0; }
int nvrtcGetCUBIN(char* program, char* binary) { return std::strcpy(binary, program), 0; }
int nvrtcGetProgramLogSize(char*, size_t* bytes) { return *bytes = 1, 0; }
int nvrtcGetProgramLog(char*, char* log) { return *log = 0, 0; }
int nvrtcDestroyProgram(char** program) { return std::free(*program), 0; }
}
