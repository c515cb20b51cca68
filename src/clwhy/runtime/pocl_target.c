/* Names the processor for the PoCL of the `cpu` extra.
 *
 * That PoCL picks its library of built-in functions by the processor's features, but compiles
 * kernels for the model that LLVM 14 recognises. For a newer processor that is "generic", which
 * clang refuses, or a model with narrower vectors than the library's, for which a built-in on a wide
 * vector aborts the compiler. So the model is named by the same features here.
 *
 * It is installed beside that PoCL with an ICD file, so pyopencl's loader opens it in every program
 * before any device starts. It offers no platform, and changes no file.
 */
#include <cpuid.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define POCL "libpocl-21062cec.so" /* one build: the wheel's name for it holds its hash */
#define HAS(bits, wanted) (((bits) & (wanted)) == (wanted))

enum { PAGE = 4096, SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

/* The oldest model with the vectors that this processor has, and that the system lets it use. */
static const char *model(void) {
    unsigned unused, basic = 0, extended = 0, amd = 0, saved = 0;
    __get_cpuid(1, &unused, &unused, &basic, &unused);
    __get_cpuid_count(7, 0, &unused, &extended, &unused, &unused);
    __get_cpuid(0x80000001, &unused, &unused, &amd, &unused);
    if (basic & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(saved), "=d"(unused) : "c"(0));

    if (!HAS(basic, bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT))
        return "x86-64";
    if (!HAS(basic, bit_AVX) || !HAS(saved, SAVES_YMM))
        return "nehalem";
    if (!HAS(extended, bit_AVX2 | bit_BMI | bit_BMI2) || !HAS(amd, bit_LZCNT) ||
        !HAS(basic, bit_FMA | bit_F16C | bit_MOVBE))
        return HAS(basic, bit_F16C) ? "ivybridge" : "sandybridge";
    if (!HAS(extended, bit_AVX512F) || !HAS(saved, SAVES_ZMM))
        return "haswell";
    return HAS(extended, bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) ? "skylake-avx512" : "knl";
}

static char *model_to_free(void) { return strdup(model()); }

/* PoCL binds its own calls when it is linked, so the function cannot be interposed. */
static void redirect(void *function, void *replacement) {
    unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* movabs $..., %rax; jmp *%rax */
    memcpy(jump + 2, &replacement, sizeof replacement);
    char *page = (char *)((uintptr_t)function & -(uintptr_t)PAGE);
    size_t length = (char *)function + sizeof jump - page;
    if (mprotect(page, length, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    memcpy(function, jump, sizeof jump);
    mprotect(page, length, PROT_READ | PROT_EXEC);
}

__attribute__((constructor)) static void name_the_processor(void) {
    void *pocl = dlopen(POCL, RTLD_LAZY);
    void *namer = pocl ? dlsym(pocl, "pocl_get_llvm_cpu_name") : NULL;
    if (!namer)
        return;
    char *guess = ((char *(*)(void))namer)();
    /* LLVM knows the Bulldozers, whose library needs their own FMA4. */
    if (strncmp(guess, "bdver", 5))
        redirect(namer, model_to_free);
    free(guess);
}
