#pragma once

#include <cstdio>
#include <cstdlib>

// A test moves the stand-in GPUs on by writing a number to the file that STANDIN_STEP names.
inline unsigned device_step() {
  const char* path = std::getenv("STANDIN_STEP");
  std::FILE* file = path != nullptr ? std::fopen(path, "r") : nullptr;
  if (file == nullptr) return 0;
  const int digit = std::fgetc(file);
  std::fclose(file);
  return digit >= '0' ? digit - '0' : 0;
}
