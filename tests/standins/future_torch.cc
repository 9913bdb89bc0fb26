// A PyTorch that has stores, but none of the functions that the probe knows.
namespace c10d {

struct [[gnu::visibility("default")]] TCPStore {
  virtual ~TCPStore();
};

TCPStore::~TCPStore() = default;

}  // namespace c10d
