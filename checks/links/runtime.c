// Stands in for libamdhip64, and saves each bundle that it is handed as N.bundle.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct wrapper { uint32_t magic, version; const unsigned char *bundle; void *unused; };

static uint64_t number(const unsigned char *at, size_t width) {
  uint64_t value = 0;
  memcpy(&value, at, width);
  return value;
}

static uint64_t bundle_size(const unsigned char *bundle) {
  if (!memcmp(bundle, "CCOB", 4)) return number(bundle + 8, bundle[4] == 2 ? 4 : 8);
  if (memcmp(bundle, "__CLANG_OFFLOAD_BUNDLE__", 24)) abort();
  uint64_t size = 0;
  const unsigned char *entry = bundle + 32;
  for (uint64_t count = number(bundle + 24, 8); count--; entry += 24 + number(entry + 16, 8))
    size = number(entry, 8) + number(entry + 8, 8);
  return size;
}

void *__hipRegisterFatBinary(const struct wrapper *wrapper) {
  static int count;
  char name[32];
  snprintf(name, sizeof name, "%d.bundle", count++);
  FILE *file = fopen(name, "wb");
  if (wrapper->magic != 0x48495046 || !file) abort();
  if (fwrite(wrapper->bundle, bundle_size(wrapper->bundle), 1, file) != 1 || fclose(file)) abort();
  return &count;
}

void __hipUnregisterFatBinary(void) {}
void __hipRegisterFunction(void) {}
void __hipRegisterVar(void) {}
void __hipPopCallConfiguration(void) {}
void hipLaunchKernel(void) {}
