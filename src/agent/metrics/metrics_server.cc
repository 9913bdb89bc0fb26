// rs-metrics PART_NAME: serves the node's metrics on the listening socket that is its standard
// input. It is a program of its own so that only those who use it load the HTTP and TLS libraries.
#include <httplib.h>
#include <sys/prctl.h>

#include <semaphore>

#include "agent/metrics/metrics_pool.h"
#include "base/machine.h"
#include "base/procfs.h"

namespace ringside {
namespace {

constexpr std::ptrdiff_t kMostClients = 64;
constexpr time_t kTimeoutSeconds = 2;
// The library keeps a request's header in memory, however long it is.
constexpr std::uint64_t kMostMemory = 256 * kMebibyte;

// Further clients wait in the kernel's backlog. The library's own queue has no bound.
class ThreadPerClient : public httplib::TaskQueue {
 public:
  // Later versions of the library want to be told that the task was taken.
  using Taken = decltype(std::declval<httplib::TaskQueue>().enqueue({}));

  Taken enqueue(std::function<void()> serve) override {
    free_places.acquire();
    std::thread([serve = std::move(serve)] {
      serve();
      free_places.release();
    }).detach();
    return static_cast<Taken>(true);
  }
  void shutdown() override {}

 private:
  static inline std::counting_semaphore<kMostClients> free_places{kMostClients};
};

class MetricsServer : public httplib::Server {
 public:
  explicit MetricsServer(const std::string& part_name) {
    svr_sock_ = STDIN_FILENO;
    new_task_queue = [] { return new ThreadPerClient; };
    set_keep_alive_max_count(1);
    set_keep_alive_timeout(kTimeoutSeconds);
    set_read_timeout(kTimeoutSeconds);
    set_write_timeout(kTimeoutSeconds);
    // Before routing, so that no body is read.
    set_pre_routing_handler([part_name](const httplib::Request& request, httplib::Response& reply) {
      if (request.path == "/metrics" && (request.method == "GET" || request.method == "HEAD")) {
        reply.set_content(join_metrics(read_metrics_parts(part_name)),
                          "text/plain; version=0.0.4; charset=utf-8");
      } else {
        reply.status = 404;
        reply.set_content("Only GET /metrics is served.\n", "text/plain");
      }
      return HandlerResponse::Handled;
    });
  }
};

// The agent starts a new server when this one exits.
void exit_if_bloated() {
  while (read_process_status(getpid()).value_or(ProcessStatus()).resident_bytes < kMostMemory) {
    sleep_for(250 * kMillisecond);
  }
  _exit(1);
}

}  // namespace
}  // namespace ringside

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  // A core of ours would overwrite the job's.
  prctl(PR_SET_DUMPABLE, 0);
  std::thread(ringside::exit_if_bloated).detach();
  ringside::MetricsServer server(arguments[1]);
  server.listen_after_bind();
  _exit(1);
} catch (const std::exception&) {
  _exit(1);
}
