// Calls into the units: in the library that it is given with -DOPEN, else as linked.
#include <string.h>

typedef const char *text(void);

#ifndef OPEN
text text1, text2;
int main(void) { return strcmp(text1(), "host data") || strcmp(text2(), "host data"); }
#elif defined _WIN32
#include <windows.h>
int main(int count, char **arguments) {
  HMODULE library = LoadLibraryA(arguments[1]);
  return !library || strcmp(((text *)GetProcAddress(library, "text2"))(), "host data");
}
#else
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **arguments) {
  void *library = dlopen(arguments[1], RTLD_NOW);
  if (!library) fputs(dlerror(), stderr);
  return !library || strcmp(((text *)dlsym(library, "text2"))(), "host data");
}
#endif
