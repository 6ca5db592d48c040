// One unit of a HIP library. Its device code holds zeros for `shrink` to save, and for gfx906
// noise that only `prune` can.
#define JOIN(a, b) a##b
#define NAME(a, b) JOIN(a, b)
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, __SIZE_TYPE__, void *);

#ifdef __HIP_DEVICE_COMPILE__
__attribute__((device, used)) char NAME(zeros, UNIT)[PAGE] = {UNIT};
#ifdef __gfx906__
__attribute__((device, used)) unsigned char NAME(noise, UNIT)[] = {
#embed "noise"
};
#endif
#endif

extern "C" __attribute__((global)) void NAME(kernel, UNIT)(int *p) { *p = UNIT; }

static const char *volatile text = "host data";
extern "C" const char *NAME(text, UNIT)() { return text; }
