// Linked with the stand-in runtimes, whose constructor runs before those of preloaded libraries.
extern "C" void load_kernels();
extern "C" void use_gpu();

int main() {
  load_kernels();
  use_gpu();
}
