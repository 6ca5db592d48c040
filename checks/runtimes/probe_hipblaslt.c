// Starts the real hipBLASLt and queues a product of half-precision matrices in each layout. Nothing
// is computed: success shows that each table was read, and each kernel found and loaded.

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FLOAT = 0, HALF = 2, COMPUTE_FLOAT = 2, NO_TRANSPOSE = 111, TRANSPOSE = 112, SIDE = 512 };
enum { TRANSPOSES_A = 0, TRANSPOSES_B = 1 };

// A result of the search starts with the algorithm.
typedef struct {
  uint64_t words[32];
} Found;

static void *library;

static void *find(const char *name) {
  void *function = dlsym(library, name);
  if (!function)
    exit(2);
  return function;
}

static void expect_success(const char *name, int status) {
  if (status) {
    printf("%s: %d\n", name, status);
    fflush(stdout);
    _exit(1);
  }
}

#define CALL(name, types, ...) expect_success(#name, ((int(*) types)find(#name))(__VA_ARGS__))

int main(int count, char **arguments) {
  if (count != 2 || !(library = dlopen(arguments[1], RTLD_NOW))) {
    fprintf(stderr, "%s\n", count != 2 ? "usage: probe_hipblaslt LIBHIPBLASLT" : dlerror());
    return 2;
  }
  void *handle, *m, *layout, *product, *wishes;
  CALL(hipblasLtCreate, (void **), &handle);
  CALL(hipMalloc, (void **, size_t), &m, SIDE * SIDE * 2);
  CALL(hipblasLtMatrixLayoutCreate, (void **, int, uint64_t, uint64_t, int64_t), &layout, HALF,
       SIDE, SIDE, SIDE);
  CALL(hipblasLtMatmulDescCreate, (void **, int, int), &product, COMPUTE_FLOAT, FLOAT);
  CALL(hipblasLtMatmulPreferenceCreate, (void **), &wishes);

  for (int i = 0; i < 4; i++) {
    const int32_t a = i & 1 ? TRANSPOSE : NO_TRANSPOSE, b = i & 2 ? TRANSPOSE : NO_TRANSPOSE;
    CALL(hipblasLtMatmulDescSetAttribute, (void *, int, const void *, size_t), product,
         TRANSPOSES_A, &a, sizeof a);
    CALL(hipblasLtMatmulDescSetAttribute, (void *, int, const void *, size_t), product,
         TRANSPOSES_B, &b, sizeof b);
    Found found = {0};
    int results = 0;
    CALL(hipblasLtMatmulAlgoGetHeuristic,
         (void *, void *, void *, void *, void *, void *, void *, int, Found *, int *), handle,
         product, layout, layout, layout, layout, wishes, 1, &found, &results);
    expect_success("algorithms missing", 1 - results);
    const float one = 1;
    CALL(hipblasLtMatmul,
         (void *, void *, const float *, void *, void *, void *, void *, const float *, void *,
          void *, void *, void *, Found *, void *, size_t, void *),
         handle, product, &one, m, layout, m, layout, &one, m, layout, m, layout, &found, NULL, 0,
         NULL);
    printf("hipblasLtMatmul %c%c: 0\n", "NT"[i & 1], "NT"[i >> 1]);
    fflush(stdout);
  }
  _exit(0);
}
