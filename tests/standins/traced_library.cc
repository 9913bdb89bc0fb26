// What traced_job.cc opens.
namespace {

volatile int sink = 0;

[[gnu::noinline]] void library_work() { sink = sink + 1; }
[[gnu::constructor]] void library_start() { library_work(); }

}  // namespace

extern "C" void library_entry() {
  for (int call = 0; call < 3; ++call) library_work();
}
